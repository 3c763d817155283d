/* How fast events become text logs, a summary and a recording, all at once on one core. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "sink/rank_log.h"
#include "sink/summary.h"
#include "store/writer.h"
#include "tests/unit/cluster.h"

struct all {
    struct sink sink;
    struct sink *sinks[3];
};

static void on_event(struct sink *sink, const struct mpitrace_event *event)
{
    struct all *all = (struct all *)sink;

    for (size_t i = 0; i < COUNT_OF(all->sinks); i++)
        all->sinks[i]->event(all->sinks[i], event);
}

/* In RAM, as the default folder is. */
static int new_file(void)
{
    return open("/dev/shm", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
}

/* The descriptors stay open, so that freeing the files' pages is not measured. */
static VEC(int) kept;

static struct output *open_file(void *context __attribute__((unused)), int32_t rank __attribute__((unused)))
{
    int fd = new_file();

    *VEC_PUSH(kept) = fd;
    return output_to_fd(dup(fd));
}

static void ignore(struct sink *sink __attribute__((unused)),
                   const struct mpitrace_event *event __attribute__((unused)))
{
}

static int64_t simulation_ns(const struct cluster *cluster)
{
    struct job *job = cluster_job(cluster, 0);
    int64_t start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);

    cluster_run(cluster, 0, job, &(struct sink){.event = ignore});
    job_free(job);
    return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns;
}

static double rows_per_second(int ranks, double *bytes_per_row)
{
    struct cluster cluster = {
        .hosts = 1, .ranks_per_host = ranks, .steps = 1200000 / 6 / ranks, .step_ns = 200000};
    struct job *job = cluster_job(&cluster, 0);
    struct all all = {.sink.event = on_event};
    double rows = 6.0 * ranks * cluster.steps;
    int64_t start_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    struct stat recording;

    all.sinks[0] = writer_open(job, open_file(NULL, 0));
    all.sinks[1] = summary_open(job, open_file(NULL, 0));
    all.sinks[2] = rank_log_open(job, &(struct rank_log_options){.open = open_file});
    cluster_run(&cluster, 0, job, &all.sink);
    for (size_t i = 0; i < COUNT_OF(all.sinks); i++) {
        if (all.sinks[i]->close(all.sinks[i])) {
            fputs("cannot write 250 MB to /dev/shm\n", stderr);
            exit(1);
        }
    }
    int64_t took_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns - simulation_ns(&cluster);
    fstat(kept.at[0], &recording);
    *bytes_per_row = (double)recording.st_size / rows;
    while (kept.count)
        close(kept.at[--kept.count]);
    job_free(job);
    return rows / (double)took_ns * NS_PER_S;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void)
{
    struct rusage usage;

    puts("Simulated calls to text logs, summary and recording in /dev/shm; CPU time of one core, simulation "
         "included");
    for (int ranks = 2; ranks <= 128; ranks *= 8) {
        double rates[5], bytes_per_row;
        for (size_t i = 0; i < COUNT_OF(rates); i++)
            rates[i] = rows_per_second(ranks, &bytes_per_row);
        qsort(rates, COUNT_OF(rates), sizeof *rates, ascending);
        printf(
            "%4d ranks: best %.2f, median %.2f million rows/s (target: 2); %.1f bytes a call (target: 12)\n",
            ranks, rates[4] / 1e6, rates[2] / 1e6, bytes_per_row);
    }
    getrusage(RUSAGE_SELF, &usage);
    printf("peak memory: %.1f MB\n", (double)usage.ru_maxrss / 1024);
    return 0;
}
