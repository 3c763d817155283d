/* Describes a communicator at its first use, while it is sure to exist. */
#pragma once

#include "bpf/handles.bpf.h"
#include "bpf/ring.bpf.h"

/* The encodings of MEMBERS_MODES, in pairs; and the places of the fields in its map. */
enum {
    MAP_DIRECT,
    MAP_OFFSET,
    MAP_STRIDE,
    MAP_BLOCKS,
    MAP_TABLE,
    MAP_TABLES
};
struct rank_map {
    __s32 mode, world, size, offset, stride, block;
    __u64 owner, table;
};

struct member_source {
    __u64 table; /* 0: computed */
    __s64 offset, stride, block;
    __u64 hash;
    __u32 entry_bytes, size, remote, lost;
};

/* -1 for a process of another job, as after MPI_Comm_spawn. */
GLOBAL int member_at(const struct slot *slot, const struct member_source *source, __u32 index)
{
    __u64 entry = 0;

    if (!slot || !source)
        return -1;
    if (!source->table) {
        __u64 block = source->block;
        entry = source->offset + index / block * source->stride + index % block;
    } else if (source->entry_bytes == 4) {
        if (bpf_probe_read_user(&entry, 4, (const void *)(source->table + index * 4ULL)))
            return -1;
    } else if (bpf_probe_read_user(&entry, 8, (const void *)(source->table + index * 8ULL))) {
        return -1;
    }
    if (slot->layout.members == MEMBERS_MODES && source->entry_bytes == 8)
        return (__u32)entry ? -1 : (int)(entry >> 32);
    if (slot->layout.members != MEMBERS_PROCS)
        return entry >> 31 ? -1 : (int)entry;
    /* A peer that was never contacted has no descriptor: its name is packed in the pointer's place. */
    if (entry & 1)
        return ((entry >> 1 & 0x7fff) | (entry & 0xffff0000)) == (slot->job & 0xffff7fff) ? (int)(entry >> 32)
                                                                                          : -1;
    __u64 name = read_word(entry + slot->layout.proc_name);
    return name && (__u32)name == slot->job ? (int)(name >> 32) : -1;
}

GLOBAL int members_send_chunk(struct slot *slot, const struct thread *thread, struct member_source *source,
                              __u32 first)
{
    if (!slot || !thread || !source)
        return 0;
    RING_RESERVE(record_members, RECORD_MEMBERS);
    if (!record) {
        source->lost = 1;
        return 0;
    }
    record->remote = source->remote;
    record->first = first;
    record->count = source->size - first < CHUNK ? source->size - first : CHUNK;
    for (__u32 i = 0; i < CHUNK && i < record->count; i++) {
        record->ranks[i] = member_at(slot, source, first + i);
        source->hash = mix(source->hash, record->ranks[i]);
    }
    RING_SUBMIT();
    return 1;
}

GLOBAL int members_send(struct slot *slot, const struct thread *thread, struct member_source *source)
{
    if (!source)
        return 0;
    for (__u32 first = 0; first < MAX_ITEMS && first < source->size; first += CHUNK)
        members_send_chunk(slot, thread, source, first);
    return 0;
}

INLINE bool source_from_map(struct member_source *source, __u64 address)
{
    struct rank_map map;

    if (bpf_probe_read_user(&map, sizeof map, (const void *)address) || (__u32)map.size != source->size)
        return false;
    __u32 mode = (__u32)map.mode / 2;
    if (mode > MAP_TABLES || map.mode > 2 * MAP_TABLES || (mode != MAP_TABLES && map.world))
        return false;
    source->table = mode >= MAP_TABLE ? map.table : 0;
    source->entry_bytes = mode == MAP_TABLES ? 8 : 4;
    source->offset = mode == MAP_DIRECT ? 0 : map.offset;
    source->stride = mode >= MAP_STRIDE ? map.stride : 1;
    source->block = mode == MAP_BLOCKS ? map.block : 1;
    return source->block > 0 && (mode < MAP_TABLE || map.table);
}

