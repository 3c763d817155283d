/* All that the capture programs and userspace share. docs/architecture.md tells how the parts fit. */
#pragma once

#include "bpf/layout.h"

#define MAX_SLOTS 1024 /* processes that one tracer can hold */
#define MAX_FUNCTIONS 256
#define MAX_ARGUMENTS 16
#define REGISTER_ARGUMENTS 6
#define STACK_ARGUMENTS 8
#define MAX_BINDINGS 8
#define CHUNK 256                /* items that one call of a global function walks */
#define MAX_ITEMS (CHUNK * 1024) /* members, counts or requests in one call */
#define INLINE_HANDLES 64
#define WATCHED 64
#define STACK_BYTES 1024
#define NAME_BYTES 64
#define SIZE_BINS 40

/* A probe's cookie: the function, where its arguments are at the probe, and whose probe it is. */
#define COOKIE_LARGE (1 << 8)    /* the _c form */
#define COOKIE_POLL (1 << 9)     /* a probe that is taken off in a polling storm */
#define COOKIE_STEPPED (1 << 10) /* the kernel single-steps the instruction */
#define COOKIE_LIFE (1 << 11)    /* a probe that stays while tracing is paused */
#define COOKIE_HOLDER_SHIFT 12
#define COOKIE_PUSHED_SHIFT 40    /* 8 bits: the words between rsp and the return address */
#define COOKIE_APART (1ULL << 63) /* a probe for MODE_ENTRY_ONLY, at a place that has no return probes */
#define COOKIE_SLOT_SHIFT 48
#define COOKIE_HOLDERS 7 /* 4 bits each, an index into pt_regs: six arguments and the caller's rbp */

/* How a function's arguments make rows. */
enum shape {
    SHAPE_PLAIN,
    SHAPE_MESSAGE,
    SHAPE_PROBE,
    SHAPE_COMPLETE,
    SHAPE_START,
    SHAPE_RELEASE,
    SHAPE_FROM_ROOT,
    SHAPE_TO_ROOT,
    SHAPE_ALL,
    SHAPE_REDUCE_SCATTER,
    SHAPE_NEIGHBOR,
    SHAPE_MAKE_COMM,
    SHAPE_CHANGE_COMM,
    SHAPE_ACCESS, /* of a window or a file */
    SHAPE_INIT,
    SHAPE_FINALIZE,
    SHAPE_MARK,
};

enum trait {
    TRAIT_QUIET = 1,
    TRAIT_PERSISTENT = 2,
    TRAIT_POLL = 4,
    TRAIT_BOTH_WAYS = 8,
    TRAIT_FILE = 16,
    TRAIT_PAIRS = 32, /* a collective that the summary counts */
    TRAIT_CANCEL = 64,
};

/* Each is the position of that argument, from 1; 0 if the function has none. */
struct side_arguments {
    __u8 buffer, count, counts, type, types, tag, peer;
};

struct descriptor {
    __u8 shape, traits;
    __u8 stack_arguments;
    struct side_arguments send, recv;
    __u8 root, comm, made_comm, freed_comm, object, made_object, freed_object, made_message, message;
    __u8 partitions, operation, made_request, requests, length, status, statuses, flag, index, indices, found;
};

/* The values of enum mpitrace_role and enum mpitrace_flag; resolve/ checks that they agree. */
enum {
    ROW_PLAIN,
    ROW_SEND,
    ROW_RECV,
    ROW_COLLECTIVE
};
enum {
    ROW_PENDING = 1 << 0,
    ROW_UNSEEN = 1 << 1,
    ROW_BOUNDED = 1 << 3,
    ROW_IN_PROGRESS = 1 << 4,
    ROW_FAILED = 1 << 5,
    ROW_CANCELLED = 1 << 6,
    ROW_INFERRED = 1 << 7,
    ROW_UNRESOLVED = 1 << 8,
    ROW_ANY_SOURCE = 1 << 9,
    ROW_ANY_TAG = 1 << 10,
    ROW_UNTIMED = 1 << 11,
    ROW_RELEASED = 1 << 12,
    ROW_ROOT = 1 << 13,
    ROW_NULL_COMM = 1 << 14,
    /* These stay out of events. */
    ROW_OWN_SRC = 1 << 24, /* src is this process: on an inter-communicator, a rank of the local group */
    ROW_OWN_DST = 1 << 25,
    ROW_HIDDEN = 1 << 26,   /* filtered out, and sent only for the requests that it ended */
    ROW_LEFTOVER = 1 << 27, /* an outcome that was read from the freed request */
};

struct amount {
    __s64 count, element_bytes, bytes;
};

struct row {
    __u16 role, operation;
    __u32 flags;
    __s32 tag, src, dst; /* ranks in the communicator; -1 for none, null and any */
    __s32 value;
    __u64 comm; /* the id in its record_comm; 0 if unknown */
    __u64 handle;
    struct amount send, recv;
};

/* What a status tells. With ROW_UNRESOLVED it tells nothing. */
struct outcome {
    __u32 flags;
    __s32 source, tag;
    __s64 bytes;
};

enum record_kind {
    RECORD_CALL = 1,
    RECORD_DONE,    /* comes before the call that completed the request, unless it is record_done.alone */
    RECORD_STACK,   /* comes before a call that a language binding made */
    RECORD_MEMBERS, /* comes before its RECORD_COMM */
    RECORD_COMM,
    RECORD_WORLD,
    RECORD_THREAD,
};

struct record_head {
    __u32 kind;
    __u32 tid;
    __u32 lost_rows, lost_records; /* of the process so far; they wrap */
};

