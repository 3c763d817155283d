/* What matching found out about each call, from a pass ahead of the one that writes the calls. */
#pragma once

#include "analysis/results.h"
#include "input/input.h"

enum relation_type {
    RELATION_SENDS,
    RELATION_RECEIVES,
    RELATION_RECEIVES_EARLY, /* by the clocks, no later than it was sent */
    RELATION_WAITS,
};

struct relation {
    uint64_t id;    /* of the call */
    uint64_t value; /* a message's number, from 1; or the time waited */
    int32_t peer;   /* that was waited for */
    uint8_t type, wait_kind;
};

struct relations {
    const struct filter *filter;
    VEC(struct relation) * ranks; /* by id */
    size_t rank_count;
    uint64_t messages;
    int64_t earliest_ns; /* of any event, or TimeStamp 0 */
};

void relations_find(struct relations *relations, struct input *input);
void relations_free(struct relations *relations);
/* Returns the first of *count. */
const struct relation *relations_of(const struct relations *relations, int32_t rank, uint64_t id,
                                    size_t *count);
