#include "input/text_job.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/rank_set.h"
#include "base/units.h"
#include "input/log_replay.h"
#include "input/text_summary.h"

#define BATCH_EVENTS 64
#define UNIX_TIME_NS (1000000000 * NS_PER_S) /* no job has run for 31 years */

enum {
    WORLD_KEY = 1,
    OTHER_KEY
};

struct text_job {
    struct job *job;
    VEC(struct log_survey) logs;
    struct log_comms comms;
    uint64_t events;
    struct log_replay **replays;
    struct heap turns; /* logs by how far they have been read */
    size_t current;
    unsigned left; /* of the current log's batch */
};

static char *survey_logs(struct text_job *text, struct files *files)
{
    for (size_t i = 0; i < files->list.count; i++) {
        if (files->list.at[i].kind != FILE_LOG)
            continue;
        struct log_survey *log = VEC_PUSH(text->logs);
        char *error = log_survey_take(log, &files->list.at[i], files);
        if (error)
            return error;
        job_rank(text->job, log->rank > log->highest_rank ? log->rank : log->highest_rank);
    }
    return NULL;
}

static char *read_summary(struct text_job *text, struct files *files)
{
    const struct file *found = NULL;

    for (size_t i = 0; i < files->list.count; i++) {
        const struct file *file = &files->list.at[i];
        if (file->kind != FILE_SUMMARY)
            continue;
        if (found && !text->logs.count)
            return alloc_printf("%s and %s are the summaries of two runs; give one of them", found->name,
                                file->name);
        if (found) {
            files_warn(files, "the summaries were left out: there are several, and only one fits the logs");
            return NULL;
        }
        found = file;
    }
    return found ? text_summary_read(text->job, found, files, !text->logs.count) : NULL;
}

static void add_comms(struct text_job *text)
{
    int32_t size = text->job->world_size, *members = alloc_zeroed((size_t)size, sizeof *members);

    for (int32_t rank = 0; rank < size; rank++)
        members[rank] = rank;
    struct job_comm world = {0, WORLD_KEY, "MPI_COMM_WORLD", size, size, members};
    struct job_comm other = {.key = OTHER_KEY, .name = "all others"};
    text->comms = (struct log_comms){job_intern_comm(text->job, &world), job_intern_comm(text->job, &other)};
    free(members);
}

static void describe_ranks(struct text_job *text)
{
    struct job *job = text->job;
    int64_t first_ns = INT64_MAX;

    for (size_t i = 0; i < text->logs.count; i++) {
        const struct log_survey *log = &text->logs.at[i];
        struct job_rank *rank = &job->ranks.at[log->rank];
        rank->traced = true;
        rank->late = log->late;
        rank->end = RANK_DETACHED;
        rank->begin_ns = log->begin_ns + log->offset_ns;
        rank->end_ns = log->end_ns + log->offset_ns;
        rank->counts[COUNT_CALLS] = log->rows;
        rank->counts[COUNT_LOST] = log->lost;
        rank->counts[COUNT_UNSEEN] = log->unseen;
        rank->counts[COUNT_UNRESOLVED] = log->unknown_sources;
        text->events += log->events;
        first_ns = log->rows && rank->begin_ns < first_ns ? rank->begin_ns : first_ns;
    }
    if (first_ns > UNIX_TIME_NS && first_ns < INT64_MAX)
        job->origin_ns = job->origin_unix_ns = first_ns;
}

static void warn_of_missing(const struct job *job, struct files *files)
{
    struct rank_set missing = {0};
    size_t count = 0;

    for (size_t rank = 0; rank < job->ranks.count; rank++) {
        if (!job->ranks.at[rank].traced)
            rank_set_add(&missing, (int32_t)rank);
        count += !job->ranks.at[rank].traced;
    }
    char *list = rank_set_format(&missing);
    if (count)
        files_warn(files, "there is no log of rank%s %.200s; waits for %s cannot be seen",
                   count > 1 ? "s" : "", list, count > 1 ? "them" : "it");
    free(list);
    rank_set_free(&missing);
}

