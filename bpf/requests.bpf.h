/* Follows requests: from the call that makes or starts one to the call that completes it. */
#pragma once

#include "bpf/emit.bpf.h"
#include "bpf/leftovers.bpf.h"
#include "bpf/rows.bpf.h"
#include "bpf/watch.bpf.h"

#define OPENMPI_FAMILY_BEFORE_STATUS 8 /* req_type, which is 0 in a point-to-point request */

GLOBAL int handles_spill(const struct slot *slot, const struct thread *thread, __u32 chunk)
{
    if (!slot || !thread)
        return 0;
    struct spill_key key = {thread->tid, chunk};
    __u64 first = (__u64)chunk * CHUNK, width = slot->layout.constants.handle_bytes;
    __u64 bytes = (thread->handle_count - first) * width;

    bpf_map_update_elem(&spills, &key, &blank, BPF_ANY);
    struct spill *spill = bpf_map_lookup_elem(&spills, &key);
    if (bytes > CHUNK * width)
        bytes = CHUNK * width;
    asm volatile("" : "+r"(bytes));
    if (spill && bytes <= sizeof *spill)
        bpf_probe_read_user(
            spill, bytes, (const void *)(argument(thread, descriptor_of(thread)->requests) + first * width));
    return 0;
}

/* A call overwrites the handles of the requests that it completes, so they are copied on entry. */
GLOBAL int handles_copy(const struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    __s32 count = descriptor->length ? (__s32)argument(thread, descriptor->length) : 1;

    thread->handle_count = count < 0 || slot->layout.abi == ABI_UNKNOWN ? 0
                           : count > MAX_ITEMS                          ? MAX_ITEMS
                                                                        : count;
    if (thread->handle_count > INLINE_HANDLES) {
        for (__u32 chunk = 0; chunk < MAX_ITEMS / CHUNK && chunk * CHUNK < thread->handle_count; chunk++)
            handles_spill(slot, thread, chunk);
        return 0;
    }
    __u64 bytes = (__u64)thread->handle_count * slot->layout.constants.handle_bytes;
    asm volatile("" : "+r"(bytes));
    if (bytes <= sizeof thread->handles)
        bpf_probe_read_user(thread->handles, bytes, (const void *)argument(thread, descriptor->requests));
    return 0;
}

GLOBAL int handles_release(const struct thread *thread)
{
    for (__u32 chunk = 0; thread && chunk < MAX_ITEMS / CHUNK && chunk * CHUNK < thread->handle_count;
         chunk++)
        bpf_map_delete_elem(&spills, &(struct spill_key){thread->tid, chunk});
    return 0;
}

GLOBAL __u64 handle_on_entry(const struct slot *slot, const struct thread *thread, __u32 index)
{
    if (!slot || !thread || index >= thread->handle_count)
        return 0;
    bool narrow = slot->layout.constants.handle_bytes == 4;
    if (thread->handle_count <= INLINE_HANDLES)
        return narrow ? ((const __u32 *)thread->handles)[WITHIN(index, INLINE_HANDLES)]
                      : thread->handles[WITHIN(index, INLINE_HANDLES)];
    const struct spill *spill = bpf_map_lookup_elem(&spills, &(struct spill_key){thread->tid, index / CHUNK});
    if (!spill)
        return 0;
    return narrow ? ((const __u32 *)spill->handles)[WITHIN(index, CHUNK)]
                  : spill->handles[WITHIN(index, CHUNK)];
}

INLINE __u64 variable_of(const struct slot *slot, const struct thread *thread, __u32 index)
{
    return argument(thread, descriptor_of(thread)->requests) +
           (__u64)index * slot->layout.constants.handle_bytes;
}

/* A persistent request from before the tracer came still holds its arguments. */
INLINE int persistent_recover(struct slot *slot, struct thread *thread, __u64 handle, struct row *row)
{
    if (!slot || !thread || !row)
        return 0;
    const struct layout *layout = &slot->layout;
    __u64 object = layout->request_kind ? object_of(slot, POOL_REQUEST, handle) : 0;
    __s32 kind = read_int(object + layout->request_kind);
    bool receiving = kind == layout->kind_recv;

    *row = (struct row){.flags = ROW_UNRESOLVED, .tag = -1, .src = -1, .dst = -1};
    if (!object || (!receiving && kind != layout->kind_send) ||
        (layout->abi == ABI_OPENMPI &&
         read_int(object + layout->request_status - OPENMPI_FAMILY_BEFORE_STATUS)))
        return 0;
    __u64 comm = read_word(object + layout->request_comm);
    if (!comm_describe(slot, thread, comm))
        return 0;
    __u64 count = read_word(object + layout->request_count), type = read_word(object + layout->request_type);
    struct amount amount = {.count = layout->request_count_bytes == 4 ? (__s32)count : (__s64)count};
    amount_size(&amount, layout->abi == ABI_OPENMPI ? type_size(slot, type) : pooled_type_size(slot, type));
    row->role = receiving ? ROW_RECV : ROW_SEND;
    row->flags = (receiving ? ROW_OWN_DST : ROW_OWN_SRC) | (amount.bytes < 0 ? ROW_UNRESOLVED : 0);
    row->comm = thread->comm.id;
    row->handle = layout->abi == ABI_MPICH ? (__u32)read_int(comm) : comm;
    if (layout->abi == ABI_STANDARD && comm == slot->base + layout->standard_world)
        row->handle = STANDARD_WORLD;
    if (receiving)
        row->recv = amount;
    else
        row->send = amount;
    return row_address(slot, thread, row,
                       (__u64)read_int(object + layout->request_peer) << 32 |
                           (__u32)read_int(object + layout->request_tag));
}

