/* One process's life under the tracer: probes on, its number learned, its records read, probes off. */
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "mpi/functions.h"
#include "target/abi.h"
#include "trace/state.h"

#define MOST_HELD 65536
#define LEAST_EDGE_NS NS_PER_MS
#define LOSS_NOTICE_NS (5 * NS_PER_S)

static struct rank *holder_of(const struct rank *rank, int32_t number)
{
    VEC_EACH (at, rank->tracer->ranks)
        if ((*at)->home == rank->home && (*at)->tracee.rank == number)
            return *at;
    return NULL;
}

static void identify(struct rank *rank, int32_t number, int32_t size)
{
    const struct rank_set *wanted = &rank->tracer->settings->ranks;
    struct job *job = rank->home->job;

    if (rank->tracee.rank >= 0 || rank->is_unwanted)
        return;
    if (number < 0 || number >= size || size > JOB_MAX_RANKS) {
        rank->had_no_world = false;
        number = MAX(rank->identity.rank, 0);
        size = rank->identity.rank < 0 ? 1 : rank->identity.size;
    }
    /* A forked child carries its parent's number. */
    rank->is_unwanted = holder_of(rank, number) || (wanted->ranges.count && !rank_set_has(wanted, number));
    if (rank->is_unwanted)
        return;
    rank->tracee.rank = rank->resolver.rank = number;
    job->world_size = MAX(job->world_size, size);
    job_touch(job, &job->head_revision);
    if (!rank->home->is_open)
        traced_job_open(rank->tracer, rank);
    int64_t init_ns = (int64_t)rank->channel.slot->init_ns;
    struct job_rank *entry = job_rank(job, number);
    *entry = (struct job_rank){.traced = true,
                               .late = !init_ns && !rank->had_no_world,
                               .host = 1,
                               .pid = rank->tracee.process.pid,
                               .begin_ns = init_ns ?: rank->begin_ns};
    job_touch(job, &entry->revision);
    rank->begin_ns = entry->begin_ns;
    tracee_name_threads(&rank->tracee);
    sites_refresh(&rank->sites);
    VEC_EACH (event, rank->held)
        rank->relay.event(&rank->relay, event);
    VEC_FREE(rank->held);
}

static void relay_event(struct sink *relay, const struct mpitrace_event *event)
{
    struct rank *rank = (struct rank *)((char *)relay - offsetof(struct rank, relay));
    struct sink *sink = rank->home->sink;

    if (event->rank >= 0) {
        sink->event(sink, event);
    } else if (rank->tracee.rank >= 0) {
        struct mpitrace_event named = *event;
        named.rank = rank->tracee.rank;
        sink->event(sink, &named);
    } else if (rank->held.count < MOST_HELD) {
        *VEC_PUSH(rank->held) = *event;
    }
}

static uint32_t on_site(void *context, uint64_t return_address, const struct record_stack *stack)
{
    return sites_of_call(&((struct rank *)context)->sites, return_address, stack);
}

static uint32_t on_thread(void *context, int32_t tid, const char *name)
{
    return tracee_named_thread(context, tid, name);
}

static void on_world(void *context, int32_t number, int32_t size)
{
    identify(context, number, size);
}

static void on_leak(void *context, const struct mpitrace_event *request)
{
    closing_warn_of_leak(((struct rank *)context)->home, request);
}

static void fill_slot(struct rank *rank)
{
    const struct settings *settings = rank->tracer->settings;
    const struct variables *variables = &rank->home->variables;
    const struct library *library = rank->library.library;
    struct range code = {rank->library.code_start, rank->library.code_end};
    struct slot *slot = rank->channel.slot;

    slot->base = rank->library.base;
    slot->layout = library->learned.layout;
    if (slot->layout.abi == ABI_UNKNOWN && variables->abi)
        abi_describe(&slot->layout, variables->abi);
    slot->needs_proof = strstr(library->learned.version, "Intel") != NULL;
    if (library->survey.is_library && library->survey.has_fortran)
        rank->sites.own_binding = code;
    else if (library->survey.is_library)
        slot->inner = code;
    slot->threshold = variables->threshold;
    memcpy(slot->hidden, variables->ignored, sizeof slot->hidden);
    sites_refresh(&rank->sites);
    if (settings->entry_only || hazards_forbid_returns(rank)) {
        slot->mode |= MODE_ENTRY_ONLY;
        probing_tell_entry_only(rank);
    } else if (!settings->exact_polls) {
        slot->mode |= MODE_WATCH;
    }
    slot->mode |= settings->summary_only ? MODE_TALLY : 0;
}

