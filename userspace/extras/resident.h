/* The counter of each rank's resident memory. */
#pragma once

#include "base/map.h"
#include "trace/tracee.h"

/* All zeroes is the start. */
struct resident {
    struct map pages; /* pid -> the value that was last sent */
    int64_t due_ns;
};

void resident_tick(struct resident *resident, struct tracee *const *tracees, size_t count, int64_t now_ns);
void resident_forget(struct resident *resident, const struct tracee *tracee);