INLINE struct object *persistent_keep(struct slot *slot, __u64 handle, const struct row *row)
{
    struct object *object = object_make(slot, OBJECT_PERSISTENT, handle);

    slot->persistents = 1;
    if (object)
        object->row = *row;
    return object;
}

/* Puts what is known of a persistent request into the thread's second row, for request_start. */
GLOBAL int request_recall(struct slot *slot, struct thread *thread, __u32 index)
{
    if (!slot || !thread)
        return 0;
    /* Open MPI may put a new request in the old one's place. */
    __u64 before = handle_on_entry(slot, thread, index);
    __u64 handle = handle_at(slot, variable_of(slot, thread, index));
    struct object *known = object_find(slot, OBJECT_PERSISTENT, before);
    struct row *row = &thread->rows[1];

    if (known)
        *row = known->row;
    else
        persistent_recover(slot, thread, handle, row);
    if (known && before != handle)
        object_forget(slot, OBJECT_PERSISTENT, before);
    if (!known || before != handle)
        known = persistent_keep(slot, handle, row);
    if (known && slot->layout.request_real && row->role == ROW_RECV && !row->value)
        known->real = read_word(object_of(slot, POOL_REQUEST, handle) + slot->layout.request_real);
    return 0;
}

GLOBAL int request_start(struct slot *slot, struct thread *thread, __u32 index)
{
    if (!slot || !thread)
        return 0;
    struct posting posting = {.variable = variable_of(slot, thread, index), .part = index};
    struct row *row = &thread->rows[1];

    posting.request = handle_at(slot, posting.variable);
    row->flags |= slot->mode & MODE_ENTRY_ONLY ? ROW_UNTIMED : ROW_PENDING;
    watch_add(slot, thread, posting.request);
    return row_is_filtered(slot, thread, row) ? 0 : row_emit(slot, thread, row, &posting);
}

/* number counts the requests that the call reports, or with no such report those in its array. */
GLOBAL int request_complete(struct slot *slot, struct thread *thread, __u32 number)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    const struct constants *constants = &slot->layout.constants;
    __u32 index = descriptor->indices ? read_int(argument(thread, descriptor->indices) + number * 4ULL)
                  : descriptor->index ? read_int(argument(thread, descriptor->index))
                                      : (__s32)number;
    struct record_done done = {.request = handle_on_entry(slot, thread, index),
                               .variable = variable_of(slot, thread, index)};
    __u64 status = argument(thread, descriptor->statuses ?: descriptor->status);

    if (!done.request || done.request == slot->known[KNOWN_REQUEST_NULL])
        return 0;
    /* After an error, only a handle that has changed shows a request to be over. */
    if (thread->failed && handle_at(slot, done.variable) == done.request)
        return 0;
    if ((__s64)status == constants->status_ignore) {
        request_outcome(slot, done.request, &done.outcome);
        status =
            thread->failed ? object_of(slot, POOL_REQUEST, done.request) + slot->layout.request_status : 0;
    } else {
        status += (__u64)number * constants->status_bytes;
        status_read(slot, status, &done.outcome);
    }
    if (thread->failed && (!descriptor->statuses || read_int(status + constants->error_at)))
        done.outcome.flags = ROW_FAILED;
    watch_remove(slot, done.request);
    return done_emit(slot, thread, &done);
}

GLOBAL int requests_chunk(struct slot *slot, struct thread *thread, __u32 first, __u32 count)
{
    if (!thread)
        return 0;
    if (descriptor_of(thread)->shape == SHAPE_START)
        for (__u32 i = 0; i < CHUNK && first + i < count; i++) {
            request_recall(slot, thread, first + i);
            request_start(slot, thread, first + i);
        }
    else
        for (__u32 i = 0; i < CHUNK && first + i < count; i++)
            request_complete(slot, thread, first + i);
    return 0;
}

/* Starts or completes the call's requests. */
GLOBAL int requests_each(struct slot *slot, struct thread *thread)
{
    if (!thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    __u32 count = descriptor->found   ? (__u32)read_int(argument(thread, descriptor->found))
                  : descriptor->index ? 1
                                      : thread->handle_count;

    if (count > thread->handle_count)
        return 0;
    for (__u32 first = 0; first < MAX_ITEMS && first < count; first += CHUNK)
        requests_chunk(slot, thread, first, count);
    return 0;
}

GLOBAL int request_release(struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    struct record_done done = {.request = handle_on_entry(slot, thread, 0),
                               .variable = variable_of(slot, thread, 0),
                               .outcome.flags = ROW_UNSEEN | ROW_RELEASED};

    watch_remove(slot, done.request);
    return done_emit(slot, thread, &done);
}
