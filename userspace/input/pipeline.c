#include "input/pipeline.h"

static bool fits(const struct job *job, const struct mpitrace_event *event)
{
    return event->kind >= MPITRACE_CALL && event->kind <= MPITRACE_COUNTER &&
           event->role <= MPITRACE_COLLECTIVE && event->function < FN_LIMIT && event->operation < FN_LIMIT &&
           (size_t)event->rank < job->ranks.count && event->gsrc < JOB_MAX_RANKS &&
           event->gdst < JOB_MAX_RANKS && event->thread < job->threads.count &&
           event->site < job->sites.count && event->comm < job->comms.count &&
           event->stack < job->stacks.count &&
           (event->kind == MPITRACE_GAP || event->name < job->names.count);
}

static bool intercept(const struct pipeline *pipeline, struct mpitrace_event *event)
{
    for (size_t i = 0; i < pipeline->interceptors.count; i++)
        if (!pipeline->interceptors.at[i].intercept(pipeline->interceptors.at[i].context, event))
            return false;
    return true;
}

int64_t pipeline_run(struct pipeline *pipeline)
{
    const struct mpitrace_event *event;
    struct mpitrace_event copy;
    int64_t count = 0;

    for (pipeline->stopping = false; !pipeline->stopping && (event = input_next(pipeline->input)); count++) {
        if (pipeline->interceptors.count) {
            copy = *event;
            event = &copy;
            if (!intercept(pipeline, &copy))
                continue;
            if (!fits(input_job(pipeline->input), event))
                return -1;
        }
        for (size_t i = 0; i < pipeline->analyzers.count; i++)
            pipeline->analyzers.at[i].analyze(pipeline->analyzers.at[i].context, event);
    }
    return count;
}

void pipeline_free(struct pipeline *pipeline)
{
    VEC_FREE(pipeline->interceptors);
    VEC_FREE(pipeline->analyzers);
}
