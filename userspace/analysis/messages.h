/*
 * Pairs sends with receives. Between two ranks, messages with one communicator and tag are received in the
 * order in which they were sent and the receives were posted.
 *
 * After a gap that order has no known start. The first receive then takes the latest send that began before
 * it ended. If that one was too new, some later receive would end before its send begins; it is left
 * unmatched, which puts the rest right.
 */
#pragma once

#include "analysis/lanes.h"

struct message_hooks {
    /* recv->bytes is still what the receiver took it to be. */
    void (*matched)(void *context, const struct end *send, const struct end *recv, bool by_time);
    void (*never_received)(void *context, const struct end *send);
    void *context;
};

struct messages;

struct messages *messages_new(struct lanes *lanes, struct message_hooks hooks);
void messages_free(struct messages *messages);

/* A send, receive or probe, in the order in which its rank posted them. */
void messages_post(struct messages *messages, struct end *end);
/* A posted end has got its done_ns, flags, and a receive its source, tag and size. It is not claimed yet. */
void messages_done(struct messages *messages, struct end *end);
/*
 * Goes on with what was waiting for other ranks' events; all ranks have come as far as reached_ns. With
 * force it decides on what it has. Returns how much is still waiting.
 */
size_t messages_retry(struct messages *messages, int64_t reached_ns, bool force);
/* Gives up every end that is left. With final, no event is to come. */
void messages_flush(struct messages *messages, bool final);
