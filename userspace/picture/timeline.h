/* A job as rows of spans, which the page and render both draw. Times count from TimeStamp 0. */
#pragma once

#include "analysis/results.h"
#include "picture/palette.h"

/* In the order of a rank's rows. Those from TRACK_MARKS on are drawn over the others. */
enum track_type {
    TRACK_FRAMES,
    TRACK_ZONES,
    TRACK_CALLS,
    TRACK_LOCKS,
    TRACK_SAMPLES,
    TRACK_REQUESTS,
    TRACK_COUNTER,
    TRACK_MARKS,
    TRACK_MESSAGES,
    TRACK_GAPS,
    TRACK_PATH,
    TRACK_TYPES
};

extern const char *const track_names[TRACK_TYPES];

/* What spans have in common. Ranks, the tag and sizes are -1 where there is none. */
struct shape {
    int32_t kind;
    int32_t name; /* in texts, as is why */
    int32_t site, stack, comm, flags;
    int32_t to, to_thread, from, tag;
    int32_t cause, why; /* the rank that was waited for, and the kind of wait */
    int64_t sent, received;
};

#define SHAPE(...)                                                                                           \
    ((struct shape){.to = -1, .from = -1, .tag = -1, .cause = -1, .sent = -1, .received = -1, __VA_ARGS__})

struct span {
    int64_t begin, end;
    int64_t value; /* a call's waiting time; an iteration's number; a counter's value; rows lost; a mutex */
    uint32_t shape;
};

struct track {
    enum track_type type;
    int32_t rank;
    uint32_t thread;
    uint32_t level;         /* a zone's depth; a row of requests; a counter's number; a frame's name */
    bool untimed;           /* none of its calls has a duration, so shares show where calls began */
    VEC(struct span) spans; /* by begin */
    float *bins;            /* instead of spans: for each bin, the share of each of track_layers */
};

struct timeline_rank {
    int32_t rank;
    uint32_t host;
    int64_t begin, end;
    size_t first_track, track_count; /* one of them holds calls */
};

struct timeline {
    const struct job *job;
    struct results *results;
    int64_t begin, end;
    uint64_t calls;
    size_t bins;                     /* 0 while every span is kept */
    size_t weight;                   /* the spans, and a few for each shape */
    VEC(struct timeline_rank) ranks; /* grouped by host */
    VEC(struct track) tracks;
    VEC(struct shape) shapes;
    VEC(char *) texts;
    struct map samples; /* rank << 32 | stack -> count */
    struct map waits;   /* see matrix_count_wait */
    struct map track_index, shape_index, text_index;
};

struct timeline *timeline_new(const struct job *job);
void timeline_free(struct timeline *timeline);

/* Each finds or adds. Adding a track moves the others. */
struct track *timeline_track(struct timeline *timeline, enum track_type type, int32_t rank, uint32_t thread,
                             uint32_t level);
uint32_t timeline_shape(struct timeline *timeline, struct shape shape);
int32_t timeline_text(struct timeline *timeline, const char *text);

/* Sorts spans and tracks, and lists the ranks. No track can be added afterwards. */
void timeline_arrange(struct timeline *timeline);
void track_sort(struct track *track);

static inline size_t track_layers(const struct track *track)
{
    return track->type == TRACK_CALLS ? CALL_KINDS : 1;
}

/* Equal periods from begin to end, each with the share of its time in each layer. */
struct shares {
    int64_t begin, end;
    size_t count, layers;
    float *at;
};

void shares_add(const struct shares *shares, size_t layer, int64_t begin, int64_t end, float weight);
/* Gives the whole period at time to the layer, unless a call has it already. */
void shares_mark(const struct shares *shares, size_t layer, int64_t time, float weight);
/* Adds a track, with its spans or its bins. shares must cover the timeline, and have the track's layers. */
void shares_add_track(const struct shares *shares, const struct timeline *timeline, const struct track *track,
                      float weight);
