/* Reads the library's objects: never a message, and never more than a bounded amount. */
#pragma once

#include "bpf/state.bpf.h"

/* These give 0 where memory cannot be read. */
INLINE __u64 read_word(__u64 address)
{
    __u64 value;

    bpf_probe_read_user(&value, sizeof value, (const void *)address);
    return value;
}

INLINE __s32 read_int(__u64 address)
{
    __s32 value;

    bpf_probe_read_user(&value, sizeof value, (const void *)address);
    return value;
}

INLINE __u64 handle_in(const struct slot *slot, __u64 word)
{
    return slot->layout.constants.handle_bytes == 4 ? (__u32)word : word;
}

INLINE __u64 handle_at(const struct slot *slot, __u64 address)
{
    return slot->layout.constants.handle_bytes == 4 ? (__u32)read_int(address) : read_word(address);
}

/* For the MPICH family's 32-bit handles, which its standard ABI build also uses inside. */
GLOBAL __u64 pooled_object(const struct slot *slot, __u32 pool_id, __u64 handle)
{
    if (!slot)
        return 0;
    const struct layout *layout = &slot->layout;
    const struct pool *pool = &layout->pools[WITHIN(pool_id, POOL_LIMIT)];
    __u32 kind = (__u32)handle >> 30, index = handle & 0x3ffffff;
    __u64 start = kind == HANDLE_BUILTIN ? pool->builtin : pool->direct, object;

    if (!kind || !pool->stride)
        return 0;
    if (kind == HANDLE_INDIRECT) {
        __u64 table = slot->base + pool->table;
        if (pool_id == POOL_REQUEST) {
            table += (__u64)(index >> 20) * pool->next_pool;
            index &= 0xfffff;
        }
        object = read_word(read_word(table) + (index >> 12) * 8ULL) + (__u64)(index & 0xfff) * pool->stride;
    } else {
        object = slot->base + start + (__u64)index * pool->stride;
    }
    /* Each object starts with its own handle. */
    return (__u32)read_int(object) == (__u32)handle ? object : 0;
}

/* The address of a handle's object; 0 if it has none that we can find. */
INLINE __u64 object_of(const struct slot *slot, __u32 pool_id, __u64 handle)
{
    const struct layout *layout = &slot->layout;

    if (layout->abi == ABI_MPICH)
        return pooled_object(slot, pool_id, handle);
    if (handle >= LAYOUT_FIRST_POINTER)
        return handle;
    __u64 at = handle == STANDARD_WORLD  ? layout->standard_world
               : handle == STANDARD_SELF ? layout->standard_self
                                         : 0;
    return at ? slot->base + at : 0;
}

/* These give -1 if the size is unknown. */
INLINE __s64 size_in_type(const struct slot *slot, __u64 object)
{
    __s64 size;

    if (!object || !slot->layout.type_size ||
        bpf_probe_read_user(&size, sizeof size, (const void *)(object + slot->layout.type_size)))
        return -1;
    return size < 0 ? -1 : size;
}

INLINE __s64 pooled_type_size(const struct slot *slot, __u32 handle)
{
    /* The ABI fixes the handles of the five pair types, such as MPI_DOUBLE_INT. MPICH 5 has them in no pool.
     */
    if (handle - FIRST_PAIR_TYPE < 5)
        return 0x14060c0c08ULL >> 8 * (handle - FIRST_PAIR_TYPE) & 0xff;
    return handle >> 30 == HANDLE_BUILTIN ? handle >> 8 & 0xff
                                          : size_in_type(slot, pooled_object(slot, POOL_TYPE, handle));
}

GLOBAL __s64 type_size(const struct slot *slot, __u64 handle)
{
    if (!slot)
        return -1;
    if (slot->layout.abi == ABI_MPICH)
        return pooled_type_size(slot, handle);
    if (handle - LAYOUT_FIRST_TYPE < LAYOUT_PREDEFINED_TYPES)
        return slot->layout.predefined_sizes[WITHIN(handle, LAYOUT_PREDEFINED_TYPES)] ?: -1;
    return size_in_type(slot, handle);
}

/* Such a request was complete from the start, and shares its handle with others. */
INLINE bool request_is_shared(const struct slot *slot, __u64 handle)
{
    return slot->layout.abi == ABI_MPICH ? handle >> 30 == HANDLE_BUILTIN
                                         : handle == slot->known[KNOWN_SHARED_REQUEST];
}

INLINE void status_decode(const struct slot *slot, const __u32 *words, struct outcome *outcome)
{
    bool cancelled;

    if (slot->layout.abi == ABI_OPENMPI) {
        *outcome = (struct outcome){0, words[0], words[1], (__u64)words[5] << 32 | words[4]};
        cancelled = words[3];
    } else if (slot->layout.abi == ABI_MPICH) {
        *outcome = (struct outcome){0, words[2], words[3], (__u64)(words[1] >> 1) << 32 | words[0]};
        cancelled = words[1] & 1;
    } else {
        *outcome = (struct outcome){0, words[0], words[1], (__u64)(words[4] >> 1) << 32 | words[3]};
        cancelled = words[4] & 1;
    }
    /* Libraries leave this field unset in requests that cannot be cancelled. */
    outcome->flags = cancelled && slot->cancels ? ROW_CANCELLED : 0;
}

GLOBAL int status_read(const struct slot *slot, __u64 address, struct outcome *outcome)
{
    __u32 words[8] = {0};

    if (!slot || !outcome)
        return 0;
    const struct constants *constants = &slot->layout.constants;
    *outcome = (struct outcome){.flags = ROW_UNRESOLVED};
    if (!address || !constants->status_bytes ||
        bpf_probe_read_user(words, slot->layout.abi == ABI_OPENMPI ? 24 : 20, (const void *)address))
        return 0;
    status_decode(slot, words, outcome);
    return 1;
}

/* The address that a path leads to; 0 if it breaks off. */
INLINE __u64 path_follow(const struct path *path, __u64 at)
{
    if (!path->depth)
        return 0;
    for (__u32 i = 0; i < 3 && i < path->depth; i++) {
        at = read_word(at + path->at[i]);
        if (!at)
            return 0;
    }
    return at + path->at[WITHIN(path->depth, 4)];
}

/* Not when the probes are attached: the library may not have been relocated by then. */
GLOBAL int settle(struct slot *slot)
{
    if (!slot)
        return 0;
    for (int i = 0; i < KNOWN_LIMIT; i++) {
        const struct anchor *anchor = &slot->layout.known[i];
        __u64 value = anchor->kind == ANCHOR_VALUE ? anchor->value : slot->base + anchor->value;

        if (anchor->kind == ANCHOR_SLOT)
            value = read_word(value);
        slot->known[i] = anchor->kind != ANCHOR_NONE && value ? value + anchor->delta : 0;
    }
    slot->job = read_int(read_word(slot->known[KNOWN_SELF_PROC]) + slot->layout.proc_name);
    slot->settled = 1;
    return 0;
}
