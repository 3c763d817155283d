/* A first pass over each per-rank log, and what all of them together tell about the job. */
#pragma once

#include "event/event.h"
#include "event/job.h"
#include "input/files.h"

struct log_beat {
    int64_t enter_ns, exit_ns;
};

/* How many there were of something, and the first of them. */
struct log_beats {
    uint64_t count;
    VEC(struct log_beat) first;
};

struct log_handle {
    uint64_t handle;
    bool not_world;
    struct log_beats syncs; /* collectives that nobody leaves before all have come */
};

struct log_peer {
    int32_t rank;
    struct log_beats sent, received;
};

struct log_survey {
    const struct file *file;
    int32_t rank;
    uint64_t rows, events, lost, unseen, unknown_sources;
    bool late;
    int64_t begin_ns, end_ns;
    int32_t highest_rank;
    VEC(struct mpitrace_event) late_rows; /* those that stand after a higher ID, by ID */
    VEC(struct log_handle) handles;
    VEC(struct log_peer) peers;
    struct map handle_places, peer_places; /* -> position + 1 */
    /* Set by log_surveys_join. */
    const struct log_handle *world; /* NULL if it is unknown or unused */
    int64_t offset_ns;              /* from the log's clock to the job's */
};

/* Returns NULL, or a sentence that the caller frees. Free the survey in both cases. */
char *log_survey_take(struct log_survey *survey, const struct file *file, struct files *files);
void log_survey_free(struct log_survey *survey);

/* Gives a row its rank and role. */
void log_row_classify(struct mpitrace_event *row, int32_t rank);

/*
 * Finds MPI_COMM_WORLD, which logs began late, and each clock's offset. by_rank has NULL for a rank without
 * a log. Returns the largest offset between two clocks.
 */
int64_t log_surveys_join(struct log_survey *const *by_rank, size_t ranks);
