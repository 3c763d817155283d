/* Turns one process's records into events: numbers its calls, finds world ranks, and ends its requests. */
#pragma once

#include "event/job.h"
#include "event/sink.h"
#include "resolve/comms.h"
#include "resolve/requests.h"

/* What the resolver cannot know by itself, or must pass on. */
struct resolver_hooks {
    /* stack is NULL unless a binding made the call. */
    uint32_t (*site)(void *context, uint64_t return_address, const struct record_stack *stack);
    uint32_t (*thread)(void *context, int32_t tid, const char *name); /* name may be NULL */
    void (*world)(void *context, int32_t rank, int32_t size);
    void (*leak)(void *context, const struct mpitrace_event *request);
    void *context;
};

/* Set the fields up to hooks, and zero the rest. */
struct resolver {
    struct job *job;
    struct sink *sink;
    const struct slot *slot;
    struct resolver_hooks hooks;

    int32_t rank; /* -1 until it is known */
    bool finalized;
    bool incomplete;       /* completions may have been missed, so an open request proves no leak */
    uint64_t further_rows; /* of calls that carry several messages */
    uint64_t counts[COUNT_LIMIT];

    bool comm_lingers; /* one was freed while requests were open, and some still are */
    uint64_t next_id;
    int64_t last_ns;
    uint32_t lost_rows, lost_records;
    struct comms comms;
    struct requests requests;
    struct map threads;
    struct caller *last_caller;
};

void resolver_take(void *resolver, const void *record, size_t bytes);
/* With an empty ring: accounts for what was dropped after the last record. */
void resolver_catch_up(struct resolver *resolver, uint32_t lost_rows, uint32_t lost_records, int64_t now_ns);
void resolver_gap(struct resolver *resolver, enum mpitrace_gap kind, int64_t start_ns, int64_t end_ns,
                  int64_t value);
/* Ends all open requests as never seen to end. */
void resolver_give_up(struct resolver *resolver, int64_t now_ns);
/* Polls have lost their probes: requests that share a handle cannot be told apart any more, and are complete.
 */
void resolver_end_shared(struct resolver *resolver, int64_t now_ns);

/* The rows of a call in progress, at most two. Returns how many. */
size_t resolver_describe(struct resolver *resolver, const struct thread *thread, int64_t now_ns,
                         struct mpitrace_event *rows);
/* Sends them, as the last word on that call. */
void resolver_interrupt(struct resolver *resolver, const struct thread *thread, int64_t now_ns);
void resolver_free(struct resolver *resolver);
