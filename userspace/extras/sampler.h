/* CPU-time sampling of one process. No other process is interrupted. */
#pragma once

#include "collect/probes.h"
#include "target/process.h"

/* Runs program after each period_ns of CPU time of each thread, present and future. 0 or a negative errno. */
int sampler_attach(struct probes *probes, const struct process *process, int program, int64_t period_ns);
