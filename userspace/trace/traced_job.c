/* A job's life on this host: from its first process to its finished files. */
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "trace/state.h"

static bool is_filtered(const struct variables *variables)
{
    return variables->threshold > 0 || memchr(variables->ignored, 1, sizeof variables->ignored);
}

static struct traced_job *create(struct tracer *tracer, struct rank *rank)
{
    struct traced_job *home = alloc_zeroed(1, sizeof *home);
    struct process *process = &rank->tracee.process;
    const struct library *library = rank->library.library;
    struct job *job = home->job = job_new();

    variables_read(&home->variables, tracer->settings, process);
    home->launcher_key = alloc_string(rank->identity.key);
    job->key = rank->identity.is_spawned ? alloc_printf("%s:spawned:%d", rank->identity.key, process->pid)
                                         : alloc_string(rank->identity.key);
    job->name = process_title(process);
    job->library = alloc_string(*library->learned.version ? library->learned.version : rank->library.path);
    job->world_size = MAX(rank->identity.size, 0);
    job->flags = (is_filtered(&home->variables) ? JOB_FILTERED : 0) |
                 (tracer->settings->summary_only ? JOB_SUMMARY_ONLY : 0);
    home->modules = (struct modules){.job = job, .symbolizer = symbolizer_open(job, process)};
    home->files = (struct outputs){.job = job,
                                   .settings = tracer->settings,
                                   .variables = &home->variables,
                                   .owner = process->owner,
                                   .in_container = !process_shares_our_files(process)};
    outputs_init(&home->files);
    home->sink = &home->files.sink;
    EACH_ADDON(addon, tracer, wrap)
    home->sink = (*addon)->wrap(*addon, job, home->sink);
    *VEC_PUSH(tracer->jobs) = home;
    return home;
}

/* MPICH's launcher gives spawned jobs their parent's name. A rank's number coming again tells of the next. */
static bool belongs_to(const struct traced_job *home, const struct identity *identity)
{
    return !strcmp(home->launcher_key, identity->key) &&
           identity->is_spawned == !!home->spawned.ranges.count &&
           !rank_set_has(&home->spawned, identity->rank);
}

struct traced_job *traced_job_join(struct tracer *tracer, struct rank *rank)
{
    struct traced_job *home = NULL;

    VEC_EACH (at, tracer->jobs)
        if (belongs_to(*at, &rank->identity))
            home = *at;
    home = home ?: create(tracer, rank);
    home->ranks++;
    if (rank->identity.is_spawned)
        rank_set_add(&home->spawned, rank->identity.rank);
    return home;
}

static int64_t start_of(const struct rank *rank)
{
    int64_t since_boot_ns = rank->tracee.process.start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));

    return (int64_t)rank->channel.slot->init_ns
               ?: capture_now_ns() - clock_read_ns(CLOCK_BOOTTIME) + since_boot_ns;
}

/* Ranks that have yet to reach MPI_Init will enter it later than this one did. */
static int64_t origin_of(const struct tracer *tracer, const struct rank *first)
{
    int64_t origin_ns = start_of(first);

    VEC_EACH (at, tracer->ranks)
        if ((*at)->home == first->home && ((*at)->channel.slot->init_ns || !first->channel.slot->init_ns))
            origin_ns = MIN(origin_ns, start_of(*at));
    return origin_ns;
}

static void tell_gaps(struct job *job, const struct rank *rank)
{
    char *gaps = library_gaps(rank->library.library);

    if (gaps) {
        char *note = alloc_printf("The MPI library %s is not fully understood. Calls and times are right; "
                                  "unknown, and shown as -1, are %s.",
                                  rank->library.path, gaps);
        log_warn("%s `mpitrace-bpf doctor --verbose NAME` shows why", note);
        job_add_note(job, note);
        free(note);
    }
    if (rank->library.library->survey.refused) {
        char *note = alloc_printf("%u functions of %s cannot take a probe, and their calls are missing.",
                                  rank->library.library->survey.refused, rank->library.path);
        log_warn("%s", note);
        job_add_note(job, note);
        free(note);
    }
    free(gaps);
}

