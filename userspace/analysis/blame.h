/*
 * Follows each wait back to its root cause. Since two ranks last met, the late one has spent its time on
 * work and on waiting. As far as it waited more than the other, its lateness is not its own: that part goes
 * to those who made it wait.
 */
#pragma once

#include "analysis/waits.h"

struct blame;

struct blame *blame_new(struct results *results);
/* Delays come in the order in which they ended. shown_ns is how much of this one the filter lets pass. */
void blame_delay(struct blame *blame, const struct delay *delay, int64_t shown_ns);
void blame_sample(struct blame *blame, const struct mpitrace_event *event);
/* Gives the results their causes and culprits, and frees blame. */
void blame_finish(struct blame *blame);
