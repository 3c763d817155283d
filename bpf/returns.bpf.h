/* Finishes a call's rows from what it gave back, and keeps track of the objects that it made or freed. */
#pragma once

#include "bpf/requests.bpf.h"

#define TRUST_CHECK_MASK 0xff /* one real status in so many is compared with the leftovers */

GLOBAL int matched_outcome(const struct slot *slot, const struct thread *thread, struct outcome *outcome)
{
    if (!slot || !thread || !outcome)
        return 0;
    const struct object *message = object_find(slot, OBJECT_MESSAGE, thread->handles[0]);

    *outcome = (struct outcome){.flags = ROW_UNRESOLVED};
    if (message && message->row.recv.bytes >= 0)
        *outcome = (struct outcome){0, message->row.src, message->row.tag, message->row.recv.bytes};
    else if (slot->layout.abi != ABI_OPENMPI)
        request_outcome(slot, thread->handles[0], outcome);
    return 0;
}

GLOBAL int receive_finish(struct slot *slot, struct thread *thread, struct row *row)
{
    struct outcome outcome, leftover;

    if (!slot || !thread || !row)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    __u64 status = argument(thread, descriptor->status);

    if ((__s64)status != slot->layout.constants.status_ignore) {
        status_read(slot, status, &outcome);
        if (thread->row_count == 1 && !descriptor->message && slot->threads == 1 && !slot->needs_proof &&
            !(thread->exit_ns >> 4 & TRUST_CHECK_MASK)) {
            receive_leftover(slot, thread, row, &leftover);
            if (outcome_fits(row, &leftover) && !outcomes_agree(&leftover, &outcome))
                slot->misleading = 1;
        }
    } else if (descriptor->message) {
        matched_outcome(slot, thread, &outcome);
    } else {
        receive_leftover(slot, thread, row, &outcome);
    }
    if (!(outcome.flags & ~ROW_LEFTOVER) && outcome.source == slot->layout.constants.proc_null)
        row_void(row, 0);
    row_complete(row, &outcome);
    return 0;
}

/* A probe's row shows what it found, and is no message. */
GLOBAL int probe_finish(struct slot *slot, struct thread *thread)
{
    struct outcome outcome;

    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    const struct layout *layout = &slot->layout;
    struct row *row = &thread->rows[0];
    __u64 status = argument(thread, descriptor->status);
    __u64 message =
        descriptor->made_message ? handle_at(slot, argument(thread, descriptor->made_message)) : 0;

    if ((__s64)status == layout->constants.status_ignore) {
        __u64 request = message && layout->message_request ? read_word(message + layout->message_request) : 0;
        status = request ? request + layout->request_status : 0;
    }
    status_read(slot, status, &outcome);
    outcome.flags &= ROW_UNRESOLVED;
    struct row found = *row;
    found.recv = (struct amount){-1, 1, -1};
    row_complete(&found, &outcome);
    struct object *kept = message ? object_make(slot, OBJECT_MESSAGE, message) : NULL;
    if (kept)
        kept->row = found;
    row->src = found.src;
    row->tag = found.tag;
    if (row->role == ROW_RECV && (row->src < 0 || row->tag < 0))
        row->flags |= ROW_UNRESOLVED;
    return 0;
}

GLOBAL int objects_update(struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    struct row *row = &thread->rows[0];
    bool file = descriptor->traits & TRAIT_FILE;

    if (descriptor->made_comm) {
        row->handle = handle_at(slot, argument(thread, descriptor->made_comm));
        row->flags |= row->handle == slot->known[KNOWN_COMM_NULL] ? ROW_NULL_COMM : 0;
        comm_forget(slot, row->handle);
    } else if (descriptor->made_object) {
        __u64 variable = argument(thread, descriptor->made_object);
        row->handle = file ? read_word(variable) : handle_at(slot, variable);
        struct object *object = object_make(slot, file ? OBJECT_FILE : OBJECT_WINDOW, row->handle);
        if (object)
            object->comm = thread->comm;
    } else if (descriptor->shape == SHAPE_CHANGE_COMM && !descriptor->freed_comm) {
        comm_forget(slot, row->handle);
    }
    return 0;
}

