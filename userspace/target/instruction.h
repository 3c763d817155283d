/* Decodes x86-64 code as far as placing probes needs: lengths, branches, and what the kernel makes of them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/alloc.h"

/* Longer functions are not decoded. */
#define INSTRUCTIONS_MAX_BYTES (16u << 20)

enum instruction_kind {
    INSTRUCTION_OTHER,
    INSTRUCTION_PUSH,          /* of a register */
    INSTRUCTION_CALL,          /* to target */
    INSTRUCTION_JUMP,          /* to target */
    INSTRUCTION_BRANCH,        /* to target, or on to the next */
    INSTRUCTION_JUMP_SLOT,     /* through a pointer at a fixed place, as to another library */
    INSTRUCTION_JUMP_COMPUTED, /* a switch, or a tail call through a pointer */
    INSTRUCTION_RETURN,
};

struct instruction {
    uint32_t offset;
    uint8_t length;
    uint8_t kind;   /* enum instruction_kind */
    bool probeable; /* every kernel takes a probe here, and then runs the instruction correctly */
    bool emulated;  /* without a single step, which costs eight times as much */
    int64_t target; /* from the start of the code; may lie outside it */
};

struct instructions {
    VEC(struct instruction) list;
    bool whole; /* false: the list ends at bytes that could not be decoded */
};

/* Decodes from the first byte to the last. */
void instructions_decode(struct instructions *instructions, const uint8_t *code, size_t size);
void instructions_free(struct instructions *instructions);
