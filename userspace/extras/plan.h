/* Where in one ELF file the probes go. A helper makes the plan, and the tracer checks it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/alloc.h"

#define PLAN_TASK "extras"
#define PLAN_MAX_PATTERNS 64
#define PLAN_MAX_FUNCTIONS 1000
#define PLAN_MAX_POINTS 16384
#define PLAN_NAME_BYTES 256

/* What the options ask for. */
struct wishes {
    uint64_t zones, frames; /* bit n: patterns[n] is one */
    bool locks, allocs;
    uint32_t pattern_count;
    char patterns[PLAN_MAX_PATTERNS][PLAN_NAME_BYTES];
};

static inline bool wishes_need_probes(const struct wishes *wishes)
{
    return wishes->pattern_count || wishes->locks || wishes->allocs;
}

/* The helper gets the wishes once, and then these, each with a file. */
struct plan_question {
    /*
     * 0 asks for the plan. Anything else is the offset of a return address, and asks how many bytes after it
     * a probe can go: the answer is one byte, or empty for nowhere.
     */
    uint64_t landing;
};

enum plan_flag {
    PLAN_JUMPS_OUT = 1, /* may leave by other ways than the ret instructions that have probes */
    PLAN_REFUSED = 2,   /* has no probes: no instruction is known to run once at the start of each call */
};

struct plan_function {
    uint64_t patterns; /* those that it matches */
    uint64_t flags;    /* enum plan_flag */
    char name[PLAN_NAME_BYTES];
};

struct plan_point {
    uint64_t offset;
    uint32_t roles;    /* enum extras_role */
    uint32_t function; /* for a zone or a frame */
};

/* As a message: the two counts as uint64_t, then the two lists. */
struct plan {
    VEC(struct plan_function) functions; /* one more than the limit means that too many matched */
    VEC(struct plan_point) points;
};

bool plan_matches(const char *pattern, const char *name);
/* The caller frees the message. */
void *plan_pack(const struct plan *plan, size_t *bytes);
/* False, with an empty plan, if the message is malformed. */
bool plan_unpack(struct plan *plan, const void *message, size_t bytes);
void plan_free(struct plan *plan);
