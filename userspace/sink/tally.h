/* Counts messages by ordered pair of ranks, by the rules of the summary. */
#pragma once

#include "event/event.h"
#include "event/job.h"

struct tally;

/* job gives the members of communicators, and tells which ranks were traced. It must outlive the tally. */
struct tally *tally_new(const struct job *job);
void tally_free(struct tally *tally);

/* Takes any event. A non-blocking call counts when it ends. */
void tally_event(struct tally *tally, const struct mpitrace_event *event);
/*
 * One entry for each ordered pair, by src and then dst, from the events so far and job->pairs. Each message
 * counts once: at its sender, or at its receiver if the sender was not traced. The caller frees the array.
 */
struct job_pair *tally_pairs(const struct tally *tally, size_t *count);

static inline double tally_gbps(uint64_t bytes, int64_t ns)
{
    return ns > 0 ? (double)bytes * 8 / (double)ns : 0;
}

/* The summary's Avg_bw. */
static inline double tally_average_gbps(const struct job_pair *pair)
{
    return tally_gbps(pair->bytes, pair->last_ns - pair->first_ns + 1000);
}

/* The summary's Bw_mean. */
static inline double tally_mean_gbps(const struct job_pair *pair)
{
    return pair->timed ? pair->sum_gbps / (double)pair->timed : 0;
}
