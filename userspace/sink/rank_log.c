/*
 * A non-blocking row stands where it was posted, but has its values only when it ends. So it, and the rows
 * after it, are held back: for a while, and then they go on without it.
 */
#include "sink/rank_log.h"

#include "base/clock.h"
#include "event/request_key.h"
#include "sink/row.h"

#define HOLD_NS (700 * NS_PER_MS)
#define DEFAULT_BUFFER_ROWS 100000
/* These two are for all ranks together, so that memory does not grow with their number. */
#define MAX_HELD_ROWS 131072
#define TEXT_BYTES (8 << 20)
#define RANK_TEXT_MIN_BYTES (4 << 10)
#define RANK_TEXT_MAX_BYTES (64 << 10)

struct held_row {
    struct mpitrace_event event;
    struct held_row *next;
    bool awaited; /* it is in the map of requests */
    bool overdue; /* it has left its rank's queue */
};

struct rank_file {
    int32_t rank;
    struct output *output; /* NULL when there is none */
    bool has_header;
    struct held_row *first, *last;
    size_t held_count;
    char *text;
    size_t text_bytes, text_capacity, text_rows;
};

struct rank_log {
    struct sink sink;
    struct job *job;
    struct rank_log_options options;
    VEC(struct rank_file *) files; /* by rank; NULL until it has one */
    struct map requests;           /* -> the held_row that waits for its DONE */
    struct held_row *spare;
    size_t file_count, held_count;
    int error;
};

static void count_unwritten(struct rank_log *log, const struct rank_file *file, size_t rows)
{
    struct job_rank *rank = job_rank(log->job, file->rank);

    rank->counts[COUNT_UNWRITTEN] += rows;
    job_touch(log->job, &rank->revision);
}

static int put(struct rank_log *log, struct rank_file *file, const char *text, size_t bytes)
{
    int err = file->output->write(file->output, text, bytes);

    if (!log->error)
        log->error = err;
    return err;
}

static void flush_text(struct rank_log *log, struct rank_file *file)
{
    char header[ROW_MAX_BYTES];

    if (file->output && !file->has_header)
        file->has_header = !put(log, file, header, row_format_header(header, log->options.delay));
    if (file->text_rows &&
        (!file->output || !file->has_header || put(log, file, file->text, file->text_bytes)))
        count_unwritten(log, file, file->text_rows);
    file->text_bytes = file->text_rows = 0;
}

static void write_row(struct rank_log *log, struct rank_file *file, const struct mpitrace_event *event)
{
    const struct job *job = log->job;
    int64_t zero_ns = job->origin_ns - (log->options.absolute_time ? job->origin_unix_ns : 0);

    if (file->text_capacity - file->text_bytes < ROW_MAX_BYTES) {
        size_t share = TEXT_BYTES / log->file_count;
        share = share < RANK_TEXT_MIN_BYTES   ? RANK_TEXT_MIN_BYTES
                : share > RANK_TEXT_MAX_BYTES ? RANK_TEXT_MAX_BYTES
                                              : share;
        flush_text(log, file);
        if (share != file->text_capacity)
            file->text = alloc_resize(file->text, file->text_capacity = share, 1);
    }
    file->text_bytes += row_format(file->text + file->text_bytes, event, zero_ns);
    file->text_rows++;
}

static struct rank_file *file_of(struct rank_log *log, int32_t rank)
{
    while (log->files.count <= (size_t)rank)
        (void)VEC_PUSH(log->files);
    if (!log->files.at[rank]) {
        log->files.at[rank] = alloc_zeroed(1, sizeof(struct rank_file));
        *log->files.at[rank] =
            (struct rank_file){.rank = rank, .output = log->options.open(log->options.context, rank)};
        log->file_count++;
    }
    return log->files.at[rank];
}

static void recycle(struct rank_log *log, struct held_row *row)
{
    row->next = log->spare;
    log->spare = row;
}

static struct held_row *dequeue(struct rank_log *log, struct rank_file *file)
{
    struct held_row *row = file->first;

    file->first = row->next;
    file->held_count--;
    log->held_count--;
    return row;
}

/* Lets the rank's first row go: to the log, or aside until it ends. A delayed log forgets it. */
static void release_first(struct rank_log *log, struct rank_file *file)
{
    struct held_row *row = dequeue(log, file);

    if (log->options.delay)
        count_unwritten(log, file, 1);
    else if (!row->awaited)
        write_row(log, file, &row->event);
    if (row->awaited)
        row->overdue = true;
    else
        recycle(log, row);
}

static void release(struct rank_log *log, struct rank_file *file, int64_t now_ns)
{
    while (file->held_count > log->options.buffer_rows)
        release_first(log, file);
    while (!log->options.delay && file->first &&
           (!file->first->awaited || now_ns - file->first->event.exit_ns >= HOLD_NS))
        release_first(log, file);
}

