#include "picture/timeline.h"

#include <math.h>

/* A shape takes about as much room in a page as this many spans. */
#define SHAPE_WEIGHT 3

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

const char *const track_names[TRACK_TYPES] = {"frames",   "zones", "calls",    "locks", "samples", "requests",
                                              "counters", "marks", "messages", "gaps",  "path"};

struct timeline *timeline_new(const struct job *job)
{
    struct timeline *timeline = alloc_zeroed(1, sizeof *timeline);

    timeline->job = job;
    timeline_text(timeline, "");
    timeline_shape(timeline, SHAPE(.kind = KIND_COUNTER));
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    for (size_t i = 0; i < timeline->tracks.count; i++) {
        free(timeline->tracks.at[i].spans.at);
        free(timeline->tracks.at[i].bins);
    }
    for (size_t i = 0; i < timeline->texts.count; i++)
        free(timeline->texts.at[i]);
    if (timeline->results)
        results_free(timeline->results);
    free(timeline->ranks.at);
    free(timeline->tracks.at);
    free(timeline->shapes.at);
    free(timeline->texts.at);
    map_free(&timeline->samples);
    map_free(&timeline->waits);
    map_free(&timeline->track_index);
    map_free(&timeline->shape_index);
    map_free(&timeline->text_index);
    free(timeline);
}

struct track *timeline_track(struct timeline *timeline, enum track_type type, int32_t rank, uint32_t thread,
                             uint32_t level)
{
    uint64_t key = map_mix((uint64_t)rank << 32 | type, (uint64_t)thread << 32 | level);

    for (uint64_t found; (found = map_get(&timeline->track_index, key)); key++) {
        struct track *track = &timeline->tracks.at[found - 1];
        if (track->type == type && track->rank == rank && track->thread == thread && track->level == level)
            return track;
    }
    struct track *track = VEC_PUSH(timeline->tracks);
    *track = (struct track){.type = type, .rank = rank, .thread = thread, .level = level};
    map_put(&timeline->track_index, key, timeline->tracks.count);
    return track;
}

uint32_t timeline_shape(struct timeline *timeline, struct shape shape)
{
    uint64_t words[sizeof shape / 8], key = 0;

    memcpy(words, &shape, sizeof shape);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        key = ((key << 23 | key >> 41) ^ words[i]) * 0x9e3779b97f4a7c15ULL;
    for (uint64_t found; (found = map_get(&timeline->shape_index, key)); key++)
        if (memcmp(&timeline->shapes.at[found - 1], &shape, sizeof shape) == 0)
            return (uint32_t)found - 1;
    *VEC_PUSH(timeline->shapes) = shape;
    timeline->weight += SHAPE_WEIGHT;
    map_put(&timeline->shape_index, key, timeline->shapes.count);
    return (uint32_t)timeline->shapes.count - 1;
}

int32_t timeline_text(struct timeline *timeline, const char *text)
{
    uint64_t key = 0;

    for (const char *at = text; *at; at++)
        key = map_mix(key, (unsigned char)*at);
    for (uint64_t found; (found = map_get(&timeline->text_index, key)); key++)
        if (strcmp(timeline->texts.at[found - 1], text) == 0)
            return (int32_t)found - 1;
    *VEC_PUSH(timeline->texts) = alloc_string(text);
    map_put(&timeline->text_index, key, timeline->texts.count);
    return (int32_t)timeline->texts.count - 1;
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;

    return COMPARE(a->begin, b->begin) ?: COMPARE(a->end, b->end);
}

void track_sort(struct track *track)
{
    for (size_t i = 1; i < track->spans.count; i++) {
        if (track->spans.at[i].begin < track->spans.at[i - 1].begin) {
            qsort(track->spans.at, track->spans.count, sizeof *track->spans.at, compare_spans);
            return;
        }
    }
}

/* A thread's zones, calls, locks and samples stay together, in the place of the zones. */
static enum track_type place_of(const struct track *track)
{
    return track->type >= TRACK_ZONES && track->type <= TRACK_SAMPLES ? TRACK_ZONES : track->type;
}

struct track_order {
    const struct job *job;
    const int32_t *first_rank; /* of each host */
};

static int compare_tracks(const void *left, const void *right, void *context)
{
    const struct track *a = left, *b = right;
    const struct track_order *order = context;
    const struct job *job = order->job;

    return COMPARE(order->first_rank[job->ranks.at[a->rank].host], order->first_rank[job->ranks.at[b->rank].host])
               ?: COMPARE(a->rank, b->rank)
               ?: COMPARE(place_of(a), place_of(b))
               ?: COMPARE(job->threads.at[a->thread].tid, job->threads.at[b->thread].tid)
               ?: COMPARE(a->thread, b->thread) ?: COMPARE(a->type, b->type) ?: COMPARE(a->level, b->level);
}