static void rank_free(struct rank *rank)
{
    struct tracer *tracer = rank->tracer;
    size_t kept = 0;

    VEC_EACH (at, tracer->ranks)
        if (*at != rank)
            tracer->ranks.at[kept++] = *at;
    tracer->ranks.count = kept;
    epoll_ctl(tracer->epoll, EPOLL_CTL_DEL, rank->tracee.process.pidfd, NULL);
    channel_close(&rank->channel);
    resolver_free(&rank->resolver);
    sites_free(&rank->sites);
    map_free(&rank->threads);
    if (rank->home)
        traced_job_leave(tracer, rank->home);
    library_release(&rank->library);
    process_close(&rank->tracee.process);
    VEC_FREE(rank->held);
    free(rank);
}

void rank_listen(struct rank *rank, int64_t now_ns)
{
    rank->unheard_ns = now_ns;
    rank->channel.slot->heard_ns = 0;
    rank->channel.slot->mode &= ~MODE_OFF;
}

static void put_edge(struct rank *rank, int64_t begin_ns, int64_t end_ns)
{
    if (end_ns - begin_ns >= LEAST_EDGE_NS)
        resolver_gap(&rank->resolver, MPITRACE_GAP_EDGE, begin_ns, end_ns, 0);
}

static void end_unheard(struct rank *rank, int64_t now_ns)
{
    const struct slot *slot = rank->channel.slot;

    /* No call comes before MPI_Init. */
    if (rank->unheard_ns && (int64_t)slot->init_ns < rank->unheard_ns)
        put_edge(rank, rank->unheard_ns, (int64_t)slot->heard_ns ?: now_ns);
    rank->unheard_ns = 0;
}

static void note_entry(void *context, const struct thread *thread, const uint64_t *handles)
{
    int64_t *oldest_ns = context;

    (void)handles;
    *oldest_ns = MIN(*oldest_ns, (int64_t)thread->enter_ns);
}

int64_t rank_busy_since(struct rank *rank, int64_t now_ns)
{
    channel_each_call(&rank->channel, note_entry, &now_ns);
    return now_ns;
}

void rank_mark_edge(struct rank *rank, int64_t now_ns)
{
    end_unheard(rank, now_ns);
    put_edge(rank, rank_busy_since(rank, now_ns), now_ns);
}

static int put_probes(struct rank *rank)
{
    int err = probing_attach(rank, PROBES_LIFE);

    if (rank->tracer->budget.paused_ns)
        return err;
    err = err ?: probing_attach(rank, PROBES_CALLS) ?: probing_attach(rank, PROBES_POLLS);
    if (!err) {
        rank->resolver.last_ns = rank->begin_ns = capture_now_ns();
        rank_listen(rank, rank->begin_ns);
    }
    return err;
}

