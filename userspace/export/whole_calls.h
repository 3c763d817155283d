/* Joins the events of each call: its messages, and the requests that it completed. */
#pragma once

#include "event/event.h"
#include "event/job.h"

struct whole_call {
    VEC(struct mpitrace_event) parts; /* at least one */
    VEC(struct mpitrace_event) done;
};

struct whole_calls;

struct whole_calls *whole_calls_new(const struct job *job,
                                    void (*emit)(void *context, const struct whole_call *call),
                                    void *context);
/* Takes any event. A call is emitted when its rank's next one comes. */
void whole_calls_event(struct whole_calls *calls, const struct mpitrace_event *event);
/* Emits what is left, and frees them. */
void whole_calls_finish(struct whole_calls *calls);
