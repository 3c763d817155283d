/* Draws conclusions from a snapshot. */
#pragma once

#include "stuck/snapshot.h"

enum verdict_kind {
    VERDICT_PROGRESS,
    VERDICT_IDLE,      /* no rank is blocked in MPI, and none was seen to do anything */
    VERDICT_POLLING,   /* the same, but for polls */
    VERDICT_WAITING,   /* some are blocked, but what they wait for may still happen */
    VERDICT_SUSPECTED, /* a cycle that something unseen may yet break */
    VERDICT_DEADLOCK,
    VERDICT_DEAD_RANK,
    VERDICT_UNKNOWN,
};

/* The threads that are blocked in one collective on one communicator. */
struct gathering {
    const struct wait_rank *rank; /* of the first of them */
    const struct wait_thread *thread;
    struct rank_set inside, absent;
    bool roots_differ;
    bool clashes; /* an absent member is blocked in another collective on this communicator, for good */
};

/* A receive and a send that would match but for their tags. */
struct tag_clash {
    int32_t receiver, sender, wanted, sent;
};

/* Points into the snapshot. */
struct verdict {
    enum verdict_kind kind;
    struct rank_set cycle, stuck; /* proven unless the kind is VERDICT_SUSPECTED; stuck includes cycle */
    struct rank_set blocked, dead, unseen;
    VEC(struct gathering) gatherings;
    VEC(struct tag_clash) tag_clashes;
};

void judge(struct verdict *verdict, const struct snapshot *snapshot);
void verdict_free(struct verdict *verdict);
