/* Turns a call's arguments into rows. Reads no argument that MPI says is ignored: it may hold anything. */
#pragma once

#include "bpf/comms.bpf.h"
#include "bpf/outcome.h"

struct sum {
    __u64 counts, types; /* arrays; types is 0 when one datatype serves all */
    __u32 peers, large;
    struct amount amount;
};

GLOBAL int sum_one(const struct slot *slot, struct sum *sum, __u32 index)
{
    __s64 count = 0;

    if (!slot || !sum)
        return 0;
    if (sum->large ? bpf_probe_read_user(&count, 8, (const void *)(sum->counts + index * 8ULL))
                   : bpf_probe_read_user(&count, 4, (const void *)(sum->counts + index * 4ULL)))
        return 0;
    if (!count)
        return 1;
    if (sum->types) {
        __s64 size =
            type_size(slot, handle_at(slot, sum->types + (__u64)index * slot->layout.constants.handle_bytes));
        if (size < 0)
            return 0;
        sum->amount.element_bytes = !sum->amount.count || sum->amount.element_bytes == size ? size : 0;
        sum->amount.bytes += count * size;
    }
    sum->amount.count += count;
    return 1;
}

GLOBAL int sum_chunk(const struct slot *slot, struct sum *sum, __u32 first)
{
    for (__u32 i = 0; sum && i < CHUNK && first + i < sum->peers; i++)
        if (!sum_one(slot, sum, first + i))
            return 0;
    return 1;
}

INLINE int sum_all(const struct slot *slot, struct sum *sum)
{
    if (!sum || sum->peers > MAX_ITEMS)
        return 0;
    for (__u32 first = 0; first < MAX_ITEMS && first < sum->peers; first += CHUNK)
        if (!sum_chunk(slot, sum, first))
            return 0;
    return 1;
}

INLINE void amount_size(struct amount *amount, __s64 element_bytes)
{
    amount->element_bytes = element_bytes < 0 && !amount->count ? 0 : element_bytes;
    amount->bytes =
        amount->count < 0 || amount->element_bytes < 0 ? -1 : amount->count * amount->element_bytes;
}

/* Which side of a call, and over which of its counts. */
struct side {
    __u32 receiving;
    __s32 first, peers;
};

GLOBAL int side_read(const struct slot *slot, const struct thread *thread, const struct side *which,
                     struct row *row)
{
    if (!slot || !thread || !which || !row)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    const volatile struct side_arguments *side = which->receiving ? &descriptor->recv : &descriptor->send;
    struct sum sum = {.peers = which->peers, .large = thread->large};
    __u64 count = argument(thread, side->count);

    if ((!side->type && !side->types) ||
        (side->buffer && (__s64)argument(thread, side->buffer) == slot->layout.constants.in_place))
        return 0;
    if (side->counts) {
        sum.counts = argument(thread, side->counts) + (__u64)which->first * (thread->large ? 8 : 4);
        sum.types = argument(thread, side->types);
        if (!sum_all(slot, &sum))
            sum.amount = (struct amount){-1, -1, -1};
    } else if (descriptor->partitions) {
        sum.amount.count = (__s64)count * (__s32)argument(thread, descriptor->partitions);
    } else {
        sum.amount.count = !side->count ? 1 : thread->large ? (__s64)count : (__s32)count;
    }
    if (side->type)
        amount_size(&sum.amount, type_size(slot, handle_in(slot, argument(thread, side->type))));
    if (sum.amount.bytes < 0)
        row->flags |= ROW_UNRESOLVED;
    if (which->receiving)
        row->recv = sum.amount;
    else
        row->send = sum.amount;
    return 0;
}

INLINE void side_into(const struct slot *slot, const struct thread *thread, struct row *row, bool receiving,
                      __s32 peers)
{
    struct side side = {receiving, 0, peers};

    side_read(slot, thread, &side, row);
}

