/* INPUT...: folders, recordings, text logs and summaries, plain or gzipped, as one job and one stream. */
#pragma once

#include "event/filter.h"
#include "event/job.h"
#include "event/sink.h"

struct input;

/* On failure returns NULL and sets *error to a sentence, which the caller frees. Prints nothing. */
struct input *input_open(const char *const *paths, size_t count, char **error);
void input_close(struct input *input);

/* Belongs to the input, and is whole before the first event. Its notes include the warnings. */
struct job *input_job(const struct input *input);
/* Sentences for standard error: missing ranks, cut lines, damage. NULL past the last. */
const char *input_warning(const struct input *input, size_t index);
/* About how many events there are. 0 for a summary, or a recording made with --summary-only. */
uint64_t input_event_count(const struct input *input);
/* Whether path is one of the files that are read, so that writing it would destroy the input. */
bool input_reads(const struct input *input, const char *path);

/* What the user selected. It starts empty; input_run and analysis_run apply it, input_next does not. */
struct filter *input_filter(struct input *input);
/* report is called now and then with the share of a pass that is done, and with 1 at its end. */
void input_on_progress(struct input *input, void (*report)(double share));

/*
 * The next event, valid until the next call; NULL at the end. Ranks and indexes lie inside the job's tables,
 * and function and operation are below FN_LIMIT.
 */
const struct mpitrace_event *input_next(struct input *input);
void input_rewind(struct input *input);
/* Takes in what growing recordings have gained; input_next then goes on. True if there was something. */
bool input_refresh(struct input *input);
/* Reads the same recordings anew, so that notes and clock corrections fit what they now hold. The job moves.
 */
void input_reopen(struct input *input);

/* One whole pass: gives sink each event that passes the filter. It does not close the sink. */
void input_run(struct input *input, struct sink *sink);
