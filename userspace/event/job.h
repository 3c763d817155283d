/*
 * What is known of a job besides its events. Tables only grow, and entry 0 of those that events index
 * means none. An entry may be filled in after events have referred to it: a site gets its line later.
 * Whoever changes an entry calls job_touch on it, so that a recording can store the changes alone.
 * Texts are users' text, and are NULL when unknown.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/alloc.h"
#include "base/map.h"

#define JOB_MAX_RANKS (1 << 22)
#define JOB_SIZE_BINS 40

struct job_clock_pair {
    int64_t event_ns; /* on the clock of this host's events */
    int64_t unix_ns;
};

struct job_host {
    uint64_t revision;
    char *name;
    VEC(struct job_clock_pair) clock;
    int64_t clock_error_ns; /* after merging: how far its times may be off; -1 if unknown */
};

/* Recordings store these by position: add at the end. */
enum job_count {
    COUNT_CALLS,        /* rows that were seen */
    COUNT_LOST,         /* rows that the ring had no room for */
    COUNT_UNWRITTEN,    /* rows that were seen but are not in the text log */
    COUNT_UNRESOLVED,   /* rows with MPITRACE_UNRESOLVED */
    COUNT_INFERRED,     /* rows with MPITRACE_INFERRED */
    COUNT_UNSEEN,       /* rows with MPITRACE_UNSEEN */
    COUNT_BOUNDED,      /* rows with MPITRACE_BOUNDED */
    COUNT_FAILED_POLLS, /* seen, but without a row */
    COUNT_POLL_NS,      /* time inside those */
    COUNT_MUTED_NS,
    COUNT_PAUSED_NS,
    COUNT_OVERHEAD_NS,   /* estimated time that the probes took from the rank */
    COUNT_LOST_EXTRAS,   /* samples, zones, locks and allocations that were dropped */
    COUNT_UNKEPT,        /* rows that were seen, and that the flight recorder let go as asked */
    COUNT_CALLERS,       /* threads that have called MPI */
    COUNT_MUTED_CALL_NS, /* JOB_SUMMARY_ONLY: the part of COUNT_MUTED_NS that was inside calls */
    COUNT_LIMIT
};

enum job_rank_end {
    RANK_RUNNING, /* or the tracer was killed */
    RANK_DETACHED,
    RANK_FINALIZED,
    RANK_DIED, /* ended without MPI_Finalize */
};

struct job_rank {
    uint64_t revision;
    bool traced; /* false: only its number is known */
    bool late;   /* it may have made calls before begin_ns */
    enum job_rank_end end;
    uint32_t host;
    int32_t pid;
    int64_t begin_ns, end_ns; /* while it was traced; end_ns is 0 while it runs */
    uint64_t counts[COUNT_LIMIT];
};

struct job_thread {
    uint64_t revision;
    int32_t rank, tid;
    char *name;
};

/*
 * key is the same on every member and host: a hash of the context id and the members. MPI reuses a context
 * id only after a free, so communicators that share a key follow each other, and their calls stay in order.
 * Entries with one key differ in name. Match by key; key 0 means that the identity is unknown.
 */
struct job_comm {
    uint64_t revision;
    uint64_t key;
    char *name;
    int32_t size;       /* both groups together */
    int32_t first_size; /* an inter-communicator's first group; otherwise size */
    int32_t *members;   /* world ranks in rank order, -1 if unknown; NULL if all are unknown */
};

struct job_module {
    uint64_t revision;
    char *path;
    char *build_id; /* hexadecimal */
};

/* A place in code. */
struct job_site {
    uint64_t revision;
    uint32_t module;
    uint64_t offset; /* in the module's file; the address when the module is unknown */
    char *symbol;    /* demangled */
    uint64_t symbol_offset;
    char *file;
    int32_t line; /* 0 if unknown */
};

/* A call stack, as its innermost frame and the stack of that frame's caller, whose index is lower. */
struct job_stack {
    uint64_t revision;
    uint32_t site, caller;
};

