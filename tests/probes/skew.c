/* skew RECORDING HOST SECONDS PPM >COPY: as a host of that name would have recorded it, with such clocks. */
#include <err.h>
#include <unistd.h>

#include "store/reader.h"
#include "store/writer.h"

#define UPTIME_NS 86400000000000 /* keeps the copy's times above 0, which means none */

static int64_t start_ns;
static double drift;

static void bend(int64_t *ns)
{
    if (*ns)
        *ns += UPTIME_NS + (int64_t)((double)(*ns - start_ns) * drift);
}

int main(int argc, char **argv)
{
    char *error = NULL;
    struct reader *reader = argc == 5 ? reader_open(argv[1], &error) : NULL;

    if (!reader)
        errx(1, "%s", error ? error : "usage: skew RECORDING HOST SECONDS PPM >COPY");
    struct job *job = reader_job(reader);
    struct job_host *host = &job->hosts.at[1];
    int64_t offset_ns = (int64_t)(strtod(argv[3], NULL) * 1e9);

    start_ns = job->origin_ns;
    drift = strtod(argv[4], NULL) / 1e6;
    host->name = alloc_string(argv[2]);
    job->origin_ns += UPTIME_NS;
    job->origin_unix_ns += offset_ns;
    VEC_EACH (pair, host->clock) {
        pair->unix_ns += offset_ns + (int64_t)((double)(pair->event_ns - start_ns) * drift);
        bend(&pair->event_ns);
    }
    VEC_EACH (rank, job->ranks) {
        bend(&rank->begin_ns);
        bend(&rank->end_ns);
    }
    struct sink *writer = writer_open(job, output_to_fd(STDOUT_FILENO));
    for (const struct mpitrace_event *next; (next = reader_next(reader));) {
        struct mpitrace_event event = *next;

        bend(&event.enter_ns);
        bend(&event.exit_ns);
        bend(&event.done_ns);
        writer->event(writer, &event);
    }
    return writer->close(writer) ? 1 : 0;
}
