/* Perfetto's trace packets: tracks, and events with arguments and flows. Texts are users' text as it is. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/map.h"
#include "export/proto.h"

enum packet_type {
    PACKET_BEGIN = 1,
    PACKET_END = 2,
    PACKET_INSTANT = 3,
    PACKET_COUNTER = 4
};

enum packet_track_type {
    PLAIN_TRACK,
    PROCESS_TRACK,
    COUNT_TRACK,
    BYTES_TRACK
};

/* All zeroes, with out set, is a new trace. */
struct packets {
    FILE *out;
    struct proto event, interned, packet, small;
    struct map texts; /* hash of a table and a text -> its number */
    uint64_t tracks;
    bool begun;
};

void packets_free(struct packets *packets);

/* Returns the track's number. parent is 0 for none; order is its place among its siblings. */
uint64_t packets_track(struct packets *packets, enum packet_track_type type, uint64_t parent,
                       const char *name, int order);

/* These add to the event that packets_event then writes. */
void packets_name(struct packets *packets, const char *category, const char *name);
void packets_number(struct packets *packets, const char *key, int64_t value);
void packets_text(struct packets *packets, const char *key, const char *value);
void packets_flow(struct packets *packets, uint64_t flow, bool ends);
void packets_value(struct packets *packets, int64_t value);
void packets_event(struct packets *packets, enum packet_type type, uint64_t track, uint64_t time_ns);
