/* Starts an agent on a host: through ssh, through srun, or at once if the host is this one. */
#pragma once

#include "remote/options.h"

struct launched {
    pid_t pid;
    int fd, errors_fd; /* its standard input and output, and its standard error; neither blocks */
};

/* Asks Slurm for the job's nodes, and makes options->slurm_job its plain id. Another user's job gets
 * options->ssh. False after a message. */
bool launch_find_slurm_job(struct remote_options *options);
bool launch_is_local(const struct remote_options *options, const char *host);
/* 0 or a negative errno. It has a session of its own, so that Ctrl-C leaves the connection open. */
int launch_agent(struct launched *launched, const struct remote_options *options, const char *host);
/* What to do about a launch that ended with this wait status, after these words. */
const char *launch_cure(const struct remote_options *options, int status, const char *words);
