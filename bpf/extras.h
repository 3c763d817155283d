/* What extras.bpf.c and userspace/extras say to each other. */
#pragma once

#include <linux/types.h>

#define EXTRAS_RING_BYTES (32 << 20)
#define EXTRAS_ALLOCS_RING_BYTES (128 << 20)
#define EXTRAS_MAX_PROCESSES 4096
#define EXTRAS_MAX_FRAMES 96
#define EXTRAS_PAGE 4096
#define EXTRAS_COPY_PAGES 16
#define EXTRAS_LIFE_PROBES 4

/* What a probe stands for. One instruction can be several of the first three. */
enum extras_role {
    EXTRAS_ZONE = 1 << 0,    /* a zone's function begins */
    EXTRAS_FRAME = 1 << 1,   /* a frame's function begins */
    EXTRAS_RET = 1 << 2,     /* a ret instruction in a zone's function */
    EXTRAS_LANDING = 1 << 3, /* the instruction after a call of a zone's function */
    EXTRAS_SAMPLE = 1 << 4,
    EXTRAS_RETURNED = 1 << 5, /* the return probe of one of the following */
    EXTRAS_LOCK_WAIT = 1 << 6,
    EXTRAS_MALLOC = 1 << 7,
    EXTRAS_CALLOC = 1 << 8,
    EXTRAS_REALLOC = 1 << 9,
    EXTRAS_MEMALIGN = 1 << 10,
    EXTRAS_POSIX_MEMALIGN = 1 << 11,
    EXTRAS_FREE = 1 << 12,
};

#define EXTRAS_ALLOCATES                                                                                     \
    (EXTRAS_MALLOC | EXTRAS_CALLOC | EXTRAS_REALLOC | EXTRAS_MEMALIGN | EXTRAS_POSIX_MEMALIGN)
/* These have a return probe, and a stack. */
#define EXTRAS_AWAITED (EXTRAS_ALLOCATES | EXTRAS_LOCK_WAIT)
#define EXTRAS_COOKIE(roles, function) ((__u64)(function) << 32 | (roles))

struct extras_process {
    __u64 space; /* names its address space in the keys of rules */
    __u64 sent;
    __u64 lost; /* records that the ring had no room for */
    __u64 has_execed;
    __u64 life[EXTRAS_LIFE_PROBES]; /* where MPI_Init, MPI_Finalize and their kin have return probes */
} __attribute__((aligned(64)));

struct extras_rule_key {
    __u64 space, address;
};

enum extras_base {
    EXTRAS_NO_CALLER,
    EXTRAS_FROM_RSP,
    EXTRAS_FROM_RBP,
};

/* As struct frame_rule. */
struct extras_rule {
    __u32 base; /* enum extras_base */
    __s32 offset, rbp_offset;
};

struct extras_record {
    __u32 roles, function; /* from the cookie */
    __s32 pid, tid;
    __u64 time_ns;
    __u64 lost; /* in this process so far */
    __u64 ip, sp;
    __u64 values[3]; /* the arguments; for a zone the return address; for EXTRAS_RETURNED the result */
};

enum extras_walk {
    EXTRAS_WALK_ENDED,   /* at a frame that has no caller, or none that can be found */
    EXTRAS_WALK_CUT,     /* out of room, or of readable memory */
    EXTRAS_WALK_NO_RULE, /* userspace is to go on from the last frame */
};

/*
 * The kernel walks a stack as far as it has rules. Where one is missing, a copy of the stack follows this
 * record, and userspace finishes the walk and supplies the rules.
 */
struct extras_stack {
    struct extras_record head;
    __u32 walk; /* enum extras_walk */
    __u32 count;
    __u64 sp, bp; /* in the last frame */
    __u64 copy_start;
    __u64 frames[EXTRAS_MAX_FRAMES]; /* each inside an instruction, the innermost first */
};
