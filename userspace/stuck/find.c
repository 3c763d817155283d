#include "stuck/find.h"

#include <string.h>

#include "base/units.h"
#include "target/maps.h"

struct search {
    const struct settings *settings;
    struct found_jobs *jobs;
    VEC(char *) keys;
};

static bool has_mpi(const struct process *process)
{
    struct maps maps;
    bool found = false;

    maps_read(&maps, process);
    for (size_t i = 0; i < maps.list.count; i++)
        found |= maps.list.at[i].executable && maps_names_mpi(mapping_name(&maps.list.at[i]));
    maps_free(&maps);
    return found;
}

static bool has_variable(struct process *process, const char *assignment)
{
    char *name = alloc_printf("%.*s", (int)strcspn(assignment, "="), assignment);
    const char *value = process_getenv(process, name), *wanted = strchr(assignment, '=');

    free(name);
    return value && (!wanted || !strcmp(value, wanted + 1));
}

static bool is_wanted(const struct settings *settings, struct process *process)
{
    bool listed = !settings->pids.count;

    for (size_t i = 0; i < settings->pids.count; i++)
        listed |= settings->pids.at[i] == process->pid;
    return listed && (!settings->name || process_is_called(process, settings->name)) &&
           (!settings->environment || has_variable(process, settings->environment));
}

static struct found_job *job_of(const struct search *search, const char *key)
{
    for (size_t i = 0; i < search->keys.count; i++)
        if (!strcmp(search->keys.at[i], key))
            return &search->jobs->list.at[i];
    return NULL;
}

static void note_job(void *context, pid_t pid)
{
    struct search *search = context;
    struct process process;
    struct identity identity;

    if (process_open(&process, pid))
        return;
    if (is_wanted(search->settings, &process)) {
        identity_read(&identity, &process);
        if (!has_mpi(&process)) {
            search->jobs->without_mpi++;
        } else if (!job_of(search, identity.key)) {
            *VEC_PUSH(search->keys) = alloc_string(identity.key);
            VEC_PUSH(search->jobs->list)->launched = 0;
        }
    }
    process_close(&process);
}

/* By the job's key and not by name, since a job may run several programs. */
static void note_rank(void *context, pid_t pid)
{
    struct found_rank rank = {0};

    if (process_open(&rank.process, pid))
        return;
    identity_read(&rank.identity, &rank.process);
    struct found_job *job = job_of(context, rank.identity.key);
    if (!job) {
        process_close(&rank.process);
        return;
    }
    if (rank.identity.rank < 0) {
        rank.identity.rank = 0;
        rank.identity.size = 1;
    }
    rank.has_mpi = has_mpi(&rank.process);
    *VEC_PUSH(job->ranks) = rank;
}

/* A wrapper script and a rank's children have its variables too. The rank is the oldest that has MPI. */
static int compare_ranks(const void *left, const void *right)
{
    const struct found_rank *a = left, *b = right;

    if (a->identity.rank != b->identity.rank)
        return a->identity.rank - b->identity.rank;
    if (a->has_mpi != b->has_mpi)
        return b->has_mpi - a->has_mpi;
    if (a->process.start_ticks != b->process.start_ticks)
        return a->process.start_ticks < b->process.start_ticks ? -1 : 1;
    return a->process.pid - b->process.pid;
}

static void settle(struct found_job *job)
{
    static const char *const counts[] = {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"};
    size_t kept = 0;
    int64_t launched;

    qsort(job->ranks.at, job->ranks.count, sizeof *job->ranks.at, compare_ranks);
    for (size_t i = 0; i < job->ranks.count; i++) {
        if (kept && job->ranks.at[kept - 1].identity.rank == job->ranks.at[i].identity.rank)
            process_close(&job->ranks.at[i].process);
        else
            job->ranks.at[kept++] = job->ranks.at[i];
    }
    job->ranks.count = kept;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const char *text = process_getenv(&job->ranks.at->process, counts[i]);
        if (text && units_parse_integer(text, 1, job->ranks.at->identity.size, &launched))
            job->launched = (int32_t)launched;
    }
}

void find_jobs(struct found_jobs *jobs, const struct settings *settings)
{
    struct search search = {.settings = settings, .jobs = jobs};
    size_t kept = 0;

    *jobs = (struct found_jobs){0};
    process_each(note_job, &search);
    if (jobs->list.count)
        process_each(note_rank, &search);
    for (size_t i = 0; i < search.keys.count; i++) {
        free(search.keys.at[i]);
        if (jobs->list.at[i].ranks.count) {
            settle(&jobs->list.at[i]);
            jobs->list.at[kept++] = jobs->list.at[i];
        }
    }
    jobs->list.count = kept;
    VEC_FREE(search.keys);
}

void found_jobs_free(struct found_jobs *jobs)
{
    for (size_t i = 0; i < jobs->list.count; i++) {
        for (size_t rank = 0; rank < jobs->list.at[i].ranks.count; rank++)
            process_close(&jobs->list.at[i].ranks.at[rank].process);
        VEC_FREE(jobs->list.at[i].ranks);
    }
    VEC_FREE(jobs->list);
}