/* Sets the ranks and tag of a message between this process and peer. */
GLOBAL int row_address(const struct slot *slot, const struct thread *thread, struct row *row,
                       __u64 peer_and_tag)
{
    __s32 peer = (__s32)(peer_and_tag >> 32), tag = (__s32)peer_and_tag;

    if (!slot || !thread || !row)
        return 0;
    const struct constants *constants = &slot->layout.constants;
    bool receiving = row->flags & ROW_OWN_DST;

    if (peer == constants->proc_null) {
        row->role = ROW_PLAIN;
        row->flags &= ~ROW_UNRESOLVED;
        row->send = row->recv = (struct amount){0};
    } else if (peer < 0 && receiving) {
        row->flags |= ROW_ANY_SOURCE;
    }
    if (tag < 0 && row->role == ROW_RECV)
        row->flags |= ROW_ANY_TAG;
    peer = peer < 0 ? -1 : peer;
    row->tag = tag < 0 ? -1 : tag;
    row->src = receiving ? peer : thread->comm.rank;
    row->dst = receiving ? thread->comm.rank : peer;
    if (thread->comm.rank < 0)
        row->flags |= ROW_UNRESOLVED;
    return 0;
}

INLINE void row_address_from(const struct slot *slot, const struct thread *thread, struct row *row,
                             const volatile struct side_arguments *side, bool receiving)
{
    __u32 tag = side->tag ? argument(thread, side->tag) : -1;

    row->flags |= receiving ? ROW_OWN_DST : ROW_OWN_SRC;
    row_address(slot, thread, row, argument(thread, side->peer) << 32 | tag);
}

/* What MPI_Mprobe found is all that MPI_Mrecv can know of its message. */
INLINE void row_from_message(const struct slot *slot, struct thread *thread, struct row *row, __u64 address)
{
    thread->handles[0] = handle_at(slot, address);
    const struct object *message = object_find(slot, OBJECT_MESSAGE, thread->handles[0]);

    row->flags |= ROW_OWN_DST | (message ? 0 : ROW_UNRESOLVED);
    if (!message)
        return;
    row->flags |= message->row.flags & (ROW_ANY_SOURCE | ROW_ANY_TAG);
    row->tag = message->row.tag;
    row->src = message->row.src;
    row->dst = message->row.dst;
    row->comm = message->row.comm;
    row->handle = message->row.handle;
    if (message->row.role == ROW_PLAIN)
        row_void(row, 0);
}

GLOBAL int rows_of_messages(const struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    struct row *row = &thread->rows[0];

    if (descriptor->send.peer) {
        thread->rows[1] = *row;
        row->role = ROW_SEND;
        row->value = descriptor->partitions != 0;
        side_into(slot, thread, row, false, 0);
        row_address_from(slot, thread, row, &descriptor->send, false);
        if (!descriptor->recv.peer)
            return 0;
        thread->row_count = 2;
        row = &thread->rows[1];
    }
    row->role = ROW_RECV;
    row->value = descriptor->partitions != 0;
    side_into(slot, thread, row, true, 0);
    if (descriptor->message)
        row_from_message(slot, thread, row, argument(thread, descriptor->message));
    else
        row_address_from(slot, thread, row, &descriptor->recv, true);
    return 0;
}

INLINE int row_of_rooted(const struct slot *slot, struct thread *thread, __s32 peers)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    struct row *row = &thread->rows[0];
    bool to_root = descriptor->shape == SHAPE_TO_ROOT, inter = thread->comm.remote_size > 0;
    __s32 root = (__s32)argument(thread, descriptor->root);
    bool is_root = inter ? root == slot->layout.constants.root : root == thread->comm.rank;

    if (thread->comm.rank < 0) {
        /* Which side counts is unknown, and the other may hold junk. */
        row->flags |= ROW_UNRESOLVED;
        row->send = row->recv = (struct amount){-1, -1, -1};
        is_root = false;
    } else if (is_root) {
        root = thread->comm.rank;
        row->flags |= ROW_ROOT | (to_root ? ROW_OWN_DST : ROW_OWN_SRC);
        side_into(slot, thread, row, to_root, peers);
    }
    if (thread->comm.rank >= 0 && root >= 0 &&
        (!is_root || (!inter && !(descriptor->traits & TRAIT_BOTH_WAYS))))
        side_into(slot, thread, row, !to_root, peers);
    if (to_root)
        row->dst = root < 0 ? -1 : root;
    else
        row->src = root < 0 ? -1 : root;
    return 0;
}

