#include "collect/capture.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "collect/descriptors.h"
#include "collect/rings.h"

/* Declared again, because the static analyzer believes that no function of a system header frees anything. */
void bpf_object__destroy_skeleton(struct bpf_object_skeleton *s);
#include "calls.skel.h"

#define FIRST_PID_NAMESPACE 0xeffffffc
#define SLOTS_BYTES (MAX_SLOTS * sizeof(struct slot))
#define BATCH 256

struct capture {
    struct calls_bpf *programs;
    struct slot *slots;
    bool taken[MAX_SLOTS];
    struct rings rings;
    uint32_t generations;
    bool translates_pids;
};

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return log_is_verbose() && level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static int load(struct capture *capture)
{
    struct calls_bpf *programs = capture->programs = calls_bpf__open();

    if (!programs)
        return -errno;
    for (unsigned id = 0; id < MAX_FUNCTIONS; id++)
        programs->rodata->descriptors[id] = descriptor_build(function_get(id));
    bpf_program__set_autoload(programs->progs.kernel_pid_of, capture->translates_pids);
    int err = probes_prepare(programs->progs.on_entry) ?: probes_prepare(programs->progs.on_return)
              ?: probes_prepare(programs->progs.on_request_free) ?: calls_bpf__load(programs);
    if (err)
        return err;
    programs->links.on_exec = bpf_program__attach(programs->progs.on_exec);
    programs->links.on_thread_exit = bpf_program__attach(programs->progs.on_thread_exit);
    void *slots =
        mmap(NULL, SLOTS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(programs->maps.slots), 0);
    capture->slots = slots == MAP_FAILED ? NULL : slots;
    capture->rings.outer = bpf_map__fd(programs->maps.rings);
    return programs->links.on_exec && programs->links.on_thread_exit && capture->slots ? 0 : -errno;
}

struct capture *capture_open(int64_t ring_bytes)
{
    struct capture *capture = alloc_zeroed(1, sizeof *capture);
    struct stat namespace;

    libbpf_set_print(print_libbpf);
    capture->translates_pids =
        stat("/proc/self/ns/pid", &namespace) || namespace.st_ino != FIRST_PID_NAMESPACE;
    capture->rings.fixed_bytes = (size_t)ring_bytes;
    capture->rings.epoll = epoll_create1(EPOLL_CLOEXEC);
    int err = load(capture);
    if (!err)
        return capture;
    log_error("the kernel refused the BPF programs: %s. Run `mpitrace-bpf doctor`; --verbose shows the "
              "kernel's reason",
              strerror(-err));
    capture_close(capture);
    return NULL;
}

void capture_close(struct capture *capture)
{
    if (!capture)
        return;
    rings_close(&capture->rings);
    if (capture->slots)
        munmap(capture->slots, SLOTS_BYTES);
    calls_bpf__destroy(capture->programs);
    free(capture);
}

int capture_fd(const struct capture *capture)
{
    return capture->rings.epoll;
}

void capture_acknowledge(const struct capture *capture)
{
    struct epoll_event events[64];

    while (epoll_wait(capture->rings.epoll, events, COUNT_OF(events), 0) == COUNT_OF(events))
        ;
}

int64_t capture_now_ns(void)
{
    static int64_t offset_ns;
    static bool is_read;

    if (!is_read) {
        char *text = io_read_file(AT_FDCWD, "/proc/self/timens_offsets", 256, NULL), *end;
        const char *line = text ? strstr(text, "monotonic") : NULL;
        if (line) {
            offset_ns = strtoll(line + strlen("monotonic"), &end, 10) * NS_PER_S;
            offset_ns += strtoll(end, NULL, 10);
        }
        free(text);
        is_read = true;
    }
    return clock_now_ns() - offset_ns;
}

static uint32_t kernel_pid_of(const struct capture *capture, const struct process *process)
{
    uint64_t folder = (uint64_t)process->dir_fd;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &folder, .ctx_size_in = sizeof folder);

    if (!capture->translates_pids)
        return (uint32_t)process->pid;
    return bpf_prog_test_run_opts(bpf_program__fd(capture->programs->progs.kernel_pid_of), &run) ? 0
                                                                                                 : run.retval;
}

