/*
 * The calls whose waits are not known yet, and the ends of messages and collectives that they depend on.
 * An end is let go once it is settled (matched, or given up) and the call that completed it is known. It
 * then tells that call for whom it was waiting.
 */
#pragma once

#include "analysis/analysis.h"
#include "analysis/clock_error.h"
#include "analysis/pool.h"
#include "analysis/tables.h"

#define NEVER INT64_MAX
#define LONG_AGO INT64_MIN

/* A rank's entry into a call. */
struct arrival {
    int64_t ns; /* LONG_AGO: none; NEVER: the rank was not traced */
    uint32_t site;
    uint32_t rank : 23, function : 9;
};

/* Whom a call could not do without. */
struct need {
    struct arrival awaited;
    struct arrival last;       /* of a reduction's senders: the root's wait state ends with the first */
    const struct group *group; /* a collective that brings all of its members together */
    uint8_t kind;              /* enum wait_kind */
};

struct call {
    struct call *next;
    int64_t enter_ns, exit_ns;
    uint64_t id;
    uint32_t site, thread, comm;
    uint32_t open; /* ends that have not told it yet */
    uint16_t function;
    bool dropped; /* from its lane: the last open end frees it */
    int32_t sender;
    int64_t transfer_ns, bytes; /* from when the last of its messages could flow; LONG_AGO without one */
    int64_t most_bytes; /* of any of its messages; INT64_MAX if it may have waited for something unknown */
    struct need need;
};

struct end {
    struct end *next;
    struct call *waiter;
    struct channel *channel;   /* in which a receive is queued */
    int64_t enter_ns, exit_ns; /* of the call that posted it */
    int64_t done_ns;           /* NEVER while it is open */
    int64_t bytes, transfer_ns;
    uint64_t id, done_id;
    int32_t rank, peer, tag; /* a collective's peer is its root */
    uint32_t thread, site, part, comm, flags;
    uint32_t epoch;
    uint64_t order; /* among its rank's ends */
    uint16_t function, operation;
    uint8_t role;
    bool probe, wildcard, settled, claimed;
    struct need need;
};

struct end_queue {
    struct end *first, *last;
};

struct lane {
    struct call *first, *unjudged, *last;
    int64_t reached_ns; /* no call that is still to come began before this */
    bool traced, finished;
    bool doubtful;  /* it may have received messages that were not matched */
    uint32_t epoch; /* counts the gaps in its calls; 0: none is missing since MPI_Init */
    uint64_t next_id, next_order;
    struct map pending;          /* its open requests */
    VEC(struct end *) completed; /* those that wait for their completing call's event */
};

struct lanes {
    const struct job *job;
    const struct filter *filter;
    struct match_counts *counts;
    struct pool calls, ends;
    size_t held;         /* calls in the lanes */
    VEC(struct lane) of; /* by rank */
};

static inline void end_queue_push(struct end_queue *queue, struct end *end)
{
    end->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = end;
    queue->last = end;
}

static inline struct end *end_queue_pop(struct end_queue *queue)
{
    struct end *end = queue->first;

    queue->first = end->next;
    return end;
}

static inline struct arrival end_arrival(const struct end *end)
{
    return (struct arrival){end->enter_ns, end->site, (uint32_t)end->rank, end->function};
}

static inline bool end_is_shown(const struct lanes *lanes, const struct end *end)
{
    return filter_has_rank(lanes->filter, end->rank) && filter_has_function(lanes->filter, end->function) &&
           filter_overlaps(lanes->filter, end->enter_ns, end->exit_ns);
}

static inline bool lanes_trace(const struct lanes *lanes, int32_t rank)
{
    return (size_t)rank < lanes->of.count && lanes->of.at[rank].traced;
}

/* After each of these two the end may be gone. */
void end_settle(struct lanes *lanes, struct end *end);
/* waiter is NULL when the call that completed it was not seen. */
void end_claim(struct lanes *lanes, struct end *end, struct call *waiter);

/* Takes the lane's first call, which has been judged, out of it. */
void lane_drop_first(struct lanes *lanes, struct lane *lane);
