/* Looks at running jobs from outside. Nothing in them is stopped or written to. Needs root. */
#pragma once

#include "stuck/find.h"
#include "stuck/snapshot.h"

#define OBSERVE_WINDOW_NS 700000000

/*
 * Adds a snapshot of each job. A thread counts as blocked if it stays in one call for the whole window.
 * The window counts from when opened returns, which lets the windows of several hosts overlap.
 */
void observe(struct snapshots *snapshots, const struct found_jobs *jobs, int64_t window_ns,
             void (*opened)(void));
