/* Counters over time for each rank: those that were recorded, and those that follow from other events. */
#pragma once

#include "event/filter.h"
#include "event/job.h"

/* The recorded counter with name n has the number COUNTER_RECORDED + n. */
enum {
    COUNTER_SENT_RATE,
    COUNTER_OPEN_REQUESTS,
    COUNTER_LIVE_HEAP,
    COUNTER_RECORDED
};

struct counter_value {
    int32_t rank;
    uint32_t counter;
    uint32_t stack; /* of the allocation that changed the heap */
    int64_t time_ns, value;
};

struct counters;

/* A counter's values may come out of time order. A window begins with the value that held then. */
struct counters *counters_new(const struct job *job, const struct filter *filter,
                              void (*emit)(void *context, const struct counter_value *value), void *context);
/* It needs all events, whatever the filter: a request may have been opened before the window. */
void counters_event(struct counters *counters, const struct mpitrace_event *event);
/* Emits what is left, and frees them. */
void counters_finish(struct counters *counters);

const char *counter_name(const struct job *job, uint32_t counter);
bool counter_is_bytes(const struct job *job, uint32_t counter);
