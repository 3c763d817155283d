/* Builds the Meta of web/trace.js. */
#include <math.h>

#include "analysis/counters.h"
#include "analysis/names.h"
#include "base/escape.h"
#include "base/units.h"
#include "event/flag_notes.h"
#include "page/page.h"
#include "picture/caption.h"
#include "picture/matrix.h"
#include "picture/timeline_read.h"
#include "report/report.h"

#define STRIP_COLUMNS 1200
#define MOST_GROUPS 128
#define MOST_TABLE_ROWS 20000
#define RAMP_STEPS 128

#define APPEND json_array_append_new
#define SET json_object_set_new
#define WHOLE(number) ((json_int_t)(number))

static json_t *text(const char *raw)
{
    char shown[4096];

    return json_string_nocheck(escape_terminal(raw ?: "", shown, sizeof shown));
}

static json_t *take_text(char *raw)
{
    json_t *value = text(raw);

    free(raw);
    return value;
}

static json_t *color(uint32_t rgb)
{
    return json_sprintf("#%06x", rgb);
}

static void add_styles(json_t *meta)
{
    json_t *kinds = json_array(), *ramp = json_array(), *pastels = json_array(), *notes = json_array();

    for (const struct kind_style *kind = kind_styles; kind < kind_styles + KINDS; kind++)
        APPEND(kinds, json_pack("{ss so sb sb}", "name", kind->name, "color", color(kind->color), "legend",
                                kind->legend, "hatched", kind->hatched));
    for (int i = 0; i < RAMP_STEPS; i++)
        APPEND(ramp, color(palette_ramp(i / (RAMP_STEPS - 1.0))));
    for (int i = 0; i < PASTELS; i++)
        APPEND(pastels, color(palette_pastels[i]));
    for (size_t i = 0; i < COUNT_OF(flag_notes); i++)
        APPEND(notes, json_pack("[is]", flag_notes[i].flag, flag_notes[i].text));
    json_object_update_new(meta, json_pack("{so si so so so so}", "kinds", kinds, "callKinds", CALL_KINDS,
                                           "background", color(COLOR_APPLICATION), "ramp", ramp, "pastels",
                                           pastels, "flagNotes", notes));
}

static void add_names(json_t *meta, const struct timeline *timeline)
{
    const struct job *job = timeline->job;
    json_t *threads = json_array(), *comms = json_array(), *texts = json_array(), *sites = json_array();
    json_t *stacks = json_array(), *samples = json_array();

    for (size_t i = 0; i < job->threads.count; i++)
        APPEND(threads,
               json_pack("{si so}", "tid", job->threads.at[i].tid, "name", text(job->threads.at[i].name)));
    for (uint32_t i = 0; i < job->comms.count; i++)
        APPEND(comms, text(i ? name_of_comm(job, i).text : ""));
    for (size_t i = 0; i < timeline->texts.count; i++)
        APPEND(texts, text(timeline->texts.at[i]));
    for (uint32_t i = 0; i < job->sites.count; i++)
        APPEND(sites, json_pack("[oo]", text(i ? name_of_symbol(job, i).text : ""),
                                text(i ? name_of_line(job, i).text : "")));
    for (size_t i = 0; i < job->stacks.count; i++) {
        APPEND(stacks, json_integer(job->stacks.at[i].site));
        APPEND(stacks, json_integer(job->stacks.at[i].caller < i ? job->stacks.at[i].caller : 0));
    }
    MAP_EACH (slot, &timeline->samples) {
        APPEND(samples, json_integer(WHOLE(slot->key >> 32)));
        APPEND(samples, json_integer((uint32_t)slot->key));
        APPEND(samples, json_integer(WHOLE(slot->value)));
    }
    json_object_update_new(meta, json_pack("{so so so so so so}", "threads", threads, "comms", comms, "texts",
                                           texts, "sites", sites, "stacks", stacks, "samples", samples));
}

static json_t *describe_track(const struct timeline *timeline, const struct timeline_rank *rank,
                              const struct track *track)
{
    const struct job *job = timeline->job;
    bool counter = track->type == TRACK_COUNTER;
    const char *name = counter                       ? counter_name(job, track->level)
                       : track->type == TRACK_FRAMES ? job->names.at[track->level].text
                                                     : "";

    return json_pack("{ss si sI sI so ss sI sb sb so}", "type", track_names[track->type], "rank", track->rank,
                     "thread", WHOLE(track->thread), "level", WHOLE(track->level), "name", text(name), "unit",
                     counter && counter_is_bytes(job, track->level) ? "bytes" : "", "count",
                     WHOLE(track->spans.count), "binned", track->bins != NULL, "untimed", track->untimed,
                     "label", take_text(caption_row(timeline, rank, track)));
}

static void add_tracks(json_t *meta, const struct timeline *timeline)
{
    json_t *ranks = json_array(), *tracks = json_array(), *strip = json_array();
    struct shares shares = {timeline->begin, timeline->end, STRIP_COLUMNS, CALL_KINDS,
                            alloc_zeroed(STRIP_COLUMNS * CALL_KINDS, sizeof(float))};
    double lanes = 0;

    for (size_t i = 0; i < timeline->ranks.count; i++) {
        const struct timeline_rank *rank = &timeline->ranks.at[i];
        APPEND(ranks, json_pack("{si so sI sI}", "rank", rank->rank, "host",
                                text(job_host_of(timeline->job, rank->rank)), "begin", WHOLE(rank->begin),
                                "end", WHOLE(rank->end)));
        for (size_t own = 0; own < rank->track_count; own++)
            APPEND(tracks, describe_track(timeline, rank, &timeline->tracks.at[rank->first_track + own]));
    }
    for (size_t i = 0; i < timeline->tracks.count; i++) {
        const struct track *track = &timeline->tracks.at[i];
        if (track->type == TRACK_CALLS) {
            shares_add_track(&shares, timeline, track, 1);
            lanes++;
        }
    }
    for (size_t i = 0; i < STRIP_COLUMNS * CALL_KINDS; i++)
        APPEND(strip, json_integer(lround(shares.at[i] * 255 / fmax(1, lanes))));
    free(shares.at);
    json_object_update_new(meta, json_pack("{so so so}", "ranks", ranks, "tracks", tracks, "strip", strip));
}

