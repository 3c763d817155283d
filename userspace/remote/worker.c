#include "remote/worker.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "remote/wire.h"
#include "sink/tally.h"
#include "store/writer.h"
#include "target/helper.h"
#include "trace/outputs.h"

#define ANSWER_PATIENCE_MS 2000

/* Counts a job's messages in place of the summary, which only the leader can write. */
struct counter {
    struct sink sink;
    struct sink *next;
    const struct job *job;
    struct tally *tally;
};

static struct {
    struct worker_orders orders;
    bool gather;
    int64_t questions;
    VEC(struct counter *) counters;
} worker;

void worker_become(const struct worker_orders *orders)
{
    worker.orders = *orders;
}

uint32_t worker_session(void)
{
    return worker.orders.session;
}

void worker_adapt(struct settings *settings, bool gather)
{
    worker.gather = gather;
    settings->session = worker.orders.session;
    settings->stop_fd = worker.orders.socket;
    settings->environment = worker.orders.environment ?: settings->environment;
    settings->no_summary = true;
    /* The leader runs the command, and tells when it is over. */
    settings->follow |= settings->command != NULL;
    settings->command = NULL;
}

static void on_event(struct sink *sink, const struct mpitrace_event *event)
{
    struct counter *counter = (struct counter *)sink;

    tally_event(counter->tally, event);
    counter->next->event(counter->next, event);
}

static void on_tick(struct sink *sink, int64_t now_ns)
{
    struct sink *next = ((struct counter *)sink)->next;

    if (next->tick)
        next->tick(next, now_ns);
}

static int on_close(struct sink *sink)
{
    struct sink *next = ((struct counter *)sink)->next;

    return next->close(next);
}

static struct sink *wrap(struct addon *addon, struct job *job, struct sink *next)
{
    struct counter *counter = alloc_zeroed(1, sizeof *counter);
    struct worker_report report = {0};

    (void)addon;
    *counter = (struct counter){{on_event, on_tick, on_close}, next, job, tally_new(job)};
    *VEC_PUSH(worker.counters) = counter;
    snprintf(report.key, sizeof report.key, "%s", job->key);
    helper_send(worker.orders.socket, &report, sizeof report, -1, -1);
    return &counter->sink;
}

/* Passes over answers that have come too late for an earlier question. */
static bool ask(struct worker_report *report, int patience_ms, struct worker_answer *answer)
{
    report->question = ++worker.questions;
    helper_send(worker.orders.socket, report, sizeof *report, -1, -1);
    for (void *found;
         (found = helper_receive(worker.orders.socket, sizeof *answer, NULL, NULL, patience_ms));) {
        memcpy(answer, found, sizeof *answer);
        free(found);
        if (answer->question == report->question)
            return true;
    }
    return false;
}

void worker_meet(void)
{
    if (worker_session() && !ask(&(struct worker_report){0}, -1, &(struct worker_answer){0}))
        exit(1); /* the agent is gone */
}

/* The first host to ask sets the origin for all. The rings hold what the ranks do during the round trip. */
static int64_t shift_origin(struct addon *addon, const struct job *job)
{
    struct worker_report report = {.origin_unix_ns = job->origin_unix_ns + *worker.orders.clock_offset_ns};
    struct worker_answer answer;

    (void)addon;
    snprintf(report.key, sizeof report.key, "%s", job->key);
    if (ask(&report, ANSWER_PATIENCE_MS, &answer))
        return answer.origin_unix_ns - report.origin_unix_ns;
    log_warn(
        "the job's start could not be agreed in time, so this host's logs count TimeStamp from their own");
    return 0;
}

/* A recording without events: the ranks, and the pairs from both sides. Merged, these give the summary. */
static struct job *digest_of(const struct job *job, const struct tally *tally)
{
    int64_t offset_ns = *worker.orders.clock_offset_ns;
    struct job *digest = job_new();
    uint32_t host = job_intern_host(digest, job->hosts.at[1].name);

