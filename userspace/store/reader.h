/* Reads one recording, which may be cut, damaged or still growing. The format is in docs/formats.md. */
#pragma once

#include "event/event.h"
#include "event/job.h"

#define RECORDING_SUFFIX ".mpitrace"
/* A recording whose tables need more memory is refused. Those of 4 million ranks fit. */
#define READER_TABLE_BYTES ((size_t)2 << 30)

struct reader;

/* Whether a file that starts with these bytes is a recording. 16 bytes are enough. */
bool reader_recognizes(const void *start, size_t bytes);

/*
 * Checks every chunk and loads the tables, so that the job is whole before the first event. On failure
 * returns NULL and sets *error to a sentence, which the caller frees. A reader holds no descriptor between
 * calls. errno is ENODATA or EBADMSG after a recording that is empty, or damaged beyond use.
 */
struct reader *reader_open(const char *path, char **error);
/* The same, with another limit than READER_TABLE_BYTES. */
struct reader *reader_open_within(const char *path, size_t table_bytes, char **error);
void reader_close(struct reader *reader);

/* Belongs to the reader. It has JOB_COMPLETE once the tracer has finished the file. */
struct job *reader_job(const struct reader *reader);
/*
 * Frees the job, for a caller with many readers who has copied what it needs. reader_job is then NULL until
 * reader_refresh finds something new.
 */
void reader_drop_job(struct reader *reader);
/* A sentence on what was cut off or damaged, or NULL. It can change while events are read. */
const char *reader_damage(const struct reader *reader);
uint64_t reader_event_count(const struct reader *reader);
/* Equal for two copies of one recording. */
uint64_t reader_identity(const struct reader *reader);

/*
 * The next event in the order of writing, valid until the next call; NULL at the end. Its rank is below
 * job->ranks.count, its function and operation are below FN_LIMIT, and its indexes lie inside their tables.
 */
const struct mpitrace_event *reader_next(struct reader *reader);
void reader_rewind(struct reader *reader);
/* Takes in what was appended since the last look. True if there was something. Table entries may move. */
bool reader_refresh(struct reader *reader);
