#include "stuck/stuck_after.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/stall.h"
#include "base/units.h"
#include "stuck/traced.h"

#define OPTION_STUCK_AFTER 0x5701

struct watched_job {
    const struct job *job;
    size_t ranks; /* that are traced now */
    int listener;
    int64_t seen_ns, reported_ns; /* a report covers the calls that were entered before it */
    pid_t reporter;
    int64_t calls, polls; /* sums of traced_counts, as last seen */
    int64_t moved_ns;     /* when calls last grew */
};

static int64_t stuck_after_ns;
static VEC(struct watched_job) watched;

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    if (key != OPTION_STUCK_AFTER)
        return ARGP_ERR_UNKNOWN;
    if (!units_parse_duration(text, &stuck_after_ns) || stuck_after_ns <= 0)
        argp_error(state, "--stuck-after takes a time, such as 30 or 5m");
    return 0;
}

static const struct argp_option options[] = {{"stuck-after", OPTION_STUCK_AFTER, "S", 0,
                                              "When an MPI call lasts S seconds, print what 'stuck' prints",
                                              0},
                                             {0}};

const struct argp stuck_after_argp = {.options = options, .parser = parse_option};

static struct watched_job *entry_of(const struct job *job)
{
    for (size_t i = 0; i < watched.count; i++)
        if (watched.at[i].job == job)
            return &watched.at[i];
    return NULL;
}

static void begin(struct addon *addon, struct tracee *tracee)
{
    struct watched_job *entry = entry_of(tracee->job);

    (void)addon;
    if (!entry) {
        entry = VEC_PUSH(watched);
        *entry = (struct watched_job){.job = tracee->job, .listener = -1};
    }
    entry->ranks++;
}

static void end(struct addon *addon, struct tracee *tracee)
{
    struct watched_job *entry = entry_of(tracee->job);

    (void)addon;
    if (!entry || --entry->ranks)
        return;
    io_close(&entry->listener);
    /* A report that is under way takes about a second, and should not arrive after the tracer's last line. */
    stall_begin();
    if (entry->reporter)
        waitpid(entry->reporter, NULL, 0);
    stall_end();
    *entry = watched.at[--watched.count];
}

static void answer(struct watched_job *entry, struct tracee *const *tracees, size_t count)
{
    /* Of two tracers on one job, the second takes over when the first has gone. */
    if (entry->listener < 0)
        entry->listener = traced_listen(entry->job->key);
    int connection = traced_accept(entry->listener);
    struct snapshot snapshot = {0};

    if (connection < 0)
        return;
    if (count)
        tracee_refresh_counts(tracees[0]);
    for (size_t i = 0; i < count; i++)
        if (tracees[i]->job == entry->job && !snapshot_rank(&snapshot, tracees[i]->rank))
            traced_describe(tracees[i], snapshot_add_rank(&snapshot, tracees[i]->rank));
    traced_answer(connection, &snapshot);
    snapshot_free(&snapshot);
}