/* place is a group, or with MEMBERS_MODES a map. */
INLINE int members_of(struct slot *slot, const struct thread *thread, struct member_source *source,
                      __u64 place)
{
    if (!slot || !source || !place)
        return 0;
    const struct layout *layout = &slot->layout;
    __u64 fields = place + layout->group_members;

    source->entry_bytes = 8;
    source->block = 1;
    if (layout->members == MEMBERS_PROCS) {
        source->table = read_word(fields);
        if (!source->table)
            return 0;
    } else if (layout->members == MEMBERS_GROUP) {
        bool listed = read_int(fields) & 1;
        source->offset = (__s64)read_word(fields + 8);
        source->stride = (__s64)read_word(fields + 16);
        source->table = listed ? source->offset : 0;
        if ((__u32)read_int(place + layout->group_size) != source->size)
            return 0;
    } else if (layout->members != MEMBERS_MODES || !source_from_map(source, place)) {
        return 0;
    }
    return members_send(slot, thread, source);
}

GLOBAL int degrees_read(const struct slot *slot, __u64 object, struct comm *comm)
{
    if (!slot || !comm)
        return 0;
    const struct layout *layout = &slot->layout;
    __u64 at = path_follow(&layout->topology_kind, object);
    __s32 kind = read_int(at);

    if (!at)
        return 0;
    if (kind == layout->topology_kinds[TOPOLOGY_CART]) {
        at = path_follow(&layout->cart_dimensions, object);
        comm->in_degree = comm->out_degree = at ? 2 * read_int(at) : -1;
    } else if (kind == layout->topology_kinds[TOPOLOGY_GRAPH]) {
        at = path_follow(&layout->graph_index, object);
        __u64 own = at + comm->rank * 4ULL;
        comm->in_degree = comm->out_degree = at ? read_int(own) - (comm->rank ? read_int(own - 4) : 0) : -1;
    } else if (kind == layout->topology_kinds[TOPOLOGY_DISTRIBUTED]) {
        at = path_follow(&layout->in_degree, object);
        comm->in_degree = at ? read_int(at) : -1;
        at = path_follow(&layout->out_degree, object);
        comm->out_degree = at ? read_int(at) : -1;
    }
    return 0;
}

INLINE __u64 context_read(const struct layout *layout, __u64 object)
{
    __u64 mask = layout->context_bytes < 8 ? (1ULL << 8 * layout->context_bytes) - 1 : ~0ULL;
    __u64 a = read_word(object + layout->context[0]) & mask;
    __u64 b = layout->context[1] ? read_word(object + layout->context[1]) & mask : 0;

    return !layout->context[0] ? 0 : mix(mix(1, a < b ? a : b), a < b ? b : a) | 1;
}

/* object is 0 for a bare group. Gives thread->comm its id, unless the ring had no room for all of it. */
GLOBAL int comm_send(struct slot *slot, struct thread *thread, const struct member_source *source,
                     __u64 object)
{
    if (!slot || !thread || !source || source->lost)
        return 0;
    const struct layout *layout = &slot->layout;
    RING_RESERVE(record_comm, RECORD_COMM);
    if (!record)
        return 0;
    __u64 name = object + layout->comm_name, *words = (__u64 *)record->name;
    __builtin_memset(record->name, 0, sizeof record->name);
    if (object && layout->comm_name)
        bpf_probe_read_user_str(record->name, sizeof record->name,
                                (const void *)(layout->name_is_pointer ? read_word(name) : name));
    record->context = object ? context_read(layout, object) : 0;
    __u64 id = mix(mix(source->hash, record->context), (__u64)thread->comm.size << 32 | thread->comm.rank);
    for (int i = 0; i < NAME_BYTES / 8; i++)
        id = mix(id, words[i]);
    thread->comm.id = id | 1;
    record->comm = thread->comm;
    RING_SUBMIT();
    return 1;
}

INLINE void comm_unknown(struct thread *thread)
{
    thread->comm = (struct comm){.rank = -1, .size = -1, .in_degree = -1, .out_degree = -1};
}

