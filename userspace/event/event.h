/* One thing that happened in a rank. Live tracing, recordings and text logs all yield this. */
#pragma once

#include <stdint.h>

#define MPITRACE_NO_ID UINT64_MAX
#define MPITRACE_UNKNOWN (-1) /* a count, size or length; -1 is also "none" for ranks and tags */

/* Recordings store these numbers: never renumber one. */
enum mpitrace_kind {
    /*
     * A row of the log, or a call without one (id is MPITRACE_NO_ID). A call with several messages gives
     * several, with one id and part 0, 1, ...: count its time at part 0 only.
     */
    MPITRACE_CALL = 1,
    /*
     * The end of a CALL that had MPITRACE_PENDING: all of that event again, without that flag, with the
     * real source, tag and size, and with done_ns and done_id. It comes just before the CALL that completed
     * it. Each pending CALL gets exactly one, unless the tracer was killed.
     */
    MPITRACE_DONE = 2,
    /* From enter_ns to exit_ns the rank was not fully seen. name: enum mpitrace_gap; value: rows lost. */
    MPITRACE_GAP = 3,
    MPITRACE_SAMPLE = 4,  /* at enter_ns the thread ran in stack; value: the sampling period in ns */
    MPITRACE_ZONE = 5,    /* function name ran from enter_ns to exit_ns; value: depth among zones, from 0 */
    MPITRACE_FRAME = 6,   /* at enter_ns function name began an iteration */
    MPITRACE_LOCK = 7,    /* waited from enter_ns to exit_ns in stack for the mutex at handle */
    MPITRACE_ALLOC = 8,   /* at enter_ns, stack allocated value bytes at handle */
    MPITRACE_FREE = 9,    /* at enter_ns, the value bytes at handle that stack allocated were freed */
    MPITRACE_COUNTER = 10 /* at enter_ns, the counter called name stood at value */
};

enum mpitrace_gap {
    MPITRACE_GAP_LOST = 1,   /* records were dropped */
    MPITRACE_GAP_MUTED = 2,  /* polls had no probes: time in them looks like application time */
    MPITRACE_GAP_PAUSED = 3, /* nothing had probes (--budget), or nothing was kept (--last) */
    /* It may have been in a call that the probes came too late for, or left too early. No other is missing.
     */
    MPITRACE_GAP_EDGE = 4,
};

/* What a row means for matching. A null peer's row, and one that failed, is MPITRACE_PLAIN. */
enum mpitrace_role {
    MPITRACE_PLAIN = 0,
    MPITRACE_SEND = 1,       /* one message from gsrc to gdst, of send.bytes */
    MPITRACE_RECV = 2,       /* one message from gsrc to gdst, of recv.bytes */
    MPITRACE_COLLECTIVE = 3, /* this rank's share of a collective on comm; operation tells which */
};

enum mpitrace_flag {
    MPITRACE_PENDING = 1 << 0,      /* non-blocking: a DONE follows */
    MPITRACE_UNSEEN = 1 << 1,       /* DONE: never seen to end (Elapse 999); done_ns is when we gave up */
    MPITRACE_LEAKED = 1 << 2,       /* with UNSEEN: the program finalized without completing it */
    MPITRACE_BOUNDED = 1 << 3,      /* DONE: it ended at or before done_ns */
    MPITRACE_IN_PROGRESS = 1 << 4,  /* CALL: had not returned at exit_ns, when the rank or the trace ended */
    MPITRACE_FAILED = 1 << 5,       /* returned an error: no message, all lengths 0 */
    MPITRACE_CANCELLED = 1 << 6,    /* DONE: no message after all */
    MPITRACE_INFERRED = 1 << 7,     /* source, tag or size is from the library's leftovers, not a status */
    MPITRACE_UNRESOLVED = 1 << 8,   /* a rank, tag or size that applies is -1 */
    MPITRACE_ANY_SOURCE = 1 << 9,   /* was posted with MPI_ANY_SOURCE */
    MPITRACE_ANY_TAG = 1 << 10,     /* was posted with MPI_ANY_TAG */
    MPITRACE_UNTIMED = 1 << 11,     /* --entry-only: exit_ns repeats enter_ns, and the duration is unknown */
    MPITRACE_RELEASED = 1 << 12,    /* with UNSEEN: given up with MPI_Request_free, which is correct */
    MPITRACE_ROOT = 1 << 13,        /* this rank is the root of the collective */
    MPITRACE_NULL_COMM = 1 << 14,   /* a constructor that gave this rank MPI_COMM_NULL */
    MPITRACE_OVERWRITTEN = 1 << 15, /* with LEAKED: a later call was handed the same request variable */
};

struct mpitrace_amount {
    int64_t count;         /* elements; the sum over the peers in a v or w collective */
    int64_t element_bytes; /* 0 when the datatypes differ between peers */
    int64_t bytes;
};

/*
 * A rank's calls come in the order in which they ended; different ranks' are interleaved in batches, and
 * so are the kinds from MPITRACE_SAMPLE on, which have probes of their own.
 * Times are nanoseconds on the job's clock. site, comm, thread, stack and name index the job's tables,
 * where entry 0 means none.
 */
struct mpitrace_event {
    uint8_t kind;       /* enum mpitrace_kind */
    uint8_t role;       /* enum mpitrace_role */
    uint16_t function;  /* the call that the program made */
    uint16_t operation; /* the same, but for MPI_Start and MPI_Startall the call that made the request */
    uint16_t reserved;
    uint32_t flags; /* enum mpitrace_flag */
    int32_t rank;   /* in MPI_COMM_WORLD */
    uint32_t thread;
    uint32_t site;
    uint32_t comm; /* a constructor's is the parent; a window's or file's is the one it was made on */
    uint32_t part;
    uint64_t id; /* the log's ID: counts a rank's calls from 0, and skips lost ones */
    int64_t enter_ns, exit_ns;
    int64_t done_ns;  /* DONE: when the completing call returned */
    uint64_t done_id; /* DONE: the id of that call, or MPITRACE_NO_ID if it has no row */
    uint64_t handle;  /* the log's Comm; a constructor's is the new communicator */
    int32_t tag, src, dst, gsrc, gdst;
    uint32_t stack, name;
    struct mpitrace_amount send, recv; /* completion calls hold their array's length in send.count */
    int64_t value;                     /* MPI_Pcontrol: its level */
};

/* Whether the event is a gap that may hold any number of calls. */
static inline int mpitrace_hides_calls(const struct mpitrace_event *event)
{
    return event->kind == MPITRACE_GAP && event->name != MPITRACE_GAP_MUTED &&
           event->name != MPITRACE_GAP_EDGE;
}
