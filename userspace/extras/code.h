/* What the probes of zones and locks need to know of machine code. Decodes users' code: for helpers only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/alloc.h"

/*
 * A return probe would end a program whose C++ exception passes it, so a zone ends at probes on its ret
 * instructions. Only those that the flow from the start provably reaches are listed: others may be data.
 */
struct code_exits {
    VEC(uint32_t) rets;
    bool jumps_out; /* by a tail call, or by a jump that cannot be followed */
};

void code_find_exits(struct code_exits *exits, const uint8_t *code, size_t size);
/* For a place that follows a call: how many bytes further on a probe can go. -1 if no call is there. */
int code_find_landing(const uint8_t *file, size_t size, uint64_t offset);
/*
 * The offset of glibc's __lll_lock_wait, which only a contended mutex reaches, or 0. Distributions strip its
 * name, so it is recognized among the functions that pthread_mutex_lock calls.
 */
uint64_t code_find_lock_wait(const uint8_t *file, size_t size, uint64_t mutex_lock, size_t mutex_lock_size);
