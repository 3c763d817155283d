/* Puts the parts of a job on one clock: that of the part with the lowest rank. */
#pragma once

#include "merge/part.h"

struct alignment {
    VEC(struct clock_map) clocks;
    int64_t broken_ns; /* by how much some message still arrives before it was sent */
};

/*
 * parts are in the order of their lowest ranks, and job still has their own times. next gives a part's
 * events, with the job's indexes. Sets each part's clock, and leaves the readers rewound.
 */
void align_parts(struct alignment *alignment, const struct job *job, struct part *parts, size_t count,
                 bool (*next)(void *context, size_t part, struct mpitrace_event *event), void *context);
void alignment_free(struct alignment *alignment);
