#pragma once

#include "analysis/results.h"

/* "4 of 8 ranks on 2 hosts · Open MPI v4.1.4". The caller frees it. */
char *caption_of(const struct results *results);

static inline const char *caption_name(const struct job *job)
{
    return job->name && *job->name ? job->name : "MPI job";
}
