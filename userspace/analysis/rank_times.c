#include "analysis/rank_times.h"

#include "analysis/coverage.h"
#include "analysis/tables.h"

/* With more of the time unseen, the POP figures would be guesses. */
#define MOST_UNSEEN_SHARE 0.05

struct rank_clock {
    bool begun, finalized;
    bool overlapping; /* it has threads or gaps, so periods must be remembered */
    int64_t init_ns, finalize_ns, reached_ns;
    int64_t in_calls_ns; /* of any function */
    int64_t setup_ns;    /* inside MPI_Init and MPI_Finalize, where only totals are known */
    struct coverage calls, selected, gaps;
    struct rank_result result;
};

struct rank_times {
    struct results *results;
    uint64_t revision; /* of the job, when it was last looked at */
    VEC(struct rank_clock) clocks;
};

static void look_at_job(struct rank_times *times)
{
    const struct job *job = times->results->job;
    unsigned *threads = alloc_zeroed(job->ranks.count, sizeof *threads);

    for (size_t i = 1; i < job->threads.count; i++)
        if ((size_t)job->threads.at[i].rank < job->ranks.count)
            threads[job->threads.at[i].rank]++;
    for (size_t rank = 0; rank < job->ranks.count; rank++) {
        const uint64_t *counts = job->ranks.at[rank].counts;
        TABLE_AT(times->clocks, rank)->overlapping |=
            threads[rank] > 1 || counts[COUNT_MUTED_NS] || counts[COUNT_LOST] || counts[COUNT_PAUSED_NS];
    }
    times->revision = job->revision;
    free(threads);
}

struct rank_times *rank_times_new(struct results *results)
{
    struct rank_times *times = alloc_zeroed(1, sizeof *times);

    times->results = results;
    look_at_job(times);
    return times;
}

static void add_call(struct rank_clock *clock, const struct filter *filter,
                     const struct mpitrace_event *event)
{
    int64_t begin_ns = filter->by_time ? MAX(event->enter_ns, filter->begin_ns) : event->enter_ns;
    int64_t end_ns = filter->by_time ? MIN(event->exit_ns, filter->end_ns) : event->exit_ns;
    int64_t added =
        clock->overlapping ? coverage_add(&clock->calls, begin_ns, end_ns) : MAX(end_ns - begin_ns, 0);

    clock->in_calls_ns += added;
    if (!filter_has_function(filter, event->function))
        return;
    if (clock->overlapping && filter->by_function)
        added = coverage_add(&clock->selected, begin_ns, end_ns);
    clock->result.mpi_ns += added;
    clock->result.calls += filter_overlaps(filter, event->enter_ns, event->exit_ns);
}

static void add_gap(struct rank_clock *clock, const struct filter *filter, const struct mpitrace_event *event)
{
    int64_t length = filter_clip(filter, event->enter_ns, event->exit_ns);
    int64_t begin_ns = filter->by_time ? MAX(event->enter_ns, filter->begin_ns) : event->enter_ns;

    clock->overlapping = true;
    if (!length)
        return;
    double fresh = (double)coverage_add(&clock->gaps, begin_ns, begin_ns + length) / (double)length;
    int64_t outside = length - coverage_within(&clock->calls, begin_ns, begin_ns + length);
    clock->result.unseen_ns += (int64_t)(fresh * (double)outside);
    if (event->name == MPITRACE_GAP_MUTED)
        clock->result.muted_ns += length;
    if (event->name == MPITRACE_GAP_PAUSED)
        clock->result.paused_ns += length;
}

void rank_times_event(struct rank_times *times, const struct mpitrace_event *event)
{
    if (times->revision != times->results->job->revision || (size_t)event->rank >= times->clocks.count)
        look_at_job(times);
    struct rank_clock *clock = &times->clocks.at[event->rank];

    if (event->kind == MPITRACE_GAP)
        add_gap(clock, times->results->filter, event);
    if (event->kind != MPITRACE_CALL || event->part)
        return;
    enum function_class class = function_table[event->function].class;
    if (class == CLASS_INIT) {
        clock->init_ns = clock->reached_ns ? clock->init_ns : event->exit_ns;
        clock->begun |= !clock->reached_ns;
    } else if (class == CLASS_FINALIZE) {
        clock->finalized = true;
        clock->finalize_ns = event->enter_ns;
    } else {
        add_call(clock, times->results->filter, event);
    }
    clock->reached_ns = MAX(clock->reached_ns, event->exit_ns);
}

void rank_times_add_wait(struct rank_times *times, int32_t rank, enum wait_kind kind, int64_t ns)
{
    times->clocks.at[rank].result.wait_ns += ns;
    times->clocks.at[rank].result.waits_ns[kind] += ns;
}

static void add_totals(struct rank_times *times)
{
    const struct job *job = times->results->job;

    for (size_t i = 0; i < job->totals.count; i++) {
        const struct job_total *total = &job->totals.at[i];
        enum function_class class = function_get(total->function)->class;
        if ((size_t)total->rank >= times->clocks.count || total->function >= FN_LIMIT)
            continue;
        struct rank_clock *clock = &times->clocks.at[total->rank];
        if (class == CLASS_INIT || class == CLASS_FINALIZE) {
            clock->setup_ns += (int64_t)total->time_ns;
            continue;
        }
        clock->in_calls_ns += (int64_t)total->time_ns;
        if (filter_has_function(times->results->filter, total->function)) {
            clock->result.mpi_ns += (int64_t)total->time_ns;
            clock->result.calls += total->calls;
        }
    }
}

