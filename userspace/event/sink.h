/* A consumer of one job's events. Each kind of sink embeds this as its first member. */
#pragma once

#include "event/event.h"

struct sink {
    void (*event)(struct sink *sink, const struct mpitrace_event *event);
    /* Called a few times a second while tracing, with the time up to which events were read. May be NULL. */
    void (*tick)(struct sink *sink, int64_t now_ns);
    /* Writes what is left and frees the sink. Returns 0, or the first negative errno that it met. */
    int (*close)(struct sink *sink);
};
