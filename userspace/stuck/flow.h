/*
 * Follows a function's arguments through its machine code, to learn which registers and stack slots still
 * hold them at one of its calls. A copy counts only if it is there on every path. For helpers only.
 */
#pragma once

#include "stuck/glimpse.h"

#define FLOW_ARGUMENTS 12
#define FLOW_SLOTS 40

enum flow_kind {
    FLOW_UNKNOWN,
    FLOW_ARGUMENT, /* its low `bytes` bytes are those of argument `number` */
    FLOW_STACK,    /* rsp at the entry, plus `number` */
    FLOW_ALIGNED,  /* rsp after the function has aligned it, plus `number` */
    FLOW_CONSTANT, /* `number` itself */
    FLOW_BELOW,    /* less than `number` */
    FLOW_TABLE,    /* the address of the entry, plus `number` */
    FLOW_CASE,     /* one of the `bytes` cases of the switch whose table is there */
};

struct flow_value {
    uint8_t kind, bytes;
    int32_t number;
};

struct flow_state {
    struct flow_value registers[GLIMPSE_RIP];
    struct flow_slot {
        struct flow_value address, value;
    } slots[FLOW_SLOTS];
    size_t slot_count;
    struct flow_value bound; /* FLOW_BELOW, of whatever was last compared with a constant */
};

/* What a call that is made in this state gets as an argument. */
struct flow_value flow_passed(const struct flow_state *state, int argument);

struct flow_code {
    /* The bytes at an address and how many follow, or NULL. */
    const uint8_t *(*at)(const void *context, uint64_t address, size_t *bytes);
    const void *context;
};

/* The state just before the call that returns to return_address. False if no path from entry is known to get
 * there. */
bool flow_follow(const struct flow_code *code, uint64_t entry, uint64_t return_address,
                 struct flow_state *state);
