/* The body of a table chunk: the entries of a job that changed since the last one. */
#pragma once

#include "event/job.h"
#include "store/bytes.h"

/* What a recording holds already. All zeroes: nothing. */
struct table_progress {
    bool started;
    uint64_t revision;
    VEC(size_t) clock_pairs; /* by host */
};

/*
 * Hands what is new to emit, as bodies of a bounded size. Returns emit's first error, and then leaves
 * progress as it was.
 */
int tables_encode(const struct job *job, struct table_progress *progress,
                  int (*emit)(void *context, const struct bytes *body), void *context);

/*
 * Applies a body to job, and takes the memory that this needs from *budget. Returns 0, -EBADMSG if entries
 * made no sense and were left out, or -E2BIG when the budget is spent.
 */
int tables_decode(struct job *job, const struct bytes *body, size_t *budget);
/* Makes the table of ranks at least this long. False when the budget is spent. */
bool tables_grow_ranks(struct job *job, size_t count, size_t *budget);
/* Makes each reference lead to an entry that exists: where a chunk was lost, to none. */
void tables_repair(struct job *job);