bool rank_start(struct tracer *tracer, struct process *process, struct library_use *library, size_t expected)
{
    struct rank *rank = alloc_zeroed(1, sizeof *rank);
    struct tracee *tracee = &rank->tracee;

    *rank = (struct rank){.tracee = {.process = *process, .rank = -1, .sink = &rank->relay},
                          .relay.event = relay_event,
                          .tracer = tracer,
                          .library = *library};
    identity_read(&rank->identity, &tracee->process);
    int err = channel_open(&rank->channel, tracer->capture, &tracee->process, expected);
    if (!err) {
        rank->home = traced_job_join(tracer, rank);
        tracee->kernel_pid = (int32_t)rank->channel.kernel_pid;
        tracee->job = rank->home->job;
        tracee->symbolizer = rank->home->modules.symbolizer;
        rank->sites = (struct sites){.modules = &rank->home->modules,
                                     .process = &tracee->process,
                                     .bindings = rank->channel.slot->bindings};
        rank->resolver = (struct resolver){.job = tracee->job,
                                           .sink = &rank->relay,
                                           .slot = rank->channel.slot,
                                           .hooks = {on_site, on_thread, on_world, on_leak, rank},
                                           .rank = -1};
        fill_slot(rank);
        rank->resolver.last_ns = rank->begin_ns = capture_now_ns();
        err = put_probes(rank);
    }
    if (err) {
        if (process_is_alive(&tracee->process)) {
            log_error("cannot trace process %d: %s", tracee->process.pid,
                      err == -E2BIG ? "one tracer holds at most 1023. Start another, with --ranks"
                                    : strerror(-err));
            tracer->failed = true;
        }
        rank_free(rank);
        return false;
    }
    int32_t number, size;
    rank->had_no_world = !library_read_world(&rank->library, &tracee->process, &number, &size);
    *VEC_PUSH(tracer->ranks) = rank;
    epoll_ctl(tracer->epoll, EPOLL_CTL_ADD, tracee->process.pidfd,
              &(struct epoll_event){EPOLLIN, {.ptr = &rank->has_ended}});
    EACH_ADDON(addon, tracer, begin)
    (*addon)->begin(*addon, tracee);
    return true;
}

void rank_identify_running(struct rank *rank)
{
    int32_t number, size;

    if (rank->tracee.rank < 0 && !rank->channel.slot->init_ns &&
        library_read_world(&rank->library, &rank->tracee.process, &number, &size) > 0)
        identify(rank, number, size);
}

bool rank_drain(struct rank *rank)
{
    const volatile struct slot *slot = rank->channel.slot;
    uint32_t lost_rows = slot->lost_rows, lost_records = slot->lost_records;

    if (rank->unheard_ns && slot->heard_ns && rank->tracee.rank >= 0)
        end_unheard(rank, 0);
    if (channel_drain(&rank->channel, resolver_take, &rank->resolver))
        return true;
    if (lost_records != rank->resolver.lost_records || lost_rows != rank->resolver.lost_rows)
        resolver_catch_up(&rank->resolver, lost_rows, lost_records, capture_now_ns());
    return false;
}

void rank_tell_losses(struct rank *rank, int64_t now_ns)
{
    uint64_t lost = rank->resolver.counts[COUNT_LOST];

    if (lost == rank->told_lost || (rank->told_lost && now_ns - rank->told_lost_ns < LOSS_NOTICE_NS))
        return;
    log_warn("rank %d has lost %s rows so far, because its ring of %s was full. Raise --ring-size, lower "
             "--poll-ms, or use --no-logs",
             rank->tracee.rank, units_count(lost).text,
             units_bytes((double)channel_ring_bytes(&rank->channel)).text);
    rank->told_lost = lost;
    rank->told_lost_ns = now_ns;
}

