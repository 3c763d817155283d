/* A resolver with no kernel behind it, for the tests that write its records themselves. */
#pragma once

#include "resolve/resolver.h"

struct probed {
    struct sink sink;
    struct slot slot;
    struct resolver resolver;
    VEC(struct mpitrace_event) events;
    size_t leaks;
};

static inline void probed_event(struct sink *sink, const struct mpitrace_event *event)
{
    *VEC_PUSH(((struct probed *)sink)->events) = *event;
}

static inline uint32_t probed_site(void *context, uint64_t address, const struct record_stack *stack)
{
    (void)context, (void)stack;
    return (uint32_t)address;
}

static inline uint32_t probed_thread(void *context, int32_t tid, const char *name)
{
    (void)context, (void)name;
    return (uint32_t)tid;
}

static inline void probed_world(void *context, int32_t rank, int32_t size)
{
    (void)context, (void)rank, (void)size;
}

static inline void probed_leak(void *context, const struct mpitrace_event *request)
{
    (void)request;
    ((struct probed *)context)->leaks++;
}

static inline struct probed *probed_new(enum abi abi, int32_t rank, int32_t size)
{
    struct probed *probed = alloc_zeroed(1, sizeof *probed);

    probed->sink.event = probed_event;
    probed->slot.layout.abi = abi;
    probed->resolver =
        (struct resolver){.job = job_new(),
                          .sink = &probed->sink,
                          .slot = &probed->slot,
                          .hooks = {probed_site, probed_thread, probed_world, probed_leak, probed},
                          .rank = rank};
    probed->resolver.job->world_size = size;
    return probed;
}

static inline void probed_free(struct probed *probed)
{
    resolver_free(&probed->resolver);
    job_free(probed->resolver.job);
    VEC_FREE(probed->events);
    free(probed);
}
