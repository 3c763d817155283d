/* The ring buffers, one for each slot. They are kept for the next process when theirs ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/records.h"

#define RING_OWN 0 /* a small one, for the tracer's probes on itself */

struct ring {
    int map;
    size_t bytes;
    struct ring_buffer *reader;
    void (*take)(void *context, const void *record, size_t bytes);
    void *context;
    size_t allowance;
};

struct rings {
    int outer, epoll;
    size_t fixed_bytes; /* 0: chosen by their number */
    size_t count;
    struct ring at[MAX_SLOTS];
};

/* Adds about so many. 0 if there is at least one more, or a negative errno. */
int rings_grow(struct rings *rings, size_t more);
void rings_close(struct rings *rings);
/* Without take, the records are thrown away. True if more are waiting. */
bool ring_drain(struct ring *ring, void (*take)(void *context, const void *record, size_t bytes),
                void *context);
