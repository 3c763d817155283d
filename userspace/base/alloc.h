/* Allocation that ends the process when memory runs out. Bound a size from untrusted input before asking. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

ALLOCATES void *alloc_zeroed(size_t count, size_t size);
ALLOCATES void *alloc_resize(void *old, size_t count, size_t size);
ALLOCATES void *alloc_copy(const void *data, size_t bytes);
ALLOCATES char *alloc_string(const char *text);
ALLOCATES char *alloc_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Makes room for item number count, and zeroes it. */
ALLOCATES void *alloc_grow(void *items, size_t count, size_t *capacity, size_t size);

/* A growing array. All zeroes is an empty one. */
#define VEC(type)                                                                                            \
    struct {                                                                                                 \
        __typeof__(type) *at;                                                                                \
        size_t count, capacity;                                                                              \
    }
/* Appends a zeroed item and gives its address. Earlier items may move. */
#define VEC_PUSH(vec)                                                                                        \
    ((vec).at = alloc_grow((vec).at, (vec).count, &(vec).capacity, sizeof *(vec).at),                        \
     &(vec).at[(vec).count++])
#define VEC_FREE(vec) (free((vec).at), (vec).at = NULL, (vec).count = (vec).capacity = 0)
/* Visits each item through a pointer. The array must not grow meanwhile. */
#define VEC_EACH(item, vec)                                                                                  \
    for (__typeof__(*(vec).at) *(item) = (vec).at; (item) && (item) < (vec).at + (vec).count; (item)++)
