/* Writes a recording. The format is in docs/formats.md. */
#pragma once

#include "base/output.h"
#include "event/job.h"
#include "event/sink.h"

/*
 * The sink owns output. It stores the job's changed entries ahead of the events that need them, and all
 * that it holds at the first tick, then twice a second, and at close. job must outlive it. Events that output
 * refuses become MPITRACE_GAP_LOST, once it takes something again.
 */
struct sink *writer_open(const struct job *job, struct output *output);
/* From now on, close included, adds to *rows those that do not reach the recording. */
void writer_count_unrecorded(struct sink *writer, uint64_t *rows);
