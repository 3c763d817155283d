#include "export/logs.h"

#include <errno.h>

#include "export/folder.h"
#include "sink/rank_log.h"
#include "sink/summary.h"

#define ALL_HELD_ROWS (1 << 21)

struct stream_output {
    struct output output;
    FILE *stream;
};

struct logs {
    struct folder folder;
    const struct filter *filter;
};

static int stream_write(struct output *output, const void *data, size_t bytes)
{
    return fwrite(data, 1, bytes, ((struct stream_output *)output)->stream) == bytes ? 0 : -EIO;
}

static int stream_close(struct output *output)
{
    free(output);
    return 0;
}

/* Frees name. */
static struct output *add_output(struct folder *folder, char *name)
{
    struct stream_output output = {{stream_write, stream_close}, folder_add(folder, name)};

    free(name);
    return output.stream ? alloc_copy(&output, sizeof output) : NULL;
}

static struct output *open_log(void *context, int32_t rank)
{
    struct logs *logs = context;

    if (!filter_has_rank(logs->filter, rank))
        return NULL;
    return add_output(&logs->folder, alloc_printf("mpi_trace_%d.log", rank));
}

bool export_logs(struct input *input, const char *folder_path)
{
    struct job *job = input_job(input);
    struct logs logs = {.filter = input_filter(input)};
    struct rank_log_options options = {
        .buffer_rows = ALL_HELD_ROWS / (job->ranks.count + 1) + 64, .open = open_log, .context = &logs};
    const struct mpitrace_event *event;

    if (!folder_open(&logs.folder, input, folder_path))
        return false;
    struct output *output = add_output(&logs.folder, summary_file_name(job));
    if (!output)
        return folder_close(&logs.folder);
    struct sink *summary = summary_open(job, output);
    struct sink *rows = job->flags & JOB_SUMMARY_ONLY ? NULL : rank_log_open(job, &options);

    input_rewind(input);
    while (rows && !logs.folder.failed && (event = input_next(input))) {
        if (filter_passes(logs.filter, event)) {
            rows->event(rows, event);
            summary->event(summary, event);
        }
    }
    /* The streams remember what could not be written. */
    if (rows)
        rows->close(rows);
    summary->close(summary);
    return folder_close(&logs.folder);
}