void traced_job_open(struct tracer *tracer, struct rank *rank)
{
    struct traced_job *home = rank->home;
    struct job *job = home->job;
    struct job_clock_pair now = {capture_now_ns(), clock_read_ns(CLOCK_REALTIME)};
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    uint32_t index = job_intern_host(job, host);
    *VEC_PUSH(job->hosts.at[index].clock) = now;
    job_touch(job, &job->hosts.at[index].revision);
    job->origin_ns = origin_of(tracer, rank);
    job->origin_unix_ns = job->origin_ns + now.unix_ns - now.event_ns;
    EACH_ADDON(addon, tracer, shift_origin)
    {
        int64_t shift_ns = (*addon)->shift_origin(*addon, job);
        job->origin_ns += shift_ns;
        job->origin_unix_ns += shift_ns;
    }
    job_touch(job, &job->head_revision);
    home->is_open = true;
    home->files.is_first = !tracer->jobs_opened++;
    if (tracer->settings->no_files)
        return;
    tell_gaps(job, rank);
    outputs_open(&home->files, &rank->tracee.process);
    if (home->files.folder.path)
        log_info("tracing %s on %s, into %s", job->name, job->library, home->files.folder.path);
}

void traced_job_leave(struct tracer *tracer, struct traced_job *home)
{
    struct job *job = home->job;

    if (--home->ranks)
        return;
    for (size_t i = 0; i < tracer->jobs.count; i++)
        if (tracer->jobs.at[i] == home)
            tracer->jobs.at[i] = tracer->jobs.at[--tracer->jobs.count];
    if (home->lost_tallies) {
        char *note =
            alloc_printf("The kernel's tables were full %llu times, so the totals and pairs are too low.",
                         (unsigned long long)home->lost_tallies);
        job_add_note(job, note);
        log_warn("%s", note);
        free(note);
    }
    symbolizer_close(home->modules.symbolizer);
    job->flags |= JOB_COMPLETE;
    job_touch(job, &job->head_revision);
    home->sink->close(home->sink);
    if (home->is_open && !tracer->settings->no_files)
        closing_tell(tracer, home);
    EACH_ADDON(addon, tracer, finish)
    (*addon)->finish(*addon, &home->files);
    tracer->failed |= home->files.failed;
    capture_sweep(tracer->capture);
    outputs_free(&home->files);
    modules_free(&home->modules);
    tallies_free(&home->tallies);
    variables_free(&home->variables);
    rank_set_free(&home->spawned);
    free(home->launcher_key);
    job_free(job);
    free(home);
}

struct reading {
    struct rank *by_slot[MAX_SLOTS];
};

static void read_pair(void *context, const struct pair_key *key, const struct pair_tally *tally)
{
    struct rank *rank = ((struct reading *)context)->by_slot[key->slot % MAX_SLOTS];

    if (rank)
        tallies_add_pair(&rank->home->tallies, &rank->resolver, key, tally);
}

static void read_total(void *context, const struct total_key *key, const struct total_tally *tally)
{
    struct rank *rank = ((struct reading *)context)->by_slot[key->slot % MAX_SLOTS];

    if (rank)
        tallies_add_total(&rank->home->tallies, &rank->resolver, key, tally);
}

void traced_jobs_read_tallies(struct tracer *tracer)
{
    struct reading reading = {0};
    bool any = false;

    VEC_EACH (at, tracer->ranks) {
        const struct slot *slot = (*at)->channel.slot;
        if ((*at)->tracee.rank < 0 || !(slot->mode & MODE_TALLY || slot->lost_rows))
            continue;
        reading.by_slot[slot->index] = *at;
        if (slot->mode & MODE_TALLY)
            (*at)->resolver.counts[COUNT_CALLS] = (*at)->resolver.further_rows = 0;
        any = true;
    }
    if (!any)
        return;
    capture_each_pair(tracer->capture, read_pair, &reading);
    capture_each_total(tracer->capture, read_total, &reading);
    VEC_EACH (at, tracer->jobs)
        tallies_commit(&(*at)->tallies, (*at)->job);
}
