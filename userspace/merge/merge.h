/* The recordings of one job, as one job with one stream of events on one clock. One recording will do. */
#pragma once

#include "event/event.h"
#include "event/job.h"

struct merge;

/*
 * paths are recordings, not folders. Refuses recordings of different jobs, and ignores one that is given
 * twice. On failure returns NULL and sets *error to a sentence, which the caller frees. Prints nothing.
 */
struct merge *merge_open(const char *const *paths, size_t count, char **error);
void merge_close(struct merge *merge);

/*
 * Belongs to the merge, and is whole before the first event. Each host has its clock_error_ns. The notes
 * hold the recordings' own, and the warnings.
 */
struct job *merge_job(const struct merge *merge);
/* Sentences for standard error: damage, missing ranks, ignored files. NULL past the last. */
const char *merge_warning(const struct merge *merge, size_t index);
/* How many events there are, for sizing arrays. Damage that shows late can make them fewer. */
uint64_t merge_event_count(const struct merge *merge);

/*
 * The next event, valid until the next call; NULL at the end. Each recording's order is kept, and they are
 * interleaved roughly by time. Ranks and indexes are inside the job's tables, as with reader_next.
 */
const struct mpitrace_event *merge_next(struct merge *merge);
void merge_rewind(struct merge *merge);
/* Takes in what the recordings have gained; merge_next then goes on. True if there was something. */
bool merge_refresh(struct merge *merge);
