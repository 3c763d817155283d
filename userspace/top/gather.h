/* Turns the tracer's running totals into a frame for each interval. */
#pragma once

#include "base/map.h"
#include "top/frame.h"
#include "trace/tracee.h"

/* All zeroes is a new one. */
struct gatherer {
    int64_t last_ns;
    struct map before; /* what each counter stood at then */
};

/* The first call only takes the starting values, and returns NULL. */
json_t *gather_frame(struct gatherer *gatherer, struct tracee *const *tracees, size_t count, int64_t now_ns);
void gather_free(struct gatherer *gatherer);
