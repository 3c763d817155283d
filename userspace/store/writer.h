/* Writes a recording. The format is in docs/formats.md. */
#pragma once

#include "base/output.h"
#include "event/job.h"
#include "event/sink.h"

/*
 * The sink owns output. It stores the job's changed entries ahead of the events that need them, and all
 * that it holds at each tick and at close. job must outlive it.
 */
struct sink *writer_open(const struct job *job, struct output *output);
