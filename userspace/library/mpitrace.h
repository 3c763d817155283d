/*
 * libmpitrace: your own analyses of what mpitrace-bpf recorded.
 *
 *     source -> interceptors, which drop or change events -> analyzers, which look at them
 *
 * Build with `pkg-config --cflags --libs mpitrace`. One thread at a time may use a pipeline. The library
 * prints nothing, except that it ends the process when memory runs out. Its structures grow only at the end.
 */
#ifndef MPITRACE_H
#define MPITRACE_H

#include <stdbool.h>
#include <stddef.h>

#include "event/event.h"

#ifdef __cplusplus
extern "C" {
#endif

struct mpitrace;

/*
 * Opens folders, recordings, per-rank logs or a summary as one job. On failure returns NULL and sets *error
 * to a sentence, which the caller frees.
 */
struct mpitrace *mpitrace_open(const char *const *paths, size_t count, char **error);
void mpitrace_close(struct mpitrace *trace);
/* Missing ranks, cut lines, damage. NULL past the last. */
const char *mpitrace_warning(const struct mpitrace *trace, size_t index);

/* Interceptors run in the order in which they were added. One that returns false drops the event. */
void mpitrace_add_interceptor(struct mpitrace *trace,
                              bool (*intercept)(void *context, struct mpitrace_event *event), void *context);
/* The event is valid during the call. */
void mpitrace_add_analyzer(struct mpitrace *trace,
                           void (*analyze)(void *context, const struct mpitrace_event *event), void *context);

/*
 * Passes on the events that have not been yet, with what a growing recording has gained. Returns how many
 * it read, or -1 if an interceptor gave an event a rank or index that the job does not have.
 */
int64_t mpitrace_run(struct mpitrace *trace);
/* The same, until the tracer has finished the recording, or it has not grown for idle_ms (0: no limit). */
int64_t mpitrace_follow(struct mpitrace *trace, unsigned idle_ms);
/* From a callback: makes mpitrace_run or mpitrace_follow return after this event. */
void mpitrace_stop(struct mpitrace *trace);
/* Whether the tracer has finished the recording. */
bool mpitrace_is_complete(const struct mpitrace *trace);

/* A send with its receive. Ranks are world ranks; bytes is MPITRACE_UNKNOWN if neither side knew. */
struct mpitrace_message {
    int32_t src, dst, tag;
    uint32_t comm, send_site, recv_site;
    int64_t bytes;
    int64_t send_ns, post_ns; /* when the two calls were entered */
    int64_t done_ns;          /* when the receive was complete; MPITRACE_UNKNOWN if that was not seen */
};

/* The part of a call in which rank waited for peer. */
struct mpitrace_wait {
    int32_t rank, peer;
    const char *kind; /* late_sender, late_receiver, barrier, collective, late_root, early_reduce */
    uint16_t function;
    uint64_t id;
    int64_t begin_ns, end_ns;
};

/*
 * Adds the analyzer behind `mpitrace-bpf report`. Each callback may be NULL; they come later than the events
 * that they are about. False if events have been read already, or it has been added before.
 */
bool mpitrace_add_report(struct mpitrace *trace,
                         void (*message)(void *context, const struct mpitrace_message *message),
                         void (*wait)(void *context, const struct mpitrace_wait *wait), void *context);
/*
 * Ends that analyzer, which makes its last callbacks, and gives what `report` or `report --json` prints. The
 * caller frees the text. NULL without mpitrace_add_report. Not for use from a callback.
 */
char *mpitrace_report(struct mpitrace *trace, bool json);

/* A place in the program. */
struct mpitrace_site {
    const char *symbol, *file, *module;
    int32_t line; /* 0 if unknown */
    uint64_t offset;
};

/*
 * The job's tables. Texts are NULL when unknown, and are valid until the next mpitrace_run or mpitrace_follow
 * looks for growth. They come from the traced program: escape them for your medium.
 */
int32_t mpitrace_rank_count(const struct mpitrace *trace);
const char *mpitrace_host(const struct mpitrace *trace, int32_t rank);
/* The time on the events' clock that the logs call TimeStamp 0. */
int64_t mpitrace_origin_ns(const struct mpitrace *trace);
struct mpitrace_site mpitrace_get_site(const struct mpitrace *trace, uint32_t site);
/* Returns the site of a stack's innermost frame, and replaces *stack by that of its caller; 0 ends it. */
uint32_t mpitrace_pop_frame(const struct mpitrace *trace, uint32_t *stack);
const char *mpitrace_comm_name(const struct mpitrace *trace, uint32_t comm);
const char *mpitrace_thread_name(const struct mpitrace *trace, uint32_t thread);
/* Of a zone, frame or counter. */
const char *mpitrace_name(const struct mpitrace *trace, uint32_t name);

/* "MPI_Send". */
const char *mpitrace_function_name(uint16_t function);
/* By name, with or without "MPI_"; 0 if there is none. A function's number never changes. */
uint16_t mpitrace_function_id(const char *name);

#ifdef __cplusplus
}
#endif

#endif
