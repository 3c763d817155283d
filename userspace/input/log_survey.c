#include "input/log_survey.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "input/log_rows.h"
#include "mpi/functions.h"

#define KEPT_SYNCS 256
#define KEPT_MESSAGES 64

/* The number at the end of "mpi_trace_17.log.gz", or -1. */
static int32_t rank_in_name(const char *path)
{
    const char *mark = strrchr(basename(path), '_');
    char *end;

    if (!mark || !isdigit((unsigned char)mark[1]))
        return -1;
    long rank = strtol(mark + 1, &end, 10);
    return rank < JOB_MAX_RANKS && !isalnum((unsigned char)*end) ? (int32_t)rank : -1;
}

/* A row of a plain send or receive names its own rank. */
static int32_t rank_in_row(const struct mpitrace_event *row)
{
    enum function_class class = function_get(row->function)->class;

    return class == CLASS_SEND ? row->gsrc : class == CLASS_RECV ? row->gdst : -1;
}

void log_row_classify(struct mpitrace_event *row, int32_t rank)
{
    const struct function *function = function_get(row->function);
    bool sends = function->class == CLASS_SEND, receives = function->class == CLASS_RECV;

    row->rank = rank;
    if (function->flags & FN_PERSISTENT)
        return;
    if (function->class == CLASS_SENDRECV || function->class == CLASS_START) {
        bool by_part = function->class == CLASS_SENDRECV && !row->part;
        sends = row->gsrc == rank && (row->gdst != rank || row->send.element_bytes || by_part);
        receives = !sends && row->gdst == rank;
    }
    if (function_is_collective(function))
        row->role = MPITRACE_COLLECTIVE;
    else if (sends && (row->dst >= 0 || row->gdst >= 0))
        row->role = MPITRACE_SEND;
    else if (receives && (row->src >= 0 || row->gsrc >= 0 || row->recv.bytes))
        row->role = MPITRACE_RECV;

    if (row->role == MPITRACE_COLLECTIVE && (row->gsrc == rank || row->gdst == rank))
        row->flags |= MPITRACE_ROOT;
    if (row->role == MPITRACE_SEND || row->role == MPITRACE_RECV) {
        *(sends ? &row->gsrc : &row->gdst) = rank;
        if (row->gsrc < 0 || row->gdst < 0 || row->tag < 0)
            row->flags |= MPITRACE_UNRESOLVED;
    }
}

static void add_beat(struct log_beats *beats, const struct mpitrace_event *row, size_t most)
{
    if (beats->count++ == beats->first.count && beats->first.count < most && !(row->flags & MPITRACE_UNSEEN))
        *VEC_PUSH(beats->first) =
            (struct log_beat){row->enter_ns, row->flags & MPITRACE_PENDING ? row->done_ns : row->exit_ns};
}

static struct log_peer *peer_of(struct log_survey *survey, int32_t rank)
{
    if (!map_get(&survey->peer_places, (uint64_t)rank)) {
        VEC_PUSH(survey->peers)->rank = rank;
        map_put(&survey->peer_places, (uint64_t)rank, survey->peers.count);
    }
    return &survey->peers.at[map_get(&survey->peer_places, (uint64_t)rank) - 1];
}

static void note_handle(struct log_survey *survey, const struct mpitrace_event *row)
{
    enum function_class class = function_get(row->function)->class;

    if (!row->handle || (!row->role && class != CLASS_COMM_MAKE))
        return;
    if (!map_get(&survey->handle_places, row->handle)) {
        VEC_PUSH(survey->handles)->handle = row->handle;
        map_put(&survey->handle_places, row->handle, survey->handles.count);
    }
    struct log_handle *handle = &survey->handles.at[map_get(&survey->handle_places, row->handle) - 1];
    handle->not_world |= class == CLASS_COMM_MAKE || row->src != row->gsrc || row->dst != row->gdst;
    if (class == CLASS_BARRIER || (class == CLASS_ALLREDUCE && row->recv.bytes > 0))
        add_beat(&handle->syncs, row, KEPT_SYNCS);
}

