/* Joins a rank's CPU samples with the periods in which it kept others waiting. Either may come first. */
#pragma once

#include "analysis/results.h"

struct doing;

struct doing *doing_new(const struct job *job);
void doing_free(struct doing *doing);
void doing_sample(struct doing *doing, const struct mpitrace_event *event);
/* Periods come in the order in which they end. */
void doing_keep_waiting(struct doing *doing, int32_t rank, int64_t begin_ns, int64_t end_ns);
/* A site of the symbol that had most of those samples, and its share; 0 if there were too few. */
uint32_t doing_most(struct doing *doing, int32_t rank, double *share);
