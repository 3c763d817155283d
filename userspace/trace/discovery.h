/* Finds the processes to trace, and starts their ranks. */
#pragma once

#include "trace/selection.h"
#include "trace/state.h"

/* The processes that run now. False after a message, if one that was asked for by its PID does not exist. */
bool discovery_scan(struct tracer *tracer, const struct selection *selection, bool first);
/* One that has just mapped a library or started a program. */
void discovery_consider(struct tracer *tracer, const struct selection *selection, pid_t pid);
