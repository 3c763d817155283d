/* The agent's side of ended jobs: sends their digests and files, and takes their summaries. */
#pragma once

#include "remote/wire.h"
#include "remote/worker.h"

/* All zeroes is an empty one. */
struct outbox {
    VEC(struct parcel *) parcels;
    size_t next;            /* the first that is not sent whole */
    struct parcel *awaited; /* whose summary is coming in */
    struct bytes summary;
    int64_t origin_unix_ns;
    bool too_large; /* the awaited summary */
    bool failed;
};

/* Takes one report from the worker's socket. False when that has closed. */
bool outbox_receive(struct outbox *outbox, int socket, struct bytes *out);
/* Adds to out until that holds enough. False when all has been added. */
bool outbox_send(struct outbox *outbox, struct bytes *out);
/* WIRE_SUMMARY and WIRE_DATA. */
void outbox_take_summary(struct outbox *outbox, const struct wire_message *message);
