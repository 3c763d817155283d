/* Items of one size that come and go once per MPI call, which malloc is too slow for. */
#pragma once

#include <sanitizer/asan_interface.h>

#include "base/alloc.h"

/* All zeroes is an empty one. */
struct pool {
    void *free;
    size_t live;
    VEC(void *) blocks;
};

void pool_grow(struct pool *pool, size_t size);
/* With the items that were not given back. */
void pool_free(struct pool *pool);

/* The item is not zeroed. */
static inline void *pool_take(struct pool *pool, size_t size)
{
    if (!pool->free)
        pool_grow(pool, size);
    void **item = pool->free;
    ASAN_UNPOISON_MEMORY_REGION(item, size);
    pool->free = *item;
    pool->live++;
    __builtin_prefetch(pool->free, 1);
    return item;
}

static inline void pool_give(struct pool *pool, void *item, size_t size)
{
    *(void **)item = pool->free;
    pool->free = item;
    pool->live--;
    ASAN_POISON_MEMORY_REGION(item, size);
}
