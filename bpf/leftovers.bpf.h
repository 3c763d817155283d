/* Recovers what a program declined to know with MPI_STATUS_IGNORE, from the request that the library used. */
#pragma once

#include "bpf/handles.bpf.h"
#include "bpf/outcome.h"

#define FREE_LIST_NEXT 8 /* in a freed object of the MPICH family */

/*
 * A freed request keeps its status until the object is used again. Another thread can do that, and so can a
 * stray message while the MPICH family deletes a communicator that the request kept alive.
 */
GLOBAL int request_outcome(const struct slot *slot, __u64 handle, struct outcome *outcome)
{
    if (!slot || !outcome)
        return 0;
    const struct object *persistent = slot->persistents ? object_find(slot, OBJECT_PERSISTENT, handle) : NULL;
    __u64 object = persistent && persistent->real ? persistent->real : object_of(slot, POOL_REQUEST, handle);

    if (slot->layout.abi != ABI_OPENMPI && slot->layout.request_state && (!persistent || persistent->real) &&
        read_int(object + slot->layout.request_state))
        object = 0;
    status_read(slot, object && slot->layout.request_status ? object + slot->layout.request_status : 0,
                outcome);
    outcome->flags |= ROW_LEFTOVER;
    if (slot->threads > 1)
        outcome->flags = outcome->flags & ROW_CANCELLED ? outcome->flags : outcome->flags | ROW_INFERRED;
    return 0;
}

INLINE void leftover_read(const struct slot *slot, __u64 object, struct outcome *outcome)
{
    status_read(slot, object && slot->layout.request_status ? object + slot->layout.request_status : 0,
                outcome);
    outcome->flags = outcome->flags ? ROW_UNRESOLVED : ROW_INFERRED;
}

/* The first objects of the MPICH family's free list, and the status in the very first. */
struct free_list {
    __u64 objects[4];
    struct outcome first;
};

/* On entry, for sendrecv_leftover and proven_leftover. */
GLOBAL int free_list_note(const struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    struct free_list *list = (struct free_list *)thread->handles;

    list->objects[0] = read_word(slot->known[KNOWN_FREED_RECV]);
    for (int i = 1; i < 4; i++)
        list->objects[i] = read_word(list->objects[i - 1] + FREE_LIST_NEXT);
    leftover_read(slot, list->objects[0], &list->first);
    return 0;
}

INLINE bool free_list_had(const struct free_list *list, __u64 object)
{
    return object == list->objects[0] || object == list->objects[1] || object == list->objects[2] ||
           object == list->objects[3];
}

INLINE bool outcomes_agree(const struct outcome *a, const struct outcome *b)
{
    return a->source == b->source && a->tag == b->tag && a->bytes == b->bytes;
}

/*
 * The receive takes the first free object, unless its message came early and has one already. The send takes
 * the next that is free, or none if it ends at once, and leaves an old status in it. The receive's is freed
 * first, so it ends up on top of the list or just below.
 */
GLOBAL int sendrecv_leftover(const struct slot *slot, const struct thread *thread, struct outcome *outcome)
{
    struct outcome other;

    if (!slot || !thread || !outcome)
        return 0;
    const struct free_list *list = (const struct free_list *)thread->handles;
    __u64 top = read_word(slot->known[KNOWN_FREED_RECV]), next = read_word(top + FREE_LIST_NEXT);

    /* A short list grows during the call, and the new objects would pass for early messages. */
    if (!list->objects[2])
        return 0;
    if (top != list->objects[0] && free_list_had(list, top)) {
        if (next == list->objects[0] || !free_list_had(list, next))
            leftover_read(slot, next, outcome);
        return 0;
    }
    leftover_read(slot, top, outcome);
    if (top != list->objects[0] || free_list_had(list, next))
        return 0;
    leftover_read(slot, next, &other);
    if (!outcome_fits(&thread->rows[1], &other))
        return 0;
    if (!outcome_fits(&thread->rows[1], outcome) || outcomes_agree(outcome, &list->first))
        *outcome = other;
    else if (!outcomes_agree(outcome, &other))
        outcome->flags = ROW_UNRESOLVED;
    return 0;
}