int channel_open(struct channel *channel, struct capture *capture, const struct process *process,
                 size_t expected)
{
    uint32_t index = process->pid == getpid() ? RING_OWN : RING_OWN + 1,
             kernel_pid = kernel_pid_of(capture, process);

    while (index < capture->rings.count && capture->taken[index])
        index++;
    int err =
        !kernel_pid ? -ESRCH
        : index < capture->rings.count
            ? 0
            : rings_grow(&capture->rings, (expected > index ? expected : index) + !capture->rings.count);
    if (err)
        return err;
    while (ring_drain(&capture->rings.at[index], NULL, NULL))
        ;
    capture->taken[index] = true;
    *channel = (struct channel){
        .capture = capture, .slot = &capture->slots[index], .pid = process->pid, .kernel_pid = kernel_pid};
    *channel->slot = (struct slot){.mode = MODE_OFF,
                                   .generation = ++capture->generations,
                                   .index = index,
                                   .wake_bytes = capture->rings.at[index].bytes / 4};
    __atomic_store_n(&channel->slot->tgid, kernel_pid, __ATOMIC_RELEASE);
    bpf_map_update_elem(bpf_map__fd(capture->programs->maps.slot_of_tgid), &kernel_pid, &index, BPF_ANY);
    return 0;
}

/* In batches, which stay right while the probes add and delete. visit returns true to delete the entry. */
static void each_entry(const struct bpf_map *map,
                       bool (*visit)(void *context, const void *key, const void *value), void *context)
{
    size_t key_bytes = bpf_map__key_size(map), value_bytes = bpf_map__value_size(map);
    char *keys = alloc_resize(NULL, BATCH, key_bytes), *values = alloc_resize(NULL, BATCH, value_bytes);
    uint64_t position = 0;

    for (int err = 0, round = 0; !err; round++) {
        uint32_t count = BATCH;
        err = bpf_map_lookup_batch(bpf_map__fd(map), round ? &position : NULL, &position, keys, values,
                                   &count, NULL);
        for (size_t i = 0; (!err || err == -ENOENT) && i < count; i++)
            if (visit(context, keys + i * key_bytes, values + i * value_bytes))
                bpf_map_delete_elem(bpf_map__fd(map), keys + i * key_bytes);
    }
    free(keys);
    free(values);
}

static bool is_current(const struct capture *capture, uint32_t generation)
{
    for (size_t i = 0; i < capture->rings.count; i++)
        if (capture->taken[i] && capture->slots[i].generation == generation)
            return true;
    return false;
}

static bool object_is_stale(void *capture, const void *key, const void *value)
{
    (void)value;
    return !is_current(capture, ((const struct object_key *)key)->generation);
}

static bool thread_is_of(void *channel, const void *key, const void *value)
{
    (void)key;
    return ((const struct thread *)value)->slot == ((const struct channel *)channel)->slot->index;
}

static bool pair_is_of(void *channel, const void *key, const void *value)
{
    (void)value;
    return ((const struct pair_key *)key)->slot == ((const struct channel *)channel)->slot->index;
}

static bool total_is_of(void *channel, const void *key, const void *value)
{
    (void)value;
    return ((const struct total_key *)key)->slot == ((const struct channel *)channel)->slot->index;
}

void capture_sweep(struct capture *capture)
{
    each_entry(capture->programs->maps.comms, object_is_stale, capture);
    each_entry(capture->programs->maps.objects, object_is_stale, capture);
}

void channel_forget(struct channel *channel)
{
    channel->slot->generation = ++channel->capture->generations;
    channel->slot->watch_mask = 0;
    memset(channel->slot->watched, 0, sizeof channel->slot->watched);
}

void channel_close(struct channel *channel)
{
    struct capture *capture = channel->capture;
    struct slot *slot = channel->slot;

    if (!slot)
        return;
    slot->tgid = 0;
    for (size_t set = 0; set < PROBE_SETS; set++)
        probes_close_async(&channel->probes[set]);
    bpf_map_delete_elem(bpf_map__fd(capture->programs->maps.slot_of_tgid), &channel->kernel_pid);
    if (slot->threads > 1)
        each_entry(capture->programs->maps.threads, thread_is_of, channel);
    if (slot->mode & MODE_TALLY || slot->lost_rows) {
        each_entry(capture->programs->maps.pairs, pair_is_of, channel);
        each_entry(capture->programs->maps.totals, total_is_of, channel);
    }
    capture->taken[slot->index] = false;
    channel->slot = NULL;
}

static uint64_t cookie_of(const struct channel *channel, enum probe_set set, const struct survey_point *point)
{
    uint64_t cookie = point->function % MAX_FUNCTIONS | (point->large ? COOKIE_LARGE : 0) |
                      (point->emulated ? 0 : COOKIE_STEPPED) | (set == PROBES_POLLS ? COOKIE_POLL : 0) |
                      (set == PROBES_LIFE ? COOKIE_LIFE : 0) | (point->apart ? COOKIE_APART : 0) |
                      (uint64_t)point->pushed << COOKIE_PUSHED_SHIFT |
                      (uint64_t)channel->slot->index << COOKIE_SLOT_SHIFT;

    for (unsigned i = 0; i < COOKIE_HOLDERS; i++)
        cookie |= (uint64_t)(point->holder[i] & 0xf) << (COOKIE_HOLDER_SHIFT + 4 * i);
    return cookie;
}

