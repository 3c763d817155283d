/* What to trace, and how. All zeroes are the defaults. */
#pragma once

#include <sys/types.h>

#include "base/rank_set.h"

#define SETTINGS_VARIABLES 16

struct settings {
    /* Which processes. With none of name, pids and command: every MPI process. */
    const char *name;
    VEC(pid_t) pids;
    char **command;
    const char *environment; /* "NAME=value": only processes that have this variable */
    struct rank_set ranks;
    int64_t duration_ns;
    bool follow;
    int stop_fd;      /* if positive: stop when it reaches its end, as a lost connection does */
    uint32_t session; /* not 0 if this is one of many hosts' loaders, and then the same on all */

    bool summary_only, entry_only, force_returns, exact_polls;
    double budget; /* a fraction */
    int64_t ring_bytes, poll_ns;

    bool no_files; /* and no closing message */
    bool no_logs, no_summary;
    const char *folder;
    int64_t max_bytes, min_free_bytes;
    const char *variables[SETTINGS_VARIABLES]; /* the MPITRACER_ settings that flags gave */
};
