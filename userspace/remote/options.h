/* The options that spread a command over many hosts. */
#pragma once

#include <argp.h>

#include "remote/hosts.h"
#include "trace/settings.h"

struct remote_options {
    struct hosts hosts;
    const char *slurm_job, *ssh, *program;
    int64_t timeout_ns;
    bool gather;
    VEC(char *) arguments; /* the command and its options, as they were typed */
};

/* A command's argp has one of these as a child, without input. The second adds --gather. */
extern const struct argp remote_argp, remote_gather_argp;
#define REMOTE_HEADING "Many hosts (this needs no sudo here):"

/*
 * Call it after argp_parse. Gives the options if the command is to lead other hosts. Otherwise NULL, and in
 * an agent's worker settings are changed to suit. Exits on a usage error.
 */
struct remote_options *remote_options_settle(struct settings *settings);
/* Whether the options so far choose the processes, so that no NAME is needed. */
bool remote_names_job(void);
