#include "export/whole_calls.h"

struct whole_calls {
    void (*emit)(void *context, const struct whole_call *call);
    void *context;
    size_t rank_count;
    struct whole_call ranks[];
};

struct whole_calls *whole_calls_new(const struct job *job,
                                    void (*emit)(void *context, const struct whole_call *call), void *context)
{
    struct whole_calls *self = alloc_zeroed(1, sizeof *self + job->ranks.count * sizeof *self->ranks);

    *self = (struct whole_calls){emit, context, job->ranks.count};
    return self;
}

static void flush(const struct whole_calls *self, struct whole_call *call)
{
    size_t kept = 0;

    if (!call->parts.count)
        return;
    /* The call that completed a request may have been lost, or left out by a filter. */
    for (size_t i = 0; i < call->done.count; i++) {
        const struct mpitrace_event *done = &call->done.at[i], *first = call->parts.at;
        if (done->done_id == first->id ||
            (done->done_id == MPITRACE_NO_ID && done->done_ns <= first->exit_ns))
            call->done.at[kept++] = *done;
    }
    call->done.count = kept;
    self->emit(self->context, call);
    call->parts.count = call->done.count = 0;
}

void whole_calls_event(struct whole_calls *self, const struct mpitrace_event *event)
{
    struct whole_call *call = &self->ranks[event->rank];

    if (event->kind == MPITRACE_DONE) {
        flush(self, call);
        *VEC_PUSH(call->done) = *event;
    } else if (event->kind == MPITRACE_CALL) {
        if (call->parts.count && (!event->part || event->id != call->parts.at[0].id))
            flush(self, call);
        *VEC_PUSH(call->parts) = *event;
    }
}

void whole_calls_finish(struct whole_calls *self)
{
    for (size_t rank = 0; rank < self->rank_count; rank++) {
        flush(self, &self->ranks[rank]);
        free(self->ranks[rank].parts.at);
        free(self->ranks[rank].done.at);
    }
    free(self);
}