static char *join_logs(struct text_job *text, struct files *files)
{
    struct job *job = text->job;
    struct log_survey **by_rank = alloc_zeroed(job->ranks.count, sizeof *by_rank);

    for (size_t i = 0; i < text->logs.count; i++) {
        struct log_survey *log = &text->logs.at[i], *other = by_rank[log->rank];
        by_rank[log->rank] = log;
        if (other) {
            free(by_rank);
            return alloc_printf("%s and %s are both logs of rank %d; give the logs of one run",
                                other->file->name, log->file->name, log->rank);
        }
    }
    int64_t spread_ns = log_surveys_join(by_rank, job->ranks.count);
    free(by_rank);
    add_comms(text);
    describe_ranks(text);
    warn_of_missing(job, files);
    job_add_note(job,
                 "Text logs cannot tell call sites, failed polls, the time before the first row and after "
                 "the last, misuse, or waits in collectives outside MPI_COMM_WORLD. Their times are "
                 "rounded to 1 us. A recording (*.mpitrace) has all of that.");
    if (spread_ns) {
        char *note =
            alloc_printf("Each log has its own time zero, as in MPI-tracer. They were up to %s apart, "
                         "and were aligned by their collectives and messages.",
                         units_duration((double)spread_ns).text);
        job_add_note(job, note);
        free(note);
    }
    return NULL;
}

static void close_replays(struct text_job *text)
{
    for (size_t i = 0; text->replays && i < text->logs.count; i++)
        log_replay_close(text->replays[i]);
    free(text->replays);
    text->turns.items.count = text->left = 0;
}

static char *open_replays(struct text_job *text)
{
    text->replays = alloc_zeroed(text->logs.count, sizeof *text->replays);
    for (size_t i = 0; i < text->logs.count; i++) {
        if (!(text->replays[i] = log_replay_open(&text->logs.at[i], text->comms)))
            return alloc_printf("cannot read %s: %s%s", text->logs.at[i].file->name, strerror(errno),
                                errno == EMFILE ? "; raise the limit (ulimit -n), or give the recording"
                                                : "");
        heap_push(&text->turns, INT64_MIN, i);
    }
    return NULL;
}

struct text_job *text_job_open(struct files *files, char **error)
{
    struct text_job *text = alloc_zeroed(1, sizeof *text);
    struct job *job = text->job = job_new();

    job->flags = JOB_FROM_TEXT | JOB_COMPLETE;
    *error = survey_logs(text, files);
    if (!*error)
        *error = read_summary(text, files);
    job->world_size = (int32_t)job->ranks.count;
    if (!*error && !text->logs.count) {
        job->flags |= JOB_SUMMARY_ONLY;
        job_add_note(job, "A summary tells only the traffic between ranks. Times, functions and waits need "
                          "the per-rank logs or a recording (*.mpitrace).");
    } else if (!*error && !(*error = join_logs(text, files))) {
        *error = open_replays(text);
    }
    if (!*error)
        return text;
    text_job_close(text);
    return NULL;
}

void text_job_close(struct text_job *text)
{
    if (!text)
        return;
    close_replays(text);
    for (size_t i = 0; i < text->logs.count; i++)
        log_survey_free(&text->logs.at[i]);
    VEC_FREE(text->logs);
    VEC_FREE(text->turns.items);
    job_free(text->job);
    free(text);
}

struct job *text_job_job(const struct text_job *text)
{
    return text->job;
}

uint64_t text_job_event_count(const struct text_job *text)
{
    return text->events;
}

const struct mpitrace_event *text_job_next(struct text_job *text)
{
    while (text->left || text->turns.items.count) {
        if (!text->left) {
            text->current = heap_pop(&text->turns).value;
            text->left = BATCH_EVENTS;
        }
        const struct mpitrace_event *event = log_replay_next(text->replays[text->current]);
        if (!event) {
            text->left = 0;
            continue;
        }
        if (!--text->left)
            heap_push(&text->turns, event->kind == MPITRACE_DONE ? event->done_ns : event->exit_ns,
                      text->current);
        return event;
    }
    return NULL;
}

void text_job_rewind(struct text_job *text)
{
    close_replays(text);
    char *error = open_replays(text);
    if (error)
        job_add_note(text->job, error);
    free(error);
}
