#include "input/newest.h"

#include <string.h>
#include <sys/param.h>

#include "store/reader.h"

struct trace {
    struct file *file;
    char *key;
    size_t lowest_rank;
    int64_t begin_ns, end_ns; /* on the wall clock */
};

static int folder_length(const struct file *file)
{
    return (int)(basename(file->name) - file->name);
}

static bool share_folder(const struct file *a, const struct file *b)
{
    return folder_length(a) == folder_length(b) && !strncmp(a->name, b->name, (size_t)folder_length(a));
}

/* False for one that cannot be placed in time. The merge then tells what is wrong with it. */
static bool describe(struct trace *trace, struct file *file)
{
    char *error = NULL;
    struct reader *reader = reader_open(file->path, &error);
    const struct job *job = reader ? reader_job(reader) : NULL;

    *trace = (struct trace){file, NULL, SIZE_MAX, INT64_MAX, INT64_MIN};
    for (size_t i = 0; job && job->key && job->origin_unix_ns && i < job->ranks.count; i++) {
        const struct job_rank *rank = &job->ranks.at[i];
        uint64_t to_wall_ns = (uint64_t)job->origin_unix_ns - (uint64_t)job->origin_ns;
        if (!rank->traced)
            continue;
        trace->lowest_rank = MIN(trace->lowest_rank, i);
        trace->begin_ns = MIN(trace->begin_ns, (int64_t)((uint64_t)rank->begin_ns + to_wall_ns));
        trace->end_ns =
            MAX(trace->end_ns, (int64_t)((uint64_t)MAX(rank->begin_ns, rank->end_ns) + to_wall_ns));
    }
    if (trace->lowest_rank != SIZE_MAX)
        trace->key = alloc_string(job->key);
    reader_close(reader);
    free(error);
    return trace->key;
}

static void keep_in_folder(struct files *files, struct file **found, size_t count)
{
    struct trace *traces = alloc_zeroed(count, sizeof *traces), *end = traces, *newest = traces;
    size_t left_out = 0;

    for (size_t i = 0; i < count; i++)
        end += describe(end, found[i]);
    for (struct trace *trace = traces; trace < end; trace++)
        newest = trace->begin_ns >= newest->begin_ns ? trace : newest;
    for (struct trace *trace = traces; trace < end; trace++) {
        bool old = strcmp(trace->key, newest->key) != 0;
        /* Only traces of one rank are compared, since hosts' wall clocks may disagree. */
        for (const struct trace *other = traces; other < end && !old; other++)
            old = other->lowest_rank == trace->lowest_rank && other->begin_ns > trace->end_ns &&
                  !strcmp(other->key, trace->key);
        trace->file->kind = old ? FILE_OTHER : FILE_RECORDING;
        left_out += old;
    }
    if (left_out)
        files_warn(files, "%s is the newest trace in its folder. To read %s, name its file",
                   newest->file->name, left_out > 1 ? "one of the earlier ones" : "the earlier one");
    for (struct trace *trace = traces; trace < end; trace++)
        free(trace->key);
    free(traces);
}

void newest_keep(struct files *files)
{
    struct file **found = alloc_zeroed(files->list.count, sizeof *found);
    size_t count = 0;

    VEC_EACH (file, files->list)
        if (file->kind == FILE_RECORDING && !file->named)
            found[count++] = file;
    for (size_t first = 0, limit; first < count; first = limit) {
        for (limit = first + 1; limit < count && share_folder(found[first], found[limit]);)
            limit++;
        if (limit - first > 1)
            keep_in_folder(files, found + first, limit - first);
    }
    free(found);
}