struct record_call {
    struct record_head head;
    __u32 function, part;
    __u64 enter_ns, exit_ns;
    __u64 return_address;
    __u64 request, variable; /* with ROW_PENDING: the handle, and where the program keeps it */
    struct row row;
};

struct record_done {
    struct record_head head;
    __u64 request, variable;
    __u64 alone_ns; /* not 0: it was found complete at this time, outside any call */
    struct outcome outcome;
};

struct record_stack {
    struct record_head head;
    __u64 rsp, rbp; /* in the frame that made the call */
    __u8 bytes[STACK_BYTES];
};

/* World ranks, -1 where unknown. */
struct record_members {
    struct record_head head;
    __u32 remote, first, count;
    __s32 ranks[CHUNK];
};

struct comm {
    __u64 id; /* a hash of all that describes it, so that equal ones share it */
    __s32 rank, size;
    __s32 remote_size; /* 0 on an intra-communicator */
    __s32 in_degree, out_degree;
};

struct record_comm {
    struct record_head head;
    struct comm comm;
    __u64 context; /* the same on all members; 0 if unknown */
    char name[NAME_BYTES];
};

struct record_world {
    struct record_head head;
    __s32 rank, size;
};

struct record_thread {
    struct record_head head;
    char name[16];
};

/* A thread, and the outermost MPI call that it is in. */
struct thread {
    __u64 sp; /* at that call's entry; 0 outside calls */
    __u64 enter_ns, return_address, rbp;
    __u32 tid, slot, generation;
    __u32 function, large;
    __u32 row_count, handle_count;
    __u32 failed, ended; /* on return: with an error; having completed some request */
    __u64 exit_ns;
    struct comm comm;
    struct comm recent; /* the last one looked up, while recent_epoch is the slot's */
    __u64 recent_handle, recent_epoch;
    __u64 arguments[MAX_ARGUMENTS]; /* by position; number 0 is always 0 */
    __u64 top[1 + STACK_ARGUMENTS]; /* of the stack, at the last entry into any function */
    struct row rows[2];
    struct record_call record;     /* on its way out: too large for the stack */
    __u64 handles[INLINE_HANDLES]; /* of the call's requests; other calls use it as scratch */
    __u64 slack[3];                /* so that a status at any place in there lies within the thread */
};

struct range {
    __u64 start, end;
};

enum mode {
    MODE_ENTRY_ONLY = 1,
    MODE_TALLY = 2,  /* count in maps, and send no calls */
    MODE_MUTED = 4,  /* polls have no probes */
    MODE_OFF = 8,    /* the probes are on their way in or out */
    MODE_WATCH = 16, /* keep the list of open requests, for the time when polls are muted */
};

/* A traced process. Userspace maps these into its own memory. */
struct slot {
    /* Written by userspace. */
    __u32 tgid; /* the probes clear it when the process runs another program */
    __u32 mode;
    __u32 generation; /* in every key, so that a change forgets all objects */
    __u32 index;
    __u32 recheck;      /* polls were muted when the watched requests were last looked at */
    __u32 needs_proof;  /* see proven_leftover */
    __u64 base;         /* the library's load address */
    struct range inner; /* code whose MPI calls are the library's own business */
    struct range bindings[MAX_BINDINGS];
    __s64 threshold;
    __u64 wake_bytes;
    __u64 muted_ns; /* when polls were last muted; 0 if never */
    __u8 hidden[MAX_FUNCTIONS];
    struct layout layout;

    /* Written by the probes. */
    __u32 settled, identified, threads, job, persistents;
    __u32 last_tid;   /* the thread that last began or ended a call */
    __u32 cancels;    /* it has called MPI_Cancel */
    __u32 misleading; /* the library's leftovers have disagreed with a real status */
    __u32 lost_rows, lost_records;
    __u32 comms_forgotten;
    __u64 known[KNOWN_LIMIT];
    __u64 proof;    /* the last blocking receive that was seen to write its status */
    __u64 init_ns;  /* the first entry into MPI_Init */
    __u64 heard_ns; /* the first entry into any call since userspace cleared this */
    __u64 hits, stepped_hits;
    __u64 failed_polls, poll_ns;
    __u64 idle_polls; /* those that completed nothing, whatever they reported */
    __u64 lost_tallies, unresolved, inferred;
    __u64 muted_call_ns, open_receives; /* MODE_TALLY; exact with one calling thread */
    __u64 watch_mask, watched[WATCHED];
    __u64 unwatched;     /* requests that found the list full */
    struct thread first; /* most ranks have one thread that calls MPI: it needs no lookup */
};

/* Of a communicator, a window or another object that the probes remember. */
struct object_key {
    __u64 handle;
    __u32 generation, kind;
};

/* MODE_TALLY. A pair's src and dst are ranks in comm, as in a row; -1 stands for each other member. */
struct pair_key {
    __u64 comm;
    __u32 slot, flags;
    __s32 src, dst;
};

struct pair_tally {
    __u64 count, bytes, first_ns, last_ns, min_bytes, max_bytes;
    __u64 timed, min_kbps, max_kbps, sum_kbps;
};

struct total_key {
    __u32 slot, function;
};

struct total_tally {
    __u64 calls, rows, time_ns, sent_bytes, received_bytes;
    __u64 sizes[SIZE_BINS];
};

/* Requests past INLINE_HANDLES, as they were when a call began. */
struct spill_key {
    __u32 tid, chunk;
};

struct spill {
    __u64 handles[CHUNK];
};
