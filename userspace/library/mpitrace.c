#include "library/mpitrace.h"

#include <unistd.h>

#include "base/clock.h"
#include "report/report.h"
#include "report/values.h"

#define FOLLOW_PAUSE_US 50000
#define REPORT_ROWS 8

struct mpitrace {
    struct pipeline pipeline;
    bool begun;
    struct analysis *analysis; /* until the results replace it */
    struct results *results;
    void (*message)(void *context, const struct mpitrace_message *message);
    void (*wait)(void *context, const struct mpitrace_wait *wait);
    void *context;
};

static const struct job *job_of(const struct mpitrace *trace)
{
    return input_job(trace->pipeline.input);
}

struct mpitrace *mpitrace_open(const char *const *paths, size_t count, char **error)
{
    struct mpitrace trace = {.pipeline.input = input_open(paths, count, error)};

    return trace.pipeline.input ? alloc_copy(&trace, sizeof trace) : NULL;
}

void mpitrace_close(struct mpitrace *trace)
{
    if (!trace)
        return;
    trace->message = NULL;
    trace->wait = NULL;
    results_free(trace->analysis ? analysis_finish(trace->analysis) : trace->results);
    input_close(trace->pipeline.input);
    pipeline_free(&trace->pipeline);
    free(trace);
}

const char *mpitrace_warning(const struct mpitrace *trace, size_t index)
{
    return input_warning(trace->pipeline.input, index);
}

void mpitrace_add_interceptor(struct mpitrace *trace,
                              bool (*intercept)(void *context, struct mpitrace_event *event), void *context)
{
    *VEC_PUSH(trace->pipeline.interceptors) = (struct pipeline_interceptor){intercept, context};
}

void mpitrace_add_analyzer(struct mpitrace *trace,
                           void (*analyze)(void *context, const struct mpitrace_event *event), void *context)
{
    *VEC_PUSH(trace->pipeline.analyzers) = (struct pipeline_analyzer){analyze, context};
}

int64_t mpitrace_run(struct mpitrace *trace)
{
    trace->begun = true;
    input_refresh(trace->pipeline.input);
    return pipeline_run(&trace->pipeline);
}

int64_t mpitrace_follow(struct mpitrace *trace, unsigned idle_ms)
{
    int64_t all = 0, grown_ns = clock_now_ns();

    for (;;) {
        int64_t count = mpitrace_run(trace);
        if (count < 0)
            return count;
        all += count;
        grown_ns = count ? clock_now_ns() : grown_ns;
        if (trace->pipeline.stopping || mpitrace_is_complete(trace) ||
            (idle_ms && clock_now_ns() - grown_ns >= idle_ms * NS_PER_MS))
            return all;
        usleep(FOLLOW_PAUSE_US);
    }
}

void mpitrace_stop(struct mpitrace *trace)
{
    trace->pipeline.stopping = true;
}

bool mpitrace_is_complete(const struct mpitrace *trace)
{
    return job_of(trace)->flags & JOB_COMPLETE;
}

static void on_message(void *context, const struct message *found)
{
    const struct mpitrace *trace = context;
    struct mpitrace_message message = {.src = found->send.rank,
                                       .dst = found->recv.rank,
                                       .tag = found->tag,
                                       .comm = found->comm,
                                       .send_site = found->send.site,
                                       .recv_site = found->recv.site,
                                       .bytes = found->bytes,
                                       .send_ns = found->send.enter_ns,
                                       .post_ns = found->recv.enter_ns,
                                       .done_ns = found->unseen ? MPITRACE_UNKNOWN : found->done_ns};

    if (trace->message)
        trace->message(trace->context, &message);
}

static void on_wait(void *context, const struct wait *found)
{
    const struct mpitrace *trace = context;
    struct mpitrace_wait wait = {found->rank,     found->peer, wait_kind_name(found->kind, true),
                                 found->function, found->id,   found->begin_ns,
                                 found->end_ns};

    if (trace->wait)
        trace->wait(trace->context, &wait);
}

bool mpitrace_add_report(struct mpitrace *trace,
                         void (*message)(void *context, const struct mpitrace_message *message),
                         void (*wait)(void *context, const struct mpitrace_wait *wait), void *context)
{
    if (trace->begun || trace->analysis || trace->results)
        return false;
    trace->message = message;
    trace->wait = wait;
    trace->context = context;
    trace->analysis =
        report_attach(&trace->pipeline,
                      &(struct analysis_options){.message = on_message, .wait = on_wait, .context = trace});
    return true;
}

static void end_report(struct mpitrace *trace)
{
    size_t kept = 0;

    VEC_EACH (analyzer, trace->pipeline.analyzers)
        if (analyzer->context != trace->analysis)
            trace->pipeline.analyzers.at[kept++] = *analyzer;
    trace->pipeline.analyzers.count = kept;
    trace->results = analysis_finish(trace->analysis);
    trace->analysis = NULL;
}

char *mpitrace_report(struct mpitrace *trace, bool json)
{
    char *text = NULL;
    size_t bytes;

    if (trace->analysis)
        end_report(trace);
    FILE *out = trace->results ? open_memstream(&text, &bytes) : NULL;
    if (!out)
        return NULL;
    if (json)
        value_print(out, report_json(trace->results));
    else
        report_print(out, trace->results, REPORT_ROWS);
    fclose(out);
    return text;
}

/* An index that the table does not have gives entry 0, which means none. */
#define ENTRY(table, index) (&job_of(trace)->table.at[(index) < job_of(trace)->table.count ? (index) : 0])

int32_t mpitrace_rank_count(const struct mpitrace *trace)
{
    const struct job *job = job_of(trace);

    return job->world_size > (int32_t)job->ranks.count ? job->world_size : (int32_t)job->ranks.count;
}

const char *mpitrace_host(const struct mpitrace *trace, int32_t rank)
{
    return job_host_of(job_of(trace), rank);
}

int64_t mpitrace_origin_ns(const struct mpitrace *trace)
{
    return job_of(trace)->origin_ns;
}

struct mpitrace_site mpitrace_get_site(const struct mpitrace *trace, uint32_t site)
{
    const struct job_site *entry = ENTRY(sites, site);

    return (struct mpitrace_site){entry->symbol, entry->file, ENTRY(modules, entry->module)->path,
                                  entry->line, entry->offset};
}

uint32_t mpitrace_pop_frame(const struct mpitrace *trace, uint32_t *stack)
{
    const struct job_stack *entry = ENTRY(stacks, *stack);

    *stack = entry->caller;
    return entry->site;
}

const char *mpitrace_comm_name(const struct mpitrace *trace, uint32_t comm)
{
    return ENTRY(comms, comm)->name;
}

const char *mpitrace_thread_name(const struct mpitrace *trace, uint32_t thread)
{
    return ENTRY(threads, thread)->name;
}

const char *mpitrace_name(const struct mpitrace *trace, uint32_t name)
{
    return ENTRY(names, name)->text;
}

const char *mpitrace_function_name(uint16_t function)
{
    return function_get(function)->name;
}

uint16_t mpitrace_function_id(const char *name)
{
    return (uint16_t)function_find(name);
}
