#include "analysis/pool.h"

#define BLOCK_ITEMS 1024

void pool_grow(struct pool *pool, size_t size)
{
    char *block = *VEC_PUSH(pool->blocks) = alloc_resize(NULL, BLOCK_ITEMS, size);

    for (size_t i = 0; i < BLOCK_ITEMS; i++)
        *(void **)(block + i * size) = i + 1 < BLOCK_ITEMS ? block + (i + 1) * size : NULL;
    pool->free = block;
}

void pool_free(struct pool *pool)
{
    for (size_t i = 0; i < pool->blocks.count; i++)
        free(pool->blocks.at[i]);
    free(pool->blocks.at);
    *pool = (struct pool){0};
}
