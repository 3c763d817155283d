/* Per-rank logs and a summary, as one job and one stream of events. */
#pragma once

#include "event/event.h"
#include "event/job.h"
#include "input/files.h"

struct text_job;

/* Reads the logs and the summary among files, which gets the warnings. On failure sets *error. */
struct text_job *text_job_open(struct files *files, char **error);
void text_job_close(struct text_job *text);
struct job *text_job_job(const struct text_job *text);
uint64_t text_job_event_count(const struct text_job *text);
const struct mpitrace_event *text_job_next(struct text_job *text);
void text_job_rewind(struct text_job *text);
