#include "extras/rank.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "collect/features.h"
#include "extras/notes.h"
#include "extras/sampler.h"

/* Libraries are mostly loaded early, so the looks for new ones begin often and grow rare. */
#define FIRST_SCAN_NS (20 * NS_PER_MS)
#define LAST_SCAN_NS NS_PER_S
#define COSTLY_HITS_PER_S 50000

static void send_event(struct outlet *outlet, int32_t tid, struct mpitrace_event *event)
{
    struct tracee *tracee = ((struct extras_rank *)outlet)->tracee;

    event->id = event->done_id = MPITRACE_NO_ID;
    event->rank = tracee->rank;
    event->thread = tracee_thread(tracee, tid);
    tracee->sink->event(tracee->sink, event);
}

static void watch(struct outlet *outlet, uint64_t address)
{
    placement_want_landing(&((struct extras_rank *)outlet)->placement, address);
}

static bool allows_return_probes(const struct tracee *tracee)
{
    return !(tracee->job->flags & JOB_ENTRY_ONLY) &&
           (!tracee->process.seccomp || features_get(FEATURE_SECCOMP_RETURN)->present);
}

void extras_rank_open(struct extras_rank *rank, struct extras_shared *shared, struct tracee *tracee,
                      volatile struct extras_process *kernel)
{
    const struct extras_options *options = shared->options;

    *rank = (struct extras_rank){.outlet = {send_event, watch},
                                 .shared = shared,
                                 .tracee = tracee,
                                 .kernel = kernel,
                                 .placement = {.placer = &shared->placer, .tracee = tracee},
                                 .zones.outlet = &rank->outlet,
                                 .runtime.outlet = &rank->outlet,
                                 .scan_period_ns = FIRST_SCAN_NS};
    kernel->space = ++shared->spaces;
    uint64_t life[EXTRAS_LIFE_PROBES];
    for (size_t i = tracee_life_probes(tracee, life, COUNT_OF(life)); i-- > 0;)
        kernel->life[i] = life[i];
    if (options->sample_hz || options->wishes.locks || options->wishes.allocs)
        unwinder_open(&rank->unwinder, tracee, shared->rules, kernel->space);
    if (options->wishes.locks || options->wishes.allocs) {
        rank->placement.may_await = allows_return_probes(tracee);
        if (!rank->placement.may_await)
            notes_add(tracee->job,
                      "Locks and allocations are not recorded on ranks that have no return probes.");
    }
    extras_rank_maintain(rank);
    int err = options->sample_hz ? sampler_attach(&rank->placement.probes, &tracee->process,
                                                  shared->on_sample, NS_PER_S / options->sample_hz)
                                 : 0;
    if (err && err != -ESRCH)
        notes_add(tracee->job, "Samples are missing: cannot open a CPU clock event: %s.", strerror(-err));
}

static void take_zone(struct extras_rank *rank, const struct extras_record *record)
{
    if (record->roles & EXTRAS_LANDING) {
        placement_count_landing(&rank->placement, record->ip - record->function,
                                zones_take(&rank->zones, record, 0, false));
        return;
    }
    const struct plan_function *function = &rank->shared->placer.functions.at[record->function];
    uint32_t name = (uint32_t)map_get(&rank->names, record->function);
    if (!name) {
        name = job_intern_name(rank->tracee->job, function->name);
        map_put(&rank->names, record->function, name);
    }
    zones_take(&rank->zones, record, name, function->flags & PLAN_JUMPS_OUT);
}

static void watch_cost(struct extras_rank *rank, const struct extras_record *record)
{
    if ((int64_t)record->time_ns - rank->second_ns > NS_PER_S) {
        rank->second_ns = (int64_t)record->time_ns;
        rank->second_count = 0;
    }
    if (++rank->second_count == COSTLY_HITS_PER_S)
        notes_add(
            rank->tracee->job,
            "The probes of --zone, --frame, --locks or --allocs fired over %s times a second in a rank, "
            "which slows it and inflates its times. Choose functions that are called less often.",
            units_count(COSTLY_HITS_PER_S).text);
}

