/* What matching found out about each call, from a pass ahead of the one that writes the calls. */
#pragma once

#include "analysis/results.h"
#include "input/input.h"

enum link_type {
    LINK_SENDS,
    LINK_RECEIVES,
    LINK_RECEIVES_EARLY, /* by the clocks, no later than it was sent */
    LINK_WAITS,
};

struct link {
    uint64_t id;    /* of the call */
    uint64_t value; /* a message's number, from 1; or the time waited */
    int32_t peer;   /* that was waited for */
    uint8_t type, wait_kind;
};

struct links {
    const struct filter *filter;
    VEC(struct link) * ranks; /* by id */
    size_t rank_count;
    uint64_t messages;
    int64_t earliest_ns; /* of any event, or TimeStamp 0 */
};

void links_find(struct links *links, struct input *input);
void links_free(struct links *links);
/* Returns the first of *count. */
const struct link *links_of(const struct links *links, int32_t rank, uint64_t id, size_t *count);
