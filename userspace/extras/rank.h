/* One rank's samples, zones, frames, locks and allocations, from its probes to its events. */
#pragma once

#include "extras/options.h"
#include "extras/placer.h"
#include "extras/runtime.h"
#include "extras/unwind.h"
#include "extras/zones.h"

/* What all ranks share. */
struct extras_shared {
    const struct extras_options *options;
    struct placer placer;
    int on_sample, rules;
    uint64_t spaces; /* how many have been given out */
};

struct extras_rank {
    struct outlet outlet;
    struct extras_shared *shared;
    struct tracee *tracee;
    volatile struct extras_process *kernel;
    struct placement placement;
    struct unwinder unwinder;
    struct zones zones;
    struct runtime runtime;
    struct map names; /* a function's number -> its index in job->names */
    uint64_t received, lost_seen, lost_reported;
    int64_t scan_due_ns, scan_period_ns;
    int64_t second_ns; /* when the records in second_count began */
    uint64_t second_count;
};

void extras_rank_open(struct extras_rank *rank, struct extras_shared *shared, struct tracee *tracee,
                      volatile struct extras_process *kernel);
void extras_rank_take(struct extras_rank *rank, const struct extras_record *record, size_t bytes);
/* Probes the libraries that are new. */
void extras_rank_scan(struct extras_rank *rank);
/* After each batch of records: follows the libraries that it loads, and keeps its count of losses. */
void extras_rank_maintain(struct extras_rank *rank);
/* When its programs have stopped sending. now_ns is on the clock of events. */
void extras_rank_close(struct extras_rank *rank, int64_t now_ns);
