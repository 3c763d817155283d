#include "trace/discovery.h"

#include <errno.h>

#include "base/log.h"
#include "base/units.h"

struct candidate {
    struct process process;
    struct library_use library;
};

struct scan {
    struct tracer *tracer;
    const struct selection *selection;
    VEC(struct candidate) found;
    pid_t without_mpi;
    size_t count_without_mpi;
};

static bool is_traced(const struct tracer *tracer, const struct process *process)
{
    VEC_EACH (at, tracer->ranks) {
        const struct process *known = &(*at)->tracee.process;
        if (known->pid == process->pid && known->start_ticks == process->start_ticks &&
            (*at)->channel.slot->tgid)
            return true;
    }
    return false;
}

static bool worth_a_look(const struct scan *scan, struct process *process, const struct maps *maps)
{
    VEC_EACH (mapping, maps->list)
        if (maps_names_mpi(mapping_name(mapping)))
            return true;
    return selection_points_at(scan->selection, process);
}

static void tell_secure(const struct process *process, const struct maps *maps)
{
    static int64_t told_ticks = -1; /* without a gate, each scan comes by again */
    bool has_mpi = false;

    VEC_EACH (mapping, maps->list)
        has_mpi |= maps_names_mpi(mapping_name(mapping));
    if (!has_mpi || process->start_ticks <= told_ticks)
        return;
    told_ticks = process->start_ticks;
    log_warn("leaving process %d alone: it is setuid, or otherwise not its owner's to inspect", process->pid);
}

static void visit(void *context, pid_t pid)
{
    struct scan *scan = context;
    struct candidate candidate;
    struct maps maps = {0};

    if (process_open(&candidate.process, pid))
        return;
    int err = is_traced(scan->tracer, &candidate.process) ||
                      !selection_has(scan->selection, &candidate.process, false) ||
                      maps_read(&maps, &candidate.process) || !worth_a_look(scan, &candidate.process, &maps)
                  ? -ESRCH
                  : 0;
    if (!err && candidate.process.secure) {
        tell_secure(&candidate.process, &maps);
        err = -EPERM;
    }
    err = err ?: library_find(&candidate.library, &candidate.process, &maps, &scan->tracer->patience);
    maps_free(&maps);
    if (err == -ENOENT && !scan->count_without_mpi++)
        scan->without_mpi = pid;
    if (err)
        process_close(&candidate.process);
    else
        *VEC_PUSH(scan->found) = candidate;
}

/* How many ranks the launcher has put on this host. */
static size_t local_ranks(struct process *process)
{
    const char *text =
        process_getenv(process, "OMPI_COMM_WORLD_LOCAL_SIZE") ?: process_getenv(process, "MPI_LOCALNRANKS");
    int64_t count = 0;

    return text && units_parse_integer(text, 1, MAX_SLOTS, &count) ? (size_t)count : 0;
}

/* Older first, so that a rank claims its number before a child that it forked. */
static int by_age(const void *a, const void *b)
{
    const struct process *left = a, *right = b;

    return left->start_ticks != right->start_ticks ? (left->start_ticks > right->start_ticks ? 1 : -1)
                                                   : left->pid - right->pid;
}

static void start_all(struct scan *scan)
{
    struct tracer *tracer = scan->tracer;
    size_t before = tracer->ranks.count;

    if (scan->found.count)
        qsort(scan->found.at, scan->found.count, sizeof *scan->found.at, by_age);
    VEC_EACH (candidate, scan->found) {
        size_t expected = tracer->settings->ranks.ranges.count || tracer->settings->pids.count
                              ? 0
                              : local_ranks(&candidate->process);
        library_learn(&candidate->library, &candidate->process, &tracer->patience);
        rank_start(tracer, &candidate->process, &candidate->library,
                   expected > before + scan->found.count ? expected : before + scan->found.count);
    }
    VEC_EACH (at, tracer->ranks)
        rank_identify_running(*at);
    VEC_FREE(scan->found);
}

static bool pids_exist(const struct settings *settings)
{
    struct process process;

    VEC_EACH (pid, settings->pids) {
        if (process_open(&process, *pid)) {
            log_error("there is no process %d. `mpitrace-bpf attach NAME` finds processes by name, and waits "
                      "for them",
                      *pid);
            return false;
        }
        process_close(&process);
    }
    return true;
}

bool discovery_scan(struct tracer *tracer, const struct selection *selection, bool first)
{
    const struct settings *settings = tracer->settings;
    struct scan scan = {.tracer = tracer, .selection = selection};

    if (first && !pids_exist(settings))
        return false;
    VEC_EACH (pid, settings->pids)
        visit(&scan, *pid);
    if (settings->name || !settings->pids.count)
        process_each(visit, &scan);
    if (first && scan.count_without_mpi && (settings->pids.count || (settings->name && !scan.found.count)))
        log_warn("process %d has no MPI library (libmpi), and is traced only if it loads one. Name the "
                 "ranks, not their launcher; "
                 "MPI that is linked in needs its symbols",
                 scan.without_mpi);
    start_all(&scan);
    return true;
}

void discovery_consider(struct tracer *tracer, const struct selection *selection, pid_t pid)
{
    struct scan scan = {.tracer = tracer, .selection = selection};

    visit(&scan, pid);
    if (scan.found.count)
        start_all(&scan);
}
