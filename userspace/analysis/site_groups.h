/* Joins sites that a reader would not tell apart: the copies of one source line, or the lines of a symbol. */
#pragma once

#include "event/job.h"

/* All zeroes joins by line. */
struct site_groups {
    bool by_symbol;
    VEC(uint32_t) firsts; /* by site */
    struct map places;
};

void site_groups_extend(struct site_groups *groups, const struct job *job);
void site_groups_free(struct site_groups *groups);

/* The first site of the group. */
static inline uint32_t site_groups_find(struct site_groups *groups, const struct job *job, uint32_t site)
{
    if (site >= groups->firsts.count)
        site_groups_extend(groups, job);
    return groups->firsts.at[site];
}
