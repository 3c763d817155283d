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

/* Before MPI_Sendrecv in the MPICH family: see sendrecv_leftover. */
INLINE void free_list_note(const struct slot *slot, struct thread *thread)
{
    thread->handles[0] = read_word(slot->known[KNOWN_FREED_RECV]);
    thread->handles[1] = read_word(thread->handles[0] + FREE_LIST_NEXT);
}

/*
 * The receive's request is freed first and then the send's, if it had one. How the top of the free list has
 * changed mostly tells which is which.
 */
GLOBAL int sendrecv_leftover(const struct slot *slot, const struct thread *thread, struct outcome *outcome)
{
    struct outcome other;

    if (!slot || !thread || !outcome)
        return 0;
    __u64 top = read_word(slot->known[KNOWN_FREED_RECV]), next = read_word(top + FREE_LIST_NEXT);
    leftover_read(slot, top == thread->handles[1] ? next : top, outcome);
    if (top != thread->handles[0] || next == thread->handles[1])
        return 0;
    leftover_read(slot, next, &other);
    if (!outcome_fits(&thread->rows[1], outcome))
        *outcome = other;
    else if (outcome_fits(&thread->rows[1], &other) &&
             (other.source != outcome->source || other.tag != outcome->tag || other.bytes != outcome->bytes))
        outcome->flags = ROW_UNRESOLVED;
    return 0;
}

/* Open MPI's request also tells how it was posted. One copy costs less than four small reads. */
INLINE void posted_leftover(const struct slot *slot, struct thread *thread, const struct row *row,
                            __u64 object, struct outcome *outcome)
{
    const struct layout *layout = &slot->layout;
    const char *copy = (const char *)thread->handles;
    __u64 bytes = layout->request_comm;

    bytes = bytes > layout->request_count ? bytes : layout->request_count;
    bytes = bytes > layout->request_tag ? bytes : layout->request_tag;
    bytes = (bytes > layout->request_status ? bytes : layout->request_status) + sizeof(struct outcome);
    asm volatile("" : "+r"(bytes));
    if (!layout->request_status || bytes > sizeof thread->handles ||
        bpf_probe_read_user(thread->handles, bytes, (const void *)object) ||
        *(const __u64 *)(copy + WITHIN(layout->request_comm, sizeof thread->handles)) != row->handle ||
        *(const __s64 *)(copy + WITHIN(layout->request_count, sizeof thread->handles)) != row->recv.count ||
        *(const __s32 *)(copy + WITHIN(layout->request_tag, sizeof thread->handles)) != row->tag)
        return;
    status_decode(slot, (const __u32 *)(copy + WITHIN(layout->request_status, sizeof thread->handles)),
                  outcome);
    outcome->flags = outcome->flags ? ROW_UNRESOLVED : ROW_INFERRED;
}

/* After a blocking receive. */
GLOBAL int receive_leftover(const struct slot *slot, struct thread *thread, const struct row *row,
                            struct outcome *outcome)
{
    if (!slot || !thread || !row || !outcome)
        return 0;
    const struct layout *layout = &slot->layout;
    bool both_ways = thread->row_count > 1;

    *outcome = (struct outcome){.flags = ROW_UNRESOLVED};
    if (slot->misleading || !slot->known[KNOWN_FREED_RECV])
        return 0;
    if (both_ways && layout->abi != ABI_OPENMPI)
        return sendrecv_leftover(slot, thread, outcome);
    __u64 object = both_ways || !slot->known[KNOWN_LAST_RECV] ? 0 : read_word(slot->known[KNOWN_LAST_RECV]);
    object = object ?: read_word(slot->known[KNOWN_FREED_RECV]);
    if (layout->abi == ABI_OPENMPI)
        posted_leftover(slot, thread, row, object, outcome);
    else
        leftover_read(slot, object, outcome);
    return 0;
}
