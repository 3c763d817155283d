#include "analysis/analysis.h"

#include "analysis/between_calls.h"
#include "analysis/blame.h"
#include "analysis/links.h"
#include "analysis/misuse.h"
#include "analysis/profile.h"
#include "analysis/rank_times.h"
#include "analysis/site_groups.h"

/* What a rank's last DONE was on, for the call that comes with it. */
struct completion {
    uint64_t id;
    uint32_t comm;
};

struct analysis {
    struct results *results;
    struct analysis_options options;
    bool unfiltered;
    struct site_groups lines;
    VEC(struct completion) completions;
    struct profile *profile;
    struct rank_times *times;
    struct misuse *misuse;
    struct between_calls *between;
    struct links *links;
    struct waits *waits; /* NULL without wait states, like blame */
    struct blame *blame;
};

static bool shows(const struct analysis *analysis, int32_t rank, uint16_t function, int64_t begin_ns,
                  int64_t end_ns)
{
    const struct filter *filter = analysis->results->filter;

    return analysis->unfiltered || (filter_has_rank(filter, rank) && filter_has_function(filter, function) &&
                                    filter_overlaps(filter, begin_ns, end_ns));
}

static bool shows_end(const struct analysis *analysis, const struct end *end)
{
    return shows(analysis, end->rank, end->function, end->enter_ns, end->exit_ns);
}

static struct message_end describe(const struct end *end)
{
    return (struct message_end){end->rank,     end->thread, end->site,    end->part,
                                end->function, end->id,     end->enter_ns};
}

static void on_match(void *context, const struct end *send, const struct end *recv, bool by_time)
{
    struct analysis *analysis = context;
    struct match_counts *counts = &analysis->results->matches;
    bool shown = shows_end(analysis, recv), seen = !(recv->flags & (MPITRACE_UNSEEN | MPITRACE_IN_PROGRESS));
    bool resized = seen && send->bytes >= 0 && send->bytes != recv->bytes;

    if (resized && shown)
        profile_resize(analysis->profile, recv->site, recv->function, recv->comm, recv->bytes, send->bytes);
    if (!shown && !shows_end(analysis, send))
        return;
    counts->matched++;
    counts->by_time += by_time;
    counts->filled += resized || recv->flags & MPITRACE_UNRESOLVED;
    if (!analysis->options.message)
        return;
    struct message message = {.send = describe(send),
                              .recv = describe(recv),
                              .done_ns = MAX(recv->done_ns, seen ? LONG_AGO : send->enter_ns),
                              .done_id = seen ? recv->done_id : MPITRACE_NO_ID,
                              .bytes = send->bytes >= 0 ? send->bytes : recv->bytes,
                              .tag = send->tag,
                              .comm = send->comm,
                              .by_time = by_time,
                              .unseen = !seen};
    analysis->options.message(analysis->options.context, &message);
}

static void on_never_received(void *context, const struct end *send)
{
    struct analysis *analysis = context;

    misuse_add(analysis->misuse, MISUSE_MESSAGE, send->site, send->function,
               (struct moment){send->rank, send->enter_ns, send->exit_ns});
}

static void on_delay(void *context, const struct delay *delay)
{
    struct analysis *analysis = context;
    const struct filter *filter = analysis->results->filter;
    const struct wait *wait = &delay->wait;
    bool shown = delay->awaited.ns != NEVER &&
                 shows(analysis, wait->rank, wait->function, wait->begin_ns, wait->end_ns);
    int64_t ns = shown ? filter_clip(filter, wait->begin_ns, wait->end_ns) : 0;
    int64_t begin_ns = filter->by_time ? MAX(wait->begin_ns, filter->begin_ns) : wait->begin_ns;

    blame_delay(analysis->blame, delay, ns);
    if (!ns || wait->kind == WAIT_NONE)
        return;
    rank_times_add_wait(analysis->times, wait->rank, wait->kind, ns);
    profile_add_wait(analysis->profile, delay->site, wait->function, delay->comm, wait->kind,
                     (struct moment){wait->rank, begin_ns, begin_ns + ns});
    if (wait->kind == WAIT_LATE_SENDER)
        links_add_wait(analysis->links, wait->peer, wait->rank, ns);
    if (analysis->options.wait)
        analysis->options.wait(analysis->options.context, wait);
}

