/* Small tools for the tables that the analyses fill. */
#pragma once

#include <string.h>
#include <sys/param.h>

#include "analysis/results.h"

/* The position of key's entry in vec, which gets a zeroed one if there is none. places is a struct map. */
#define TABLE_PLACE(vec, places, key)                                                                        \
    __extension__({                                                                                          \
        uint64_t key_ = (key), place_ = map_get(&(places), key_);                                            \
        if (!place_) {                                                                                       \
            (void)VEC_PUSH(vec);                                                                             \
            map_put(&(places), key_, place_ = (vec).count);                                                  \
        }                                                                                                    \
        (size_t)(place_ - 1);                                                                                \
    })

#define TABLE_ENTRY(vec, places, key)                                                                        \
    __extension__({                                                                                          \
        size_t at_ = TABLE_PLACE(vec, places, key);                                                          \
        &(vec).at[at_];                                                                                      \
    })

/* The entry at index, after growing vec to hold it. */
#define TABLE_AT(vec, index)                                                                                 \
    __extension__({                                                                                          \
        while ((vec).count <= (size_t)(index))                                                               \
            (void)VEC_PUSH(vec);                                                                             \
        &(vec).at[index];                                                                                    \
    })

#define TABLE_SORT(vec, order) ((vec).count ? qsort((vec).at, (vec).count, sizeof *(vec).at, order) : (void)0)
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Defines a qsort order: the largest amount first, and among equals the smallest tie. */
#define LARGEST_FIRST(name, type, amount, tie)                                                               \
    static int name(const void *left, const void *right)                                                     \
    {                                                                                                        \
        const type *a = left, *b = right;                                                                    \
        return a->amount != b->amount ? ORDER(b->amount, a->amount) : ORDER(a->tie, b->tie);                 \
    }

static inline uint64_t table_key(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* Ranks have 22 bits and functions 9. */
static inline uint64_t table_call_key(int32_t rank, uint32_t site, uint16_t function)
{
    return table_key((uint32_t)rank << 10 | function, site);
}

static inline int64_t moment_length(struct moment moment)
{
    return moment.end_ns - moment.begin_ns;
}

static inline void moment_keep_longer(struct moment *kept, struct moment other)
{
    if (moment_length(other) > moment_length(*kept))
        *kept = other;
}
