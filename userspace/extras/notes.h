/* Says what is missing, both to whoever runs the tracer and to whoever reads the recording. */
#pragma once

#include "base/log.h"
#include "event/job.h"

/* A sentence that the job has already is not repeated. */
void notes_add(struct job *job, const char *format, ...) PRINTF_LIKE(2);
