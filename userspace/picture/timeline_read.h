/* Fills a timeline from an input and its analysis. */
#pragma once

#include "input/input.h"
#include "picture/timeline.h"

/*
 * Past most_calls, or twice as many spans of all kinds and a little more, the timeline is an overview: it has
 * bins for what fills time, and no requests or messages. Free it before closing the input.
 */
struct timeline *timeline_read(struct input *input, uint64_t most_calls);

/* A time on the job's clock as one of the timeline, within what a double holds exactly. */
int64_t timeline_time(const struct job *job, int64_t ns);
/* The cause and cure of a timeline without ranks. */
const char *timeline_why_empty(struct input *input);
