#include "extras/extras.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "extras/notes.h"
#include "extras/rank.h"
#include "extras/resident.h"

/* Declared again, because the static analyzer believes that no function of a system header frees anything. */
void bpf_object__destroy_skeleton(struct bpf_object_skeleton *s);
#include "extras.skel.h"

#define TURN_NS (20 * NS_PER_MS) /* the MPI calls' rings must not wait longer for their turn */
#define DRAIN_NS (5 * NS_PER_S)
#define RECORDS_PER_CLOCK_READ 64

struct extras {
    struct addon addon;
    struct extras_bpf *bpf; /* NULL unless an option needs it */
    struct ring_buffer *ring;
    struct extras_shared shared;
    struct map ranks; /* by kernel pid */
    bool taken[EXTRAS_MAX_PROCESSES];
    uint32_t next_slot;
    uint64_t records;
    int64_t deadline_ns;
    int64_t clock_offset_ns; /* the clock of events less ours */
    struct resident resident;
};

static int take_record(void *context, void *data, size_t bytes)
{
    struct extras *extras = context;
    const struct extras_record *record = data;
    struct extras_rank *rank = map_get_pointer(&extras->ranks, (uint32_t)record->pid);

    if (rank)
        extras_rank_take(rank, record, bytes);
    /* A record with a copy of the stack may have waited for a helper. */
    bool look = ++extras->records % RECORDS_PER_CLOCK_READ == 0 || bytes > sizeof(struct extras_stack);
    return look && clock_now_ns() > extras->deadline_ns ? -ETIME : 0;
}

static void consume(struct extras *extras)
{
    extras->deadline_ns = clock_now_ns() + TURN_NS;
    ring_buffer__consume(extras->ring);
}

static int load(struct extras *extras)
{
    const struct extras_options *options = extras->shared.options;
    struct extras_bpf *bpf = extras->bpf = extras_bpf__open();
    bool awaits = options->wishes.locks || options->wishes.allocs;

    if (!bpf)
        return -errno;
    bpf_program__set_autoload(bpf->progs.on_sample, options->sample_hz);
    bpf_program__set_autoload(bpf->progs.on_call, awaits);
    if (!awaits && !options->sample_hz)
        bpf_map__set_max_entries(bpf->maps.rules, 1);
    if (options->wishes.allocs)
        bpf_map__set_max_entries(bpf->maps.ring, EXTRAS_ALLOCS_RING_BYTES);
    int err = probes_prepare(bpf->progs.on_place);
    err = err ? err : probes_prepare(bpf->progs.on_call);
    err = err ? err : probes_prepare(bpf->progs.on_return);
    err = err ? err : extras_bpf__load(bpf);
    if (err)
        return err;
    bpf->links.on_exec = bpf_program__attach(bpf->progs.on_exec);
    if (!bpf->links.on_exec)
        return -errno;
    extras->shared.on_sample = bpf_program__fd(bpf->progs.on_sample);
    extras->shared.rules = bpf_map__fd(bpf->maps.rules);
    extras->shared.placer = (struct placer){.wishes = &options->wishes,
                                            .on_place = bpf_program__fd(bpf->progs.on_place),
                                            .on_call = bpf_program__fd(bpf->progs.on_call),
                                            .on_return = bpf_program__fd(bpf->progs.on_return)};
    extras->ring = ring_buffer__new(bpf_map__fd(bpf->maps.ring), take_record, extras, NULL);
    return extras->ring ? 0 : -errno;
}

static int open_addon(struct addon *addon)
{
    struct extras *extras = (struct extras *)addon;

    extras->shared.options = extras_options();
    if (!extras_are_on())
        return 0;
    int err = load(extras);
    if (err)
        log_error("cannot load the BPF programs of --sample, --zone, --frame, --locks and --allocs: %s. "
                  "'mpitrace-bpf doctor' tells what this kernel lacks",
                  strerror(-err));
    return err ? 1 : 0;
}

