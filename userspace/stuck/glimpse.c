#include "stuck/glimpse.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"

#define PAGE 4096
#define RING_BYTES (PAGE + (128 << 10))
#define SAMPLE_AFTER_NS 20000
#define RETRY_US 1000

/* In the order in which perf writes them. */
static const struct {
    int perf, dwarf;
} sampled[] = {{PERF_REG_X86_BX, GLIMPSE_RBX},      {PERF_REG_X86_BP, GLIMPSE_RBP},
               {PERF_REG_X86_SP, GLIMPSE_RSP},      {PERF_REG_X86_IP, GLIMPSE_RIP},
               {PERF_REG_X86_R12, GLIMPSE_R12},     {PERF_REG_X86_R13, GLIMPSE_R12 + 1},
               {PERF_REG_X86_R14, GLIMPSE_R12 + 2}, {PERF_REG_X86_R15, GLIMPSE_R12 + 3}};

struct sample {
    struct perf_event_header header;
    uint64_t abi, registers[COUNT_OF(sampled)], room;
    char stack[GLIMPSE_STACK_BYTES];
    uint64_t stack_bytes;
};

struct sampler {
    bool tried;
    int fd;
    struct perf_event_mmap_page *ring;
};

static char *read_thread_file(const struct process *process, pid_t tid, const char *name)
{
    char path[64];

    snprintf(path, sizeof path, "task/%d/%s", tid, name);
    return io_read_file(process->dir_fd, path, 4096, NULL);
}

bool glimpse_activity(const struct process *process, pid_t tid, struct thread_activity *activity)
{
    char *stat = read_thread_file(process, tid, "stat");
    char *schedule = read_thread_file(process, tid, "schedstat");
    const char *fields = stat ? strrchr(stat, ')') : NULL;
    uint64_t minor = 0, major = 0;

    *activity = (struct thread_activity){0};
    bool known = fields && sscanf(fields, ") %c %*s %*s %*s %*s %*s %*s %" SCNu64 " %*s %" SCNu64,
                                  &activity->state, &minor, &major) == 3;
    activity->faults = minor + major;
    if (schedule)
        sscanf(schedule, "%" SCNu64 " %*s %" SCNu64, &activity->run_ns, &activity->turns);
    free(stat);
    free(schedule);
    return known;
}

/* The event switches itself off at its first hit, so that it costs the thread one interrupt. */
static int open_once(struct perf_event_attr *event, pid_t tid)
{
    event->size = sizeof *event;
    event->disabled = true;
    int fd = (int)syscall(SYS_perf_event_open, event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int glimpse_watch(pid_t tid, uint64_t address)
{
    struct perf_event_attr event = {.type = PERF_TYPE_BREAKPOINT,
                                    .bp_type = HW_BREAKPOINT_X,
                                    .bp_addr = address,
                                    .bp_len = sizeof(long),
                                    .sample_period = 1,
                                    .pinned = true,
                                    .exclude_kernel = true};
    int fd = open_once(&event, tid);

    if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_REFRESH, 1)) {
        close(fd);
        return -EIO;
    }
    return fd;
}

bool glimpse_reached(int watch)
{
    uint64_t hits;

    return read(watch, &hits, sizeof hits) != sizeof hits || hits;
}

static void start_sampler(struct sampler *sampler, pid_t tid)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = SAMPLE_AFTER_NS,
                                    .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                    .sample_stack_user = GLIMPSE_STACK_BYTES};

    for (size_t i = 0; i < COUNT_OF(sampled); i++)
        event.sample_regs_user |= 1ULL << sampled[i].perf;
    sampler->tried = true;
    sampler->fd = open_once(&event, tid);
    if (sampler->fd < 0) {
        log_debug("cannot sample thread %d: %s", tid, strerror(-sampler->fd));
        return;
    }
    void *ring = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, sampler->fd, 0);
    sampler->ring = ring == MAP_FAILED ? NULL : ring;
    ioctl(sampler->fd, PERF_EVENT_IOC_REFRESH, 1);
}

static void stop_sampler(struct sampler *sampler)
{
    if (sampler->ring)
        munmap(sampler->ring, RING_BYTES);
    if (sampler->tried)
        io_close(&sampler->fd);
    sampler->ring = NULL;
}

