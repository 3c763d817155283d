/* What happened between MPI calls: samples, zones, frames, marks, locks, allocations, counters, threads. */
#pragma once

#include "analysis/results.h"

struct between_calls;

struct between_calls *between_calls_new(struct results *results);
/* Takes every event; shown tells whether it passes the filter. */
void between_calls_event(struct between_calls *between, const struct mpitrace_event *event, bool shown);
/* Fills in the results, and frees between. */
void between_calls_finish(struct between_calls *between);
