/* Pairs one rank's calls of the allocator and of the mutex's slow path with their returns. */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "bpf/extras.h"
#include "extras/outlet.h"

#define RUNTIME_MAX_BLOCKS (1 << 22)

/* All zeroes but outlet is the start. */
struct runtime {
    struct outlet *outlet;
    struct map calls;  /* by thread and kind: those that have not returned */
    struct map blocks; /* address -> stack and size */
    uint64_t dropped;  /* allocations that blocks had no room for */
};

/* For the roles in EXTRAS_AWAITED, with or without EXTRAS_RETURNED, and EXTRAS_FREE. */
void runtime_take(struct runtime *runtime, const struct extras_record *record, uint32_t stack);
/* Forgets the calls that have not returned. With now_ns, lock waits are first sent as in progress. */
void runtime_flush(struct runtime *runtime, int64_t now_ns);
void runtime_free(struct runtime *runtime);
