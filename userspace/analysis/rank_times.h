/* Divides each rank's time into MPI, application and unseen, and gives the POP figures. */
#pragma once

#include "analysis/results.h"

struct rank_times;

struct rank_times *rank_times_new(struct results *results);
/* Takes every event, whatever the filter. */
void rank_times_event(struct rank_times *times, const struct mpitrace_event *event);
void rank_times_add_wait(struct rank_times *times, int32_t rank, enum wait_kind kind, int64_t ns);
/* Fills in the results, and frees times. */
void rank_times_finish(struct rank_times *times);