/* Gives each rank that has a track one for calls, too. */
static void add_missing_lanes(struct timeline *timeline)
{
    bool *has_lane = alloc_zeroed(timeline->job->ranks.count + 1, sizeof *has_lane);

    for (size_t i = 0; i < timeline->tracks.count; i++)
        has_lane[timeline->tracks.at[i].rank] |= timeline->tracks.at[i].type == TRACK_CALLS;
    for (size_t i = 0; i < timeline->tracks.count; i++)
        if (!has_lane[timeline->tracks.at[i].rank])
            timeline_track(timeline, TRACK_CALLS, timeline->tracks.at[i].rank, 0, 0);
    free(has_lane);
}

void timeline_arrange(struct timeline *timeline)
{
    const struct job *job = timeline->job;
    int32_t *first_rank = alloc_zeroed(job->hosts.count, sizeof *first_rank);

    add_missing_lanes(timeline);
    for (size_t rank = job->ranks.count; rank--;)
        first_rank[job->ranks.at[rank].host] = (int32_t)rank;
    if (timeline->tracks.count)
        qsort_r(timeline->tracks.at, timeline->tracks.count, sizeof *timeline->tracks.at, compare_tracks,
                &(struct track_order){job, first_rank});
    free(first_rank);
    map_free(&timeline->track_index);

    for (size_t i = 0; i < timeline->tracks.count; i++) {
        struct track *track = &timeline->tracks.at[i];
        if (i == 0 || track[-1].rank != track->rank)
            *VEC_PUSH(timeline->ranks) = (struct timeline_rank){
                .rank = track->rank, .host = job->ranks.at[track->rank].host, .first_track = i};
        timeline->ranks.at[timeline->ranks.count - 1].track_count++;
        track_sort(track);
    }
}

/* from and to count in periods. */
static void add_part(const struct shares *shares, size_t layer, double from, double to, float weight)
{
    from = from > 0 ? from : 0;
    to = to < (double)shares->count ? to : (double)shares->count;
    for (size_t i = from < to ? (size_t)from : shares->count; (double)i < to; i++) {
        double left = from > (double)i ? from : (double)i, right = to < (double)i + 1 ? to : (double)i + 1;
        shares->at[i * shares->layers + layer] += (float)(right - left) * weight;
    }
}

void shares_add(const struct shares *shares, size_t layer, int64_t begin, int64_t end, float weight)
{
    double scale = (double)shares->count / (double)(shares->end - shares->begin);

    add_part(shares, layer, (double)(begin - shares->begin) * scale, (double)(end - shares->begin) * scale,
             weight);
}

void shares_mark(const struct shares *shares, size_t layer, int64_t time, float weight)
{
    double period =
        (double)(time - shares->begin) * (double)shares->count / (double)(shares->end - shares->begin);

    if (period < 0 || period >= (double)shares->count)
        return;
    float *own = &shares->at[(size_t)period * shares->layers];

    for (size_t i = 0; i < shares->layers; i++)
        if (own[i] > 0)
            return;
    own[layer] = weight;
}

void shares_add_track(const struct shares *shares, const struct timeline *timeline, const struct track *track,
                      float weight)
{
    int64_t reach = INT64_MIN;

    for (size_t i = 0; track->bins && i < timeline->bins * shares->layers; i++) {
        size_t bin = i / shares->layers;
        double scale = (double)shares->count / (double)timeline->bins;
        if (track->bins[i] > 0)
            add_part(shares, i % shares->layers, (double)bin * scale, (double)(bin + 1) * scale,
                     track->bins[i] * weight);
    }
    for (size_t i = 0; i < track->spans.count; i++) {
        const struct span *span = &track->spans.at[i];
        if (track->untimed)
            shares_mark(shares, (size_t)timeline->shapes.at[span->shape].kind, span->begin, weight);
        int64_t begin = span->begin > reach ? span->begin : reach;
        int64_t waited = track->type == TRACK_CALLS ? span->begin + span->value : span->end;
        if (waited > begin)
            shares_add(shares, 0, begin, waited, weight);
        if (span->end > waited)
            shares_add(shares, (size_t)timeline->shapes.at[span->shape].kind, waited > begin ? waited : begin,
                       span->end, weight);
        reach = span->end > reach ? span->end : reach;
    }
}
