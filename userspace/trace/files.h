/* A job's logs, summary and recording, as one sink. */
#pragma once

#include "base/folder.h"
#include "event/job.h"
#include "event/sink.h"
#include "trace/space.h"
#include "trace/variables.h"

/* Set the fields up to is_first, zero the rest, and call files_init. */
struct files {
    struct sink sink;
    struct job *job;
    const struct settings *settings;
    const struct variables *variables;
    struct owner owner;
    bool is_first; /* of this tracer's jobs: the others get subfolders */

    struct folder folder;
    struct space space;
    struct sink *logs, *summary, *recording;
    char *summary_path, *recording_path;
    uint64_t unrecorded;
    bool failed;
};

/* Whether the folder that the tracer was given can be written. False after a message. */
bool files_check(const struct settings *settings, const struct variables *variables);

void files_init(struct files *files);
/* Once the job has its origin. Until then the sink takes nothing. */
void files_open(struct files *files, const struct process *process);
/* After the sink was closed. */
void files_free(struct files *files);