static void begin(struct addon *addon, struct tracee *tracee)
{
    struct extras *extras = (struct extras *)addon;

    if (!extras->ring)
        return;
    if (extras->ranks.count == EXTRAS_MAX_PROCESSES) {
        notes_add(tracee->job, "Samples, zones, frames, locks and allocations cover only %d ranks of a host.",
                  EXTRAS_MAX_PROCESSES);
        return;
    }
    /* In turn, so that a program that still runs for the slot's last rank does not count for the next. */
    while (extras->taken[extras->next_slot % EXTRAS_MAX_PROCESSES])
        extras->next_slot++;
    uint32_t slot = extras->next_slot++ % EXTRAS_MAX_PROCESSES;
    struct extras_rank *rank = alloc_zeroed(1, sizeof *rank);
    extras->taken[slot] = true;
    extras->bpf->bss->processes[slot] = (struct extras_process){0};
    map_put_pointer(&extras->ranks, (uint32_t)tracee->kernel_pid, rank);
    extras_rank_open(rank, &extras->shared, tracee, &extras->bpf->bss->processes[slot]);
    if (bpf_map_update_elem(bpf_map__fd(extras->bpf->maps.slots), &tracee->kernel_pid, &slot, BPF_ANY))
        notes_add(tracee->job, "A rank has no samples, zones, frames, locks or allocations: %s.",
                  strerror(errno));
}

/* The loader maps MPI before libc and others, whose functions run before a later look could find them. */
static bool held(struct addon *addon, struct tracee *tracee)
{
    struct extras *extras = (struct extras *)addon;
    struct extras_rank *rank = map_get_pointer(&extras->ranks, (uint32_t)tracee->kernel_pid);

    if (!rank || !wishes_need_probes(&extras->shared.options->wishes))
        return false;
    extras_rank_scan(rank);
    return true;
}

static void poll_ring(struct addon *addon)
{
    struct extras *extras = (struct extras *)addon;

    if (!extras->ring)
        return;
    consume(extras);
    MAP_EACH (slot, &extras->ranks)
        extras_rank_maintain((struct extras_rank *)(uintptr_t)slot->value);
}

static bool tick(struct addon *addon, struct tracee *const *tracees, size_t count, int64_t now_ns)
{
    struct extras *extras = (struct extras *)addon;

    extras->clock_offset_ns = now_ns - clock_now_ns();
    resident_tick(&extras->resident, tracees, count, now_ns);
    return true;
}

static void end(struct addon *addon, struct tracee *tracee)
{
    struct extras *extras = (struct extras *)addon;
    struct extras_rank *rank = map_get_pointer(&extras->ranks, (uint32_t)tracee->kernel_pid);
    int64_t now_ns = clock_now_ns();

    resident_forget(&extras->resident, tracee);
    if (!rank)
        return;
    bpf_map_delete_elem(bpf_map__fd(extras->bpf->maps.slots), &tracee->kernel_pid);
    /* Its last records may be behind one that another rank, which lost its CPU, has not finished. */
    for (consume(extras); rank->received < rank->kernel->sent && clock_now_ns() < now_ns + DRAIN_NS;
         consume(extras))
        usleep(100);
    extras_rank_close(rank, now_ns + extras->clock_offset_ns);
    extras->taken[rank->kernel - extras->bpf->bss->processes] = false;
    map_remove(&extras->ranks, (uint32_t)tracee->kernel_pid);
    free(rank);
}

static void close_addon(struct addon *addon)
{
    struct extras *extras = (struct extras *)addon;

    ring_buffer__free(extras->ring);
    extras_bpf__destroy(extras->bpf);
    placer_free(&extras->shared.placer);
    map_free(&extras->ranks);
    map_free(&extras->resident.pages);
    *extras = (struct extras){.addon = *addon};
}

struct addon *extras_addon(void)
{
    static struct extras extras = {.addon = {.open = open_addon,
                                             .begin = begin,
                                             .held = held,
                                             .poll = poll_ring,
                                             .tick = tick,
                                             .end = end,
                                             .close = close_addon}};

    return &extras.addon;
}
