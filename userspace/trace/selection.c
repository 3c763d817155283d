#include "trace/selection.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "target/identity.h"

#define MOST_ANCESTORS 64

void selection_init(struct selection *selection, const struct settings *settings)
{
    uint64_t number = (uint64_t)getpid();

    *selection =
        (struct selection){.settings = settings,
                           .start_ticks = clock_read_ns(CLOCK_BOOTTIME) / (NS_PER_S / sysconf(_SC_CLK_TCK))};
    (void)!getrandom(&number, sizeof number, 0);
    snprintf(selection->mark, sizeof selection->mark, "%016" PRIx64, number);
}

/* Of the tracer or its command. A starting rank is not held yet, so the walk ends at what is older than both.
 */
static bool descends_from(const struct selection *selection, const struct process *process, pid_t ancestor)
{
    if (ancestor <= 0)
        return false;
    pid_t pid = process->pid == ancestor ? ancestor : process->parent;
    struct process parent;

    for (int depth = 0; pid > 1 && pid != ancestor && depth < MOST_ANCESTORS && !process_open(&parent, pid);
         depth++) {
        pid = parent.start_ticks < selection->start_ticks ? 0 : parent.parent;
        process_close(&parent);
    }
    return pid == ancestor;
}

static bool has_variable(struct process *process, const char *name, const char *value, bool hopeful)
{
    const char *found = process_getenv(process, name);

    return found ? !strcmp(found, value) : hopeful && !process->environment_bytes;
}

static bool has_assignment(struct process *process, const char *assignment, bool hopeful)
{
    size_t length = strcspn(assignment, "=");
    char *name = alloc_printf("%.*s", (int)length, assignment);
    bool has = has_variable(process, name, assignment + length + (assignment[length] != '\0'), hopeful);

    free(name);
    return has;
}

bool selection_has_pid(const struct selection *selection, const struct process *process)
{
    VEC_EACH (pid, selection->settings->pids)
        if (*pid == process->pid)
            return process->start_ticks <= selection->start_ticks;
    return false;
}

static bool is_named(const struct selection *selection, struct process *process)
{
    const struct settings *settings = selection->settings;

    if (settings->command)
        return has_variable(process, SELECTION_MARK, selection->mark, false) ||
               descends_from(selection, process, selection->command);
    if (selection_has_pid(selection, process))
        return true;
    return settings->name ? process_is_called(process, settings->name) : !settings->pids.count;
}

bool selection_has(const struct selection *selection, struct process *process, bool hopeful)
{
    const struct settings *settings = selection->settings;
    struct identity identity;

    if (!is_named(selection, process) ||
        (settings->environment && !has_assignment(process, settings->environment, hopeful)))
        return false;
    /* Our own helpers run copies of users' programs. */
    if (!descends_from(selection, process, selection->command) && descends_from(selection, process, getpid()))
        return false;
    if (process_getenv(process, "MPITRACE_BPF_CALIBRATION"))
        return false;
    if (!settings->ranks.ranges.count)
        return true;
    identity_read(&identity, process);
    return identity.rank < 0 || rank_set_has(&settings->ranks, identity.rank);
}

bool selection_points_at(const struct selection *selection, struct process *process)
{
    const struct settings *settings = selection->settings;
    struct identity identity;

    identity_read(&identity, process);
    return settings->name || settings->pids.count || settings->command || identity.rank >= 0;
}