static void note_row(struct log_survey *survey, struct mpitrace_event *row)
{
    int64_t end_ns = row->done_ns > row->exit_ns ? row->done_ns : row->exit_ns;
    int32_t highest = row->gsrc > row->gdst ? row->gsrc : row->gdst;

    log_row_classify(row, survey->rank);
    if (!survey->rows++ || row->enter_ns < survey->begin_ns)
        survey->begin_ns = row->enter_ns;
    survey->end_ns = end_ns > survey->end_ns ? end_ns : survey->end_ns;
    survey->highest_rank = highest > survey->highest_rank ? highest : survey->highest_rank;
    survey->events += row->flags & MPITRACE_PENDING ? 2 : 1;
    survey->unseen += (row->flags & MPITRACE_UNSEEN) != 0;
    note_handle(survey, row);
    if (row->role == MPITRACE_SEND && row->gdst >= 0)
        add_beat(&peer_of(survey, row->gdst)->sent, row, KEPT_MESSAGES);
    else if (row->role == MPITRACE_RECV && row->gsrc >= 0)
        add_beat(&peer_of(survey, row->gsrc)->received, row, KEPT_MESSAGES);
    else if (row->role == MPITRACE_RECV)
        survey->unknown_sources++;
}

static int by_id(const void *left, const void *right)
{
    const struct mpitrace_event *a = left, *b = right;

    return a->id != b->id ? (a->id > b->id) - (a->id < b->id) : (a->value > b->value) - (a->value < b->value);
}

/* The rows know better than the name, which people change. */
static char *find_rank(struct log_survey *survey)
{
    struct log_rows *rows = log_rows_open(survey->file, NULL);
    struct mpitrace_event row;

    if (!rows)
        return alloc_printf("cannot read %s: %s", survey->file->name, strerror(errno));
    int32_t named = rank_in_name(survey->file->name);
    for (int seen = 0; survey->rank < 0 && (named < 0 || seen < 1000) && log_rows_next(rows, &row); seen++)
        survey->rank = rank_in_row(&row);
    char *error = log_rows_close(rows);
    survey->rank = survey->rank < 0 ? named : survey->rank;
    if (!error && survey->rank < 0)
        error =
            alloc_printf("neither the name nor the rows of %s tell its rank; name it like mpi_trace_0.log",
                         survey->file->name);
    return error;
}

/* IDs that the file skipped, from first up to but without limit. */
struct hole {
    uint64_t first, limit;
};

/* Those that no late row makes up for. */
static uint64_t count_missing(const struct log_survey *survey, const struct hole *holes, size_t count,
                              uint64_t lowest)
{
    const struct mpitrace_event *late = survey->late_rows.at;
    uint64_t missing = 0;

    for (size_t i = 0, at = 0; i < count; i++) {
        missing += holes[i].limit - holes[i].first;
        for (; at < survey->late_rows.count && late[at].id < holes[i].limit; at++)
            missing -= late[at].id >= holes[i].first && (!at || late[at - 1].id != late[at].id);
    }
    return missing - lowest;
}

char *log_survey_take(struct log_survey *survey, const struct file *file, struct files *files)
{
    struct mpitrace_event row;
    uint64_t highest = 0, lowest = 0;
    VEC(struct hole) holes = {0};
    uint32_t part = 0;

    *survey = (struct log_survey){.file = file, .rank = -1};
    char *error = find_rank(survey);
    struct log_rows *rows = error ? NULL : log_rows_open(file, files);
    if (!rows)
        return error ? error : alloc_printf("cannot read %s: %s", file->name, strerror(errno));
    while (log_rows_next(rows, &row)) {
        if (row.id < highest) {
            row.value = (int64_t)survey->rows; /* keeps the parts of one call in order */
            *VEC_PUSH(survey->late_rows) = row;
        } else {
            row.part = part = survey->rows && row.id == highest ? part + 1 : 0;
            if (row.id > highest + (survey->rows != 0))
                *VEC_PUSH(holes) = (struct hole){highest + (survey->rows != 0), row.id};
            highest = row.id;
        }
        lowest = !survey->rows || row.id < lowest ? row.id : lowest;
        note_row(survey, &row);
    }
    if (survey->late_rows.count)
        qsort(survey->late_rows.at, survey->late_rows.count, sizeof row, by_id);
    for (size_t i = 0; i < survey->late_rows.count; i++)
        survey->late_rows.at[i].value = 0;
    survey->late = lowest > 0;
    survey->lost = count_missing(survey, holes.at, holes.count, lowest);
    VEC_FREE(holes);
    return log_rows_close(rows);
}

void log_survey_free(struct log_survey *survey)
{
    for (size_t i = 0; i < survey->handles.count; i++)
        free(survey->handles.at[i].syncs.first.at);
    for (size_t i = 0; i < survey->peers.count; i++) {
        free(survey->peers.at[i].sent.first.at);
        free(survey->peers.at[i].received.first.at);
    }
    VEC_FREE(survey->late_rows);
    VEC_FREE(survey->handles);
    VEC_FREE(survey->peers);
    map_free(&survey->handle_places);
    map_free(&survey->peer_places);
}
