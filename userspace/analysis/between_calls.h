/* What happened between MPI calls: samples, zones, frames, marks, locks, allocations and counters. */
#pragma once

#include "analysis/results.h"

struct between_calls;

struct between_calls *between_calls_new(struct results *results);
/* Takes an event that passes the filter. */
void between_calls_event(struct between_calls *between, const struct mpitrace_event *event);
/* Fills in the results, and frees between. */
void between_calls_finish(struct between_calls *between);
