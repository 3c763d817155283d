/* Turns the probes' tallies into a job's pairs and totals. A job's tables may be refreshed any number of
 * times. */
#pragma once

#include "resolve/resolver.h"

/* All zeroes is empty. One for each job. */
struct tallies {
    struct map pairs, totals;     /* -> position in the job's table, from 1 */
    VEC(struct job_pair) reading; /* the sums of the refresh that is under way, in the same order */
};

void tallies_add_pair(struct tallies *tallies, const struct resolver *resolver, const struct pair_key *key,
                      const struct pair_tally *tally);
void tallies_add_total(struct tallies *tallies, struct resolver *resolver, const struct total_key *key,
                       const struct total_tally *tally);
/* Ends a refresh: the pairs that it met replace their earlier values. */
void tallies_commit(struct tallies *tallies, struct job *job);
void tallies_free(struct tallies *tallies);
