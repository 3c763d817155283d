/* The part of a job that a user asked to see. */
#pragma once

#include "base/rank_set.h"
#include "event/event.h"
#include "mpi/functions.h"

/* All zeroes lets everything pass. */
struct filter {
    bool by_time, by_function;
    int64_t begin_ns, end_ns; /* on the job's clock */
    struct rank_set ranks;    /* empty: all */
    bool functions[FN_LIMIT];
};

static inline bool filter_has_rank(const struct filter *filter, int32_t rank)
{
    return !filter->ranks.ranges.count || rank_set_has(&filter->ranks, rank);
}

static inline bool filter_has_function(const struct filter *filter, uint16_t function)
{
    return !filter->by_function || filter->functions[function];
}

static inline bool filter_overlaps(const struct filter *filter, int64_t begin_ns, int64_t end_ns)
{
    return !filter->by_time || (begin_ns < filter->end_ns && end_ns >= filter->begin_ns);
}

/* How much of a period lies inside the window. */
static inline int64_t filter_clip(const struct filter *filter, int64_t begin_ns, int64_t end_ns)
{
    if (filter->by_time) {
        begin_ns = begin_ns > filter->begin_ns ? begin_ns : filter->begin_ns;
        end_ns = end_ns < filter->end_ns ? end_ns : filter->end_ns;
    }
    return end_ns > begin_ns ? end_ns - begin_ns : 0;
}

static inline bool filter_is_empty(const struct filter *filter)
{
    return !filter->by_time && !filter->by_function && !filter->ranks.ranges.count;
}

/* A DONE passes exactly when its CALL does. Functions select among calls only. */
static inline bool filter_passes(const struct filter *filter, const struct mpitrace_event *event)
{
    int64_t end_ns = event->exit_ns > event->enter_ns ? event->exit_ns : event->enter_ns;

    return filter_has_rank(filter, event->rank) && filter_overlaps(filter, event->enter_ns, end_ns) &&
           (event->kind > MPITRACE_DONE || filter_has_function(filter, event->function));
}
