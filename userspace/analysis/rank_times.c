#include "analysis/rank_times.h"

#include "analysis/coverage.h"
#include "analysis/tables.h"

/* With more of the time unseen, the POP figures would be guesses. */
#define MOST_UNSEEN_SHARE 0.05
/* With more in threads' times that may overlap, so would the split into MPI and application. */
#define MOST_SUMMED_SHARE 0.01

struct rank_clock {
    bool begun, finalized;
    bool overlapping; /* it has threads or gaps, so periods must be remembered */
    int64_t init_ns, finalize_ns, reached_ns;
    int64_t in_calls_ns;      /* of any function */
    int64_t setup_ns;         /* inside MPI_Init and MPI_Finalize, where only totals are known */
    int64_t heard_ns;         /* the end of the gap that a late attach begins with; 0 if there is none */
    uint64_t rows, lost_rows; /* that were read, and that gaps tell of */
    struct coverage calls, selected, gaps;
    struct coverage muted, paused, edges;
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
    int64_t added = MAX(end_ns - begin_ns, 0);

    if (clock->overlapping) {
        /* A call that outlasts a gap comes after it. */
        if (clock->gaps.periods.count)
            clock->result.unseen_ns -= coverage_beyond(&clock->gaps, &clock->calls, begin_ns, end_ns);
        added = coverage_add(&clock->calls, begin_ns, end_ns);
    }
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
    int64_t begin_ns = clock->begun ? MAX(event->enter_ns, clock->init_ns) : event->enter_ns;
    int64_t length = filter_clip(filter, begin_ns, event->exit_ns);

    /* No call of its thread lies in an edge. */
    clock->overlapping |= event->name != MPITRACE_GAP_EDGE;
    clock->lost_rows += event->name == MPITRACE_GAP_LOST ? (uint64_t)MAX(event->value, 0) : 0;
    if (!length)
        return;
    begin_ns = filter->by_time ? MAX(begin_ns, filter->begin_ns) : begin_ns;
    int64_t end_ns = begin_ns + length;
    clock->result.unseen_ns += length - coverage_within(&clock->calls, begin_ns, end_ns) -
                               coverage_beyond(&clock->gaps, &clock->calls, begin_ns, end_ns);
    coverage_add(&clock->gaps, begin_ns, end_ns);
    if (event->name != MPITRACE_GAP_LOST)
        coverage_add(event->name == MPITRACE_GAP_MUTED  ? &clock->muted
                     : event->name == MPITRACE_GAP_EDGE ? &clock->edges
                                                        : &clock->paused,
                     begin_ns, end_ns);
}