int channel_attach(struct channel *channel, enum probe_set set, int file, const struct survey_point *points,
                   size_t count)
{
    const struct calls_bpf *programs = channel->capture->programs;
    struct probe_point *places = alloc_zeroed(count + 1, sizeof *places);
    struct probe_request request = {
        bpf_program__fd(programs->progs.on_return), file, channel->pid, true, places, count};
    int err = 0;

    for (size_t i = 0; i < count; i++)
        places[i] = (struct probe_point){points[i].offset, cookie_of(channel, set, &points[i])};
    /* Returns first, so that no call is seen to begin whose end would be missed. */
    if (set != PROBES_FREES && count && !points->apart)
        err = probes_attach(&channel->probes[set], &request);
    request.program =
        bpf_program__fd(set == PROBES_FREES ? programs->progs.on_request_free : programs->progs.on_entry);
    request.at_return = false;
    err = err ?: probes_attach(&channel->probes[set], &request);
    if (err)
        probes_close_async(&channel->probes[set]);
    free(places);
    return err;
}

size_t channel_ring_bytes(const struct channel *channel)
{
    return channel->capture->rings.at[channel->slot->index].bytes;
}

bool channel_drain(struct channel *channel, void (*take)(void *context, const void *record, size_t bytes),
                   void *context)
{
    return ring_drain(&channel->capture->rings.at[channel->slot->index], take, context);
}

struct call_visit {
    const struct channel *channel;
    void (*visit)(void *context, const struct thread *thread, const uint64_t *handles);
    void *context;
};

static bool visit_thread(void *context, const void *key, const void *value)
{
    const struct call_visit *call = context;
    const struct slot *slot = call->channel->slot;
    const struct thread *thread = value;
    struct spill spill = {0};

    (void)key;
    if (!thread->sp || thread->generation != slot->generation || thread->handle_count > MAX_ITEMS)
        return false;
    uint64_t *handles = alloc_zeroed(thread->handle_count + 1, sizeof *handles);
    memcpy(&spill, thread->handles, sizeof thread->handles);
    for (uint32_t i = 0; i < thread->handle_count; i++) {
        if (thread->handle_count > INLINE_HANDLES && i % CHUNK == 0)
            bpf_map_lookup_elem(bpf_map__fd(call->channel->capture->programs->maps.spills),
                                &(struct spill_key){thread->tid, i / CHUNK}, &spill);
        size_t width = slot->layout.constants.handle_bytes == 4 ? 4 : 8;
        memcpy(&handles[i], (const char *)&spill + i % CHUNK * width, width);
    }
    call->visit(call->context, thread, handles);
    free(handles);
    return false;
}

void channel_each_call(const struct channel *channel,
                       void (*visit)(void *context, const struct thread *thread, const uint64_t *handles),
                       void *context)
{
    struct call_visit call = {channel, visit, context};
    const volatile struct thread *live = &channel->slot->first;
    uint64_t enter_ns = live->enter_ns;
    struct thread first = *live;

    /* A copy that overlapped the next call's entry would mix the two. */
    if (live->sp && live->enter_ns == enter_ns)
        visit_thread(&call, NULL, &first);
    if (channel->slot->threads > 1)
        each_entry(channel->capture->programs->maps.threads, visit_thread, &call);
}

struct tally_visit {
    void (*pair)(void *context, const struct pair_key *key, const struct pair_tally *tally);
    void (*total)(void *context, const struct total_key *key, const struct total_tally *tally);
    void *context;
};

static bool visit_tally(void *context, const void *key, const void *value)
{
    const struct tally_visit *visit = context;

    if (visit->pair)
        visit->pair(visit->context, key, value);
    else
        visit->total(visit->context, key, value);
    return false;
}

void capture_each_pair(const struct capture *capture,
                       void (*visit)(void *context, const struct pair_key *key,
                                     const struct pair_tally *tally),
                       void *context)
{
    each_entry(capture->programs->maps.pairs, visit_tally, &(struct tally_visit){visit, NULL, context});
}

void capture_each_total(const struct capture *capture,
                        void (*visit)(void *context, const struct total_key *key,
                                      const struct total_tally *tally),
                        void *context)
{
    each_entry(capture->programs->maps.totals, visit_tally, &(struct tally_visit){NULL, visit, context});
}