GLOBAL int row_of_collective(const struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const struct comm *comm = &thread->comm;
    struct row *row = &thread->rows[0];
    __u32 shape = descriptor_of(thread)->shape;
    __s32 peers = comm->remote_size ?: comm->size;
    struct side send = {false, 0, peers}, recv = {true, 0, peers};

    row->role = ROW_COLLECTIVE;
    if (shape == SHAPE_FROM_ROOT || shape == SHAPE_TO_ROOT)
        return row_of_rooted(slot, thread, peers);
    if (shape == SHAPE_NEIGHBOR) {
        send.peers = comm->out_degree;
        recv.peers = comm->in_degree;
    } else if (shape == SHAPE_REDUCE_SCATTER) {
        send.peers = comm->size;
        recv = (struct side){true, comm->rank, comm->rank < 0 ? -1 : 1};
    }
    side_read(slot, thread, &send, row);
    return side_read(slot, thread, &recv, row);
}

GLOBAL int row_of_access(const struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    struct row *row = &thread->rows[0];

    if (!descriptor->operation ||
        handle_in(slot, argument(thread, descriptor->operation)) != slot->known[KNOWN_NO_OP])
        side_into(slot, thread, row, false, 0);
    side_into(slot, thread, row, true, 0);
    if (descriptor->send.peer)
        row_address_from(slot, thread, row, &descriptor->send, false);
    else if (descriptor->recv.peer)
        row_address_from(slot, thread, row, &descriptor->recv, true);
    return 0;
}

/* Gives the call's handle, and loads the communicator behind it. */
INLINE __u64 subject_load(struct slot *slot, struct thread *thread)
{
    __u64 handle = 0;

    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    bool file = descriptor->traits & TRAIT_FILE;

    if (descriptor->comm || descriptor->freed_comm) {
        handle = descriptor->comm ? handle_in(slot, argument(thread, descriptor->comm))
                                  : handle_at(slot, argument(thread, descriptor->freed_comm));
        comm_load(slot, thread, handle);
    } else if (descriptor->object || descriptor->freed_object) {
        /* A file handle is a pointer in every ABI. */
        handle = descriptor->object ? argument(thread, descriptor->object)
                 : file             ? read_word(argument(thread, descriptor->freed_object))
                                    : handle_at(slot, argument(thread, descriptor->freed_object));
        handle = file ? handle : handle_in(slot, handle);
        comm_load_of_object(slot, thread, file ? OBJECT_FILE : OBJECT_WINDOW, handle);
    } else {
        thread->comm.id = 0;
    }
    return handle;
}

GLOBAL int rows_build(struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);
    struct row *row = &thread->rows[0];
    __u32 shape = descriptor->shape;
    __u64 handle = subject_load(slot, thread);

    *row = (struct row){.operation = thread->function, .tag = -1, .src = -1, .dst = -1};
    row->comm = thread->comm.id;
    row->handle = handle;
    thread->row_count = 1;
    if (shape == SHAPE_MESSAGE || shape == SHAPE_PROBE)
        rows_of_messages(slot, thread);
    else if (shape >= SHAPE_FROM_ROOT && shape <= SHAPE_NEIGHBOR)
        row_of_collective(slot, thread);
    else if (shape == SHAPE_ACCESS)
        row_of_access(slot, thread);
    else if (shape == SHAPE_MARK)
        row->value = (__s32)argument(thread, descriptor->length);
    else if (shape == SHAPE_COMPLETE)
        row->send.count = descriptor->length ? (__s32)argument(thread, descriptor->length) : 1;
    else if (descriptor->traits & TRAIT_CANCEL)
        slot->cancels = 1;
    return 0;
}
