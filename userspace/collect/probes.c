#include "collect/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "collect/features.h"

#define UPROBE_PMU "/sys/bus/event_source/devices/uprobe/type"
#define RETURN_FLAG 1 /* for both kinds of attachment */
/* A detach mostly waits for RCU grace periods, and those that wait together share them. */
#define MOST_CLOSERS 64
#define CLOSER_STACK_BYTES (256 << 10)

/* The part of union bpf_attr that BPF_LINK_CREATE reads, which the build's kernel headers may predate. */
struct multi_link_attributes {
    uint32_t program, target, attach_type, link_flags;
    uint64_t path, offsets, counter_offsets, cookies;
    uint32_t count, flags, pid, padding;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t idle;
    VEC(int) waiting;
    size_t unfinished, threads;
} closing = {.lock = PTHREAD_MUTEX_INITIALIZER, .idle = PTHREAD_COND_INITIALIZER};

int probes_prepare(struct bpf_program *program)
{
    if (!features_use_multi())
        return 0;
    return bpf_program__set_expected_attach_type(program, (enum bpf_attach_type)PROBES_MULTI_ATTACH_TYPE);
}

int probes_link_multi(const struct probe_request *request, const char *path)
{
    uint64_t *offsets = alloc_zeroed(2 * request->count, sizeof *offsets),
             *cookies = offsets + request->count;
    struct multi_link_attributes attributes = {.program = (uint32_t)request->program,
                                               .attach_type = PROBES_MULTI_ATTACH_TYPE,
                                               .path = (uintptr_t)path,
                                               .offsets = (uintptr_t)offsets,
                                               .cookies = (uintptr_t)cookies,
                                               .count = (uint32_t)request->count,
                                               .flags = request->at_return ? RETURN_FLAG : 0,
                                               .pid = (uint32_t)request->pid};

    for (size_t i = 0; i < request->count; i++) {
        offsets[i] = request->points[i].offset;
        cookies[i] = request->points[i].cookie;
    }
    int link = request->pid ? (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof attributes) : -1;
    if (link < 0)
        link = request->pid ? -errno : -EINVAL;
    free(offsets);
    return link;
}

int probes_open_event(const char *path, uint64_t offset, pid_t pid, bool at_return)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .config = at_return ? RETURN_FLAG : 0,
                                         .uprobe_path = (uintptr_t)path,
                                         .probe_offset = offset};

    if (pid <= 0)
        return -EINVAL;
    char *type = io_read_file(AT_FDCWD, UPROBE_PMU, 32, NULL);
    if (!type)
        return -errno;
    attributes.type = (uint32_t)strtoul(type, NULL, 10);
    free(type);
    /* The event is one thread's, but the kernel runs its program for all that share that thread's memory. */
    int event = (int)syscall(SYS_perf_event_open, &attributes, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return event < 0 ? -errno : event;
}

static int link_event(const struct probe_request *request, const char *path, const struct probe_point *point)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = point->cookie);
    int event = probes_open_event(path, point->offset, request->pid, request->at_return);

    if (event < 0)
        return event;
    int link = bpf_link_create(request->program, event, BPF_PERF_EVENT, &options);
    close(event); /* the link holds it */
    return link;
}

static bool allow_more_files(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) || files.rlim_cur == files.rlim_max)
        return false;
    files.rlim_cur = files.rlim_max;
    return !setrlimit(RLIMIT_NOFILE, &files);
}

int probes_attach(struct probes *probes, const struct probe_request *request)
{
    bool multi = features_use_multi();
    size_t links = multi && request->count ? 1 : request->count;
    struct probes made = {0};
    char path[32];

    if (request->pid <= 0)
        return -EINVAL;
    snprintf(path, sizeof path, "/proc/self/fd/%d", request->file);
    while (made.links.count < links) {
        int link = multi ? probes_link_multi(request, path)
                         : link_event(request, path, &request->points[made.links.count]);

        if (link >= 0) {
            *VEC_PUSH(made.links) = link;
        } else if (link != -EMFILE || !allow_more_files()) {
            probes_close_async(&made);
            return link;
        }
    }
    for (size_t i = 0; i < made.links.count; i++)
        *VEC_PUSH(probes->links) = made.links.at[i];
    VEC_FREE(made.links);
    return 0;
}

/* Called, and returns, with the lock held. */
static void close_waiting(void)
{
    while (closing.waiting.count) {
        int link = closing.waiting.at[--closing.waiting.count];

        pthread_mutex_unlock(&closing.lock);
        close(link);
        pthread_mutex_lock(&closing.lock);
        closing.unfinished--;
    }
    VEC_FREE(closing.waiting);
    pthread_cond_broadcast(&closing.idle);
}

static void *closer_main(void *unused)
{
    pthread_mutex_lock(&closing.lock);
    close_waiting();
    closing.threads--;
    pthread_mutex_unlock(&closing.lock);
    return unused;
}

static bool start_closer(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, CLOSER_STACK_BYTES);
    /* Signals are for the main thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int err = pthread_create(&thread, &attributes, closer_main, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !err;
}

void probes_close_async(struct probes *probes)
{
    pthread_mutex_lock(&closing.lock);
    for (size_t i = 0; i < probes->links.count; i++)
        *VEC_PUSH(closing.waiting) = probes->links.at[i];
    closing.unfinished += probes->links.count;
    while (closing.threads < closing.unfinished && closing.threads < MOST_CLOSERS && start_closer())
        closing.threads++;
    if (!closing.threads)
        close_waiting();
    pthread_mutex_unlock(&closing.lock);
    VEC_FREE(probes->links);
}

size_t probes_closing(void)
{
    pthread_mutex_lock(&closing.lock);
    size_t count = closing.unfinished;
    pthread_mutex_unlock(&closing.lock);
    return count;
}

void probes_wait(void)
{
    pthread_mutex_lock(&closing.lock);
    while (closing.unfinished)
        pthread_cond_wait(&closing.idle, &closing.lock);
    pthread_mutex_unlock(&closing.lock);
}
