/* The per-rank text logs, in MPI-tracer's layout. */
#pragma once

#include "base/output.h"
#include "event/job.h"
#include "event/sink.h"

struct rank_log_options {
    bool absolute_time; /* TimeStamp is Unix time */
    bool delay;         /* write the last buffer_rows rows, at close only */
    size_t buffer_rows; /* the most rows that a rank holds back; 0 for 100000 */
    /* Gives the output for a rank's log, which the sink then owns, or NULL if there can be none. */
    struct output *(*open)(void *context, int32_t rank);
    void *context;
    size_t most_delayed_rows; /* of all ranks together; 0 for no limit */
};

/*
 * Every traced rank of job gets a log, from the next tick on, even if it makes no call. Rows that do not
 * reach their log are added to the rank's COUNT_UNWRITTEN. job must outlive the sink.
 */
struct sink *rank_log_open(struct job *job, const struct rank_log_options *options);
