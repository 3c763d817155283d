/*
 * Finds the wait states. Ranks' events come in batches and a call's other ends may come much later, so calls
 * are held until their ends are matched, and waits are passed on in the order in which they ended.
 */
#pragma once

#include "analysis/messages.h"

/* A call's wait for another rank's arrival. WAIT_NONE: a root's wait for its later senders. */
struct delay {
    struct wait wait;
    uint32_t site, comm; /* of the call that waits */
    struct arrival awaited;
    const struct group *group;
};

struct wait_hooks {
    struct message_hooks messages;
    void (*delay)(void *context, const struct delay *delay);
    /* A receiver was inside MPI for all of a message's way. */
    void (*transfer)(void *context, int32_t src, struct moment at_receiver, uint16_t function, int64_t bytes);
};

struct waits;

/* Hooks get all, whatever the filter. The results get the match counts and the critical path. */
struct waits *waits_new(struct results *results, const struct analysis_options *options,
                        struct wait_hooks hooks);
/* site stands for its line, and a completion call's comm is that of what it completed. */
void waits_event(struct waits *waits, const struct mpitrace_event *event, uint32_t site, uint32_t comm);
void waits_finish(struct waits *waits);
