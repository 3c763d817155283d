/* How far two ranks' clocks may disagree. */
#pragma once

#include "event/job.h"

#define TEXT_ROUNDING_NS 2500

/* Negative if that is unknown. */
static inline int64_t clock_error_between(const struct job *job, int32_t a, int32_t b)
{
    uint32_t one = job->ranks.at[a].host, other = job->ranks.at[b].host;

    if (job->flags & JOB_FROM_TEXT)
        return TEXT_ROUNDING_NS;
    if (one == other)
        return 0;
    if (job->hosts.at[one].clock_error_ns < 0 || job->hosts.at[other].clock_error_ns < 0)
        return -1;
    return job->hosts.at[one].clock_error_ns + job->hosts.at[other].clock_error_ns;
}