static void add_findings(json_t *meta, const struct timeline *timeline)
{
    json_t *list = json_array(), *notes = json_array();
    struct findings findings = {0};

    findings_make(&findings, timeline->results);
    for (size_t i = 0; i < findings.list.count; i++) {
        const struct moment *where = &findings.list.at[i].where;
        json_t *finding = json_pack("{so}", "text", text(findings.list.at[i].text));
        if (where->begin_ns || where->end_ns)
            json_object_update_new(finding,
                                   json_pack("{si sI sI}", "rank", where->rank, "begin",
                                             WHOLE(timeline_time(timeline->job, where->begin_ns)), "end",
                                             WHOLE(timeline_time(timeline->job, where->end_ns))));
        APPEND(list, finding);
    }
    for (size_t i = 0; i < findings.notes.count; i++)
        APPEND(notes, text(findings.notes.at[i].text));
    SET(meta, "overview",
        take_text(alloc_printf("%s%s%s", findings.overview, findings.all_clear ? " " : "",
                               findings.all_clear ?: "")));
    findings_free(&findings);
    SET(meta, "findings", list);
    SET(meta, "notes", notes);
}

/* The pairs of thousands of ranks would outweigh all else. */
static void add_report(json_t *meta, const struct results *results)
{
    struct results shown = *results;

    if (shown.pairs.count > MOST_TABLE_ROWS)
        shown.pairs.count = MOST_TABLE_ROWS;
    if (shown.links.count > MOST_TABLE_ROWS)
        shown.links.count = MOST_TABLE_ROWS;
    if (shown.pairs.count < results->pairs.count || shown.links.count < results->links.count)
        APPEND(json_object_get(meta, "notes"),
               json_sprintf("The tables of pairs and links hold their first %s rows; report --json has all.",
                            units_count(MOST_TABLE_ROWS).text));
    SET(meta, "report", report_json(&shown));
}

/* NULL when no cell has a value. */
static json_t *describe_metric(const struct matrix *matrix, enum metric_id metric)
{
    size_t side = matrix->groups.count;
    json_t *cells = json_array(), *labels = json_array(), *ranks = json_array();

    for (size_t i = 0; i < side * side; i++) {
        double value = matrix_value(matrix, metric, i / side, i % side);
        if (isnan(value))
            continue;
        APPEND(cells, json_integer(WHOLE(i)));
        APPEND(cells, json_real(value == floor(value) ? value : (double)(float)value));
    }
    for (size_t i = 0; i < side; i++) {
        APPEND(labels, text(matrix->groups.at[i].label));
        APPEND(ranks, take_text(rank_set_format(&matrix->groups.at[i].ranks)));
    }
    json_t *described = json_pack(
        "{ss ss ss ss so so so so so so}", "metric", metrics[metric].name, "title", metrics[metric].title,
        "unit", metrics[metric].unit, "by", matrix->by_host ? "host" : "rank", "rowTitle",
        take_text(matrix_axis_title(matrix, metric, true)), "columnTitle",
        take_text(matrix_axis_title(matrix, metric, false)), "note", take_text(matrix_note(matrix)), "labels",
        labels, "ranks", ranks, "cells", cells);

    if (json_array_size(cells))
        return described;
    json_decref(described);
    return NULL;
}

static json_t *describe_matrices(const struct timeline *timeline)
{
    json_t *list = json_array();

    for (int by_host = 0; by_host < 2; by_host++) {
        struct matrix matrix;
        matrix_make(&matrix, timeline->results, &timeline->waits, by_host, MOST_GROUPS);
        for (enum metric_id metric = 0; metric < METRIC_START; metric++) {
            json_t *described = describe_metric(&matrix, metric);
            if (described)
                APPEND(list, described);
        }
        matrix_free(&matrix);
    }
    return list;
}

json_t *page_meta(const struct timeline *timeline, const char *stamp)
{
    json_t *meta = json_pack(
        "{so so sI sI sI sI sI ss so}", "title", text(caption_name(timeline->job)), "facts",
        take_text(caption_of(timeline->results)), "begin", WHOLE(timeline->begin), "end",
        WHOLE(timeline->end), "calls", WHOLE(timeline->calls), "bins", WHOLE(timeline->bins), "shapes",
        WHOLE(timeline->shapes.count), "stamp", stamp, "matrices", describe_matrices(timeline));

    SET(meta, "extent", take_text(caption_extent(timeline)));
    SET(meta, "backgroundName", json_string(caption_background(timeline->results)));
    SET(meta, "inProgress", json_integer(MPITRACE_IN_PROGRESS));
    add_styles(meta);
    add_names(meta, timeline);
    add_tracks(meta, timeline);
    add_findings(meta, timeline);
    add_report(meta, timeline->results);
    return meta;
}
