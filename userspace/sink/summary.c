#include "sink/summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/escape.h"
#include "sink/tally.h"

#define HOST_BYTES 1024
/* Two hosts, and doubles of up to 309 digits. */
#define LINE_BYTES 4096
#define TEXT_BYTES (64 << 10)

struct summary {
    struct sink sink;
    const struct job *job;
    struct output *output;
    struct tally *tally;
};

static void on_event(struct sink *sink, const struct mpitrace_event *event)
{
    tally_event(((struct summary *)sink)->tally, event);
}

static const char *host_word(const struct job *job, int32_t rank, char *out)
{
    const char *name = job_host_of(job, rank);

    return name && *name ? escape_word(name, out, HOST_BYTES) : "unknown";
}

static size_t format_header(char *out)
{
    return (size_t)snprintf(
        out, LINE_BYTES, "%16s\t%7s\t%16s\t%7s\t%11s\t%11s\t%16s\t%16s\t%8s\t%8s\t%8s\t%7s\t%7s\t%7s\t%7s\n",
        "SHost", "SRC", "DHost", "DST", "Start", "Elapse", "TotalCount", "TotalBytes", "Max_msg", "Min_msg",
        "Avg_msg", "Max_bw", "Min_bw", "Avg_bw", "Bw_mean");
}

static size_t format_pair(char *out, const struct job *job, const struct job_pair *pair)
{
    char sender[HOST_BYTES], receiver[HOST_BYTES];

    return (size_t)snprintf(out, LINE_BYTES,
                            "%16s\t%7d\t%16s\t%7d\t%11.6f\t%11.6f\t%16" PRIu64 "\t%16" PRIu64 "\t%8" PRIu64
                            "\t%8" PRIu64 "\t%8" PRIu64 "\t%7.3f\t%7.3f\t%7.3f\t%7.3f\n",
                            host_word(job, pair->src, sender), pair->src, host_word(job, pair->dst, receiver),
                            pair->dst, (double)(pair->first_ns - job->origin_ns) / NS_PER_S,
                            (double)(pair->last_ns - pair->first_ns) / NS_PER_S, pair->count, pair->bytes,
                            pair->max_bytes, pair->min_bytes, pair->count ? pair->bytes / pair->count : 0,
                            pair->max_gbps, pair->min_gbps, tally_average_gbps(pair), tally_mean_gbps(pair));
}

static int on_close(struct sink *sink)
{
    struct summary *summary = (struct summary *)sink;
    struct output *output = summary->output;
    char *text = alloc_resize(NULL, TEXT_BYTES + LINE_BYTES, 1);
    size_t count, used = format_header(text);
    struct job_pair *pairs = tally_pairs(summary->tally, &count);
    int err = 0;

    for (size_t i = 0; i < count && !err; i++) {
        if (used >= TEXT_BYTES) {
            err = output->write(output, text, used);
            used = 0;
        }
        used += format_pair(text + used, summary->job, &pairs[i]);
    }
    if (!err)
        err = output->write(output, text, used);
    int closed = output->close(output);
    free(text);
    free(pairs);
    tally_free(summary->tally);
    free(summary);
    return err ? err : closed;
}

struct sink *summary_open(const struct job *job, struct output *output)
{
    struct summary *summary = alloc_zeroed(1, sizeof *summary);

    *summary = (struct summary){{on_event, NULL, on_close}, job, output, tally_new(job)};
    return &summary->sink;
}

char *summary_file_name(const struct job *job)
{
    time_t start = (job->origin_unix_ns ? job->origin_unix_ns : clock_read_ns(CLOCK_REALTIME)) / NS_PER_S;
    struct tm local = {0};

    tzset();
    localtime_r(&start, &local);
    return alloc_printf("mpi_trace_task_%02d%02d%02d%02d%02d.log", local.tm_mon + 1, local.tm_mday,
                        local.tm_hour, local.tm_min, local.tm_sec);
}
