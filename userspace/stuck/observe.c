/*
 * Three looks. The first finds where each call returns to, and a breakpoint then counts returns. The second
 * and the third enclose the window: a thread that is in that call at both, and has not returned, is blocked.
 */
#include "stuck/observe.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "stuck/callers.h"
#include "stuck/inspector.h"
#include "stuck/traced.h"
#include "symbols/symbolizer.h"

#define GLIMPSE_TIMEOUT_NS (500 * NS_PER_MS)
#define MAX_THREADS 1024

enum {
    FIRST,
    OPENING,
    CLOSING,
    LOOKS
};

struct watch {
    int32_t tid;
    int fd;
    uint64_t way_out;
    bool reached;
    struct thread_activity before, after;
};

struct subject {
    const struct found_rank *found;
    int memory;
    VEC(struct glimpse) glimpses;
    VEC(struct watch) watches;
    struct inspection looks[LOOKS];
    bool failed;
};

struct observation {
    const struct found_job *found;
    struct subject *subjects;
    struct inspector inspector;
    struct job *sites;
    struct symbolizer *symbolizer;
    int64_t opened_ns;
    bool is_traced;
    struct snapshot traced; /* what the tracer said when the window opened */
};

static void list_threads(struct subject *subject)
{
    const struct process *process = &subject->found->process;
    int fd = openat(process->dir_fd, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *tasks = fd < 0 ? NULL : fdopendir(fd);

    for (size_t i = 0; i < subject->glimpses.count; i++)
        free(subject->glimpses.at[i].stack);
    subject->glimpses.count = 0;
    for (struct dirent *entry; tasks && (entry = readdir(tasks));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (tid > 0 && subject->glimpses.count < MAX_THREADS)
            *VEC_PUSH(subject->glimpses) =
                (struct glimpse){.process = process, .memory = subject->memory, .tid = tid};
    }
    subject->failed |= subject->glimpses.count == MAX_THREADS;
    if (tasks)
        closedir(tasks);
}

static uint32_t site_at(struct observation *job, const struct process *process, uint64_t address)
{
    struct maps maps = {0};
    const struct mapping *mapping = address && !maps_read(&maps, process) ? maps_find(&maps, address) : NULL;
    int fd = mapping ? maps_open(process, mapping) : -1;
    uint32_t site = 0;

    if (fd >= 0) {
        job->symbolizer = job->symbolizer ? job->symbolizer : symbolizer_open(job->sites, process);
        site = job_intern_site(job->sites, symbolizer_add_module(job->symbolizer, fd, mapping->path),
                               address - mapping->start + mapping->offset);
    }
    io_close(&fd);
    maps_free(&maps);
    return site;
}

static void look(struct observation *job, int which)
{
    VEC(struct glimpse *) all = {0};

    for (size_t i = 0; i < job->found->ranks.count; i++) {
        struct subject *subject = &job->subjects[i];
        if (!subject->failed)
            list_threads(subject);
        for (size_t t = 0; !subject->failed && t < subject->glimpses.count; t++)
            *VEC_PUSH(all) = &subject->glimpses.at[t];
    }
    callers_glimpse(all.at, all.count, GLIMPSE_TIMEOUT_NS);
    VEC_FREE(all);
    for (size_t i = 0; i < job->found->ranks.count; i++) {
        struct subject *subject = &job->subjects[i];
        subject->failed = subject->failed || !inspector_ask(&job->inspector, subject->glimpses.at,
                                                            subject->glimpses.count, &subject->looks[which]);
    }
}

static void set_watches(struct observation *job, struct subject *subject)
{
    const struct inspection *first = &subject->looks[FIRST];

    for (size_t i = 0; i < first->marks.count; i++) {
        struct watch watch = {.tid = first->rank.threads.at[i].tid, .way_out = first->marks.at[i].way_out};
        /* The id comes from the helper: only a thread of this process may be watched. */
        if (!glimpse_activity(&subject->found->process, watch.tid, &watch.before))
            continue;
        watch.fd = watch.way_out ? glimpse_watch(watch.tid, watch.way_out) : -1;
        if (watch.way_out && watch.fd < 0)
            log_debug("cannot watch thread %d: %s", watch.tid, strerror(-watch.fd));
        *VEC_PUSH(subject->watches) = watch;
        /* Early, so that reading debug information overlaps the window. */
        if (watch.way_out)
            site_at(job, &subject->found->process, first->marks.at[i].site);
    }
}

static void read_watches(struct subject *subject)
{
    for (size_t i = 0; i < subject->watches.count; i++) {
        struct watch *watch = &subject->watches.at[i];
        watch->reached = watch->fd >= 0 && glimpse_reached(watch->fd);
        glimpse_activity(&subject->found->process, watch->tid, &watch->after);
    }
}

/* Whether two looks found the thread in different calls. One that it got no turn to run in tells nothing. */
static bool has_moved(const struct subject *subject, int32_t tid, bool *always_seen)
{
    uint64_t way_out = 0;
    int seen = 0;
    bool moved = false;

    for (const struct inspection *each = subject->looks; each < subject->looks + LOOKS; each++) {
        for (size_t i = 0; i < each->marks.count; i++) {
            const struct wait_thread *thread = &each->rank.threads.at[i];
            if (thread->tid != tid || thread->state == THREAD_UNSEEN)
                continue;
            moved |= seen++ && each->marks.at[i].way_out != way_out;
            way_out = each->marks.at[i].way_out;
        }
    }
    *always_seen = seen == LOOKS;
    return moved;
}

static void settle_thread(const struct subject *subject, struct wait_rank *rank, struct wait_thread *thread,
                          int64_t window_ns)
{
    const struct watch *watch = NULL;

    for (size_t i = 0; i < subject->watches.count; i++)
        watch = subject->watches.at[i].tid == thread->tid ? &subject->watches.at[i] : watch;
    if (!watch)
        return;
    if (watch->after.state == 'T' || watch->after.state == 't')
        rank->state = PROCESS_STOPPED;
    bool ran = watch->after.run_ns != watch->before.run_ns;
    if (thread->state == THREAD_ASLEEP || thread->state == THREAD_COMPUTING) {
        bool rests = watch->before.state != 'R' || watch->after.state != 'R';
        bool works = watch->after.run_ns - watch->before.run_ns > (uint64_t)window_ns / 20;
        thread->state = rests && !works ? THREAD_ASLEEP : THREAD_COMPUTING;
    }
    rank->busy |= watch->reached && thread->state != THREAD_INSIDE;
    if (thread->state != THREAD_INSIDE)
        return;
    bool always_seen;
    if (has_moved(subject, thread->tid, &always_seen) || watch->reached) {
        thread->state = THREAD_PASSING;
    } else if (watch->fd >= 0 && always_seen) {
        thread->state = THREAD_BLOCKED;
        thread->blocked_ns = window_ns;
        rank->busy |= watch->after.faults != watch->before.faults || watch->after.state == 'D' ||
                      (!ran && watch->after.state == 'R');
    }
}

static size_t count_known(const struct wait_rank *rank)
{
    size_t known = 0;

    for (size_t t = 0; t < rank->threads.count; t++) {
        const struct wait_thread *thread = &rank->threads.at[t];
        known += (thread->state != THREAD_UNSEEN) + (thread->comm != 0) + (thread->root >= 0);
        for (size_t i = 0; i < thread->awaited.list.count; i++)
            known += thread->awaited.list.at[i].peer != WAIT_UNKNOWN;
    }
    return known;
}

/* Which arguments can be read depends on where in the library a look catches the thread. */
static void prefer_better_look(struct subject *subject)
{
    struct inspection last = subject->looks[CLOSING];

    if (count_known(&subject->looks[OPENING].rank) > count_known(&last.rank)) {
        subject->looks[CLOSING] = subject->looks[OPENING];
        subject->looks[OPENING] = last;
    }
}

static void settle_rank(struct subject *subject, struct snapshot *snapshot, const char *host,
                        int64_t window_ns)
{
    const struct found_rank *found = subject->found;
    struct inspection *last = &subject->looks[CLOSING];
    struct wait_rank *rank = &last->rank;
    bool alive = process_is_alive(&found->process);

    prefer_better_look(subject);
    if (subject->failed || !alive)
        inspection_free(last);
    free(rank->host);
    rank->host = alloc_string(host);
    rank->rank = found->identity.rank;
    rank->pid = found->process.pid;
    rank->state = !alive                  ? PROCESS_ENDED
                  : found->process.secure ? PROCESS_UNREADABLE
                  : !found->has_mpi       ? PROCESS_STARTING
                  : subject->failed       ? PROCESS_UNREADABLE
                                          : PROCESS_LIVE;
    rank->busy = last->digest != subject->looks[OPENING].digest && rank->state == PROCESS_LIVE;
    for (size_t i = 0; i < rank->threads.count; i++)
        settle_thread(subject, rank, &rank->threads.at[i], window_ns);
    *snapshot_add_rank(snapshot, rank->rank) = *rank;
    *rank = (struct wait_rank){0};
}

static void name_sites(struct observation *job, struct snapshot *snapshot)
{
    VEC(uint32_t) sites = {0};

    for (size_t i = 0; i < snapshot->ranks.count; i++)
        for (size_t t = 0; t < snapshot->ranks.at[i].threads.count; t++)
            *VEC_PUSH(sites) = site_at(job, &job->subjects[i].found->process,
                                       job->subjects[i].looks[CLOSING].marks.at[t].site);
    /* A missing line is worse than a late one: this waits some seconds for a large file. */
    symbolizer_close(job->symbolizer);
    for (size_t i = 0, next = 0; i < snapshot->ranks.count; i++)
        for (size_t t = 0; t < snapshot->ranks.at[i].threads.count && next < sites.count; t++)
            wait_thread_place(&snapshot->ranks.at[i].threads.at[t], job->sites, sites.at[next++]);
    VEC_FREE(sites);
}

static void ask_tracer(const struct observation *job, struct snapshot *snapshot)
{
    struct snapshot traced;

    if (!job->is_traced || !traced_ask(snapshot->key, &traced))
        return;
    int64_t since_ns = clock_now_ns() - job->opened_ns;
    VEC_EACH (rank, snapshot->ranks) {
        const struct wait_rank *before = snapshot_rank(&job->traced, rank->rank),
                               *after = snapshot_rank(&traced, rank->rank);
        if (after)
            traced_overlay(rank, after, since_ns);
        rank->only_polls = before && after && before->calls == after->calls && before->polls != after->polls;
    }
    snapshot_free(&traced);
}

static void finish(struct observation *job, struct snapshots *snapshots, int64_t from_ms, int64_t window_ns)
{
    const struct found_rank *first = job->found->ranks.at;
    struct snapshot snapshot = {.key = alloc_string(first->identity.key),
                                .name = process_title(&first->process),
                                .world_size = first->identity.size > 0 ? first->identity.size : 0,
                                .launched = job->found->launched,
                                .from_ms = from_ms,
                                .until_ms = from_ms + window_ns / NS_PER_MS};
    char host[65] = "";

    gethostname(host, sizeof host - 1);
    inspector_stop(&job->inspector);
    for (size_t i = 0; i < job->found->ranks.count; i++)
        settle_rank(&job->subjects[i], &snapshot, host, window_ns);
    name_sites(job, &snapshot);
    ask_tracer(job, &snapshot);
    snapshots_join(snapshots, &snapshot);
    for (struct subject *subject = job->subjects; subject < job->subjects + job->found->ranks.count;
         subject++) {
        for (size_t i = 0; i < subject->watches.count; i++)
            io_close(&subject->watches.at[i].fd);
        for (size_t i = 0; i < subject->glimpses.count; i++)
            free(subject->glimpses.at[i].stack);
        for (int which = 0; which < LOOKS; which++)
            inspection_free(&subject->looks[which]);
        VEC_FREE(subject->watches);
        VEC_FREE(subject->glimpses);
        io_close(&subject->memory);
    }
    free(job->subjects);
    snapshot_free(&job->traced);
    job_free(job->sites);
}

static void begin(struct observation *job, const struct found_job *found)
{
    *job = (struct observation){.found = found,
                                .subjects = alloc_zeroed(found->ranks.count, sizeof *job->subjects),
                                .sites = job_new()};
    job->inspector.world_size = found->ranks.at->identity.size;
    job->inspector.one_host = (size_t)job->inspector.world_size == found->ranks.count;
    for (size_t i = 0; i < found->ranks.count; i++) {
        const struct found_rank *rank = &found->ranks.at[i];
        int memory = rank->has_mpi && !rank->process.secure ? process_open_memory(&rank->process) : -1;
        job->subjects[i] = (struct subject){.found = rank, .memory = memory, .failed = memory < 0};
    }
    look(job, FIRST);
    for (size_t i = 0; i < found->ranks.count; i++)
        set_watches(job, &job->subjects[i]);
    job->opened_ns = clock_now_ns();
    look(job, OPENING);
}

void observe(struct snapshots *snapshots, const struct found_jobs *jobs, int64_t window_ns,
             void (*opened)(void))
{
    struct observation *all = alloc_zeroed(jobs->list.count + 1, sizeof *all);

    for (size_t j = 0; j < jobs->list.count; j++)
        begin(&all[j], &jobs->list.at[j]);
    opened();
    int64_t end_ns = clock_now_ns() + window_ns, from_ms = clock_read_ns(CLOCK_REALTIME) / NS_PER_MS;
    for (size_t j = 0; j < jobs->list.count; j++)
        all[j].is_traced = traced_ask(all[j].found->ranks.at->identity.key, &all[j].traced);
    for (; clock_now_ns() < end_ns; usleep(10000))
        for (size_t j = 0; j < jobs->list.count; j++)
            if (all[j].symbolizer)
                symbolizer_poll(all[j].symbolizer);
    for (size_t j = 0; j < jobs->list.count; j++) {
        look(&all[j], CLOSING);
        for (size_t i = 0; i < all[j].found->ranks.count; i++)
            read_watches(&all[j].subjects[i]);
    }
    for (size_t j = 0; j < jobs->list.count; j++)
        finish(&all[j], snapshots, from_ms, window_ns);
    free(all);
}