void rank_save_counts(struct rank *rank)
{
    const struct slot *slot = rank->channel.slot;
    uint64_t counts[COUNT_LIMIT];

    if (rank->tracee.rank < 0)
        return;
    struct job_rank *entry = job_rank(rank->home->job, rank->tracee.rank);
    if (rank->storm.muted_ns && rank->resolver.last_ns > rank->storm.muted_ns)
        storm_write_gap(rank, capture_now_ns());
    memcpy(counts, rank->resolver.counts, sizeof counts);
    counts[COUNT_CALLERS] = slot->threads;
    if (rank->storm.muted_ns)
        counts[COUNT_MUTED_NS] += (uint64_t)(capture_now_ns() - rank->storm.muted_ns);
    counts[COUNT_FAILED_POLLS] = slot->failed_polls;
    counts[COUNT_POLL_NS] = slot->poll_ns;
    counts[COUNT_OVERHEAD_NS] =
        (uint64_t)(budget_overhead_ns(rank) +
                   (double)rank->tracee.other_hits * rank->tracer->cost.pair_ns / 2 +
                   (double)rank->tracee.other_stepped_hits * rank->tracer->cost.stepped_ns);
    if (slot->mode & MODE_TALLY) {
        counts[COUNT_UNRESOLVED] = slot->unresolved;
        counts[COUNT_INFERRED] = slot->inferred;
        counts[COUNT_MUTED_CALL_NS] += slot->muted_call_ns;
        /* These may have ended in a muted poll, and then their bytes are in no total. */
        if (rank->end_ns && slot->unwatched && slot->muted_ns && slot->threads == 1)
            counts[COUNT_UNRESOLVED] += slot->open_receives;
    }
    /* Sinks and add-ons keep counts of their own there, so only what has changed here is added. */
    if (memcmp(counts, rank->saved, sizeof rank->saved) != 0)
        job_touch(rank->home->job, &entry->revision);
    for (size_t i = 0; i < COUNT_LIMIT; i++)
        entry->counts[i] += counts[i] - rank->saved[i];
    memcpy(rank->saved, counts, sizeof rank->saved);
}

void rank_silence(struct rank *rank)
{
    rank->channel.slot->mode |= MODE_OFF;
}

static void keep_call(void *context, const struct thread *thread, const uint64_t *handles)
{
    struct rank *rank = context;

    (void)handles;
    /* A young one may be on its way into the tallies, and would count twice. */
    if (rank->channel.slot->mode & MODE_TALLY && rank->end_ns - (int64_t)thread->enter_ns < LEAST_EDGE_NS)
        return;
    if (!(function_get(thread->function)->flags & FN_POLL) &&
        !rank->channel.slot->hidden[thread->function % MAX_FUNCTIONS])
        *VEC_PUSH(rank->last_calls) = *thread;
}

void rank_stop(struct rank *rank)
{
    struct slot *slot = rank->channel.slot;

    rank->has_ended |= !slot->tgid || !process_is_alive(&rank->tracee.process);
    rank_silence(rank);
    if (!(slot->mode & MODE_TALLY))
        channel_each_call(&rank->channel, keep_call, rank);
    slot->tgid = 0;
    rank->end_ns = capture_now_ns();
    /* Only now, since no record would tell that a call has returned after all. */
    if (slot->mode & MODE_TALLY)
        channel_each_call(&rank->channel, keep_call, rank);
    for (size_t set = 0; set < PROBE_SETS; set++)
        probes_close_async(&rank->channel.probes[set]);
    while (rank_drain(rank))
        ;
    /* It got no further than into MPI_Init. */
    if (slot->init_ns)
        identify(rank, -1, 0);
}

void rank_end(struct rank *rank)
{
    struct job *job = rank->home->job;
    /* MPI ends with MPI_Finalize, however long the process then takes to go. */
    int64_t end_ns = rank->resolver.finalized ? rank->resolver.last_ns : rank->end_ns;

    end_unheard(rank, end_ns);
    VEC_EACH (thread, rank->last_calls)
        resolver_interrupt(&rank->resolver, thread, rank->end_ns);
    VEC_FREE(rank->last_calls);
    resolver_give_up(&rank->resolver, rank->end_ns);
    storm_end(rank, MAX(end_ns, rank->storm.muted_ns));
    budget_end_pause(rank, end_ns);
    rank->told_lost_ns = 0;
    rank_tell_losses(rank, rank->end_ns);
    rank_save_counts(rank);
    rank->home->further_rows += rank->resolver.further_rows;
    rank->home->lost_tallies += rank->channel.slot->lost_tallies;
    if (rank->tracee.rank >= 0) {
        struct job_rank *entry = job_rank(job, rank->tracee.rank);
        entry->end = rank->resolver.finalized ? RANK_FINALIZED : rank->has_ended ? RANK_DIED : RANK_DETACHED;
        entry->end_ns = end_ns;
        job_touch(job, &entry->revision);
    }
    EACH_ADDON(addon, rank->tracer, end)
    (*addon)->end(*addon, &rank->tracee);
    rank_free(rank);
}
