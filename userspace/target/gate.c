#include "target/gate.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/stall.h"
#include "target/loader.h"
#include "target/maps.h"

#define PAGE 4096
#define BUFFER_BYTES (32 * PAGE)
#define LEAST_STATIC_BYTES (1 << 20) /* a program with MPI linked in is larger */
#define HOLD_LIMIT_S 60
#define SEIZE_TRIES 200
#define SEIZE_PAUSE_US 100
#define MOST_HOLDS 2048 /* each is a real-time thread */
#define STACK_BYTES (256 << 10)

struct hold {
    struct gate *gate;
    pid_t pid, tid;
    sem_t released;
    atomic_bool again;
    atomic_bool maps_mpi;
    atomic_uint joined; /* notices after the first */
    atomic_int owners;
};

/* One for each CPU. */
struct watcher {
    struct gate *gate;
    int cpu, event;
    struct perf_event_mmap_page *buffer;
    pthread_t thread;
    bool runs;
};

struct gate {
    gate_filter *wanted;
    void *context;
    pthread_rwlock_t context_lock; /* holds outlive the gate's closing, and the context does not */
    pthread_mutex_t pending_lock;
    VEC(struct hold *) pending; /* neither stopped nor taken yet, so they serve later notices too */
    VEC(struct watcher) watchers;
    int end; /* an eventfd that tells them to end */
    sem_t started;
    int queue[2]; /* a pipe of pointers to holds */
    atomic_bool closed;
    atomic_int owners;
};

static void gate_unref(struct gate *gate)
{
    if (--gate->owners)
        return;
    io_close(&gate->queue[0]);
    io_close(&gate->queue[1]);
    VEC_FREE(gate->pending);
    free(gate);
}

static void hold_unref(struct hold *hold)
{
    if (!--hold->owners)
        free(hold);
}

static bool join_pending(struct gate *gate, pid_t tid, bool maps_mpi)
{
    bool found = false;

    pthread_mutex_lock(&gate->pending_lock);
    VEC_EACH (at, gate->pending) {
        if ((*at)->tid != tid)
            continue;
        (*at)->maps_mpi |= maps_mpi;
        (*at)->joined++;
        found = true;
    }
    pthread_mutex_unlock(&gate->pending_lock);
    return found;
}

static void set_pending(struct gate *gate, struct hold *hold, bool pending)
{
    pthread_mutex_lock(&gate->pending_lock);
    for (size_t i = gate->pending.count; i-- > 0;)
        if (gate->pending.at[i] == hold)
            gate->pending.at[i] = gate->pending.at[--gate->pending.count];
    if (pending)
        *VEC_PUSH(gate->pending) = hold;
    pthread_mutex_unlock(&gate->pending_lock);
}

/* An earlier hold of the same thread may be about to end; only while we have it is a longer wait of use. */
static bool seize(const struct hold *hold)
{
    for (int tries = 0; ptrace(PTRACE_SEIZE, hold->tid, NULL, NULL); tries++) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/status", hold->tid);
        char *status = errno == EPERM ? io_read_file(AT_FDCWD, path, 1 << 20, NULL) : NULL;
        const char *tracer = status ? strstr(status, "\nTracerPid:") : NULL;
        long by = tracer ? strtol(tracer + strlen("\nTracerPid:"), NULL, 10) : 0;
        bool ours = by && !syscall(SYS_tgkill, getpid(), by, 0);
        free(status);
        if (!tracer || hold->gate->closed || stall_is_long() || (tries > SEIZE_TRIES && !ours))
            return false;
        usleep(SEIZE_PAUSE_US);
    }
    return !ptrace(PTRACE_INTERRUPT, hold->tid, NULL, NULL) && loader_await_stop(hold->tid);
}

static bool ask(const struct hold *hold, enum gate_occasion occasion)
{
    struct gate *gate = hold->gate;

    pthread_rwlock_rdlock(&gate->context_lock);
    bool wanted = !gate->closed && gate->wanted(gate->context, hold->pid, occasion);
    pthread_rwlock_unlock(&gate->context_lock);
    return wanted;
}

static bool is_large_program(pid_t pid)
{
    struct statx program;
    char path[64];

    /* Without a word to a file server, which might not answer. */
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return !statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_SIZE, &program) &&
           program.stx_size >= LEAST_STATIC_BYTES;
}

