/* What the events and the definitions of one OTF2 archive share. */
#pragma once

#include <otf2/otf2.h>

#include "event/job.h"
#include "mpi/functions.h"

#define ATTRIBUTE_SOURCE 0

/* A thread. The first of each rank has the rank as its number. */
struct location {
    int32_t rank;
    uint32_t thread;
    OTF2_EvtWriter *writer; /* NULL until its first event */
    uint64_t events;
};

struct communicator {
    uint32_t comm;     /* the last of the job's entries that was used for it */
    bool known;        /* its members are; otherwise it is written with all ranks */
    struct map places; /* world rank -> rank in it + 1 */
};

struct archive {
    const struct job *job;
    OTF2_Archive *otf2;
    int64_t base_ns; /* time 0 */
    uint64_t last_time;
    size_t rank_count;
    VEC(struct location) locations;
    VEC(struct communicator) comms;
    VEC(uint16_t) regions;
    /* The first strings are those of the sites, by their index. */
};

void archive_write_definitions(struct archive *archive);