void rank_times_event(struct rank_times *times, const struct mpitrace_event *event)
{
    if (times->revision != times->results->job->revision || (size_t)event->rank >= times->clocks.count)
        look_at_job(times);
    struct rank_clock *clock = &times->clocks.at[event->rank];

    if (event->kind == MPITRACE_GAP)
        add_gap(clock, times->results->filter, event);
    if (event->kind == MPITRACE_GAP && event->name == MPITRACE_GAP_EDGE &&
        event->enter_ns <= times->results->job->ranks.at[event->rank].begin_ns)
        clock->heard_ns = event->exit_ns;
    clock->rows += event->kind == MPITRACE_CALL && event->id != MPITRACE_NO_ID;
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

/* Gaps may reach into MPI_Init and MPI_Finalize. */
static void settle_gaps(struct rank_result *result, const struct rank_clock *clock,
                        const struct job_rank *known)
{
    result->muted_ns = coverage_within(&clock->muted, result->begin_ns, result->end_ns);
    result->paused_ns = coverage_within(&clock->paused, result->begin_ns, result->end_ns);
    result->edge_ns = coverage_within(&clock->edges, result->begin_ns, result->end_ns);
    result->unseen_ns -= coverage_beyond(&clock->gaps, &clock->calls, INT64_MIN, result->begin_ns);
    result->unseen_ns -= coverage_beyond(&clock->gaps, &clock->calls, result->end_ns, INT64_MAX);
    result->unseen_ns = MAX(result->unseen_ns - known->counts[COUNT_MUTED_CALL_NS], 0);
}

static struct rank_result settle(const struct results *results, const struct rank_clock *clock, int32_t rank)
{
    const struct job_rank *known = &results->job->ranks.at[rank];
    const struct filter *filter = results->filter;
    struct rank_result result = clock->result;
    bool totals = results->has_times && results->job->flags & JOB_SUMMARY_ONLY;

    result.rank = rank;
    result.begin_ns = clock->begun ? clock->init_ns : known->begin_ns;
    result.end_ns = clock->finalized ? clock->finalize_ns : MAX(known->end_ns, clock->reached_ns);
    if (filter->by_time) {
        result.begin_ns = MAX(result.begin_ns, filter->begin_ns);
        result.end_ns = MIN(result.end_ns, filter->end_ns);
    }
    result.end_ns = MAX(result.end_ns, result.begin_ns);
    result.total_ns = MAX(result.end_ns - result.begin_ns - clock->setup_ns, 0);
    settle_gaps(&result, clock, known);

    /* Failed polls are only counted, so they cannot be placed in a window or given to a function. */
    result.polls_unplaced = known->counts[COUNT_POLL_NS] && (filter->by_time || known->counts[COUNT_UNKEPT]);
    sum_ns poll_ns = result.polls_unplaced ? 0 : known->counts[COUNT_POLL_NS];
    double summed_ns = (double)(poll_ns + (totals ? clock->in_calls_ns : 0));
    result.unended = totals && !known->end_ns && !clock->finalized;
    result.unsplit = result.unended || (known->counts[COUNT_CALLERS] > 1 &&
                                        summed_ns > MOST_SUMMED_SHARE * (double)result.total_ns);
    result.other_ns = MAX(clock->in_calls_ns - result.mpi_ns, 0);
    if (!result.unsplit) {
        result.total_ns = MAX(result.total_ns, result.mpi_ns);
        result.other_ns = MIN(result.other_ns, result.total_ns - result.mpi_ns);
        poll_ns = MIN(poll_ns, result.total_ns - result.mpi_ns - result.other_ns);
    }
    result.poll_ns = filter->by_function ? 0 : poll_ns;
    result.mpi_ns += result.poll_ns;
    result.other_ns += poll_ns - result.poll_ns;
    if (!result.unsplit) {
        sum_ns left = result.total_ns - result.mpi_ns - result.other_ns;
        result.unseen_ns = MIN(result.unseen_ns, left);
        result.app_ns = left - result.unseen_ns;
    }
    return result;
}

/* Rows that the tracer saw, and that its recording lacks. */
static uint64_t rows_missing(const struct job *job, const struct rank_clock *clock,
                             const struct job_rank *known)
{
    uint64_t present = clock->rows + known->counts[COUNT_UNKEPT];

    if (job->flags & (JOB_SUMMARY_ONLY | JOB_FROM_TEXT) || !(job->flags & JOB_COMPLETE))
        return 0;
    return known->counts[COUNT_CALLS] - MIN(present, known->counts[COUNT_CALLS]);
}

/* When the disk stayed full, not even the gap could be written. */
static void count_losses(struct results *results, struct rank_clock *clock, const struct job_rank *known)
{
    uint64_t missing = rows_missing(results->job, clock, known), lost = known->counts[COUNT_LOST] + missing;

    results->lost_events += MAX(lost, clock->lost_rows);
    results->unrecorded_events += MAX(lost, clock->lost_rows) - known->counts[COUNT_LOST];
    if (missing && lost > clock->lost_rows && !clock->finalized)
        add_gap(clock, results->filter,
                &(struct mpitrace_event){.name = MPITRACE_GAP_LOST,
                                         .enter_ns = MAX(clock->reached_ns, known->begin_ns),
                                         .exit_ns = known->end_ns});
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
    all->edge_ns += rank->edge_ns;
    all->unsplit |= rank->unsplit;
    all->unended |= rank->unended;
    all->polls_unplaced |= rank->polls_unplaced;
    all->poll_ns += rank->poll_ns;
    all->wait_ns += rank->wait_ns;
    all->calls += rank->calls;
    for (int kind = 0; kind < WAIT_KINDS; kind++)
        all->waits_ns[kind] += rank->waits_ns[kind];
}

static bool polls_matter(const struct results *results)
{
    double poll_ns = 0, traced_ns = 0;

    VEC_EACH (rank, results->ranks) {
        const struct job_rank *known = &results->job->ranks.at[rank->rank];
        poll_ns += rank->polls_unplaced ? (double)known->counts[COUNT_POLL_NS] : 0;
        traced_ns += (double)(MAX(known->end_ns, rank->end_ns) - known->begin_ns);
    }
    return poll_ns > MOST_UNSEEN_SHARE * traced_ns && poll_ns > 0;
}

/* After a late attach the figures are for the time from the first call of any rank. */
static void find_efficiency(const struct rank_times *times)
{
    struct results *results = times->results;
    int64_t most_ns = 0, first_ns = results->end_ns;
    sum_ns before_ns = 0;

    VEC_EACH (rank, results->ranks) {
        most_ns = MAX(most_ns, (int64_t)rank->app_ns);
        first_ns = MIN(first_ns, MAX(rank->begin_ns, times->clocks.at[rank->rank].heard_ns ?: INT64_MIN));
    }
    first_ns = MAX(first_ns, results->begin_ns);
    VEC_EACH (rank, results->ranks)
        before_ns += MAX(first_ns - rank->begin_ns, 0);
    int64_t run_ns = results->end_ns - first_ns;
    results->load_balance = results->communication_efficiency = results->parallel_efficiency = -1;
    if (!results->has_times || results->job->flags & JOB_FILTERED || !most_ns || run_ns <= 0 ||
        results->all.unsplit || polls_matter(results) ||
        (double)(results->all.unseen_ns - before_ns) >
            MOST_UNSEEN_SHARE * (double)(results->all.total_ns - before_ns))
        return;
    /* Totals do not tell when MPI_Init ended. */
    if (results->job->flags & JOB_SUMMARY_ONLY) {
        run_ns = 0;
        VEC_EACH (rank, results->ranks)
            run_ns = MAX(run_ns, (int64_t)rank->total_ns - MAX(first_ns - rank->begin_ns, 0));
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
        if (!results->job->ranks.at[rank].traced || !filter_has_rank(results->filter, (int32_t)rank))
            continue;
        count_losses(results, clock, &results->job->ranks.at[rank]);
        struct rank_result *result = VEC_PUSH(results->ranks);
        *result = settle(results, clock, (int32_t)rank);
        add_to_all(&results->all, result);
        if (result->end_ns == result->begin_ns)
            continue;
        results->begin_ns = any ? MIN(results->begin_ns, result->begin_ns) : result->begin_ns;
        results->end_ns = any ? MAX(results->end_ns, result->end_ns) : result->end_ns;
        any = true;
    }
    results->all.rank = -1;
    results->all.begin_ns = results->begin_ns;
    results->all.end_ns = results->end_ns;
    find_efficiency(times);
    VEC_EACH (clock, times->clocks) {
        struct coverage *all[] = {&clock->calls, &clock->selected, &clock->gaps,
                                  &clock->muted, &clock->paused,   &clock->edges};
        for (size_t i = 0; i < COUNT_OF(all); i++)
            free(all[i]->periods.at);
    }
    free(times->clocks.at);
    free(times);
}
