#include "input/input.h"

#include <sys/stat.h>

#include "input/newest.h"
#include "input/text_job.h"
#include "merge/merge.h"

#define EVENTS_PER_REPORT (1 << 18)

/* Either merge or text is set. */
struct input {
    struct files files;
    struct merge *merge;
    struct text_job *text;
    struct filter filter;
    void (*report)(double share);
    uint64_t taken;
};

static char *open_recordings(struct input *input)
{
    struct files *files = &input->files;
    const char **paths = alloc_zeroed(files->list.count, sizeof *paths);
    const char *ignored = NULL;
    size_t count = 0;
    char *error = NULL;

    newest_keep(files);
    for (size_t i = 0; i < files->list.count; i++) {
        if (files->list.at[i].kind == FILE_RECORDING)
            paths[count++] = files->list.at[i].path;
        else if (files->list.at[i].named && !ignored)
            ignored = files->list.at[i].name;
    }
    if (ignored)
        files_warn(files, "%s and any other text files were left out: the recording is read instead",
                   ignored);
    input->merge = merge_open(paths, count, &error);
    free(paths);
    return input->merge ? NULL : error;
}

struct input *input_open(const char *const *paths, size_t count, char **error)
{
    struct input *input = alloc_zeroed(1, sizeof *input);
    struct files *files = &input->files;

    *error = NULL;
    for (size_t i = 0; i < count && !*error; i++)
        *error = files_add(files, paths[i]);
    if (!*error && !files->list.count)
        *error = alloc_printf("there is nothing to read%s%s", files->warnings.count ? ": " : "",
                              files->warnings.count ? files->warnings.at[0] : "");
    if (!*error && files_count(files, FILE_RECORDING))
        *error = open_recordings(input);
    else if (!*error)
        input->text = text_job_open(files, error);
    if (*error) {
        input_close(input);
        return NULL;
    }
    for (size_t i = 0; i < files->warnings.count; i++)
        job_add_note(input_job(input), files->warnings.at[i]);
    return input;
}

void input_close(struct input *input)
{
    if (!input)
        return;
    if (input->merge)
        merge_close(input->merge);
    text_job_close(input->text);
    files_free(&input->files);
    rank_set_free(&input->filter.ranks);
    free(input);
}

struct job *input_job(const struct input *input)
{
    return input->merge ? merge_job(input->merge) : text_job_job(input->text);
}

const char *input_warning(const struct input *input, size_t index)
{
    size_t own = input->files.warnings.count;

    if (index < own)
        return input->files.warnings.at[index];
    return input->merge ? merge_warning(input->merge, index - own) : NULL;
}

uint64_t input_event_count(const struct input *input)
{
    return input->merge ? merge_event_count(input->merge) : text_job_event_count(input->text);
}

bool input_reads(const struct input *input, const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return false;
    for (size_t i = 0; i < input->files.list.count; i++)
        if (input->files.list.at[i].inode == status.st_ino && input->files.list.at[i].device == status.st_dev)
            return true;
    return false;
}

struct filter *input_filter(struct input *input)
{
    return &input->filter;
}

void input_on_progress(struct input *input, void (*report)(double share))
{
    input->report = report;
}

const struct mpitrace_event *input_next(struct input *input)
{
    const struct mpitrace_event *event = input->merge ? merge_next(input->merge) : text_job_next(input->text);

    if (input->report && (!event || ++input->taken % EVENTS_PER_REPORT == 0)) {
        double share = (double)input->taken / (double)(input_event_count(input) + 1);
        input->report(!event ? 1 : share < 0.99 ? share : 0.99);
    }
    return event;
}

void input_rewind(struct input *input)
{
    input->taken = 0;
    if (input->merge)
        merge_rewind(input->merge);
    else
        text_job_rewind(input->text);
}

bool input_refresh(struct input *input)
{
    return input->merge && merge_refresh(input->merge);
}

void input_reopen(struct input *input)
{
    struct merge *old = input->merge;

    if (!old)
        return;
    free(open_recordings(input));
    if (input->merge)
        merge_close(old);
    else
        input->merge = old;
}

void input_run(struct input *input, struct sink *sink)
{
    const struct mpitrace_event *event;

    input_rewind(input);
    while ((event = input_next(input)))
        if (filter_passes(&input->filter, event))
            sink->event(sink, event);
}
