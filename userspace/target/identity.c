#include "target/identity.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/units.h"
#include "event/job.h"

#define MAX_WRAPPERS 16

static int32_t first_number(struct process *process, const char *const *names)
{
    for (int64_t value; *names; names++) {
        const char *text = process_getenv(process, *names);
        if (text && units_parse_integer(text, 0, JOB_MAX_RANKS - 1, &value))
            return (int32_t)value;
    }
    return -1;
}

static const char *option_value(const char *arguments, size_t bytes, const char *option)
{
    for (const char *at = arguments; at < arguments + bytes; at += strlen(at) + 1)
        if (!strcmp(at, option) && at + strlen(at) + 1 < arguments + bytes)
            return at + strlen(at) + 1;
    return NULL;
}

/* MPICH's launcher names the job only on the command line of its proxy, which is an ancestor of each rank. */
static bool hydra_key(pid_t pid, char *key, size_t size)
{
    bool found = false;
    struct process ancestor;

    for (int depth = 0; !found && depth < MAX_WRAPPERS && !process_open(&ancestor, pid); depth++) {
        size_t bytes = 0;
        char *arguments = process_arguments(&ancestor, &bytes);
        const char *port = arguments ? option_value(arguments, bytes, "--control-port") : NULL;
        const char *group = port ? option_value(arguments, bytes, "--pgid") : NULL;
        if (port)
            snprintf(key, size, "hydra:%.100s:%.10s", port, group ? group : "0");
        found = port != NULL;
        pid = ancestor.parent;
        free(arguments);
        process_close(&ancestor);
    }
    return found;
}

static void launcher_key(struct process *process, bool launched, char *key, size_t size)
{
    const char *pmix = process_getenv(process, "PMIX_NAMESPACE");
    const char *intel = process_getenv(process, "I_MPI_HYDRA_UUID");
    const char *slurm_job = process_getenv(process, "SLURM_JOB_ID");
    const char *slurm_step = process_getenv(process, "SLURM_STEP_ID");
    char host[65] = "";

    gethostname(host, sizeof host - 1);
    if (!launched)
        snprintf(key, size, "alone:%s:%d:%lld", host, process->pid, (long long)process->start_ticks);
    else if (pmix)
        snprintf(key, size, "pmix:%.150s", pmix);
    else if (intel)
        snprintf(key, size, "intel:%.150s", intel);
    else if (hydra_key(process->parent, key, size))
        return;
    else if (slurm_job && slurm_step)
        snprintf(key, size, "slurm:%.20s.%.20s", slurm_job, slurm_step);
    else
        snprintf(key, size, "parent:%s:%d", host, process->parent);
}

void identity_read(struct identity *identity, struct process *process)
{
    static const char *const ranks[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PMI_ID", NULL};
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", NULL};

    identity->rank = first_number(process, ranks);
    identity->size = identity->rank < 0 ? -1 : first_number(process, sizes);
    /* With the uid in it, nobody can join another user's job by copying its variables. */
    int used = snprintf(identity->key, sizeof identity->key, "%u:", process->owner.uid);
    identity->is_spawned = identity->rank >= 0 && process_getenv(process, "PMI_SPAWNED");
    launcher_key(process, identity->rank >= 0, identity->key + used, sizeof identity->key - (size_t)used);
}
