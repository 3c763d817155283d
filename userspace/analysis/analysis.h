/* All the built-in analyses as one analyzer: events in, results out, in bounded memory. */
#pragma once

#include "analysis/results.h"

/* One end of a message. */
struct message_end {
    int32_t rank;
    uint32_t thread, site, part;
    uint16_t function;
    uint64_t id;      /* of the call that posted it */
    int64_t enter_ns; /* of that call */
};

struct message {
    struct message_end send, recv;
    int64_t done_ns;  /* when the call that completed the receive returned */
    uint64_t done_id; /* of that call, or MPITRACE_NO_ID */
    int64_t bytes;    /* MPITRACE_UNKNOWN if neither side knew */
    int32_t tag;
    uint32_t comm;
    bool by_time; /* see struct match_counts */
    bool unseen;  /* the receive was not seen to end: done_ns is when the tracer gave up */
};

/* The part of a call, from its entry, in which it waited for peer. */
struct wait {
    int32_t rank, peer;
    uint32_t thread;
    enum wait_kind kind;
    uint16_t function; /* of the call that waits */
    uint64_t id;
    int64_t begin_ns, end_ns;
};

/* All zeroes gives everything but path_legs. */
struct analysis_options {
    bool profile_only; /* no matching, and so no waits, culprits, critical path or links */
    bool path_legs;
    size_t window_calls; /* the most calls that are held for their other ends; 0 for the default */
    /* Each may be NULL. They are called later than the events that they are about, and obey the filter. */
    void (*message)(void *context, const struct message *message);
    void (*wait)(void *context, const struct wait *wait);
    /* Each event that passes the filter, so that one pass serves the caller too. */
    void (*event)(void *context, const struct mpitrace_event *event);
    void *context;
};

struct analysis;

/* It needs all events, and applies the filter itself: both ends of a message may not lie inside it. */
struct analysis *analysis_new(const struct job *job, const struct filter *filter,
                              const struct analysis_options *options);
void analysis_event(struct analysis *analysis, const struct mpitrace_event *event);
/* Frees the analysis. The results refer to job and filter. */
struct results *analysis_finish(struct analysis *analysis);
