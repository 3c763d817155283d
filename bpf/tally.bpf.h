/* MODE_TALLY: counts calls and messages in maps, so that nothing is sent for each call. */
#pragma once

#include "bpf/outcome.h"
#include "bpf/state.bpf.h"

#define RACE_TRIES 4

/* Minima are kept inverted, so that a new entry of zeroes is right for them too. */
INLINE void raise_to(__u64 *place, __u64 value)
{
    for (int i = 0; i < RACE_TRIES; i++) {
        __u64 seen = *(volatile __u64 *)place;
        if (seen >= value || __sync_val_compare_and_swap(place, seen, value) == seen)
            return;
    }
}

INLINE void *entry_of(struct slot *slot, void *map, const void *key)
{
    void *entry = bpf_map_lookup_elem(map, key);

    if (entry)
        return entry;
    bpf_map_update_elem(map, key, &blank, BPF_NOEXIST);
    entry = bpf_map_lookup_elem(map, key);
    if (!entry)
        __sync_fetch_and_add(&slot->lost_tallies, 1);
    return entry;
}

INLINE int size_bin(__u64 bytes)
{
    int bin = 0;

    for (int step = 32; step; step /= 2)
        if (bytes >> step) {
            bytes >>= step;
            bin += step;
        }
    bin += (int)bytes;
    return bin < SIZE_BINS ? bin : SIZE_BINS - 1;
}

enum tally_step {
    TALLY_COUNT = 1,
    TALLY_TIME = 2,
    TALLY_UNDO = 4
};

struct span {
    __u64 enter_ns, end_ns;
    __u32 function, steps;
};

GLOBAL int tally_pair(struct slot *slot, const struct row *row, const struct span *span)
{
    if (!slot || !row || !span)
        return 0;
    const volatile struct descriptor *descriptor = &descriptors[WITHIN(row->operation, MAX_FUNCTIONS)];
    struct pair_key key = {row->comm, slot->index, row->flags & (ROW_OWN_SRC | ROW_OWN_DST), row->src,
                           row->dst};

    if (row->role == ROW_COLLECTIVE && descriptor->traits & TRAIT_PAIRS) {
        if (row->src < 0 && row->dst < 0)
            return 0;
        if (!(row->flags & ROW_ROOT))
            key.flags = row->src < 0 ? ROW_OWN_SRC : ROW_OWN_DST;
    } else if ((row->role != ROW_SEND && row->role != ROW_RECV) || row->src < 0) {
        return 0;
    }
    __u64 bytes = key.flags & ROW_OWN_SRC ? row->send.bytes : row->recv.bytes;
    struct pair_tally *pair = (__s64)bytes < 0 ? NULL : entry_of(slot, &pairs, &key);
    if (!pair)
        return 0;
    if (span->steps & (TALLY_COUNT | TALLY_UNDO)) {
        __sync_fetch_and_add(&pair->count, span->steps & TALLY_UNDO ? -1 : 1);
        __sync_fetch_and_add(&pair->bytes, span->steps & TALLY_UNDO ? -bytes : bytes);
        raise_to(&pair->first_ns, ~span->enter_ns);
        raise_to(&pair->min_bytes, ~bytes);
        raise_to(&pair->max_bytes, bytes);
    }
    raise_to(&pair->last_ns, span->end_ns);
    if (span->steps & TALLY_TIME && span->end_ns > span->enter_ns) {
        __u64 kbps = bytes * 8000000 / (span->end_ns - span->enter_ns);
        __sync_fetch_and_add(&pair->timed, 1);
        __sync_fetch_and_add(&pair->sum_kbps, kbps);
        raise_to(&pair->min_kbps, ~kbps);
        raise_to(&pair->max_kbps, kbps);
    }
    return 0;
}