/*
 * Each hold asks on its own thread: /proc waits for a process that is in exec, which on a busy host takes
 * longer than other ranks need to reach MPI_Init.
 */
static bool is_wanted(struct hold *hold)
{
    for (;;) {
        unsigned joined = hold->joined;
        if (hold->maps_mpi ? ask(hold, GATE_MAPS_MPI) : is_large_program(hold->pid) && ask(hold, GATE_STARTS))
            return true;
        set_pending(hold->gate, hold, false);
        if (joined == hold->joined)
            return false;
        set_pending(hold->gate, hold, true);
    }
}

static bool runs_to_next_hold(struct hold *hold)
{
    return atomic_exchange(&hold->again, false) && loader_finish(hold->pid, hold->tid);
}

/* A job must not wait for the tracer's disk or terminal: it is then let go, and gets its probes late. */
static void await_release(struct hold *hold)
{
    int64_t limit_ns = clock_now_ns() + HOLD_LIMIT_S * NS_PER_S;

    for (int64_t now_ns; !hold->gate->closed && !stall_is_long() && (now_ns = clock_now_ns()) < limit_ns;) {
        int64_t next_ns = now_ns + GATE_GLANCE_MS * NS_PER_MS;
        if (!sem_clockwait(&hold->released, CLOCK_MONOTONIC,
                           &(struct timespec){next_ns / NS_PER_S, next_ns % NS_PER_S}))
            return;
    }
}

static void stop_and_offer(struct hold *hold)
{
    struct gate *gate = hold->gate;
    bool stopped = hold->pid && !stall_is_long() && seize(hold);

    if (stopped)
        set_pending(gate, hold, false);
    for (bool due = !stopped || hold->maps_mpi || ask(hold, GATE_HAS_STARTED); due;
         due = runs_to_next_hold(hold)) {
        hold->owners++;
        if (write(gate->queue[1], &hold, sizeof hold) == sizeof hold) {
            await_release(hold);
        } else {
            hold->owners--;
            set_pending(gate, hold, false);
        }
    }
}

static void *hold_main(void *argument)
{
    struct hold *hold = argument;
    struct gate *gate = hold->gate;

    if (!hold->pid || is_wanted(hold))
        stop_and_offer(hold);
    hold_unref(hold);
    gate_unref(gate);
    return NULL;
}

static void begin_hold(struct gate *gate, pid_t pid, pid_t tid, bool maps_mpi)
{
    /* Those beyond the limit count as missed. */
    if (gate->owners > MOST_HOLDS)
        pid = tid = 0;
    if (join_pending(gate, tid, maps_mpi))
        return;
    struct hold *hold = alloc_zeroed(1, sizeof *hold);
    pthread_attr_t attributes;
    pthread_t thread;

    *hold = (struct hold){.gate = gate, .pid = pid, .tid = tid, .maps_mpi = maps_mpi, .owners = 1};
    set_pending(gate, hold, true);
    sem_init(&hold->released, 0, 0);
    gate->owners++;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, hold_main, hold)) {
        set_pending(gate, hold, false);
        gate->owners--;
        free(hold);
    }
    pthread_attr_destroy(&attributes);
}

struct notice {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t address, length, offset;
    char path[PATH_MAX + 64];
};

static void consider(struct gate *gate, const struct notice *notice)
{
    const char *name = strrchr(notice->path, '/');
    pid_t pid = (pid_t)notice->pid;

    if (notice->header.type == PERF_RECORD_LOST)
        begin_hold(gate, 0, 0, false);
    else if (pid <= 0 || pid == getpid())
        return;
    bool maps_mpi = notice->header.type == PERF_RECORD_MMAP && name && maps_names_mpi(name + 1);
    bool starts = notice->header.type == PERF_RECORD_COMM && notice->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    if (maps_mpi || starts)
        begin_hold(gate, pid, (pid_t)notice->tid, maps_mpi);
}

static void read_buffer(struct gate *gate, struct perf_event_mmap_page *buffer)
{
    const char *data = (const char *)buffer + PAGE;
    struct notice notice;

    for (uint64_t tail = buffer->data_tail; tail < __atomic_load_n(&buffer->data_head, __ATOMIC_ACQUIRE);) {
        size_t start = tail % BUFFER_BYTES, size = ((const struct perf_event_header *)(data + start))->size;
        size_t kept = size < sizeof notice ? size : sizeof notice - 1,
               first = kept < BUFFER_BYTES - start ? kept : BUFFER_BYTES - start;
        notice.path[0] = '\0';
        memcpy(&notice, data + start, first);
        memcpy((char *)&notice + first, data, kept - first);
        ((char *)&notice)[kept] = '\0';
        tail += size;
        __atomic_store_n(&buffer->data_tail, tail, __ATOMIC_RELEASE);
        consider(gate, &notice);
    }
}