/* On entry: by the time the call returns, another thread may own the handle. */
GLOBAL int objects_retire(struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);

    if (descriptor->freed_comm)
        comm_forget(slot, thread->rows[0].handle);
    else if (descriptor->freed_object)
        object_forget(slot, descriptor->traits & TRAIT_FILE ? OBJECT_FILE : OBJECT_WINDOW,
                      thread->rows[0].handle);
    else if (descriptor->shape == SHAPE_RELEASE && slot->persistents)
        object_forget(slot, OBJECT_PERSISTENT, handle_on_entry(slot, thread, 0));
    return 0;
}

GLOBAL int row_finish(struct slot *slot, struct thread *thread, struct row *row, struct posting *posting)
{
    if (!slot || !thread || !row || !posting)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    bool filtered = row_is_filtered(slot, thread, row);

    if (thread->failed) {
        __s64 length = descriptor->shape == SHAPE_COMPLETE ? row->send.count : 0;
        row_void(row, ROW_FAILED);
        row->send.count = length;
    } else if (descriptor->traits & TRAIT_PERSISTENT) {
        if (posting->request)
            persistent_keep(slot, posting->request, row);
        row_void(row, 0);
        filtered |= slot->threshold > 0;
    } else if (descriptor->shape == SHAPE_PROBE) {
        row->role = ROW_PLAIN;
    } else if (slot->mode & MODE_ENTRY_ONLY) {
        if (row->role == ROW_RECV)
            row_complete(row, &(struct outcome){.flags = ROW_UNRESOLVED});
    } else if (descriptor->made_request) {
        row->flags |= ROW_PENDING;
    } else if (row->role == ROW_RECV && !filtered) {
        receive_finish(slot, thread, row);
    }
    if (slot->mode & MODE_ENTRY_ONLY)
        row->flags |= ROW_UNTIMED;
    if (filtered && !thread->ended)
        return 0;
    row->flags |= filtered ? ROW_HIDDEN : 0;
    row_emit(slot, thread, row, posting);
    posting->part++;
    return 0;
}

GLOBAL int rows_finish(struct slot *slot, struct thread *thread)
{
    struct posting posting = {0};

    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);

    if (descriptor->made_request && !thread->failed && !(slot->mode & MODE_ENTRY_ONLY)) {
        posting.variable = argument(thread, descriptor->made_request);
        posting.request = handle_at(slot, posting.variable);
        if (!(descriptor->traits & TRAIT_PERSISTENT))
            watch_add(slot, thread, posting.request);
    }
    row_finish(slot, thread, &thread->rows[0], &posting);
    if (thread->row_count > 1)
        row_finish(slot, thread, &thread->rows[1], &posting);
    if (descriptor->message)
        object_forget(slot, OBJECT_MESSAGE, thread->handles[0]);
    return 0;
}

INLINE bool poll_failed(const struct thread *thread, const volatile struct descriptor *descriptor)
{
    return descriptor->traits & TRAIT_POLL && !thread->failed &&
           !read_int(argument(thread, descriptor->flag ?: descriptor->found));
}

INLINE int call_finish(struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    __u32 shape = descriptor->shape;

    if (poll_failed(thread, descriptor)) {
        __sync_fetch_and_add(&slot->failed_polls, 1);
        __sync_fetch_and_add(&slot->poll_ns, thread->exit_ns - thread->enter_ns);
        slot->idle_polls++;
        return 0;
    }
    if (shape == SHAPE_COMPLETE) {
        requests_each(slot, thread);
        slot->idle_polls += descriptor->traits & TRAIT_POLL && !thread->ended;
    }
    if (thread->failed)
        return rows_finish(slot, thread);
    /* An array that the program never wrote has no page until the library has read it. */
    if (thread->rows[0].flags & ROW_UNRESOLVED && (descriptor->send.counts || descriptor->recv.counts))
        rows_build(slot, thread);
    if (shape == SHAPE_START && thread->handle_count)
        return requests_each(slot, thread);
    if (shape == SHAPE_RELEASE) {
        request_release(slot, thread);
    } else if (shape == SHAPE_PROBE) {
        probe_finish(slot, thread);
    } else if (shape == SHAPE_INIT) {
        settle(slot);
        world_send(slot, thread);
    } else if (shape >= SHAPE_MAKE_COMM) {
        objects_update(slot, thread);
    }
    return rows_finish(slot, thread);
}
