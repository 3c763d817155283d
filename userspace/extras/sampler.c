#include "extras/sampler.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/io.h"
#include "base/map.h"

#define TRIES 5

/* Adds the ids of its threads. */
static int list_threads(const struct process *process, struct map *threads)
{
    int fd = openat(process->dir_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder) {
        int err = errno == ENOENT ? -ESRCH : -errno;
        io_close(&fd);
        return err;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            map_put(threads, strtoul(entry->d_name, NULL, 10), 1);
    closedir(folder);
    return 0;
}

static int attach_thread(struct probes *probes, pid_t tid, int program, int64_t period_ns)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof attributes,
                                         .config = PERF_COUNT_SW_CPU_CLOCK,
                                         .sample_period = (uint64_t)period_ns,
                                         .inherit = 1,
                                         .inherit_thread = 1};
    int event = (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

    if (event < 0)
        return errno == ESRCH ? 0 : -errno;
    int link = bpf_link_create(program, event, BPF_PERF_EVENT, NULL);
    close(event); /* the link holds it */
    if (link >= 0)
        *VEC_PUSH(probes->links) = link;
    return link < 0 ? link : 0;
}

int sampler_attach(struct probes *probes, const struct process *process, int program, int64_t period_ns)
{
    for (int tries = 1;; tries++) {
        struct probes made = {0};
        struct map threads = {0};
        int err = list_threads(process, &threads);
        size_t before = threads.count;

        MAP_EACH (slot, &threads)
            err = err ? err : attach_thread(&made, (pid_t)slot->key, program, period_ns);
        /* Whether a thread that began meanwhile has inherited an event cannot be told, so start afresh. */
        bool settled = err || list_threads(process, &threads) || threads.count == before || tries == TRIES;
        for (size_t i = 0; i < made.links.count; i++) {
            if (settled && !err)
                *VEC_PUSH(probes->links) = made.links.at[i];
            else
                close(made.links.at[i]);
        }
        VEC_FREE(made.links);
        map_free(&threads);
        if (settled)
            return err;
    }
}
