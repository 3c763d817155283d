/* Estimates the time that the probes take from the ranks, and with --budget pauses to keep it down. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "trace/state.h"

#define CYCLE_NS (2.0 * NS_PER_S) /* about one window and one pause */
#define WARNING_NS (2 * NS_PER_S)
#define WARNING_SHARE 0.10

double budget_overhead_ns(const struct rank *rank)
{
    const struct slot *slot = rank->channel.slot;
    const struct cost *cost = &rank->tracer->cost;
    double neighbours = (double)MAX(rank->tracer->cost_ranks, 1) - 1;

    return (double)slot->hits * (cost->pair_ns + neighbours * cost->neighbour_ns) +
           (double)slot->stepped_hits * cost->stepped_ns;
}

static void warn(struct tracer *tracer, int64_t now_ns)
{
    double span_ns = (double)(now_ns - tracer->budget.warning_ns);

    VEC_EACH (at, tracer->ranks) {
        struct rank *rank = *at;
        double share = (budget_overhead_ns(rank) - rank->warned_ns) / span_ns;
        rank->warned_ns = budget_overhead_ns(rank);
        if (share <= WARNING_SHARE || rank->home->warned_of_cost || tracer->settings->no_files)
            continue;
        log_warn(
            "the probes take an estimated %.0f%% of rank %d's time. --budget 5 would trace in windows, and "
            "--ignore would take the probes off functions",
            100 * MIN(share, 1), rank->tracee.rank);
        rank->home->warned_of_cost = true;
    }
    tracer->budget.warning_ns = now_ns;
}

static void pause_all(struct tracer *tracer, int64_t now_ns)
{
    VEC_EACH (at, tracer->ranks)
        rank_silence(*at);
    VEC_EACH (at, tracer->ranks) {
        struct rank *rank = *at;
        rank_mark_edge(rank, now_ns);
        probes_close_async(&rank->channel.probes[PROBES_CALLS]);
        probes_close_async(&rank->channel.probes[PROBES_POLLS]);
        channel_forget(&rank->channel);
        while (rank_drain(rank))
            ;
        storm_end(rank, now_ns);
        rank->resolver.incomplete = true;
        resolver_give_up(&rank->resolver, now_ns);
    }
    capture_sweep(tracer->capture);
    tracer->budget.paused_ns = now_ns;
}

void budget_end_pause(struct rank *rank, int64_t now_ns)
{
    int64_t start_ns = MAX(rank->tracer->budget.paused_ns, rank->begin_ns);

    if (!rank->tracer->budget.paused_ns || now_ns <= start_ns)
        return;
    rank->resolver.counts[COUNT_PAUSED_NS] += (uint64_t)(now_ns - start_ns);
    resolver_gap(&rank->resolver, MPITRACE_GAP_PAUSED, start_ns, now_ns, 0);
}

/* All ranks begin their window together, so that its messages can be matched. */
static void resume_all(struct tracer *tracer)
{
    VEC_EACH (at, tracer->ranks)
        if (probing_attach(*at, PROBES_CALLS) || probing_attach(*at, PROBES_POLLS))
            (*at)->is_unwanted = true;
    int64_t now_ns = capture_now_ns();
    VEC_EACH (at, tracer->ranks)
        rank_listen(*at, now_ns);
    VEC_EACH (at, tracer->ranks)
        budget_end_pause(*at, now_ns);
    tracer->budget.paused_ns = 0;
}

void budget_check(struct tracer *tracer, int64_t now_ns)
{
    struct budget *budget = &tracer->budget;
    double share = tracer->settings->budget, spent_ns = 0;

    if (!budget->checked_ns || !tracer->ranks.count)
        *budget =
            (struct budget){.credit_ns = share * CYCLE_NS / 4, .checked_ns = now_ns, .warning_ns = now_ns};
    if (!share && now_ns - budget->warning_ns >= WARNING_NS)
        warn(tracer, now_ns);
    if (!share)
        return;
    /* A job goes at the pace of its slowest rank. */
    VEC_EACH (at, tracer->ranks) {
        spent_ns = MAX(spent_ns, budget_overhead_ns(*at) - (*at)->charged_ns);
        (*at)->charged_ns = budget_overhead_ns(*at);
    }
    budget->credit_ns =
        MIN(budget->credit_ns + share * (double)(now_ns - budget->checked_ns), share * CYCLE_NS) - spent_ns;
    budget->checked_ns = now_ns;
    if (!budget->paused_ns && budget->credit_ns < 0)
        pause_all(tracer, now_ns);
    else if (budget->paused_ns && budget->credit_ns >= share * CYCLE_NS / 2 && !probes_closing())
        resume_all(tracer);
}
