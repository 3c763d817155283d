/* Finds the processes of running MPI jobs. */
#pragma once

#include "target/identity.h"
#include "trace/settings.h"

struct found_rank {
    struct process process;
    struct identity identity;
    bool has_mpi;
};

struct found_job {
    VEC(struct found_rank) ranks; /* in order, one process for each */
    int32_t launched;             /* how many ranks the launcher put on this host; 0 if it does not say */
};

struct found_jobs {
    VEC(struct found_job) list;
    size_t without_mpi; /* processes that were asked for, but are no rank */
};

/* The whole of each job of which settings' name, pids and environment select a rank. */
void find_jobs(struct found_jobs *jobs, const struct settings *settings);
void found_jobs_free(struct found_jobs *jobs);