static struct rank_result settle(const struct results *results, const struct rank_clock *clock, int32_t rank)
{
    const struct job_rank *known = &results->job->ranks.at[rank];
    const struct filter *filter = results->filter;
    struct rank_result result = clock->result;

    result.rank = rank;
    result.begin_ns = clock->begun ? clock->init_ns : known->begin_ns;
    result.end_ns = clock->finalized ? clock->finalize_ns : MAX(known->end_ns, clock->reached_ns);
    if (filter->by_time) {
        result.begin_ns = MAX(result.begin_ns, filter->begin_ns);
        result.end_ns = MIN(result.end_ns, filter->end_ns);
    }
    result.end_ns = MAX(result.end_ns, result.begin_ns);
    result.total_ns = MAX(result.end_ns - result.begin_ns - clock->setup_ns, result.mpi_ns);
    if (results->job->flags & JOB_SUMMARY_ONLY && !result.unseen_ns) {
        result.muted_ns = (int64_t)known->counts[COUNT_MUTED_NS];
        result.paused_ns = (int64_t)known->counts[COUNT_PAUSED_NS];
        result.unseen_ns = result.muted_ns + result.paused_ns;
    }

    int64_t left = result.total_ns - result.mpi_ns;
    result.other_ns = MIN(MAX(clock->in_calls_ns - result.mpi_ns, 0), left);
    left -= result.other_ns;
    /* Failed polls are only counted, so they cannot be placed in a window or given to a function. */
    int64_t poll_ns = filter->by_time ? 0 : (int64_t)MIN(known->counts[COUNT_POLL_NS], (uint64_t)left);
    result.poll_ns = filter->by_function ? 0 : poll_ns;
    result.mpi_ns += result.poll_ns;
    result.other_ns += poll_ns - result.poll_ns;
    left -= poll_ns;
    result.unseen_ns = MIN(result.unseen_ns, left);
    result.app_ns = left - result.unseen_ns;
    return result;
}

static void add_to_all(struct rank_result *all, const struct rank_result *rank)
{
    all->total_ns += rank->total_ns;
    all->mpi_ns += rank->mpi_ns;
    all->app_ns += rank->app_ns;
    all->other_ns += rank->other_ns;
    all->unseen_ns += rank->unseen_ns;
    all->muted_ns += rank->muted_ns;
    all->paused_ns += rank->paused_ns;
    all->poll_ns += rank->poll_ns;
    all->wait_ns += rank->wait_ns;
    all->calls += rank->calls;
    for (int kind = 0; kind < WAIT_KINDS; kind++)
        all->waits_ns[kind] += rank->waits_ns[kind];
}

static void find_efficiency(struct results *results)
{
    int64_t most_ns = 0, run_ns = results->end_ns - results->begin_ns;

    for (size_t i = 0; i < results->ranks.count; i++)
        most_ns = MAX(most_ns, results->ranks.at[i].app_ns);
    results->load_balance = results->communication_efficiency = results->parallel_efficiency = -1;
    if (!results->has_times || results->job->flags & JOB_FILTERED || !most_ns || run_ns <= 0 ||
        (double)results->all.unseen_ns > MOST_UNSEEN_SHARE * (double)results->all.total_ns)
        return;
    /* Totals do not tell when MPI_Init ended. */
    if (results->job->flags & JOB_SUMMARY_ONLY) {
        run_ns = 0;
        for (size_t i = 0; i < results->ranks.count; i++)
            run_ns = MAX(run_ns, results->ranks.at[i].total_ns);
    }
    results->load_balance = (double)results->all.app_ns / (double)results->ranks.count / (double)most_ns;
    results->communication_efficiency = (double)most_ns / (double)MAX(run_ns, most_ns);
    results->parallel_efficiency = results->load_balance * results->communication_efficiency;
}

void rank_times_finish(struct rank_times *times)
{
    struct results *results = times->results;
    bool any = false;

    look_at_job(times);
    add_totals(times);
    for (size_t rank = 0; rank < times->clocks.count; rank++) {
        struct rank_clock *clock = &times->clocks.at[rank];
        free(clock->calls.periods.at);
        free(clock->selected.periods.at);
        free(clock->gaps.periods.at);
        if (!results->job->ranks.at[rank].traced || !filter_has_rank(results->filter, (int32_t)rank))
            continue;
        struct rank_result *result = VEC_PUSH(results->ranks);
        *result = settle(results, clock, (int32_t)rank);
        add_to_all(&results->all, result);
        results->lost_events += results->job->ranks.at[rank].counts[COUNT_LOST];
        if (result->end_ns == result->begin_ns)
            continue;
        results->begin_ns = any ? MIN(results->begin_ns, result->begin_ns) : result->begin_ns;
        results->end_ns = any ? MAX(results->end_ns, result->end_ns) : result->end_ns;
        any = true;
    }
    results->all.rank = -1;
    results->all.begin_ns = results->begin_ns;
    results->all.end_ns = results->end_ns;
    find_efficiency(results);
    free(times->clocks.at);
    free(times);
}
