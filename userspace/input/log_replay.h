/* One per-rank log as the events that a recording of it would hold. */
#pragma once

#include "input/log_survey.h"

/* The job's communicators, as far as logs can tell them apart. */
struct log_comms {
    uint32_t world, other;
};

struct log_replay;

/* NULL with errno set on failure. The survey must outlive it. */
struct log_replay *log_replay_open(const struct log_survey *survey, struct log_comms comms);
void log_replay_close(struct log_replay *replay);
/* Valid until the next call; NULL at the end. */
const struct mpitrace_event *log_replay_next(struct log_replay *replay);
