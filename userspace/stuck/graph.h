/* Works out which ranks can never go on, and which of those wait for each other in a cycle. */
#pragma once

#include "mpi/functions.h"
#include "stuck/snapshot.h"

enum graph_standard {
    GRAPH_PROOF,     /* whatever is not known may set a rank free */
    GRAPH_SUSPICION, /* hidden requests and other threads are taken to do nothing */
};

/* Ranks that stay blocked whatever the others do, and of those the ones on a cycle. */
void graph_solve(const struct snapshot *snapshot, enum graph_standard standard, struct rank_set *stuck,
                 struct rank_set *cycle);

/* Never NULL: what is unknown has no members. */
const struct wait_comm *graph_comm(const struct wait_rank *rank, uint32_t comm);
bool graph_may_be_same(const struct wait_comm *a, const struct wait_comm *b);
/* Whether a message of one rank and one of another may be the two sides of the same. */
bool graph_may_match(const struct wait_rank *rank, const struct wait_message *message,
                     const struct wait_rank *other, const struct wait_message *other_message);
const struct function *graph_function(const struct wait_thread *thread);
/* Whether it is a blocking call that all members of its communicator must make. */
bool graph_is_collective(const struct function *function);
/* Whether no member leaves the call before all have entered it, and all leave soon after the first. */
bool graph_is_rendezvous(const struct wait_thread *thread, const struct function *function);
/* The thread of member that is in the same call on what may be the same communicator, or NULL. */
const struct wait_thread *graph_partner(const struct wait_rank *rank, const struct wait_thread *thread,
                                        const struct wait_rank *member);

#define RANK_SET_EACH(rank, set)                                                                             \
    for (size_t rank##_at = 0; rank##_at < (set)->ranges.count; rank##_at++)                                 \
        for (int32_t rank = (set)->ranges.at[rank##_at].first; (rank) <= (set)->ranges.at[rank##_at].last;   \
             (rank)++)
