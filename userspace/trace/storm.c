/*
 * Polling storms. A probe costs a poll several times its own time, so a rank that polls in vain too often
 * loses its poll probes, and its completions are found in other ways (bpf/watch.bpf.h).
 */
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "trace/state.h"

#define FREE_POLLS 20000
#define FREE_POLLS_PER_S 10000
#define FIRST_WAIT_NS NS_PER_S
#define LONGEST_WAIT_NS (16 * NS_PER_S)
#define MOST_OPEN (WATCHED / 2)

/* Without Open MPI's free functions, only the list of watched requests can tell of completions. */
static bool can_watch(const struct rank *rank)
{
    const struct slot *slot = rank->channel.slot;

    return slot->layout.request_state && slot->threads == 1 &&
           __builtin_popcountll(slot->watch_mask) <= MOST_OPEN && rank->resolver.requests.count <= MOST_OPEN;
}

static void mute(struct rank *rank, int64_t now_ns)
{
    struct storm *storm = &rank->storm;

    storm->wait_ns = storm->wait_ns ? MIN(2 * storm->wait_ns, LONGEST_WAIT_NS) : FIRST_WAIT_NS;
    storm->retry_ns = now_ns + storm->wait_ns;
    if (probing_attach(rank, PROBES_FREES) && !can_watch(rank))
        return;
    storm->unwatched = rank->channel.slot->unwatched;
    rank->channel.slot->muted_ns = (uint64_t)now_ns;
    rank->channel.slot->mode |= MODE_MUTED;
    rank->channel.slot->recheck = 1;
    probes_close_async(&rank->channel.probes[PROBES_POLLS]);
    storm->muted_ns = now_ns;
    rank->resolver.incomplete = true;
    while (rank_drain(rank) && capture_now_ns() < now_ns + NS_PER_S)
        ;
    resolver_end_shared(&rank->resolver, capture_now_ns());
    if (!rank->home->told_of_polls && !rank->tracer->settings->no_files)
        log_info("rank %d polls so often that its MPI_Test and MPI_Iprobe calls lose their probes for now; "
                 "messages are still counted. --exact-polls keeps the probes",
                 rank->tracee.rank);
    rank->home->told_of_polls = true;
}

void storm_write_gap(struct rank *rank, int64_t now_ns)
{
    now_ns = MAX(now_ns, rank->storm.muted_ns);
    rank->resolver.counts[COUNT_MUTED_NS] += (uint64_t)(now_ns - rank->storm.muted_ns);
    resolver_gap(&rank->resolver, MPITRACE_GAP_MUTED, rank->storm.muted_ns, now_ns, 0);
    rank->storm.muted_ns = now_ns;
}

void storm_end(struct rank *rank, int64_t now_ns)
{
    if (!rank->storm.muted_ns)
        return;
    rank->channel.slot->mode &= ~MODE_MUTED;
    probes_close_async(&rank->channel.probes[PROBES_FREES]);
    /* The tallies will not count the muted part of a call that returns later. */
    if ((rank->channel.slot->mode & (MODE_TALLY | MODE_OFF)) == MODE_TALLY)
        rank->resolver.counts[COUNT_MUTED_CALL_NS] +=
            (uint64_t)MAX(now_ns - MAX(rank_busy_since(rank, now_ns), rank->storm.muted_ns), 0);
    storm_write_gap(rank, now_ns);
    rank->storm.muted_ns = 0;
}

void storm_check(struct rank *rank, int64_t now_ns)
{
    struct storm *storm = &rank->storm;
    const struct slot *slot = rank->channel.slot;
    uint64_t polls = slot->idle_polls;

    if (!(slot->mode & MODE_WATCH) || slot->mode & MODE_OFF || rank->tracee.rank < 0)
        return;
    storm->allowance +=
        storm->checked_ns ? (double)(now_ns - storm->checked_ns) * FREE_POLLS_PER_S / NS_PER_S : FREE_POLLS;
    storm->allowance = MAX(MIN(storm->allowance, FREE_POLLS) - (double)(polls - storm->seen), 0);
    storm->seen = polls;
    storm->checked_ns = now_ns;
    if (!storm->muted_ns) {
        if (storm->allowance >= FREE_POLLS && now_ns > storm->retry_ns + LONGEST_WAIT_NS)
            storm->wait_ns = 0;
        if (storm->allowance <= 0 && now_ns >= storm->retry_ns)
            mute(rank, now_ns);
        return;
    }
    bool blind = !rank->channel.probes[PROBES_FREES].links.count &&
                 (!can_watch(rank) || slot->unwatched != storm->unwatched);
    if ((blind || now_ns >= storm->retry_ns) && !probing_attach(rank, PROBES_POLLS)) {
        storm_end(rank, capture_now_ns());
        /* A short trial tells whether the storm goes on. */
        storm->allowance = MIN(storm->allowance, FREE_POLLS / 10.0);
    }
}