static void on_transfer(void *context, int32_t src, struct moment at, uint16_t function, int64_t bytes)
{
    struct analysis *analysis = context;

    if (bytes >= 0 && src != at.rank &&
        (shows(analysis, at.rank, function, at.begin_ns, at.end_ns) ||
         shows(analysis, src, function, at.begin_ns, at.end_ns)))
        links_transfer(analysis->links, src, at.rank, bytes, moment_length(at));
}

struct analysis *analysis_new(const struct job *job, const struct filter *filter,
                              const struct analysis_options *options)
{
    struct analysis *analysis = alloc_zeroed(1, sizeof *analysis);
    struct results *results = analysis->results = alloc_zeroed(1, sizeof *results);
    bool bare_summary = job->flags & JOB_FROM_TEXT && job->flags & JOB_SUMMARY_ONLY;

    results->job = job;
    results->filter = filter;
    results->has_times = !bare_summary && !(job->flags & JOB_ENTRY_ONLY);
    results->has_waits = results->has_times && !(job->flags & JOB_SUMMARY_ONLY) && !options->profile_only;
    analysis->options = *options;
    analysis->unfiltered = filter_is_empty(filter);
    analysis->profile = profile_new(results);
    analysis->times = rank_times_new(results);
    analysis->misuse = misuse_new(results);
    analysis->between = between_calls_new(results);
    analysis->links = links_new(results);
    if (results->has_waits) {
        struct wait_hooks hooks = {{on_match, on_never_received, analysis}, on_delay, on_transfer};
        analysis->blame = blame_new(results);
        analysis->waits = waits_new(results, options, hooks);
    }
    return analysis;
}

/* A completion call's time belongs to the communicator of what it completed. */
static uint32_t comm_of(struct analysis *analysis, const struct mpitrace_event *event)
{
    if (event->kind == MPITRACE_DONE)
        *TABLE_AT(analysis->completions, event->rank) = (struct completion){event->done_id, event->comm};
    if (event->comm || event->kind != MPITRACE_CALL || (size_t)event->rank >= analysis->completions.count)
        return event->comm;
    const struct completion *last = &analysis->completions.at[event->rank];
    return last->id == event->id && event->id != MPITRACE_NO_ID ? last->comm : 0;
}

void analysis_event(struct analysis *analysis, const struct mpitrace_event *event)
{
    bool shown = analysis->unfiltered || filter_passes(analysis->results->filter, event);

    if (event->kind <= MPITRACE_GAP) {
        uint32_t site = site_groups_find(&analysis->lines, analysis->results->job, event->site);
        uint32_t comm = comm_of(analysis, event);
        if (event->kind != MPITRACE_DONE)
            rank_times_event(analysis->times, event);
        if (!event->role || event->role == MPITRACE_COLLECTIVE || event->flags & MPITRACE_LEAKED)
            misuse_event(analysis->misuse, event, site);
        if (event->role && !(event->flags & MPITRACE_PENDING))
            links_event(analysis->links, event);
        if (shown && event->kind != MPITRACE_GAP)
            profile_event(analysis->profile, event, site, comm);
        if (analysis->waits)
            waits_event(analysis->waits, event, site, comm);
    } else if (event->kind == MPITRACE_SAMPLE && analysis->blame) {
        blame_sample(analysis->blame, event);
    }
    between_calls_event(analysis->between, event, shown);
    if (shown && analysis->options.event)
        analysis->options.event(analysis->options.context, event);
}

static void sum_path_by_rank(struct results *results)
{
    int64_t *sums = alloc_zeroed(results->job->ranks.count, sizeof *sums);

    VEC_EACH (entry, results->path)
        sums[entry->rank] += entry->before_ns + entry->inside_ns;
    VEC_EACH (rank, results->ranks) {
        rank->critical_ns = sums[rank->rank];
        results->all.critical_ns += rank->critical_ns;
    }
    free(sums);
}

struct results *analysis_finish(struct analysis *analysis)
{
    struct results *results = analysis->results;

    if (analysis->waits) {
        waits_finish(analysis->waits);
        blame_finish(analysis->blame);
    }
    profile_finish(analysis->profile);
    rank_times_finish(analysis->times);
    misuse_finish(analysis->misuse);
    between_calls_finish(analysis->between);
    links_finish(analysis->links);
    sum_path_by_rank(results);
    site_groups_free(&analysis->lines);
    free(analysis->completions.at);
    free(analysis);
    return results;
}