void extras_rank_take(struct extras_rank *rank, const struct extras_record *record, size_t bytes)
{
    uint32_t stack = bytes > sizeof *record ? unwinder_take(&rank->unwinder, (const void *)record, bytes) : 0;

    rank->received++;
    rank->tracee->other_hits++;
    rank->tracee->other_stepped_hits += !!(record->roles & EXTRAS_RET);
    /* What is open may have ended among the lost records, and must not be paired with a later end. */
    if (record->lost > rank->lost_seen) {
        rank->lost_seen = record->lost;
        zones_flush(&rank->zones, -1, 0);
        runtime_flush(&rank->runtime, 0);
    }
    if (record->roles & EXTRAS_SAMPLE) {
        send_event(&rank->outlet, record->tid,
                   &(struct mpitrace_event){.kind = MPITRACE_SAMPLE,
                                            .enter_ns = (int64_t)record->time_ns,
                                            .exit_ns = (int64_t)record->time_ns,
                                            .stack = stack,
                                            .value = NS_PER_S / rank->shared->options->sample_hz});
        return;
    }
    watch_cost(rank, record);
    if (record->roles & (EXTRAS_AWAITED | EXTRAS_FREE))
        runtime_take(&rank->runtime, record, stack);
    else
        take_zone(rank, record);
}

static void report_losses(struct extras_rank *rank, uint64_t unread)
{
    uint64_t lost = rank->kernel->lost + rank->runtime.dropped + unread;
    struct job *job = rank->tracee->job;

    if (lost == rank->lost_reported || rank->tracee->rank < 0)
        return;
    struct job_rank *entry = job_rank(job, rank->tracee->rank);
    entry->counts[COUNT_LOST_EXTRAS] += lost - rank->lost_reported;
    rank->lost_reported = lost;
    job_touch(job, &entry->revision);
    notes_add(job,
              "Some samples, zones, frames, locks or allocations were lost, so their counts are too low%s.",
              rank->shared->options->wishes.allocs ? " and live bytes may be wrong" : "");
}

void extras_rank_scan(struct extras_rank *rank)
{
    if (rank->kernel->has_execed)
        return;
    /* Other code may take the addresses, and the old rules and names would then lead astray. */
    if (placement_scan(&rank->placement)) {
        rank->kernel->space = rank->unwinder.space = ++rank->shared->spaces;
        tracee_forget_sites(rank->tracee);
    }
    placement_settle(&rank->placement);
}

void extras_rank_maintain(struct extras_rank *rank)
{
    int64_t now_ns = clock_now_ns();

    if (now_ns >= rank->scan_due_ns || rank->placement.wanted_landings.count)
        extras_rank_scan(rank);
    if (now_ns >= rank->scan_due_ns) {
        rank->scan_due_ns = now_ns + rank->scan_period_ns;
        rank->scan_period_ns += rank->scan_period_ns < LAST_SCAN_NS ? rank->scan_period_ns / 4 : 0;
    }
    report_losses(rank, 0);
}

static void explain_gaps(const struct extras_rank *rank)
{
    const struct wishes *wishes = &rank->shared->options->wishes;
    const struct placement *placement = &rank->placement;
    struct job *job = rank->tracee->job;

    for (size_t i = 0; i < wishes->pattern_count; i++)
        if (!(placement->matched >> i & 1))
            notes_add(job,
                      "No function of a rank matched --%s '%s'. Check the name with nm -C: an inlined or "
                      "stripped function has no symbol.",
                      wishes->zones >> i & 1 ? "zone" : "frame", wishes->patterns[i]);
    if (wishes->locks && placement->may_await && !(placement->roles & EXTRAS_LOCK_WAIT))
        notes_add(job, "Lock waits are missing: the place where glibc waits for a mutex was not found.");
    if (wishes->allocs && placement->may_await && !(placement->roles & EXTRAS_MALLOC))
        notes_add(job, "Allocations are missing: no function named malloc could be probed.");
    if (rank->zones.untimed)
        notes_add(job,
                  "Some calls of zones are counted but have no time: their end was not seen, as after an "
                  "exception, an exit or a first tail call.");
    if (rank->unwinder.cut_stacks > rank->unwinder.stacks / 20)
        notes_add(
            job,
            "Over 5%% of a rank's call stacks lack their outer frames, so inclusive counts are too low.");
}

void extras_rank_close(struct extras_rank *rank, int64_t now_ns)
{
    uint64_t unread = rank->kernel->sent - rank->received;
    bool is_whole = !unread && rank->kernel->lost == rank->lost_seen;
    int memory = is_whole && !rank->kernel->has_execed ? process_open_memory(&rank->tracee->process) : -1;

    zones_flush(&rank->zones, memory, now_ns);
    runtime_flush(&rank->runtime, is_whole ? now_ns : 0);
    io_close(&memory);
    report_losses(rank, unread);
    if (rank->tracee->rank >= 0)
        explain_gaps(rank);
    placement_close(&rank->placement);
    zones_free(&rank->zones);
    runtime_free(&rank->runtime);
    map_free(&rank->names);
}
