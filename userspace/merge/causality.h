/* Finds pairs of moments on two clocks whose true order is certain: a send and its receive, or a barrier. */
#pragma once

#include "event/event.h"
#include "event/job.h"

struct causality;

/* clock_of_rank has an entry for each rank of job. Both must outlive the result. */
struct causality *causality_new(const struct job *job, const uint32_t *clock_of_rank);
void causality_free(struct causality *causality);

/* Give all events twice, each rank's in their order, and call causality_end_pass after each time. */
void causality_event(struct causality *causality, const struct mpitrace_event *event);
void causality_end_pass(struct causality *causality);

/* The moment before_ns on clock from was not after the moment after_ns on clock to. */
typedef void causality_visitor(void *context, uint32_t from, int64_t before_ns, uint32_t to,
                               int64_t after_ns);
/*
 * guess takes in messages that are paired by rhythm. That errs where a send follows the receive before it
 * more closely than its own, and then contradicts the messages that go the other way.
 */
void causality_each(const struct causality *causality, bool guess, causality_visitor *visit, void *context);