/* In a process of its own, so that the rings are emptied meanwhile. */
static void start_report(struct watched_job *entry, const struct tracee *tracee, int64_t now_ns)
{
    char pid[16];
    char *argv[] = {"mpitrace-bpf", "stuck", "--pid", pid, NULL};
    posix_spawnattr_t attributes;
    sigset_t none;

    snprintf(pid, sizeof pid, "%d", tracee->process.pid);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int err = posix_spawn(&entry->reporter, "/proc/self/exe", NULL, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    if (err) {
        log_warn("cannot look into the job: %s", strerror(err));
        entry->reporter = 0;
    }
    entry->reported_ns = now_ns;
}

struct oldest {
    int64_t after_ns;
    int64_t age_ns;
    bool any;
};

static void note_call(void *context, const struct tracee_call *call)
{
    struct oldest *oldest = context;

    oldest->any = true;
    if (call->row_count && call->rows->enter_ns > oldest->after_ns &&
        call->rows->exit_ns - call->rows->enter_ns > oldest->age_ns)
        oldest->age_ns = call->rows->exit_ns - call->rows->enter_ns;
}

static void check_ages(struct watched_job *entry, struct tracee *const *tracees, size_t count, int64_t now_ns)
{
    const struct tracee *silent = NULL;
    bool heard = false;

    if (entry->reporter && !waitpid(entry->reporter, NULL, WNOHANG))
        return;
    entry->reporter = 0;
    entry->seen_ns = entry->seen_ns ? entry->seen_ns : now_ns;
    for (size_t i = 0; i < count; i++) {
        struct oldest oldest = {.after_ns = entry->reported_ns};
        if (tracees[i]->job != entry->job)
            continue;
        tracee_each_call(tracees[i], note_call, &oldest);
        if (oldest.age_ns >= stuck_after_ns) {
            log_info("rank %d has been in one MPI call for %s", tracees[i]->rank,
                     units_duration((double)oldest.age_ns).text);
            start_report(entry, tracees[i], now_ns);
            return;
        }
        const struct job_rank *rank = job_rank(tracees[i]->job, tracees[i]->rank);
        heard |= oldest.any || rank->counts[COUNT_CALLS] || rank->counts[COUNT_FAILED_POLLS] || !rank->late;
        silent = tracees[i];
    }
    /* Probes see nothing of a call that was entered before they came. */
    if (silent && !heard && !entry->reported_ns && now_ns - entry->seen_ns >= stuck_after_ns) {
        log_info("the job has made no MPI call for %s",
                 units_duration((double)(now_ns - entry->seen_ns)).text);
        start_report(entry, silent, now_ns);
    }
}

struct sums {
    int64_t calls, polls;
    bool ageless; /* a call may be under way that the probes do not know of */
    struct tracee *any;
};

static struct sums sum_counts(const struct job *job, struct tracee *const *tracees, size_t count)
{
    struct sums sums = {.ageless = job->flags & JOB_ENTRY_ONLY};
    int64_t calls, polls;

    for (size_t i = 0; i < count; i++) {
        if (tracees[i]->job != job)
            continue;
        traced_counts(tracees[i], &calls, &polls);
        sums.calls += calls;
        sums.polls += polls;
        sums.ageless |= job_rank(tracees[i]->job, tracees[i]->rank)->counts[COUNT_PAUSED_NS] > 0;
        sums.any = tracees[i];
    }
    return sums;
}

/* The hangs in which no call is seen to grow old: loops of MPI_Test, and calls without a return probe. */
static void check_counts(struct watched_job *entry, struct tracee *const *tracees, size_t count,
                         int64_t now_ns)
{
    struct sums sums = sum_counts(entry->job, tracees, count);
    bool polls = sums.polls != entry->polls;
    bool due = sums.calls + sums.polls && (polls || sums.ageless) && !entry->reporter &&
               entry->reported_ns < entry->moved_ns && now_ns - entry->moved_ns >= stuck_after_ns;

    if (due) {
        tracee_refresh_counts(sums.any);
        sums = sum_counts(entry->job, tracees, count);
    }
    if (sums.calls != entry->calls || !entry->moved_ns) {
        entry->moved_ns = now_ns;
    } else if (due) {
        log_info("the job %s for %s", polls ? "polls, and has completed no MPI call" : "has made no MPI call",
                 units_duration((double)(now_ns - entry->moved_ns)).text);
        start_report(entry, sums.any, now_ns);
    }
    entry->calls = sums.calls;
    entry->polls = sums.polls;
}

static bool tick(struct addon *addon, struct tracee *const *tracees, size_t count, int64_t now_ns)
{
    (void)addon;
    for (size_t i = 0; i < watched.count; i++) {
        answer(&watched.at[i], tracees, count);
        if (!stuck_after_ns)
            continue;
        check_ages(&watched.at[i], tracees, count, now_ns);
        check_counts(&watched.at[i], tracees, count, now_ns);
    }
    return true;
}

static void close_addon(struct addon *addon)
{
    (void)addon;
    for (size_t i = 0; i < watched.count; i++)
        io_close(&watched.at[i].listener);
    VEC_FREE(watched);
}

struct addon *stuck_after_addon(void)
{
    static struct addon addon = {.begin = begin, .tick = tick, .end = end, .close = close_addon};

    return &addon;
}
