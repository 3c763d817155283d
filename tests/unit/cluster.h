/* A simulated job on several hosts whose clocks are wrong, and whose true times are known. */
#pragma once

#include "event/job.h"
#include "event/sink.h"

#define CLUSTER_BYTES 4096
#define CLUSTER_LATENCY_NS 2000

/*
 * In each step every rank posts MPI_Irecv from both its neighbours on a ring, calls MPI_Send to both, and
 * MPI_Waitall. The ring leaves a host after each rank. Then all call MPI_Allreduce.
 */
struct cluster {
    int hosts, ranks_per_host, steps;
    int64_t step_ns;
    const char *key;
    int64_t skew_ns; /* each wall clock but the first is off by up to this */
    double drift;    /* and each clock but the first is fast or slow by this */
    bool wandering;  /* drifts change their sign half way */
    bool one_way, no_messages, no_allreduce;
    bool late;     /* each host's tracer misses another number of steps at the start */
    bool detached; /* and at the end */
};

int cluster_host_of(const struct cluster *cluster, int rank);
/* The true time at which the rank's step begins with MPI_Irecv, which is also that on the first host's clock.
 */
int64_t cluster_step_ns(const struct cluster *cluster, int rank, int step);

struct job *cluster_job(const struct cluster *cluster, int host);
/* Each call has its step in value. */
void cluster_run(const struct cluster *cluster, int host, struct job *job, struct sink *sink);
/* Writes folder/nodeN.mpitrace, and returns that path, which the caller frees. */
char *cluster_record(const struct cluster *cluster, int host, const char *folder);
