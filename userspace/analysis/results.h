/* What the analyses find. Times are on the job's clock; site, comm, stack and name index the job's tables. */
#pragma once

#include "event/filter.h"
#include "event/job.h"

/* Nanoseconds summed over ranks: 64 bits hold only 40 hours of 64,000. */
typedef __int128 sum_ns;

enum wait_kind {
    WAIT_NONE,
    WAIT_LATE_SENDER,
    WAIT_LATE_RECEIVER,
    WAIT_BARRIER,
    WAIT_COLLECTIVE, /* all-to-all collectives, scans, and the making of communicators */
    WAIT_LATE_ROOT,  /* broadcast and scatter */
    WAIT_EARLY_REDUCE,
    WAIT_KINDS
};

/* "late sender"; with json, "late_sender". */
const char *wait_kind_name(enum wait_kind kind, bool json);

/* The worst case of something, for a timeline to go to. It is empty when there is none. */
struct moment {
    int32_t rank;
    int64_t begin_ns, end_ns;
};

struct call_stats {
    uint64_t calls;
    uint64_t bytes; /* sent and received */
    sum_ns time_ns, wait_ns;
    int64_t max_ns;
    uint64_t sizes[JOB_SIZE_BINS]; /* messages by job_size_bin */
};

/* total = mpi + other + app + unseen. Total runs from the end of MPI_Init to the start of MPI_Finalize. */
struct rank_result {
    int32_t rank;
    int64_t begin_ns, end_ns;
    sum_ns total_ns, mpi_ns, app_ns;
    sum_ns unseen_ns; /* outside the calls that were seen, while polls were muted or calls were lost */
    sum_ns poll_ns;   /* the part of mpi_ns that was in failed polls */
    sum_ns other_ns;  /* in MPI functions that the filter leaves out */
    sum_ns muted_ns, paused_ns, edge_ns; /* in each kind of gap */
    sum_ns wait_ns, waits_ns[WAIT_KINDS];
    int64_t critical_ns; /* on the critical path */
    uint64_t calls;
    bool
        unsplit; /* threads' times could only be summed, or it is unended: mpi_ns is that sum, and app_ns 0 */
    bool unended;        /* totals of a rank that still ran: total_ns is unknown too */
    bool polls_unplaced; /* failed polls count for the whole run, of which this is a part */
};

struct function_result {
    uint16_t function;
    struct call_stats stats;
};

struct comm_result {
    uint32_t comm;
    struct call_stats stats;
};

/* One function called from one source line. */
struct site_result {
    uint32_t site;
    uint16_t function;
    struct call_stats stats;
    sum_ns waits_ns[WAIT_KINDS];
    struct moment worst_wait;
};

/* Transfers of like size between two ranks, from when both sides were ready until the receiver had them. */
struct link_result {
    int32_t src, dst;
    unsigned bin; /* job_size_bin */
    uint64_t count, bytes;
    int64_t time_ns, best_ns;
    uint64_t best_bytes;
    int64_t error_ns; /* how far the two clocks may disagree */
    int64_t usual_ns; /* the median best_ns of like pairs; 0 if there are too few */
    bool slow;
};

struct pair_result {
    struct job_pair traffic; /* the summary's row: see sink/tally.h */
    int64_t wait_ns;         /* dst waited for src */
    int64_t latency_ns;      /* of the fastest small message; 0 if unknown */
    double gbps;             /* of large messages, with waiting taken out; 0 if unknown */
};

struct host_pair_result {
    uint32_t src, dst;
    uint64_t count, bytes;
};

/* Waiting that goes back to one rank arriving late at one call. */
struct cause_result {
    int32_t rank;
    uint32_t site;
    uint16_t function;
    sum_ns caused_ns;
    sum_ns passed_ns; /* the part that reached the waiting ranks through other ranks */
    sum_ns held_ns;   /* beyond the wait states: collectives that could not end before it came */
    struct moment worst;
};

struct culprit_result {
    int32_t rank;
    sum_ns caused_ns, passed_ns, held_ns;
    size_t cause;   /* its largest, in causes */
    uint32_t doing; /* the site in which it was sampled most while others waited for it; 0 if unknown */
    double doing_share;
};

