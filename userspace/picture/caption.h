/* The words that the page and the pictures share. The caller frees each char *. */
#pragma once

#include "picture/timeline.h"

/* "4 of 8 ranks on 2 hosts · Open MPI v4.1.4". */
char *caption_of(const struct results *results);
/* "2,400 calls in 1.20 s", counted as in the report. */
char *caption_extent(const struct timeline *timeline);
/* Why the picture may show too little, as a sentence. Empty when it shows all. */
char *caption_omissions(const struct results *results);
/* What a lane holds where it shows no call. */
const char *caption_background(const struct results *results);
/* What stands left of a row. */
char *caption_row(const struct timeline *timeline, const struct timeline_rank *rank,
                  const struct track *track);

static inline const char *caption_name(const struct job *job)
{
    return job->name && *job->name ? job->name : "MPI job";
}
