/* A priority queue of 64-bit values, smallest key first, and among equal keys smallest value first. */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

struct heap_item {
    int64_t key;
    uint64_t value;
};

/* All zeroes is an empty one. The smallest is items.at[0]. */
struct heap {
    VEC(struct heap_item) items;
};

void heap_push(struct heap *heap, int64_t key, uint64_t value);
/* The heap must not be empty. */
struct heap_item heap_pop(struct heap *heap);