/* Fills thread->comm from the library's object. */
GLOBAL int comm_describe(struct slot *slot, struct thread *thread, __u64 object)
{
    struct member_source source = {0};

    if (!slot || !thread)
        return 0;
    const struct layout *layout = &slot->layout;
    comm_unknown(thread);
    if (!object || !layout->comm_rank)
        return 0;
    bool inter = layout->comm_inter && read_int(object + layout->comm_inter) & 1;
    __u64 local = object + layout->comm_local, remote = object + layout->comm_remote;
    if (layout->members != MEMBERS_MODES) {
        local = read_word(local);
        remote = read_word(remote);
    } else if (!inter) {
        local = remote;
    }
    bool in_groups = layout->abi == ABI_OPENMPI;
    __s32 rank = read_int(object + layout->comm_rank);
    __s32 size = read_int(in_groups ? local + layout->group_size : object + layout->comm_size);
    __s32 remote_size = read_int(in_groups ? remote + layout->group_size : object + layout->comm_remote_size);
    if (rank < 0 || rank >= size || size > MAX_ITEMS || (inter && (__u32)remote_size - 1 >= MAX_ITEMS))
        return 0;
    thread->comm.rank = rank;
    thread->comm.size = size;
    thread->comm.remote_size = inter ? remote_size : 0;
    degrees_read(slot, object, &thread->comm);
    source.size = size;
    members_of(slot, thread, &source, local);
    if (inter) {
        source.size = remote_size;
        source.remote = 1;
        members_of(slot, thread, &source, remote);
    }
    return comm_send(slot, thread, &source, object);
}

GLOBAL int comm_load(struct slot *slot, struct thread *thread, __u64 handle)
{
    if (!slot || !thread)
        return 0;
    __u64 epoch = (__u64)slot->generation << 32 | slot->comms_forgotten;
    if (thread->recent_handle == handle && thread->recent_epoch == epoch) {
        thread->comm = thread->recent;
        return 0;
    }
    struct object_key key = key_of(slot, OBJECT_COMM, handle);
    const struct comm *known = bpf_map_lookup_elem(&comms, &key);

    if (known) {
        thread->comm = thread->recent = *known;
        thread->recent_handle = handle;
        thread->recent_epoch = epoch;
    } else if (comm_describe(slot, thread,
                             handle == slot->known[KNOWN_COMM_NULL] ? 0
                                                                    : object_of(slot, POOL_COMM, handle))) {
        /* Before Linux 6.2, a map takes no value from behind a global function's argument. */
        struct comm copy = thread->comm;
        bpf_map_update_elem(&comms, &key, &copy, BPF_ANY);
    }
    return 0;
}

INLINE void comm_forget(struct slot *slot, __u64 handle)
{
    struct object_key key = key_of(slot, OBJECT_COMM, handle);

    bpf_map_delete_elem(&comms, &key);
    __sync_fetch_and_add(&slot->comms_forgotten, 1);
}

/* The communicator that a window or file was made on. A window made before the tracer came tells its own. */
GLOBAL int comm_load_of_object(struct slot *slot, struct thread *thread, __u32 kind, __u64 handle)
{
    if (!slot || !thread)
        return 0;
    const struct layout *layout = &slot->layout;
    const struct object *known = object_find(slot, kind, handle);
    if (known) {
        thread->comm = known->comm;
        return 0;
    }
    comm_unknown(thread);
    __u64 window = kind == OBJECT_WINDOW && layout->window_members ? object_of(slot, POOL_WINDOW, handle) : 0;
    __u64 place = window ? read_word(window + layout->window_members) : 0;
    if (!place)
        return 0;
    if (layout->abi == ABI_OPENMPI) {
        struct member_source source = {.size = read_int(place + layout->group_size)};
        __u32 rank = read_int(place + layout->group_rank);
        if (rank >= source.size || source.size > MAX_ITEMS)
            return 0;
        thread->comm.size = (__s32)source.size;
        thread->comm.rank = (__s32)rank;
        members_of(slot, thread, &source, place);
        comm_send(slot, thread, &source, 0);
    } else {
        comm_describe(slot, thread, place);
    }
    struct object *object = thread->comm.id ? object_make(slot, kind, handle) : NULL;
    if (object)
        object->comm = thread->comm;
    return 0;
}

/* Tells the rank's place in MPI_COMM_WORLD, once that exists. */
GLOBAL int world_send(struct slot *slot, const struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const struct layout *layout = &slot->layout;
    __u64 world = layout->comm_rank ? object_of(slot, POOL_COMM, slot->known[KNOWN_WORLD]) : 0;
    __u64 size = layout->abi == ABI_OPENMPI ? read_word(world + layout->comm_local) + layout->group_size
                                            : world + layout->comm_size;
    RING_RESERVE(record_world, RECORD_WORLD);
    if (!record)
        return 0;
    record->rank = world ? read_int(world + layout->comm_rank) : -1;
    record->size = world ? read_int(size) : 0;
    bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
    slot->identified = 1;
    return 0;
}