/* The critical path's time on one rank: before a call, and inside it. */
struct path_result {
    int32_t rank;
    uint32_t site;
    uint16_t function; /* FN_NONE: after the rank's last call */
    int64_t before_ns, inside_ns;
};

enum misuse_kind {
    MISUSE_REQUEST, /* never completed */
    MISUSE_MESSAGE, /* never received */
    MISUSE_COMM,    /* never freed */
};

struct misuse_result {
    enum misuse_kind kind;
    uint32_t site;
    uint16_t function;
    uint64_t count;
    struct moment first;
};

/* Ends of messages and of collectives count one each. */
struct match_counts {
    uint64_t matched;
    uint64_t by_time;   /* of those: in an order that was recovered from times, after a late start or a gap */
    uint64_t filled;    /* of those: a source, tag or size was taken from the sender */
    uint64_t unmatched; /* sends and receives without their other end */
    uint64_t collectives, unmatched_collective_calls;
    uint64_t partial_collectives; /* some members were not traced, so waits may be too short */
    uint64_t abandoned;           /* calls whose other end came too much later to be waited for */
};

struct symbol_result {
    uint32_t site; /* one of the symbol's */
    uint64_t exclusive, inclusive;
};

/* The tree of sampled stacks, by symbol. Node 0 is the root. Children are linked largest first; 0 ends. */
struct sample_node {
    uint32_t site;
    uint32_t parent, child, sibling;
    uint64_t exclusive, inclusive;
};

/* Zones and frames by name, lock waits by stack. */
struct span_result {
    uint32_t key;
    uint64_t count;
    uint64_t timed; /* of those, how many were seen to end */
    sum_ns time_ns;
    int64_t min_ns;
    struct moment longest;
    uint64_t longest_index; /* frames: which of that rank's it was, from 0 */
};

struct alloc_result {
    uint32_t stack;
    uint64_t count, bytes;
    int64_t live_bytes, peak_bytes;
};

/* A thread of a rank that has several. */
struct thread_result {
    uint32_t thread;
    uint64_t calls, samples;
    int64_t mpi_ns;
};

struct counter_result {
    uint32_t counter; /* see analysis/counters.h */
    uint64_t count;
    int64_t min, max;
    int32_t max_rank;
};

/* The calls of MPI_Pcontrol with one level. */
struct mark_result {
    int64_t level;
    uint64_t count;
    int64_t first_ns, last_ns;
};

/* Lists have the largest first, but ranks, pairs and links are in rank order. */
struct results {
    const struct job *job;
    const struct filter *filter;
    bool has_times; /* false for a summary alone, and with --entry-only */
    bool has_waits;
    int64_t begin_ns, end_ns;
    struct rank_result all; /* sums over the ranks */
    /* The POP figures, from 0 to 1. Negative when unknown. */
    double load_balance, communication_efficiency, parallel_efficiency;
    uint64_t lost_events;
    uint64_t unrecorded_events; /* of those: seen, but not in the recording */
    struct match_counts matches;
    struct moment in_progress; /* the longest call that had not returned at the end */
    uint16_t in_progress_function;
    uint32_t in_progress_site;
    uint64_t in_progress_count;
    VEC(struct rank_result) ranks;
    VEC(struct function_result) functions;
    VEC(struct comm_result) comms;
    VEC(struct site_result) sites;
    VEC(struct pair_result) pairs;
    VEC(struct host_pair_result) host_pairs;
    VEC(struct link_result) links;
    VEC(struct cause_result) causes;
    VEC(struct culprit_result) culprits;
    VEC(struct path_result) path;
    VEC(struct moment) path_legs; /* in time order; only if asked for */
    VEC(struct misuse_result) misuse;
    VEC(struct symbol_result) symbols; /* by exclusive samples */
    VEC(struct sample_node) tree;      /* empty without samples */
    VEC(struct span_result) zones, frames, locks;
    VEC(struct alloc_result) allocs;
    VEC(struct counter_result) counters;
    VEC(struct mark_result) marks;
    VEC(struct thread_result) threads; /* by rank */
};

void results_free(struct results *results);
