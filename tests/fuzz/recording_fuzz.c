/*
 * Recordings, through the reader, the merge, the sinks and the report. Checksums would stop nearly every
 * mutation, so an input is also taken as the plain bodies of chunks, which get right ones: a type, a length
 * of two bytes, a body.
 */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/output.h"
#include "merge/merge.h"
#include "report/report.h"
#include "sink/rank_log.h"
#include "sink/summary.h"
#include "store/chunk.h"
#include "store/reader.h"

#define FILES 3
#define TABLE_BYTES (1 << 18)

static int discard(struct output *output __attribute__((unused)), const void *data __attribute__((unused)),
                   size_t bytes __attribute__((unused)))
{
    return 0;
}

static int keep_open(struct output *output __attribute__((unused)))
{
    return 0;
}

static struct output nowhere = {discard, keep_open};

static struct output *open_nowhere(void *context __attribute__((unused)),
                                   int32_t rank __attribute__((unused)))
{
    return &nowhere;
}

static void frame(struct cursor in, struct bytes *files)
{
    struct chunk_packer *packer = chunk_packer_new();
    uint32_t sequences[FILES] = {0};

    for (int i = 0; i < FILES; i++)
        bytes_put(&files[i], FILE_MAGIC "\1\0\0\0", FILE_HEADER_BYTES);
    while (cursor_left(&in) >= 3) {
        const uint8_t *head = cursor_take(&in, 3).at;
        size_t length = head[1] | (size_t)head[2] << 8, file = head[0] / 4 % FILES;
        struct cursor body = cursor_take(&in, length < cursor_left(&in) ? length : cursor_left(&in));
        struct bytes part = {(uint8_t *)body.at, cursor_left(&body), 0};
        struct chunk_header header = {.type = head[0] % 4,
                                      .identity = file,
                                      .sequence = sequences[file]++,
                                      .event_count = (uint32_t)part.count,
                                      .rank_limit = 4};
        chunk_pack(packer, header, &part, 1, &files[file]);
    }
    chunk_packer_free(packer);
}

static void replay(struct merge *merge)
{
    struct job *job = merge_job(merge);
    struct sink *logs = rank_log_open(job, &(struct rank_log_options){.open = open_nowhere});
    struct sink *summary = summary_open(job, &nowhere);
    struct filter all = {0};
    struct analysis *analysis = analysis_new(job, &all, &(struct analysis_options){.window_calls = 16});

    for (const struct mpitrace_event *event; (event = merge_next(merge));) {
        if ((size_t)event->rank >= job->ranks.count || event->site >= job->sites.count ||
            event->comm >= job->comms.count || event->thread >= job->threads.count ||
            event->stack >= job->stacks.count ||
            (event->kind != MPITRACE_GAP && event->name >= job->names.count))
            abort();
        logs->event(logs, event);
        summary->event(summary, event);
        analysis_event(analysis, event);
    }
    for (size_t i = 1; i < job->stacks.count; i++)
        if (job->stacks.at[i].caller >= i)
            abort();
    logs->close(logs);
    summary->close(summary);

    struct results *results = analysis_finish(analysis);
    FILE *out = fopen("/dev/null", "we");
    report_print(out, results, 0);
    fclose(out);
    json_decref(report_json(results));
    results_free(results);
}

/* Files with large tables are left out: they are allowed, but slow. */
static void read_files(const struct bytes *files, size_t count)
{
    char names[FILES][32], *error = NULL;
    const char *paths[FILES];
    int fds[FILES];
    size_t usable = 0;

    for (size_t i = 0; i < count; i++) {
        fds[i] = memfd_create("fuzz", 0);
        io_write_all(fds[i], files[i].at, files[i].count);
        snprintf(names[i], sizeof names[i], "/proc/self/fd/%d", fds[i]);
        struct reader *reader = reader_open_within(names[i], TABLE_BYTES, &error);
        if (reader)
            paths[usable++] = names[i];
        else
            free(error);
        reader_close(reader);
    }
    struct merge *merge = merge_open(paths, usable, &error);
    if (merge)
        replay(merge);
    else
        free(error);
    merge_close(merge);
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes files[FILES] = {0};

    if (reader_recognizes(data, size)) {
        read_files(&(struct bytes){(uint8_t *)data, size, 0}, 1);
        return 0;
    }
    frame((struct cursor){data, data + size, false}, files);
    read_files(files, FILES);
    for (int i = 0; i < FILES; i++)
        VEC_FREE(files[i]);
    return 0;
}
