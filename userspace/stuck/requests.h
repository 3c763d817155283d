/*
 * Reads the unfinished requests of an MPI library from its memory, for helpers only. Objects are found by
 * what they say of themselves, not by version. Peers here are ranks in the message's communicator.
 */
#pragma once

#include "base/map.h"
#include "stuck/snapshot.h"
#include "stuck/space.h"

#define REQUESTS_MAX 4096

enum family {
    FAMILY_OPENMPI,
    FAMILY_MPICH,
    FAMILY_ABI,
};

struct requests {
    const struct space *space;
    struct wait_rank *rank; /* gets pending, pending_known and comms */
    struct map by_handle;   /* 1 + position in pending, or REQUEST_IDLE */
    uint64_t world;         /* the handle of MPI_COMM_WORLD */
    bool one_host;          /* all of the job is here, so its messages share one transport */
    uint64_t digest;
};

/* For a request that is known to be finished or inactive. */
#define REQUEST_IDLE UINT64_MAX

void requests_read_openmpi(struct requests *requests);
/* Adds those that live in a thread's stack, as a blocking probe's does. */
void requests_read_openmpi_stack(struct requests *requests, uint64_t start, uint64_t end);
void requests_read_mpich(struct requests *requests, enum family family);

/* Finished requests count too: they keep the sequence number of their last message. */
static inline void requests_digest(struct requests *requests, const uint64_t *words, size_t bytes)
{
    for (size_t i = 0; i < bytes / 8; i++)
        requests->digest = map_mix(requests->digest, words[i]);
}

static inline void requests_add(struct requests *requests, uint64_t handle, struct wait_message message)
{
    if (requests->rank->pending.list.count == REQUESTS_MAX) {
        requests->rank->pending_known = false;
        return;
    }
    *VEC_PUSH(requests->rank->pending.list) = message;
    map_put(&requests->by_handle, handle, requests->rank->pending.list.count);
}
