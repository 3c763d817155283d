#include "stuck/callers.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "bpf/callers.h"
#include "callers.skel.h"

#define MOST_MAPS_BYTES (64 << 20)

/* Loaded at the first need, since most jobs have never had a probe. NULL if the kernel refuses it. */
static struct callers_bpf *programs(void)
{
    static struct callers_bpf *loaded;
    static bool tried;

    if (!tried) {
        libbpf_set_print(NULL);
        loaded = callers_bpf__open_and_load();
        if (!loaded)
            log_debug("cannot read callers from behind return probes: %s", strerror(errno));
    }
    tried = true;
    return loaded;
}

static bool had_probes(const struct process *process)
{
    char *maps = io_read_file(process->dir_fd, "maps", MOST_MAPS_BYTES, NULL);
    bool had = maps && strstr(maps, "[uprobes]\n");

    free(maps);
    return had;
}

static bool read_callers(pid_t tid, struct hidden_callers *callers)
{
    union bpf_iter_link_info which = {.task.tid = (uint32_t)tid};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof which);
    int link = programs() ? bpf_link_create(bpf_program__fd(programs()->progs.read_callers), 0,
                                            BPF_TRACE_ITER, &options)
                          : -1;
    int fd = link < 0 ? -1 : bpf_iter_create(link);
    struct hidden_callers found[2];
    /* An older kernel ignores the choice of a thread, and answers for all. */
    bool one = fd >= 0 && read(fd, found, sizeof found) == sizeof *found;

    if (one)
        *callers = *found;
    io_close(&fd);
    io_close(&link);
    return one;
}

static void put_back(struct glimpse *glimpse, const struct hidden_callers *callers)
{
    for (size_t i = 0; i < MOST_HIDDEN_CALLERS && callers->list[i].slot; i++) {
        uint64_t at = callers->list[i].slot - glimpse->registers.value[GLIMPSE_RSP];
        if (at < glimpse->stack_bytes && glimpse->stack_bytes - at >= sizeof(uint64_t) &&
            !memcmp(glimpse->stack + at, &callers->trampoline, sizeof(uint64_t)))
            memcpy(glimpse->stack + at, &callers->list[i].address, sizeof(uint64_t));
    }
}

void callers_glimpse(struct glimpse *const *glimpses, size_t count, int64_t timeout_ns)
{
    struct hidden_callers *before = alloc_zeroed(count + 1, sizeof *before), after;
    bool probed = false;

    for (size_t i = 0; i < count; i++) {
        if (!i || glimpses[i]->process != glimpses[i - 1]->process)
            probed = had_probes(glimpses[i]->process);
        if (probed)
            read_callers(glimpses[i]->tid, &before[i]);
    }
    glimpse_take(glimpses, count, timeout_ns);
    /* If they have changed, the glimpse may be of another call. */
    for (size_t i = 0; i < count; i++)
        if (before[i].list->slot && read_callers(glimpses[i]->tid, &after) &&
            !memcmp(&before[i], &after, sizeof after))
            put_back(glimpses[i], &after);
    free(before);
}