/* Open MPI's request also tells how it was posted. One copy costs less than four small reads. */
INLINE void posted_leftover(const struct slot *slot, struct thread *thread, const struct row *row,
                            __u64 object, struct outcome *outcome)
{
    const struct layout *layout = &slot->layout;
    const char *copy = (const char *)thread->handles;
    /* From the status on, which comes first: the whole request would not fit. */
    __u32 comm = layout->request_comm - layout->request_status;
    __u32 count = layout->request_count - layout->request_status;
    __u32 tag = layout->request_tag - layout->request_status;
    __u64 bytes = comm > count ? comm : count;

    bytes = (bytes > tag ? bytes : tag) + 8;
    asm volatile("" : "+r"(bytes));
    if (!layout->request_status || bytes > sizeof thread->handles ||
        bpf_probe_read_user(thread->handles, bytes, (const void *)(object + layout->request_status)) ||
        *(const __u64 *)(copy + WITHIN(comm, sizeof thread->handles)) != row->handle ||
        *(const __s64 *)(copy + WITHIN(count, sizeof thread->handles)) != row->recv.count ||
        *(const __s32 *)(copy + WITHIN(tag, sizeof thread->handles)) != row->tag)
        return;
    status_decode(slot, (const __u32 *)copy, outcome);
    outcome->flags = outcome->flags ? ROW_UNRESOLVED : ROW_INFERRED;
}

/*
 * Over a network, Intel MPI's blocking receive may use no request at all. A status counts if this call wrote
 * it, or if the last one did and was just like it: the same message again changes nothing.
 */
GLOBAL int proven_leftover(struct slot *slot, const struct thread *thread, struct outcome *outcome)
{
    if (!slot || !thread || !outcome)
        return 0;
    const struct free_list *list = (const struct free_list *)thread->handles;
    const struct row *row = &thread->rows[0];
    __u64 top = read_word(slot->known[KNOWN_FREED_RECV]);

    if (top != list->objects[0] && free_list_had(list, top))
        return 0;
    leftover_read(slot, top, outcome);
    __u64 likeness = mix(mix(mix(row->comm, row->recv.bytes), row->recv.count),
                         (__u64)outcome->source << 32 | (row->flags & (ROW_ANY_SOURCE | ROW_ANY_TAG)));
    if (top != list->objects[0] || !outcomes_agree(outcome, &list->first))
        slot->proof = outcome_fits(row, outcome) ? likeness : 0;
    if (slot->proof != likeness)
        outcome->flags = ROW_UNRESOLVED;
    return 0;
}

/* After a blocking receive. */
GLOBAL int receive_leftover(struct slot *slot, struct thread *thread, const struct row *row,
                            struct outcome *outcome)
{
    if (!slot || !thread || !row || !outcome)
        return 0;
    const struct layout *layout = &slot->layout;
    bool both_ways = thread->row_count > 1;

    *outcome = (struct outcome){.flags = ROW_UNRESOLVED};
    if (slot->misleading || !slot->known[KNOWN_FREED_RECV])
        return 0;
    /* Among busy threads the last freed request may be anyone's. Only Open MPI's tells whose. */
    if (slot->last_tid != thread->tid && slot->threads > 1 &&
        (row->src < 0 || row->tag < 0 || layout->abi != ABI_OPENMPI))
        return 0;
    if (both_ways && layout->abi != ABI_OPENMPI)
        return sendrecv_leftover(slot, thread, outcome);
    if (slot->needs_proof)
        return proven_leftover(slot, thread, outcome);
    __u64 object = both_ways || !slot->known[KNOWN_LAST_RECV] ? 0 : read_word(slot->known[KNOWN_LAST_RECV]);
    object = object ?: read_word(slot->known[KNOWN_FREED_RECV]);
    if (layout->abi == ABI_OPENMPI)
        posted_leftover(slot, thread, row, object, outcome);
    else
        leftover_read(slot, object, outcome);
    return 0;
}
