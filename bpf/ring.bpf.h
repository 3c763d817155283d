/* Sends records to userspace, and counts those that find no room. */
#pragma once

#include "bpf/state.bpf.h"

INLINE void *ring_of(const struct slot *slot)
{
    __u32 index = slot->index;

    return bpf_map_lookup_elem(&rings, &index);
}

INLINE struct record_head head_of(const struct slot *slot, const struct thread *thread, __u32 kind)
{
    return (struct record_head){kind, thread->tid, slot->lost_rows, slot->lost_records};
}

/* A wakeup costs the rank an interrupt, so the reader polls, and is woken only when a ring fills. */
INLINE __u64 wakeup_flag(const struct slot *slot, void *ring, __u64 bytes)
{
    __u64 past = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) - slot->wake_bytes;

    return past < 2 * bytes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

INLINE void *ring_reserve(struct slot *slot, const struct thread *thread, void *ring, __u32 kind, __u64 bytes)
{
    struct record_head *head = ring ? bpf_ringbuf_reserve(ring, bytes, 0) : NULL;

    if (!head) {
        __sync_fetch_and_add(&slot->lost_records, 1);
        return NULL;
    }
    *head = head_of(slot, thread, kind);
    return head;
}

/* Declares record, which is NULL if the ring is full. RING_SUBMIT must follow otherwise. */
#define RING_RESERVE(type, kind)                                                                             \
    void *ring = ring_of(slot);                                                                              \
    struct type *record = ring_reserve(slot, thread, ring, kind, sizeof(struct type))
#define RING_SUBMIT() bpf_ringbuf_submit(record, wakeup_flag(slot, ring, sizeof *record))