    digest->key = alloc_string(job->key);
    digest->name = job->name ? alloc_string(job->name) : NULL;
    digest->world_size = job->world_size;
    digest->flags = job->flags | JOB_SUMMARY_ONLY;
    digest->origin_ns = job->origin_ns;
    digest->origin_unix_ns = job->origin_unix_ns + offset_ns;
    job_touch(digest, &digest->head_revision);
    *VEC_PUSH(digest->hosts.at[host].clock) = (struct job_clock_pair){job->origin_ns, digest->origin_unix_ns};
    VEC_EACH (rank, job->ranks) {
        if (!rank->traced)
            continue;
        struct job_rank *copy = job_rank(digest, (int32_t)(rank - job->ranks.at));
        *copy = *rank;
        copy->host = host;
        job_touch(digest, &copy->revision);
    }
    digest->pairs.at = tally_pairs(tally, &digest->pairs.count);
    digest->pairs.capacity = digest->pairs.count;
    VEC_EACH (pair, digest->pairs)
        job_touch(digest, &pair->revision);
    return digest;
}

static void add_names(struct bytes *message, const struct outputs *files)
{
    const struct job *job = files->job;

    if (files->recording_path)
        bytes_add(message, basename(files->recording_path), strlen(basename(files->recording_path)) + 1);
    for (size_t rank = 0; files->logs && rank < job->ranks.count; rank++) {
        if (!job->ranks.at[rank].traced)
            continue;
        char *name = alloc_printf("%s_%zu.log", files->variables->log_prefix, rank);
        bytes_add(message, name, strlen(name) + 1);
        free(name);
    }
}

static void report_end(const struct outputs *files, const struct tally *tally)
{
    const struct job *job = files->job;
    bool wants_summary = !files->variables->no_summary && !files->settings->no_logs;
    bool has_rank_0 = job->ranks.count && job->ranks.at[0].traced;
    int file = files->folder.path && job->hosts.count > 1 ? memfd_create("digest", MFD_CLOEXEC) : -1;
    struct worker_report report = {.ended = true,
                                   .has_files = file >= 0,
                                   .gather = worker.gather,
                                   .summary_in_folder = files->settings->folder,
                                   .flags = (wants_summary ? DIGEST_WANTS_SUMMARY : 0) |
                                            (has_rank_0 ? DIGEST_HAS_RANK_0 : 0),
                                   .min_free_bytes = files->settings->min_free_bytes,
                                   .owner = files->owner,
                                   .chooser = files->folder.chooser};
    struct bytes message = {0};

    snprintf(report.key, sizeof report.key, "%s", job->key);
    snprintf(report.folder, sizeof report.folder, "%s", files->folder.path ?: "");
    bytes_add(&message, &report, offsetof(struct worker_report, names));
    add_names(&message, files);
    bytes_add(&message, (char[sizeof(int64_t)]){0},
              sizeof(int64_t)); /* ends the names, and pads the report */
    helper_send(worker.orders.socket, message.at, message.end, file >= 0 ? files->folder.fd : -1, -1);
    bytes_free(&message);
    if (file < 0)
        return;
    struct job *digest = digest_of(job, tally);
    struct sink *writer = writer_open(digest, output_to_fd(dup(file)));
    writer->close(writer);
    job_free(digest);
    helper_send(worker.orders.socket, "", 1, file, -1);
    io_close(&file);
}

static void finish(struct addon *addon, const struct outputs *files)
{
    (void)addon;
    for (size_t i = 0; i < worker.counters.count; i++) {
        struct counter *counter = worker.counters.at[i];
        if (counter->job != files->job)
            continue;
        worker.counters.at[i] = worker.counters.at[--worker.counters.count];
        report_end(files, counter->tally);
        tally_free(counter->tally);
        free(counter);
    }
}

struct addon *worker_addon(void)
{
    static struct addon addon;

    if (worker_session())
        addon = (struct addon){.wrap = wrap, .shift_origin = shift_origin, .finish = finish};
    return &addon;
}
