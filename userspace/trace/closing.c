/* What the tracer says when a job's trace ends. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/units.h"
#include "mpi/functions.h"
#include "trace/state.h"

#define MOST_LEAK_WARNINGS 10

void closing_warn_of_leak(struct traced_job *home, const struct mpitrace_event *request)
{
    char peer[64] = "";

    if (!home->variables.warnings || home->files.settings->no_files || ++home->leaks > MOST_LEAK_WARNINGS)
        return;
    if (request->role == MPITRACE_SEND)
        snprintf(peer, sizeof peer, " to rank %d, tag %d", request->gdst, request->tag);
    else if (request->role == MPITRACE_RECV && request->gsrc >= 0)
        snprintf(peer, sizeof peer, " from rank %d, tag %d", request->gsrc, request->tag);
    else if (request->role == MPITRACE_RECV)
        snprintf(peer, sizeof peer, " from any rank, tag %d", request->tag);
    log_warn("rank %d never completed its %s%s (ID %llu)%s", request->rank,
             function_get(request->function)->name, peer, (unsigned long long)request->id,
             request->flags & MPITRACE_OVERWRITTEN ? ": a later call was handed the same request variable"
                                                   : " before MPI_Finalize");
}

struct sums {
    uint64_t counts[COUNT_LIMIT];
    uint64_t ranks;
    double traced_ns, worst_overhead;
    struct rank_set traced, died;
};

static void add_up(struct sums *sums, const struct job *job)
{
    VEC_EACH (rank, job->ranks) {
        if (!rank->traced)
            continue;
        double span_ns = (double)MAX(rank->end_ns - rank->begin_ns, 1);
        sums->ranks++;
        sums->traced_ns += span_ns;
        sums->worst_overhead = MAX(sums->worst_overhead, (double)rank->counts[COUNT_OVERHEAD_NS] / span_ns);
        for (size_t i = 0; i < COUNT_LIMIT; i++)
            sums->counts[i] += rank->counts[i];
        rank_set_add(&sums->traced, (int32_t)(rank - job->ranks.at));
        if (rank->end == RANK_DIED)
            rank_set_add(&sums->died, (int32_t)(rank - job->ranks.at));
    }
}

static void tell_count(uint64_t count, const char *one, const char *many, const char *rest)
{
    if (count)
        log_info("  %s %s%s", units_count(count).text, count == 1 ? one : many, rest);
}

static void tell_share(const struct sums *sums, enum job_count count, const char *what)
{
    if (sums->counts[count])
        log_info("  for %.1f%% of the time, %s", 100 * (double)sums->counts[count] / sums->traced_ns, what);
}

static void tell_files(const struct traced_job *home, const struct sums *sums)
{
    const struct outputs *files = &home->files;
    char *ranks = rank_set_format(&sums->traced);

    if (files->logs)
        log_info("logs:      %s/%s_%s%s%s.log", files->folder.path, home->variables.log_prefix,
                 sums->ranks > 1 ? "[" : "", ranks, sums->ranks > 1 ? "]" : "");
    if (files->summary_path)
        log_info("summary:   %s", files->summary_path);
    if (files->recording_path)
        log_info("recording: %s, for `mpitrace-bpf report` and `show`", files->recording_path);
    free(ranks);
}

void closing_tell(const struct tracer *tracer, const struct traced_job *home)
{
    const struct job *job = home->job;
    struct sums sums = {0};
    char of_all[32] = "", in_rows[64] = "";

    add_up(&sums, job);
    if (sums.ranks < (uint64_t)job->world_size)
        snprintf(of_all, sizeof of_all, " of %d", job->world_size);
    if (home->further_rows && !(job->flags & JOB_SUMMARY_ONLY))
        snprintf(in_rows, sizeof in_rows, " in %s rows", units_count(sums.counts[COUNT_CALLS]).text);
    log_info("%s: %llu rank%s%s, %s calls%s, %s lost, %s unresolved", job->name,
             (unsigned long long)sums.ranks, sums.ranks == 1 ? "" : "s", of_all,
             units_count(sums.counts[COUNT_CALLS] - home->further_rows).text, in_rows,
             units_count(sums.counts[COUNT_LOST]).text, units_count(sums.counts[COUNT_UNRESOLVED]).text);
    tell_count(sums.counts[COUNT_INFERRED], "receive ignored its", "receives ignored their",
               " status: source, tag and size are inferred");
    tell_count(sums.counts[COUNT_UNSEEN], "request was", "requests were", " not seen to end (Elapse 999)");
    tell_count(home->leaks > MOST_LEAK_WARNINGS ? home->leaks : 0, "request was", "requests were",
               " never completed; `mpitrace-bpf report` lists their lines");
    tell_count(sums.counts[COUNT_BOUNDED], "request", "requests", " ended at or before the time shown");
    tell_count(sums.counts[COUNT_UNWRITTEN], "row is", "rows are", " not in the logs");
    tell_count(home->files.unrecorded, "row is", "rows are", " not in the recording");
    tell_count(sums.counts[COUNT_LOST_EXTRAS], "sample, zone, lock or allocation was",
               "samples, zones, locks or allocations were", " dropped");
    tell_share(&sums, COUNT_MUTED_NS, "polls had no probes, and have no rows (--exact-polls keeps them)");
    if (sums.counts[COUNT_PAUSED_NS])
        log_info("  %.1f%% of the time was seen: the logs and the summary hold that share alone",
                 100 - 100 * (double)sums.counts[COUNT_PAUSED_NS] / sums.traced_ns);
    if (job->flags & JOB_ENTRY_ONLY)
        log_info("  without return probes, durations, polls and what was received are unknown");
    if (sums.died.ranges.count) {
        char *ranks = rank_set_format(&sums.died);
        log_info("  ended without MPI_Finalize: rank %s", ranks);
        free(ranks);
    }
    if (tracer->cost.pair_ns > 0)
        log_info("  estimated slowdown: %.1f%% of the busiest rank's time went to the probes",
                 100 * MIN(sums.worst_overhead, 1));
    tell_files(home, &sums);
    rank_set_free(&sums.traced);
    rank_set_free(&sums.died);
}
