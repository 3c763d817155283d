/* What add-ons may ask of a rank. */
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "mpi/functions.h"
#include "trace/state.h"

#define MOST_THREADS 65536 /* of one job: further ones are nameless */

uint32_t tracee_site(struct tracee *tracee, uint64_t address)
{
    return sites_find(&((struct rank *)tracee)->sites, address);
}

void tracee_forget_sites(struct tracee *tracee)
{
    struct sites *sites = &((struct rank *)tracee)->sites;

    map_free(&sites->by_address);
    sites_refresh(sites);
}

/* NULL where our thread ids are not the kernel's. The caller frees it. */
static char *read_thread_name(const struct tracee *tracee, int32_t tid)
{
    char path[48];

    snprintf(path, sizeof path, "task/%d/comm", tid == tracee->kernel_pid ? tracee->process.pid : tid);
    char *name = tracee->kernel_pid == tracee->process.pid || tid == tracee->kernel_pid
                     ? io_read_file(tracee->process.dir_fd, path, 64, NULL)
                     : NULL;
    if (name && *name)
        name[strlen(name) - 1] = '\0';
    return name;
}

static void rename_thread(struct job *job, struct job_thread *thread, const char *name)
{
    if (!name || (thread->name && !strcmp(thread->name, name)))
        return;
    free(thread->name);
    thread->name = alloc_string(name);
    job_touch(job, &thread->revision);
}

uint32_t tracee_named_thread(struct tracee *tracee, int32_t kernel_tid, const char *name)
{
    struct map *threads = &((struct rank *)tracee)->threads;
    uint32_t index = map_get(threads, (uint64_t)kernel_tid);

    if (index)
        rename_thread(tracee->job, &tracee->job->threads.at[index], name);
    if (index || tracee->job->threads.count >= MOST_THREADS)
        return index;
    char *found = name ? NULL : read_thread_name(tracee, kernel_tid);
    index = job_intern_thread(tracee->job, tracee->rank, kernel_tid, name ?: found);
    map_put(threads, (uint64_t)kernel_tid, index);
    free(found);
    return index;
}

uint32_t tracee_thread(struct tracee *tracee, int32_t kernel_tid)
{
    return tracee_named_thread(tracee, kernel_tid, NULL);
}

void tracee_name_threads(struct tracee *tracee)
{
    const struct map *threads = &((struct rank *)tracee)->threads;

    MAP_EACH (entry, threads) {
        struct job_thread *thread = &tracee->job->threads.at[entry->value];
        char *name = threads->count <= CHUNK ? read_thread_name(tracee, thread->tid) : NULL;
        if (thread->rank != tracee->rank)
            job_touch(tracee->job, &thread->revision);
        thread->rank = tracee->rank;
        rename_thread(tracee->job, thread, name);
        free(name);
    }
}

void tracee_refresh_counts(struct tracee *tracee)
{
    struct tracer *tracer = ((struct rank *)tracee)->tracer;

    traced_jobs_read_tallies(tracer);
    VEC_EACH (at, tracer->ranks)
        rank_save_counts(*at);
}

size_t tracee_life_probes(const struct tracee *tracee, uint64_t *addresses, size_t most)
{
    const struct rank *rank = (const struct rank *)tracee;
    const struct survey *survey = &rank->library.library->survey;
    const struct mapping *code = maps_find(&rank->sites.maps, rank->library.code_start);
    size_t count = 0;

    for (size_t i = 0; code && i < survey->count && count < most; i++) {
        const struct function *function = function_get(survey->points[i].function);
        if (function->class == CLASS_INIT || function->class == CLASS_FINALIZE)
            addresses[count++] = code->start - code->offset + survey->points[i].offset;
    }
    return count;
}

size_t tracee_open_requests(const struct tracee *tracee)
{
    return ((const struct rank *)tracee)->resolver.requests.count;
}

struct call_visit {
    struct rank *rank;
    void (*visit)(void *context, const struct tracee_call *call);
    void *context;
};

static void describe_call(void *context, const struct thread *thread, const uint64_t *handles)
{
    const struct call_visit *visit = context;
    struct resolver *resolver = &visit->rank->resolver;
    const struct function *function = function_get(thread->function);
    VEC(struct mpitrace_event) awaited = {0};
    struct mpitrace_event rows[2];

    /* Such a poll lost its return probe on the way. */
    if (function->flags & FN_POLL && resolver->slot->mode & MODE_MUTED)
        return;
    struct tracee_call call = {.rows = rows,
                               .row_count = resolver_describe(resolver, thread, capture_now_ns(), rows)};
    for (uint32_t i = 0; function->class == CLASS_COMPLETE && i < thread->handle_count; i++) {
        const struct request *request = requests_find(&resolver->requests, handles[i], 0);
        call.unknown_count += !request && handles[i] != resolver->slot->known[KNOWN_REQUEST_NULL];
        for (; request; request = requests_sibling(&resolver->requests, request))
            *VEC_PUSH(awaited) = request->event;
    }
    call.awaited = awaited.at;
    call.awaited_count = awaited.count;
    visit->visit(visit->context, &call);
    VEC_FREE(awaited);
}

void tracee_each_call(struct tracee *tracee, void (*visit)(void *context, const struct tracee_call *call),
                      void *context)
{
    struct rank *rank = (struct rank *)tracee;

    channel_each_call(&rank->channel, describe_call, &(struct call_visit){rank, visit, context});
}

void tracee_each_pending(struct tracee *tracee,
                         void (*visit)(void *context, const struct mpitrace_event *row), void *context)
{
    VEC_EACH (request, ((struct rank *)tracee)->resolver.requests.pool)
        if (request->open)
            visit(context, &request->event);
}