/* The rank that holds the most gives way, so that one old request does not upset the other ranks' order. */
static void make_room(struct rank_log *log, struct rank_file *fullest)
{
    VEC_EACH (file, log->files)
        if (*file && (*file)->held_count > fullest->held_count)
            fullest = *file;
    for (size_t keep = fullest->held_count / 2; fullest->first && fullest->held_count > keep;)
        release_first(log, fullest);
}

static void hold(struct rank_log *log, struct rank_file *file, const struct mpitrace_event *event)
{
    struct held_row *row = log->spare ? log->spare : alloc_zeroed(1, sizeof *row);

    log->spare = row->next;
    row->event = *event;
    row->next = NULL;
    row->awaited = row->overdue = false;
    if (event->kind == MPITRACE_CALL && event->flags & MPITRACE_PENDING &&
        !map_get(&log->requests, event_request_key(event))) {
        row->awaited = true;
        map_put_pointer(&log->requests, event_request_key(event), row);
    }
    *(file->first ? &file->last->next : &file->first) = row;
    file->last = row;
    file->held_count++;
    if (++log->held_count > (log->options.delay ? log->options.most_delayed_rows ?: SIZE_MAX : MAX_HELD_ROWS))
        make_room(log, file);
}

/* True if that is all there is to do with the DONE. */
static bool complete(struct rank_log *log, const struct mpitrace_event *done)
{
    struct held_row *row = map_get_pointer(&log->requests, event_request_key(done));

    if (!row)
        return false;
    map_remove(&log->requests, event_request_key(done));
    if (row->overdue) {
        recycle(log, row);
        return log->options.delay;
    }
    row->event = *done;
    row->awaited = false;
    return true;
}

static void on_event(struct sink *sink, const struct mpitrace_event *event)
{
    struct rank_log *log = (struct rank_log *)sink;

    if ((event->kind != MPITRACE_CALL && event->kind != MPITRACE_DONE) || event->id == MPITRACE_NO_ID ||
        event->rank < 0 || event->rank >= JOB_MAX_RANKS)
        return;
    struct rank_file *file = file_of(log, event->rank);
    if (event->kind == MPITRACE_CALL || !complete(log, event)) {
        if (file->first || event->flags & MPITRACE_PENDING || log->options.delay)
            hold(log, file, event);
        else
            write_row(log, file, event);
    }
    if (file->first)
        release(log, file, event->exit_ns);
}

static void open_traced(struct rank_log *log)
{
    for (size_t rank = 0; rank < log->job->ranks.count; rank++)
        if (log->job->ranks.at[rank].traced)
            file_of(log, (int32_t)rank);
}

static void on_tick(struct sink *sink, int64_t now_ns)
{
    struct rank_log *log = (struct rank_log *)sink;

    open_traced(log);
    VEC_EACH (file, log->files) {
        if (*file) {
            release(log, *file, now_ns);
            flush_text(log, *file);
        }
    }
}

static int by_id(const void *a, const void *b)
{
    const struct mpitrace_event *x = &(*(struct held_row *const *)a)->event,
                                *y = &(*(struct held_row *const *)b)->event;

    return x->id != y->id ? (x->id > y->id) - (x->id < y->id) : (x->part > y->part) - (x->part < y->part);
}

/* Requests get no DONE when the tracer was killed. */
static void write_overdue(struct rank_log *log)
{
    VEC(struct held_row *) rows = {0};

    MAP_EACH (slot, &log->requests)
        if (((struct held_row *)(uintptr_t)slot->value)->overdue)
            *VEC_PUSH(rows) = (struct held_row *)(uintptr_t)slot->value;
    if (rows.count)
        qsort(rows.at, rows.count, sizeof *rows.at, by_id);
    VEC_EACH (row, rows) {
        if (!log->options.delay)
            write_row(log, file_of(log, (*row)->event.rank), &(*row)->event);
        free(*row);
    }
    VEC_FREE(rows);
    map_free(&log->requests);
}

static void close_file(struct rank_log *log, struct rank_file *file)
{
    while (file->first) {
        struct held_row *row = dequeue(log, file);
        write_row(log, file, &row->event);
        free(row);
    }
    flush_text(log, file);
    int err = file->output ? file->output->close(file->output) : 0;
    if (!log->error)
        log->error = err;
    free(file->text);
    free(file);
}

static int on_close(struct sink *sink)
{
    struct rank_log *log = (struct rank_log *)sink;

    open_traced(log);
    write_overdue(log);
    VEC_EACH (file, log->files)
        if (*file)
            close_file(log, *file);
    for (struct held_row *row; (row = log->spare); free(row))
        log->spare = row->next;
    int err = log->error;
    VEC_FREE(log->files);
    free(log);
    return err;
}

struct sink *rank_log_open(struct job *job, const struct rank_log_options *options)
{
    struct rank_log *log = alloc_zeroed(1, sizeof *log);

    *log = (struct rank_log){.sink = {on_event, on_tick, on_close}, .job = job, .options = *options};
    if (!options->buffer_rows)
        log->options.buffer_rows = DEFAULT_BUFFER_ROWS;
    return &log->sink;
}
