/* Which processes the settings ask for. */
#pragma once

#include <stdatomic.h>

#include "target/process.h"
#include "trace/settings.h"

/* In the environment of run's command, for ranks whose launcher is not their ancestor, as under srun. */
#define SELECTION_MARK "MPITRACE_BPF_RUN"

struct selection {
    const struct settings *settings;
    atomic_int command; /* its PID, once it runs */
    char mark[32];
    int64_t start_ticks; /* a process that started later only got a PID that was given up */
};

void selection_init(struct selection *selection, const struct settings *settings);
/* Safe on any thread. With hopeful, a process that is too new to have arguments and variables may be one. */
bool selection_has(const struct selection *selection, struct process *process, bool hopeful);
/* Whether it is one that --pid named. */
bool selection_has_pid(const struct selection *selection, const struct process *process);
/* Whether to look for MPI in its program. Only where the user or a launcher points: there are too many. */
bool selection_points_at(const struct selection *selection, struct process *process);
