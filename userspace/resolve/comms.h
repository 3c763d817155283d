/* The communicators that one process has used, by the ids that the probes gave them. */
#pragma once

#include "bpf/records.h"
#include "event/job.h"

/* For one job. Communicators beyond it stay unknown, and their rows unresolved. */
#define COMMS_MOST_BYTES ((size_t)512 << 20)

struct known_comm {
    uint32_t index; /* in job->comms */
    int32_t size, remote_size;
    const int32_t *local,
        *remote; /* world ranks; NULL if unknown. remote is local on an intra-communicator */
};

/* The members of a communicator, until its own record comes. All zeroes is an empty one. */
struct comm_draft {
    VEC(int32_t) groups[2];
};

struct comms {
    struct map by_id;
};

void comm_draft_add(struct comm_draft *draft, const struct record_members *members);
void comm_draft_free(struct comm_draft *draft);

/* Empties draft. own_rank is the process's world rank, or -1. */
void comms_add(struct comms *comms, struct job *job, const struct record_comm *record,
               struct comm_draft *draft, int32_t own_rank);
void comms_free(struct comms *comms);

static inline const struct known_comm *comms_find(const struct comms *comms, uint64_t id)
{
    return id ? map_get_pointer(&comms->by_id, id) : NULL;
}

/* The world rank of a peer, or -1. */
static inline int32_t comm_peer(const struct known_comm *comm, int32_t rank)
{
    return comm && comm->remote && rank >= 0 && rank < comm->remote_size ? comm->remote[rank] : -1;
}