GLOBAL int tally_total(struct slot *slot, const struct row *row, const struct span *span)
{
    if (!slot || !row || !span)
        return 0;
    struct total_key key = {slot->index, span->function};
    struct total_tally *total =
        span->steps & (TALLY_COUNT | TALLY_UNDO) ? entry_of(slot, &totals, &key) : NULL;
    if (!total)
        return 0;
    __s64 sign = span->steps & TALLY_UNDO ? -1 : 1;
    __s64 sent = row->send.bytes > 0 ? row->send.bytes : 0,
          received = row->recv.bytes > 0 ? row->recv.bytes : 0;
    __u32 bin = size_bin(sent > received ? sent : received);
    __sync_fetch_and_add(&total->sent_bytes, sign * sent);
    __sync_fetch_and_add(&total->received_bytes, sign * received);
    if ((row->role != ROW_PLAIN || sent || received) && !(row->flags & ROW_UNRESOLVED) && bin < SIZE_BINS)
        __sync_fetch_and_add(&total->sizes[bin], sign);
    if (row->flags & ROW_UNRESOLVED)
        __sync_fetch_and_add(&slot->unresolved, sign);
    if (row->flags & ROW_INFERRED)
        __sync_fetch_and_add(&slot->inferred, sign);
    return 0;
}

INLINE int tally_row(struct slot *slot, const struct row *row, const struct span *span)
{
    tally_pair(slot, row, span);
    return tally_total(slot, row, span);
}

/* Only a receive has to wait for its end to be counted; all else counts even if that is never seen. */
GLOBAL int tally_call(struct slot *slot, const struct thread *thread, const struct record_call *call)
{
    if (!slot || !thread || !call || call->row.flags & ROW_HIDDEN)
        return 0;
    struct span span = {call->enter_ns, call->exit_ns, call->function, TALLY_COUNT};
    struct total_key key = {slot->index, call->function};
    struct total_tally *total = entry_of(slot, &totals, &key);

    if (total) {
        __sync_fetch_and_add(&total->rows, 1);
        __sync_fetch_and_add(&total->calls, !call->part);
        __sync_fetch_and_add(&total->time_ns, call->part ? 0 : call->exit_ns - call->enter_ns);
    }
    if (slot->mode & MODE_MUTED && !call->part && call->exit_ns > slot->muted_ns)
        slot->muted_call_ns +=
            call->exit_ns - (call->enter_ns > slot->muted_ns ? call->enter_ns : slot->muted_ns);
    if (!(call->row.flags & ROW_PENDING)) {
        span.steps |= TALLY_TIME;
        return tally_row(slot, &call->row, &span);
    }
    if (call->row.role != ROW_RECV)
        tally_row(slot, &call->row, &span);
    struct object *open = object_make(slot, OBJECT_OPEN, call->request);
    if (!open) {
        __sync_fetch_and_add(&slot->lost_tallies, 1);
        return 0;
    }
    slot->open_receives += call->row.role == ROW_RECV;
    open->row = call->row;
    open->enter_ns = call->enter_ns;
    open->function = call->function;
    return 0;
}

GLOBAL int tally_done(struct slot *slot, const struct record_done *done, __u64 now_ns)
{
    struct object *open = slot && done ? object_find(slot, OBJECT_OPEN, done->request) : NULL;

    if (!open)
        return 0;
    struct span span = {open->enter_ns, now_ns, open->function, 0};
    struct row row = open->row;
    object_forget(slot, OBJECT_OPEN, done->request);
    slot->open_receives -= row.role == ROW_RECV;
    if (outcome_voids(&row, &done->outcome)) {
        span.steps = TALLY_UNDO;
        return row.role == ROW_RECV ? 0 : tally_row(slot, &row, &span);
    }
    if (done->outcome.flags & ROW_UNSEEN)
        return 0;
    row_complete(&row, &done->outcome);
    span.steps = (row.role == ROW_RECV ? TALLY_COUNT : 0) | (row.flags & ROW_BOUNDED ? 0 : TALLY_TIME);
    return tally_row(slot, &row, &span);
}
