/*
 * While polls have no probes, the open requests are looked at on entry to every other call: one that has
 * ended since gives a completion whose time is a bound. Only for a process with one calling thread.
 */
#pragma once

#include "bpf/emit.bpf.h"
#include "bpf/leftovers.bpf.h"

#define WATCH_TRIES 8

INLINE __u32 watch_home(__u64 handle)
{
    return handle * 0x9e3779b97f4a7c15ULL >> 58;
}

/* Its place in the list, or -1. */
GLOBAL int watch_find(const struct slot *slot, __u64 handle)
{
    __u32 home = watch_home(handle);

    for (__u32 i = 0; slot && i < WATCH_TRIES; i++) {
        __u64 at = WITHIN(home + i, WATCHED);
        if (slot->watched[at] == handle)
            return (int)at;
    }
    return -1;
}

INLINE void watch_drop(struct slot *slot, __u32 at)
{
    slot->watched[WITHIN(at, WATCHED)] = 0;
    slot->watch_mask &= ~(1ULL << WITHIN(at, WATCHED));
}

INLINE void watch_remove(struct slot *slot, __u64 handle)
{
    int at = slot->watch_mask ? watch_find(slot, handle) : -1;

    if (at >= 0)
        watch_drop(slot, at);
}

GLOBAL int watch_add(struct slot *slot, struct thread *thread, __u64 handle)
{
    if (!slot || !thread || !(slot->mode & MODE_WATCH) || !handle || request_is_shared(slot, handle))
        return 0;
    bool listed = watch_find(slot, handle) >= 0;
    /*
     * The library has given the handle out again, so its earlier request is over. One that the list had no
     * room for is ended by the resolver, or here if no call is sent to it.
     */
    if (listed ? slot->mode & MODE_MUTED
               : slot->mode & MODE_TALLY && slot->unwatched && slot->muted_ns && slot->threads == 1) {
        struct record_done done = {
            .request = handle, .alone_ns = thread->exit_ns, .outcome.flags = ROW_BOUNDED | ROW_UNRESOLVED};
        done_emit(slot, thread, &done);
    }
    if (listed)
        return 0;
    __u32 home = watch_home(handle);
    for (__u32 i = 0; i < WATCH_TRIES; i++) {
        __u64 at = WITHIN(home + i, WATCHED);
        if (!slot->watched[at]) {
            slot->watched[at] = handle;
            slot->watch_mask |= 1ULL << at;
            return 0;
        }
    }
    slot->unwatched++;
    return 0;
}

GLOBAL int watch_check(struct slot *slot, struct thread *thread, __u32 at)
{
    if (!slot || !thread)
        return 0;
    const struct layout *layout = &slot->layout;
    struct record_done done = {.request = slot->watched[WITHIN(at, WATCHED)], .alone_ns = thread->enter_ns};
    __u64 object = object_of(slot, POOL_REQUEST, done.request);
    __s32 state = read_int(object + layout->request_state);
    bool persistent = slot->persistents && object_find(slot, OBJECT_PERSISTENT, done.request);

    if (!object || (layout->abi == ABI_OPENMPI ? state == layout->request_active
                    : persistent ? !layout->request_real || read_word(object + layout->request_real)
                                 : state != 0))
        return 0;
    request_outcome(slot, done.request, &done.outcome);
    done.outcome.flags |= ROW_BOUNDED | ROW_INFERRED;
    watch_drop(slot, at);
    return done_emit(slot, thread, &done);
}

GLOBAL int watch_check_all(struct slot *slot, struct thread *thread)
{
    __u64 mask = slot ? slot->watch_mask : 0;

    for (__u32 at = 0; at < WATCHED && mask >> at; at++)
        if (mask >> at & 1)
            watch_check(slot, thread, at);
    return 0;
}
