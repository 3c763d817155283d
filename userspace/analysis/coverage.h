/* The union of periods that come roughly in the order in which they end. The oldest get coarse. */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

struct covered_period {
    int64_t begin_ns, end_ns, covered_ns;
};

struct coverage {
    VEC(struct covered_period) periods;
};

/* Returns how much of the period was not covered before. */
int64_t coverage_add(struct coverage *coverage, int64_t begin_ns, int64_t end_ns);
/* How much of the period coverage has, and other has not. */
int64_t coverage_beyond(const struct coverage *coverage, const struct coverage *other, int64_t begin_ns,
                        int64_t end_ns);
int64_t coverage_within(const struct coverage *coverage, int64_t begin_ns, int64_t end_ns);
