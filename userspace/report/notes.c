/* What a report's figures leave out, and why. */
#include <string.h>

#include "base/rank_set.h"
#include "report/words.h"

#define NOTE(...) findings_add(findings, "note", (struct moment){0}, __VA_ARGS__)

static uint64_t sum_of(const struct results *results, enum job_count count)
{
    uint64_t sum = 0;

    VEC_EACH (rank, results->ranks)
        sum += results->job->ranks.at[rank->rank].counts[count];
    return sum;
}

static double time_of(const struct results *results, enum job_count count)
{
    double sum = 0;

    VEC_EACH (rank, results->ranks)
        sum += (double)results->job->ranks.at[rank->rank].counts[count];
    return sum;
}

static void note_ranks(struct findings *findings, const struct results *results)
{
    const struct job *job = results->job;
    struct rank_set untraced = {0};
    bool late = false;

    for (size_t rank = 0; rank < job->ranks.count || (int64_t)rank < job->world_size; rank++) {
        if (rank >= job->ranks.count || !job->ranks.at[rank].traced)
            rank_set_add(&untraced, (int32_t)rank);
        else
            late |= job->ranks.at[rank].late;
    }
    char *list = rank_set_format(&untraced);
    if (untraced.ranges.count && !(job->flags & JOB_FROM_TEXT))
        NOTE("Not traced: %s %.200s. Waiting for an untraced rank is MPI time, but is in no wait state.",
             strpbrk(list, ",-") ? "ranks" : "rank", list);
    if (late && results->has_waits)
        NOTE(job->flags & JOB_FROM_TEXT ? "The logs do not all hold the same stretch of the run."
                                        : "The trace began while the job was running.");
    free(list);
    rank_set_free(&untraced);
}

static void note_gaps(struct findings *findings, const struct results *results)
{
    const struct rank_result *all = &results->all;
    double total_ns = (double)all->total_ns;
    double overhead_ns = time_of(results, COUNT_OVERHEAD_NS);
    uint64_t polls = sum_of(results, COUNT_FAILED_POLLS);

    if (results->lost_events)
        NOTE("The trace lost %s, so counts and times are too low.%s",
             words_count(results->lost_events, "call").text,
             results->job->flags & JOB_FROM_TEXT || results->unrecorded_events
                 ? ""
                 : " A larger --ring-size avoids that.");
    if (all->muted_ns)
        NOTE("Polls had no probes for %s (%s of the ranks' time), to keep the job fast. What other calls "
             "did not fill of that is unseen: it may be polling or work. --exact-polls keeps the probes.",
             TIME(all->muted_ns), words_share((double)all->muted_ns, total_ns).text);
    if (all->paused_ns)
        NOTE("Only %s of the ranks' time was traced. Counts and times are those of that share; the rest is "
             "unseen.",
             words_share(total_ns - (double)all->paused_ns, total_ns).text);
    if (results->has_times && (double)all->edge_ns > 0.01 * total_ns)
        NOTE("For %s (%s of the ranks' time), ranks may have been in calls that began before the probes "
             "came, or "
             "ended after they went. That time is unseen.",
             TIME(all->edge_ns), words_share((double)all->edge_ns, total_ns).text);
    if (all->unended)
        NOTE("Totals do not tell how long a rank had run when they were written, so how its time divides is "
             "unknown.");
    else if (all->unsplit)
        NOTE("Several threads of a rank called MPI, and %s no times of their own. They may overlap, so MPI "
             "time, "
             "application time and efficiency are unknown. Functions' times are sums over the threads.",
             results->job->flags & JOB_SUMMARY_ONLY ? "totals have" : "failed polls have");
    else if (results->has_times && results->load_balance < 0 && (double)all->unseen_ns > 0.01 * total_ns)
        NOTE("With %s of the time unseen, load balance and efficiency are unknown.",
             words_share((double)all->unseen_ns, total_ns).text);
    if (all->polls_unplaced)
        NOTE("Failed polls (%s in the whole run) have no times of their own, so in a %s period they "
             "look like application time.",
             TIME(time_of(results, COUNT_POLL_NS)), results->filter->by_time ? "selected" : "kept");
    else if (results->has_waits && all->poll_ns > all->mpi_ns / 20)
        NOTE("%s took %s. That is MPI time, but it is in no wait state and is blamed on nobody.",
             words_count(polls, "failed poll").text, TIME(all->poll_ns));
    if (!results->filter->by_time && !all->unended && overhead_ns >= 0.02 * total_ns && overhead_ns > 0)
        NOTE("The probes took an estimated %s, %s of the ranks' time, which the figures include.",
             TIME(overhead_ns), words_share(overhead_ns, total_ns).text);
}

