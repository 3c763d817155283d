/* The rank-pair summary, in MPI-tracer's layout. */
#pragma once

#include "base/output.h"
#include "event/job.h"
#include "event/sink.h"

/*
 * Tallies the events' messages, and at close writes them together with job->pairs. The sink owns output.
 * job must outlive it.
 */
struct sink *summary_open(const struct job *job, struct output *output);

/* "mpi_trace_task_MMDDhhmmss.log", from the job's origin in local time. The caller frees it. */
char *summary_file_name(const struct job *job);
