/* Filters rows, and hands them and completions to the ring or to the tallies. */
#pragma once

#include "bpf/ring.bpf.h"
#include "bpf/tally.bpf.h"

/* THRESHOLD: each side that the call uses must reach it, and a receive is judged by its posted size. */
INLINE bool row_is_filtered(const struct slot *slot, const struct thread *thread, const struct row *row)
{
    if (slot->hidden[WITHIN(thread->function, MAX_FUNCTIONS)])
        return true;
    if (slot->threshold <= 0 || descriptor_of(thread)->traits & TRAIT_QUIET)
        return false;
    __u64 sent = row->send.element_bytes || row->send.bytes ? row->send.bytes : row->recv.bytes;
    __u64 received = row->recv.element_bytes || row->recv.bytes ? row->recv.bytes : sent;
    return sent < (__u64)slot->threshold || received < (__u64)slot->threshold;
}

/* A call that a Fortran or C++ binding made: userspace unwinds this copy to reach the user's line. */
GLOBAL int stack_send(struct slot *slot, const struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    RING_RESERVE(record_stack, RECORD_STACK);
    if (!record)
        return 0;
    record->rsp = thread->sp + 8;
    record->rbp = thread->rbp;
    if (bpf_probe_read_user(record->bytes, STACK_BYTES, (const void *)record->rsp))
        bpf_probe_read_user(record->bytes, STACK_BYTES / 4, (const void *)record->rsp);
    RING_SUBMIT();
    return 0;
}

INLINE bool range_has(const struct range *range, __u64 address)
{
    return address - range->start < range->end - range->start;
}

/* What a row needs besides the thread's state. */
struct posting {
    __u64 request, variable;
    __u32 part;
};

GLOBAL int row_emit(struct slot *slot, struct thread *thread, const struct row *row,
                    const struct posting *posting)
{
    if (!slot || !thread || !row || !posting)
        return 0;
    bool quiet = descriptor_of(thread)->traits & TRAIT_QUIET;
    struct record_call *call = &thread->record;

    call->head = head_of(slot, thread, RECORD_CALL);
    call->function = thread->function;
    call->part = posting->part;
    call->enter_ns = thread->enter_ns;
    call->exit_ns = thread->exit_ns;
    call->return_address = thread->return_address;
    call->request = posting->request;
    call->variable = posting->variable;
    call->row = *row;
    if (slot->mode & MODE_TALLY) {
        __u32 shape = descriptor_of(thread)->shape;
        if (shape != SHAPE_INIT && shape != SHAPE_FINALIZE)
            return tally_call(slot, thread, call);
    }
    for (int i = 0; i < MAX_BINDINGS && slot->bindings[i].end; i++)
        if (!posting->part && range_has(&slot->bindings[i], thread->return_address)) {
            stack_send(slot, thread);
            break;
        }
    void *ring = ring_of(slot);
    if (ring && !bpf_ringbuf_output(ring, call, sizeof *call, wakeup_flag(slot, ring, STACK_BYTES)))
        return 0;
    __sync_fetch_and_add(&slot->lost_records, 1);
    if (quiet || row->flags & ROW_HIDDEN)
        return 0;
    __sync_fetch_and_add(&slot->lost_rows, 1);
    /* The summary stays exact, as far as the message is known by now. */
    struct span span = {call->enter_ns, call->exit_ns, call->function,
                        TALLY_COUNT | (row->flags & ROW_PENDING ? 0 : TALLY_TIME)};
    if (row->role != ROW_RECV || !(row->flags & ROW_PENDING))
        tally_pair(slot, row, &span);
    return 0;
}

INLINE int done_emit(struct slot *slot, struct thread *thread, struct record_done *done)
{
    if (!slot || !thread || !done)
        return 0;
    thread->ended |= !done->alone_ns;
    if (slot->mode & MODE_TALLY)
        return tally_done(slot, done, done->alone_ns ?: thread->exit_ns);
    void *ring = ring_of(slot);
    done->head = head_of(slot, thread, RECORD_DONE);
    if (!ring || bpf_ringbuf_output(ring, done, sizeof *done, wakeup_flag(slot, ring, STACK_BYTES)))
        __sync_fetch_and_add(&slot->lost_records, 1);
    return 0;
}