static void note_matching(struct findings *findings, const struct results *results)
{
    const struct match_counts *counts = &results->matches;
    int64_t error_ns = 0;
    bool unknown = false;

    if (counts->unmatched)
        NOTE("Sends and receives without their other end: %s, beside %s matched. Their waits are unknown.",
             COUNT(counts->unmatched), words_count(counts->matched, "message").text);
    if (counts->by_time)
        NOTE("For %s the order was recovered from times, since some calls or sources are missing.",
             words_count(counts->by_time, "message").text);
    if (counts->filled)
        NOTE("For %s the source, tag or size was taken from the sender.",
             words_count(counts->filled, "message").text);
    if (counts->unmatched_collective_calls)
        NOTE("%s could not be joined with the other members', and so show no wait.",
             words_count(counts->unmatched_collective_calls, "collective call").text);
    if (counts->partial_collectives)
        NOTE("%s had members that were not traced, so their waits may be too short.",
             words_count(counts->partial_collectives, "collective").text);
    if (counts->abandoned)
        NOTE("For %s the other ends did not come in time, so waits may be too short.",
             words_count(counts->abandoned, "call").text);
    if (results->job->flags & JOB_FROM_TEXT || results->job->hosts.count <= 2)
        return;
    for (size_t i = 1; i < results->job->hosts.count; i++) {
        int64_t ns = results->job->hosts.at[i].clock_error_ns;
        unknown |= ns < 0;
        error_ns = ns > error_ns ? ns : error_ns;
    }
    if (unknown)
        NOTE("How far the hosts' clocks disagree is unknown. Waits between hosts are off by that much.");
    else if (error_ns)
        NOTE("A host's clock may be off by up to %s, and with it each wait between hosts.", TIME(error_ns));
}

static void note_mode(struct findings *findings, const struct results *results)
{
    unsigned flags = results->job->flags;
    uint64_t unseen = sum_of(results, COUNT_UNSEEN), bounded = sum_of(results, COUNT_BOUNDED);

    if (flags & JOB_SUMMARY_ONLY && !(flags & JOB_FROM_TEXT))
        NOTE("This trace holds totals only (--summary-only), and so no call sites, waits or culprits.");
    if (flags & JOB_SUMMARY_ONLY && results->filter->by_function)
        NOTE("The pairs count all functions: totals cannot tell them apart.");
    else if (results->job->pairs.count && (results->filter->by_function || results->filter->by_time))
        NOTE("Pairs that come from a summary count the whole run, and all functions.");
    if (flags & JOB_ENTRY_ONLY)
        NOTE("Returns were not traced (--entry-only), so times and waits are unknown.");
    if (flags & JOB_FILTERED)
        NOTE("THRESHOLD or IGNORE left calls out. Their time looks like application time, so load balance "
             "and efficiency are unknown. Waits and culprits cover only the calls that were kept.");
    if (unseen)
        NOTE("The end of %s was never seen (Elapse 999); that is not taken as a time.",
             words_count(unseen, "request").text);
    if (bounded)
        NOTE("For %s the end time is only an upper bound.", words_count(bounded, "request").text);
    if (sum_of(results, COUNT_UNRESOLVED))
        NOTE("A rank, tag or size is unknown in %s, so bytes and traffic may be too low.",
             words_count(sum_of(results, COUNT_UNRESOLVED), "call").text);
    if (sum_of(results, COUNT_LOST_EXTRAS))
        NOTE("Samples, zones, locks and allocations that were lost: %s.",
             COUNT(sum_of(results, COUNT_LOST_EXTRAS)));
}

static void note_sites(struct findings *findings, const struct results *results)
{
    const struct job *job = results->job;
    const struct job_site *top = results->sites.count ? &job->sites.at[results->sites.at->site] : NULL;
    const char *path = top ? job->modules.at[top->module].path : NULL;

    if (path && !top->line)
        NOTE("No source lines were found for %s, so its sites are offsets. Build it with -g, or install its "
             "debug package, before tracing.",
             basename(path));
}

void findings_add_notes(struct findings *findings, const struct results *results)
{
    VEC_EACH (note, results->job->notes)
        if (note->text)
            NOTE("%s", note->text);
    note_ranks(findings, results);
    note_mode(findings, results);
    note_gaps(findings, results);
    if (results->has_waits)
        note_matching(findings, results);
    note_sites(findings, results);
}
