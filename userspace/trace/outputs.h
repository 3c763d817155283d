/* A job's logs, summary and recording, as one sink. */
#pragma once

#include "base/safe_dir.h"
#include "event/job.h"
#include "event/sink.h"
#include "trace/space.h"
#include "trace/variables.h"

#define SUMMARY_FOLDER "/var/log"

/* Set the fields up to is_first, zero the rest, and call outputs_init. */
struct outputs {
    struct sink sink;
    struct job *job;
    const struct settings *settings;
    const struct variables *variables;
    bool in_container; /* the job's paths are not ours */
    struct owner owner;
    bool is_first; /* of this tracer's jobs: the others get subfolders */

    struct safe_dir folder;
    struct space space;
    struct sink *logs, *summary, *recording;
    char *summary_path, *recording_path;
    uint64_t unrecorded;
    bool failed;
};

/* Whether the folder that the tracer was given can be written. False after a message. */
bool outputs_check(const struct settings *settings, const struct variables *variables);

void outputs_init(struct outputs *files);
/* Once the job has its origin. Until then the sink takes nothing. */
void outputs_open(struct outputs *files, const struct process *process);
/* After the sink was closed. */
void outputs_free(struct outputs *files);
