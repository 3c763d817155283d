/* Rows for periods that may overlap, as neither Perfetto nor OTF2 lets such periods share one. */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

struct packed_row {
    int64_t end;
    size_t number;
};

/* All zeroes has no rows. */
struct packing {
    VEC(struct packed_row) rows; /* row 0, and then the others by their end */
};

/* A row that is free from begin, and is now taken until end. New rows are numbered from 0. */
size_t packing_take(struct packing *packing, int64_t begin, int64_t end);
