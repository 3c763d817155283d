/* Completes a row with what its status tells. The kernel side and userspace must agree on this. */
#pragma once

#include <stdbool.h>

#include "bpf/records.h"

static inline __attribute__((always_inline)) void row_void(struct row *row, __u32 why)
{
    row->role = ROW_PLAIN;
    row->flags = (row->flags & ~ROW_UNRESOLVED) | why;
    row->send = row->recv = (struct amount){0};
}

/* Leftovers may belong to another message: they count only if the receive could have matched them. */
static inline __attribute__((always_inline)) int outcome_fits(const struct row *row,
                                                              const struct outcome *outcome)
{
    return !(outcome->flags & ROW_UNRESOLVED) && outcome->source >= 0 && outcome->tag >= 0 &&
           outcome->bytes >= 0 && (row->src < 0 || row->src == outcome->source) &&
           (row->tag < 0 || row->tag == outcome->tag) &&
           (row->recv.bytes < 0 || outcome->bytes <= row->recv.bytes);
}

/* Why there was no message, or 0. The status of a collective or a file access may hold anything. */
static inline __attribute__((always_inline)) __u32 outcome_voids(const struct row *row,
                                                                 const struct outcome *outcome)
{
    bool is_message = (row->role == ROW_SEND || row->role == ROW_RECV) && !row->value;

    return outcome->flags & (is_message ? ROW_FAILED | ROW_CANCELLED : ROW_FAILED);
}

static inline __attribute__((always_inline)) void row_complete(struct row *row, const struct outcome *outcome)
{
    row->flags |= outcome->flags & (ROW_BOUNDED | ROW_UNSEEN | ROW_RELEASED);
    if (outcome_voids(row, outcome)) {
        row_void(row, outcome_voids(row, outcome));
        return;
    }
    /* A partitioned receive has no wildcards and is always whole; value marks one. */
    if (row->role != ROW_RECV || row->value || outcome->flags & ROW_UNSEEN)
        return;
    if (!outcome_fits(row, outcome)) {
        if (row->recv.bytes)
            row->recv.count = row->recv.bytes = -1;
        if (row->recv.bytes || row->src < 0 || row->tag < 0)
            row->flags |= ROW_UNRESOLVED;
        return;
    }
    __s64 element = row->recv.element_bytes;
    row->flags |= outcome->flags & ROW_INFERRED;
    row->src = outcome->source;
    row->tag = outcome->tag;
    row->recv.bytes = outcome->bytes;
    row->recv.count = element > 0 ? (__s64)((__u64)outcome->bytes / (__u64)element) : element;
}
