/* Walks a thread's stack by the unwind tables, and recovers each frame's registers. For helpers only. */
#pragma once

#include "stuck/glimpse.h"
#include "stuck/space.h"

struct frame {
    struct registers registers; /* rip is a return address, except in the innermost frame */
    uint64_t inside;            /* an address within the instruction that the frame is at */
    uint64_t end;               /* the caller's rsp, or 0 if unknown */
};

struct stack {
    const struct space *space;
    uint64_t start; /* of the copy */
    const char *copy;
    size_t copy_bytes;
    VEC(struct frame) frames; /* the innermost first */
    size_t sure_count;        /* the frames after so many rest on a guess */
    bool whole;               /* the last frame is the thread's first */
};

/* Fills in frames and whole. */
void stack_unwind(struct stack *stack, const struct registers *registers);
/* From the copy where it reaches, and otherwise from the process. */
bool stack_read(const struct stack *stack, uint64_t address, void *data, size_t bytes);
