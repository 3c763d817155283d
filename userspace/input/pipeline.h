/* Takes an input's events through interceptors to analyzers. libmpitrace is its public face. */
#pragma once

#include "input/input.h"

struct pipeline_interceptor {
    bool (*intercept)(void *context, struct mpitrace_event *event);
    void *context;
};

struct pipeline_analyzer {
    void (*analyze)(void *context, const struct mpitrace_event *event);
    void *context;
};

struct pipeline {
    struct input *input;
    VEC(struct pipeline_interceptor) interceptors;
    VEC(struct pipeline_analyzer) analyzers;
    bool stopping;
};

/*
 * Passes on the input's events from where it stands, until they end or stopping is set. Returns how many it
 * read, or -1 if an interceptor made an event that does not fit the job.
 */
int64_t pipeline_run(struct pipeline *pipeline);
/* It leaves the input open. */
void pipeline_free(struct pipeline *pipeline);
