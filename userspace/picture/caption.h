#pragma once

#include "analysis/results.h"

/* "4 ranks on 2 hosts · Open MPI v4.1.4". The caller frees it. */
char *caption_of(const struct job *job);

static inline const char *caption_name(const struct job *job)
{
    return job->name && *job->name ? job->name : "MPI job";
}