static void set_register(struct glimpse *glimpse, int number, uint64_t value)
{
    glimpse->registers.value[number] = value;
    glimpse->registers.known |= 1u << number;
}

static bool take_sample(struct glimpse *glimpse, const struct sampler *sampler)
{
    uint64_t end = sampler->ring ? __atomic_load_n(&sampler->ring->data_head, __ATOMIC_ACQUIRE) : 0;

    for (uint64_t at = 0; at + sizeof(struct sample) <= end;) {
        const struct sample *sample = (const void *)((const char *)sampler->ring + PAGE + at);
        at += sample->header.size;
        if (sample->header.type != PERF_RECORD_SAMPLE || sample->header.size != sizeof *sample)
            continue;
        for (size_t i = 0; i < COUNT_OF(sampled); i++)
            set_register(glimpse, sampled[i].dwarf, sample->registers[i]);
        glimpse->stack_bytes = sample->stack_bytes;
        memcpy(glimpse->stack, sample->stack, sample->stack_bytes);
        return true;
    }
    return false;
}

/* The file ends in the stack pointer and the program counter, or says "running". */
static bool read_resting_place(const struct glimpse *glimpse, uint64_t *rsp, uint64_t *rip)
{
    char *text = read_thread_file(glimpse->process, glimpse->tid, "syscall"), *rest = text;
    int words = 0;

    for (const char *word; (word = strsep(&rest, " ")); words++) {
        *rsp = *rip;
        *rip = strtoull(word, NULL, 16);
    }
    free(text);
    return words >= 3 && *rsp;
}

static bool take_resting(struct glimpse *glimpse)
{
    struct thread_activity before, after;
    uint64_t rsp = 0, rip = 0;

    if (!glimpse_activity(glimpse->process, glimpse->tid, &before) || before.state == 'R' ||
        !read_resting_place(glimpse, &rsp, &rip))
        return false;
    ssize_t bytes = pread(glimpse->memory, glimpse->stack, GLIMPSE_STACK_BYTES, (off_t)rsp);
    if (bytes <= 0 || !glimpse_activity(glimpse->process, glimpse->tid, &after) || after.state == 'R' ||
        after.turns != before.turns)
        return false;
    set_register(glimpse, GLIMPSE_RSP, rsp);
    set_register(glimpse, GLIMPSE_RIP, rip);
    glimpse->stack_bytes = (size_t)bytes;
    glimpse->asleep = true;
    return true;
}

/* False while it is worth another try. */
static bool try_to_take(struct glimpse *glimpse, struct sampler *sampler)
{
    struct thread_activity activity;

    if (glimpse->registers.known || take_sample(glimpse, sampler) || take_resting(glimpse)) {
        stop_sampler(sampler);
        return true;
    }
    if (!sampler->tried)
        start_sampler(sampler, glimpse->tid);
    return !glimpse_activity(glimpse->process, glimpse->tid, &activity) || activity.state == 'Z';
}

void glimpse_take(struct glimpse *const *glimpses, size_t count, int64_t timeout_ns)
{
    struct sampler *samplers = alloc_zeroed(count, sizeof *samplers);
    int64_t end_ns = 0;

    for (size_t i = 0; i < count; i++) {
        glimpses[i]->stack = alloc_resize(glimpses[i]->stack, GLIMPSE_STACK_BYTES, 1);
        glimpses[i]->stack_bytes = 0;
        glimpses[i]->registers.known = 0;
        glimpses[i]->asleep = false;
    }
    for (;; usleep(RETRY_US)) {
        bool late = end_ns && clock_now_ns() > end_ns;
        size_t done = 0;
        for (size_t i = 0; i < count; i++)
            done += try_to_take(glimpses[i], &samplers[i]);
        if (done == count || late)
            break;
        /* From now: the first perf event of a host takes tens of milliseconds to open. */
        end_ns = end_ns ? end_ns : clock_now_ns() + timeout_ns;
    }
    for (size_t i = 0; i < count; i++)
        stop_sampler(&samplers[i]);
    free(samplers);
}
