/* The loop that finds ranks, probes them and hands their events to the sinks. */
#pragma once

#include "trace/addon.h"
#include "trace/settings.h"

/* Returns the exit status. With summary_only, job->pairs and job->totals are fresh at each add-on's tick. */
int tracer_run(const struct settings *settings, struct addon *const *addons, size_t addon_count);