struct job_text {
    uint64_t revision;
    char *text;
};

/* The messages from one rank to another: a row of the summary. */
struct job_pair {
    uint64_t revision;
    int32_t src, dst;
    bool at_sender; /* which side counted them */
    int64_t first_ns, last_ns;
    uint64_t count, bytes, min_bytes, max_bytes;
    uint64_t timed; /* how many have a known duration, and so a bandwidth */
    double min_gbps, max_gbps, sum_gbps;
};

/* One rank's calls of one function. */
struct job_total {
    uint64_t revision;
    int32_t rank;
    uint16_t function;
    uint64_t calls, time_ns, sent_bytes, received_bytes;
    uint64_t sizes[JOB_SIZE_BINS]; /* bin 0: empty; bin n: 2^(n-1) bytes and more */
};

enum job_flag {
    JOB_FILTERED = 1,     /* THRESHOLD or IGNORE left calls out */
    JOB_SUMMARY_ONLY = 2, /* no calls were recorded: pairs and totals hold what is known */
    JOB_ENTRY_ONLY = 4,   /* some rank had no return probes */
    JOB_FROM_TEXT = 8,    /* read from logs or a summary */
    JOB_COMPLETE = 16,    /* the tracer finished its files */
};

struct job {
    uint64_t revision;      /* the highest of any entry */
    uint64_t head_revision; /* of the plain fields here */
    char *key;              /* the same on every host of the job, and on no other job */
    char *name;             /* the program */
    char *library;          /* "Open MPI v4.1.4" */
    int32_t world_size;
    unsigned flags;             /* enum job_flag */
    int64_t origin_ns;          /* TimeStamp 0 */
    int64_t origin_unix_ns;     /* the same moment on the wall clock; 0 if unknown */
    VEC(struct job_rank) ranks; /* by world rank */
    VEC(struct job_host) hosts;
    VEC(struct job_thread) threads;
    VEC(struct job_comm) comms;
    VEC(struct job_module) modules;
    VEC(struct job_site) sites;
    VEC(struct job_stack) stacks;
    VEC(struct job_text) names; /* of zones, frames and counters */
    VEC(struct job_text) notes; /* sentences for the reader of a report: what is missing, and why */
    VEC(struct job_pair) pairs; /* only where events cannot give them */
    VEC(struct job_total) totals;
    struct map index;  /* hash of an entry's identity -> its position, for the job_intern functions */
    size_t comm_bytes; /* while tracing: the memory that communicators have taken */
};

struct job *job_new(void);
void job_free(struct job *job);

static inline void job_touch(struct job *job, uint64_t *revision)
{
    *revision = ++job->revision;
}

/* Grows the table to hold the rank, which must be below JOB_MAX_RANKS. */
struct job_rank *job_rank(struct job *job, int32_t rank);
/* NULL when the rank or its host is unknown. */
const char *job_host_of(const struct job *job, int32_t rank);

/* Each returns the position of an equal entry, after adding a copy if there is none. */
uint32_t job_intern_host(struct job *job, const char *name);
uint32_t job_intern_thread(struct job *job, int32_t rank, int32_t tid, const char *name);
uint32_t job_intern_comm(struct job *job, const struct job_comm *comm);
uint32_t job_intern_module(struct job *job, const char *path, const char *build_id);
uint32_t job_intern_site(struct job *job, uint32_t module, uint64_t offset);
uint32_t job_intern_stack(struct job *job, uint32_t site, uint32_t caller);
uint32_t job_intern_name(struct job *job, const char *text);
void job_add_note(struct job *job, const char *text);

static inline unsigned job_size_bin(uint64_t bytes)
{
    unsigned bin = bytes ? 64 - (unsigned)__builtin_clzll(bytes) : 0;

    return bin < JOB_SIZE_BINS ? bin : JOB_SIZE_BINS - 1;
}
