/* Copies one recording's tables into the joined job, and translates its events' indexes. */
#pragma once

#include "event/event.h"
#include "event/job.h"
#include "merge/clock_map.h"

/* Each table leads from a position in the recording's job to that in the joined one. Starts as all zeroes. */
struct import {
    struct import_table {
        uint32_t *at;
        size_t count, capacity;
    } hosts, threads, comms, modules, sites, stacks, names, pairs, totals;
    VEC(int32_t) ranks; /* those that this recording gives */
    int64_t origin_ns;
};

/*
 * Takes part's entries except notes, and of ranks only those in import->ranks. May be repeated when part has
 * grown. Times stay on part's clock until import_correct_times, which must follow each time.
 */
void import_tables(struct import *import, struct job *job, const struct job *part);
void import_correct_times(const struct import *import, struct job *job, const struct clock_map *clock);
void import_event(const struct import *import, const struct job *job, struct mpitrace_event *event);
void import_free(struct import *import);