/*
 * It must win the race to MPI_Init on a host whose cores are all spinning, so it takes the very CPU that the
 * starting rank runs on. Holds inherit this.
 */
static void *watcher_main(void *argument)
{
    const struct watcher *watcher = argument;
    struct gate *gate = watcher->gate;
    struct pollfd events[] = {{.fd = watcher->event, .events = POLLIN}, {.fd = gate->end, .events = POLLIN}};
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(watcher->cpu, &cpus);
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    sched_setaffinity(0, sizeof cpus, &cpus);
    sem_post(&gate->started);
    while (!gate->closed) {
        poll(events, COUNT_OF(events), -1);
        read_buffer(gate, watcher->buffer);
    }
    return NULL;
}

static void watch_cpu(struct gate *gate, int cpu)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof attributes,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .mmap = 1,
                                         .comm = 1,
                                         .comm_exec = 1,
                                         .watermark = 1,
                                         .wakeup_watermark = 1};
    int event = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    void *buffer = event < 0 ? MAP_FAILED
                             : mmap(NULL, PAGE + BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);

    if (buffer == MAP_FAILED) {
        io_close(&event);
        return;
    }
    *VEC_PUSH(gate->watchers) = (struct watcher){.gate = gate, .cpu = cpu, .event = event, .buffer = buffer};
}

static int start_watchers(struct gate *gate)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    int err = 0;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    /* Signals are for the main thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    VEC_EACH (watcher, gate->watchers) {
        err = err ?: pthread_create(&watcher->thread, &attributes, watcher_main, watcher);
        watcher->runs = !err;
    }
    VEC_EACH (watcher, gate->watchers)
        if (watcher->runs)
            sem_wait(&gate->started);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return err;
}

static void end_watchers(struct gate *gate)
{
    eventfd_write(gate->end, 1);
    VEC_EACH (watcher, gate->watchers) {
        if (watcher->runs)
            pthread_join(watcher->thread, NULL);
        munmap(watcher->buffer, PAGE + BUFFER_BYTES);
        io_close(&watcher->event);
    }
    VEC_FREE(gate->watchers);
    io_close(&gate->end);
}

struct gate *gate_open(gate_filter *wanted, void *context)
{
    struct gate *gate = alloc_zeroed(1, sizeof *gate);

    *gate = (struct gate){.wanted = wanted,
                          .context = context,
                          .context_lock = PTHREAD_RWLOCK_INITIALIZER,
                          .pending_lock = PTHREAD_MUTEX_INITIALIZER,
                          .end = eventfd(0, EFD_CLOEXEC),
                          .queue = {-1, -1},
                          .owners = 1};
    sem_init(&gate->started, 0, 0);
    for (int cpu = 0; gate->end >= 0 && cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
        watch_cpu(gate, cpu);
    int err =
        !gate->watchers.count || pipe2(gate->queue, O_CLOEXEC | O_NONBLOCK) ? errno : start_watchers(gate);
    if (!err)
        return gate;
    gate_close(gate);
    errno = err;
    return NULL;
}

void gate_close(struct gate *gate)
{
    pid_t pid;

    if (!gate)
        return;
    pthread_rwlock_wrlock(&gate->context_lock);
    gate->closed = true;
    pthread_rwlock_unlock(&gate->context_lock);
    end_watchers(gate);
    for (struct hold *hold; (hold = gate_take(gate, &pid));)
        gate_release(hold);
    gate_unref(gate);
}

int gate_fd(const struct gate *gate)
{
    return gate->queue[0];
}

struct hold *gate_take(struct gate *gate, pid_t *pid)
{
    struct hold *hold = NULL;

    if (read(gate->queue[0], &hold, sizeof hold) != sizeof hold)
        return NULL;
    set_pending(gate, hold, false);
    *pid = hold->pid;
    return hold;
}

void gate_hold_again(struct hold *hold)
{
    hold->again = true;
}

void gate_release(struct hold *hold)
{
    sem_post(&hold->released);
    hold_unref(hold);
}
