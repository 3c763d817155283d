/*
 * Pairs the starts and ends of one rank's zones, by stack pointer. A function that leaves by a tail call
 * passes none of its own ret instructions, so its end is seen at its return address, once that has a probe.
 */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "bpf/extras.h"
#include "extras/outlet.h"

/* All zeroes but outlet is the start. */
struct zones {
    struct outlet *outlet;
    struct map threads;  /* tid -> its open zones */
    struct map landings; /* return addresses whose probes have been seen to work */
    uint64_t untimed;
};

/* For the roles ZONE, FRAME, RET and LANDING. name indexes job->names. True if it ended a zone. */
bool zones_take(struct zones *zones, const struct extras_record *record, uint32_t name, bool jumps_out);
/*
 * Ends all open zones. Those whose return address still stands in memory, which is the rank's, are in
 * progress at now_ns. The others, and all if memory is negative, have ended at an unknown time.
 */
void zones_flush(struct zones *zones, int memory, int64_t now_ns);
void zones_free(struct zones *zones);
