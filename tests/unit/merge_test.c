/* Joining recordings, against a simulation whose true times are known. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/io.h"
#include "merge/merge.h"
#include "mpi/functions.h"
#include "sink/tally.h"
#include "store/writer.h"
#include "tests/unit/capture.h"
#include "tests/unit/checks.h"
#include "tests/unit/cluster.h"

#define MAX_FILES 80

static struct scratch_file files[MAX_FILES];
static size_t file_count;

static void add_file(const void *data, size_t bytes)
{
    files[file_count++] = scratch_file_of(data, bytes);
}

static int remove_files(void **state __attribute__((unused)))
{
    while (file_count)
        close(files[--file_count].fd);
    return 0;
}

static void add_job(const struct cluster *cluster, int host, struct job *job)
{
    struct captured_output out;
    struct sink *writer = writer_open(job, capture_output(&out));

    cluster_run(cluster, host, job, writer);
    assert_int_equal(writer->close(writer), 0);
    add_file(out.bytes.at, out.bytes.count);
    VEC_FREE(out.bytes);
    job_free(job);
}

static void add_hosts(const struct cluster *cluster, int first, int end)
{
    for (int host = end; host-- > first;)
        add_job(cluster, host, cluster_job(cluster, host));
}

static struct merge *try_merge(char **error)
{
    const char *paths[MAX_FILES];

    for (size_t i = 0; i < file_count; i++)
        paths[i] = files[i].path;
    return merge_open(paths, file_count, error);
}

static struct merge *open_merge(void)
{
    char *error = NULL;
    struct merge *merge = try_merge(&error);

    if (!merge)
        fail_msg("%s", error);
    return merge;
}

/* Each time is within its host's bound of the truth, and that within most_ns; no message arrives early. */
static void check_clocks(const struct cluster *cluster, struct merge *merge, int64_t most_ns)
{
    const struct job *job = merge_job(merge);
    size_t slots = 2 * (size_t)job->world_size * (size_t)cluster->steps, checked = 0;
    int64_t(*ends)[2] = alloc_zeroed(slots, sizeof *ends);

    if (merge_warning(merge, 0))
        fail_msg("%s", merge_warning(merge, 0));
    for (const struct mpitrace_event *event; (event = merge_next(merge));) {
        int64_t bound_ns = job->hosts.at[job->ranks.at[event->rank].host].clock_error_ns;
        int64_t step_ns = cluster_step_ns(cluster, event->rank, (int)event->value);
        assert_in_range(bound_ns, 0, most_ns);
        if (event->function == FN_Irecv && event->tag == 0)
            assert_in_range(llabs(event->enter_ns - step_ns), 0, bound_ns), checked++;
        if (event->function == FN_Allreduce) /* it ends 62 to 94 us after the rank's step began */
            assert_in_range(llabs(event->exit_ns - step_ns - 78000), 0, 16000 + bound_ns), checked++;
        size_t slot =
            ((size_t)event->value * (size_t)job->world_size + (size_t)event->gsrc) * 2 + (size_t)event->tag;
        if (event->role == MPITRACE_SEND)
            ends[slot][0] = event->enter_ns;
        else if (event->kind == MPITRACE_DONE)
            ends[slot][1] = event->done_ns;
    }
    for (size_t i = 0; i < slots; i++)
        assert_true(!ends[i][1] || ends[i][0] <= ends[i][1]);
    assert_true(checked > slots / 4);
    free(ends);
    merge_close(merge);
}

static const struct cluster skewed = {.hosts = 5,
                                      .ranks_per_host = 2,
                                      .steps = 300,
                                      .step_ns = 30 * NS_PER_MS,
                                      .skew_ns = 5 * NS_PER_S,
                                      .drift = 100e-6};

static void check_cluster(struct cluster cluster, int64_t most_ns)
{
    add_hosts(&cluster, 0, cluster.hosts);
    check_clocks(&cluster, open_merge(), most_ns);
}

#define CLOCK_TEST(name, most_ns, ...)                                                                       \
    TEST(name)                                                                                               \
    {                                                                                                        \
        struct cluster it = skewed;                                                                          \
        __VA_ARGS__;                                                                                         \
        check_cluster(it, most_ns);                                                                          \
    }

CLOCK_TEST(corrects_seconds_of_skew_and_100_ppm, 12000, it.no_allreduce = true)
CLOCK_TEST(corrects_two_hosts, 6000, it.hosts = 2, it.no_allreduce = true)
CLOCK_TEST(corrects_by_collectives_alone, 10000, it.no_messages = true)
CLOCK_TEST(corrects_a_ring_that_runs_one_way, 30000, it.one_way = it.no_allreduce = true)
CLOCK_TEST(corrects_drifts_that_change, 60000, it.wandering = true, it.drift = 20e-6, it.steps = 1000,
           it.step_ns /= 3)
CLOCK_TEST(corrects_tracers_that_came_late, 12000, it.late = true)
CLOCK_TEST(corrects_tracers_that_left_early, 12000, it.detached = true)
CLOCK_TEST(corrects_tracers_that_came_late_and_left_early, 12000, it.late = it.detached = true)
CLOCK_TEST(corrects_such_tracers_without_collectives, 15000, it.late = it.detached = it.no_allreduce = true)

TEST(leaves_clocks_that_are_right)
{
    struct cluster cluster = skewed;

    cluster.skew_ns = 0, cluster.drift = 0;
    add_hosts(&cluster, 0, cluster.hosts);
    struct merge *merge = open_merge();
    for (const struct mpitrace_event *event; (event = merge_next(merge));)
        if (event->function == FN_Irecv && event->tag == 0)
            assert_int_equal(event->enter_ns, cluster_step_ns(&cluster, event->rank, (int)event->value));
    merge_rewind(merge);
    check_clocks(&cluster, merge, 12000);
}

TEST(says_so_when_nothing_bounds_a_clock)
{
    struct cluster cluster = skewed;

    cluster.hosts = 2, cluster.late = cluster.detached = true, cluster.steps = 15;
    add_hosts(&cluster, 0, 2);
    struct merge *merge = open_merge();
    const struct job *job = merge_job(merge);
    assert_has(merge_warning(merge, 0), "do not bound the clock error of 1 host");
    assert_int_equal(job->hosts.at[job->ranks.at[1].host].clock_error_ns, -1);
    merge_close(merge);
}

TEST(joins_tables_and_counts_each_message_once)
{
    add_hosts(&skewed, 0, skewed.hosts);
    struct merge *merge = open_merge();
    const struct job *job = merge_job(merge);
    struct tally *tally = tally_new(job);
    uint64_t events = 0;
    size_t count;

    assert_int_equal(job->flags, JOB_COMPLETE);
    assert_int_equal(job->sites.count, 1 + 4);
    assert_int_equal(job->comms.count, 1 + 1);
    assert_string_equal(job_host_of(job, 8), "node3");
    assert_in_range(job->origin_unix_ns, 1700005000 * NS_PER_S - 20000, 1700005000 * NS_PER_S);
    for (const struct mpitrace_event *event; (event = merge_next(merge)); events++) {
        assert_int_equal(job->sites.at[event->site].line, event->function);
        tally_event(tally, event);
    }
    assert_int_equal(events, 10 * 300 * 8);
    assert_int_equal(merge_event_count(merge), events);
    struct job_pair *pairs = tally_pairs(tally, &count);
    assert_int_equal(count, 20);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pairs[i].bytes, 300 * CLUSTER_BYTES);
    merge_rewind(merge);
    assert_non_null(merge_next(merge));
    free(pairs);
    tally_free(tally);
    merge_close(merge);
}

TEST(a_merged_recording_merges_again)
{
    struct captured_output out;

    add_hosts(&skewed, 0, 3);
    struct merge *merge = open_merge();
    assert_has(merge_warning(merge, 0), "no recording holds ranks 3-4,8-9 of the job's 10");
    struct sink *writer = writer_open(merge_job(merge), capture_output(&out));
    for (const struct mpitrace_event *event; (event = merge_next(merge));)
        writer->event(writer, event);
    writer->close(writer);
    merge_close(merge);

    add_file(out.bytes.at, out.bytes.count);
    VEC_FREE(out.bytes);
    add_hosts(&skewed, 3, 5);
    merge = open_merge();
    assert_int_equal(merge_job(merge)->notes.count, 0);
    check_clocks(&skewed, merge, 20000);
}

TEST(refuses_two_jobs)
{
    struct cluster other = skewed;
    char *error = NULL;

    other.key = "another";
    add_hosts(&skewed, 0, 1);
    add_hosts(&other, 1, 2);
    assert_null(try_merge(&error));
    assert_has(error, "different jobs");
    free(error);
}

TEST(keeps_the_longer_of_two_copies_and_survives_an_empty_file)
{
    size_t bytes;

    add_hosts(&skewed, 0, 5);
    char *data = io_read_file(AT_FDCWD, files[4].path, 1 << 24, &bytes);
    add_file(data, bytes);
    assert_int_equal(ftruncate(files[4].fd, (off_t)bytes / 2), 0);
    add_file("", 0);
    struct merge *merge = open_merge();
    assert_has(merge_warning(merge, 0), "the same recording");
    assert_has(merge_warning(merge, 1), "is empty");
    assert_null(merge_warning(merge, 2));
    assert_int_equal(merge_event_count(merge), 10 * 300 * 8);
    merge_close(merge);
    free(data);
}

TEST(takes_each_rank_from_one_tracer)
{
    struct cluster shorter = skewed;

    shorter.steps = 100;
    add_hosts(&shorter, 1, 2);
    add_hosts(&skewed, 0, 5);
    struct merge *merge = open_merge();
    assert_has(merge_warning(merge, 0), "ignored ranks 1,6 of");
    assert_int_equal(merge_event_count(merge), 10 * 300 * 8);
    merge_close(merge);
}

TEST(two_tracers_on_one_host_share_its_clock)
{
    struct cluster cluster = {.hosts = 1, .ranks_per_host = 2};

    for (int32_t rank = 0; rank < 2; rank++) {
        struct job *job = cluster_job(&cluster, 0);
        job->ranks.at[!rank] = (struct job_rank){0};
        job->ranks.at[rank].begin_ns = 42;
        job->hosts.at[1].clock.at[0].unix_ns += rank * 5000;
        add_job(&cluster, 0, job);
    }
    struct merge *merge = open_merge();
    assert_null(merge_warning(merge, 0));
    assert_int_equal(merge_job(merge)->ranks.at[1].begin_ns, 42);
    assert_int_equal(merge_job(merge)->hosts.at[1].clock_error_ns, 0);
    merge_close(merge);
}

TEST(one_host_resolves_what_another_could_not)
{
    struct cluster cluster = {.hosts = 2, .ranks_per_host = 1};
    struct job *job = cluster_job(&cluster, 1);
    struct captured_output out;
    struct sink *writer = writer_open(job, capture_output(&out));

    job->comms.at[1].members[0] = -1;
    writer->event(writer, &(struct mpitrace_event){.kind = MPITRACE_CALL,
                                                   .role = MPITRACE_SEND,
                                                   .function = FN_Send,
                                                   .rank = 1,
                                                   .comm = 1,
                                                   .flags = MPITRACE_UNRESOLVED,
                                                   .src = 1,
                                                   .gsrc = 1,
                                                   .dst = 0,
                                                   .gdst = -1});
    writer->close(writer);
    add_file(out.bytes.at, out.bytes.count);
    add_hosts(&cluster, 0, 1);
    struct merge *merge = open_merge();
    const struct mpitrace_event *event = merge_next(merge);
    assert_int_equal(event->gdst, 0);
    assert_int_equal(event->flags, 0);
    merge_close(merge);
    VEC_FREE(out.bytes);
    job_free(job);
}

TEST(follows_many_growing_recordings_without_descriptors)
{
    struct cluster cluster = {.hosts = 40, .ranks_per_host = 1, .steps = 20, .step_ns = 100 * NS_PER_MS};
    struct rlimit limit;
    uint64_t events = 0;
    size_t bytes;

    add_hosts(&cluster, 0, cluster.hosts);
    struct scratch_file *last = &files[file_count - 1];
    char *data = io_read_file(AT_FDCWD, last->path, 1 << 24, &bytes);
    for (size_t i = 0; i < 20; i++)
        assert_int_equal(ftruncate(files[i].fd, lseek(files[i].fd, 0, SEEK_END) - 1), 0);
    assert_int_equal(ftruncate(last->fd, (off_t)bytes / 2), 0);
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)last->fd + 3, limit.rlim_max});
    struct merge *merge = open_merge();
    while (merge_next(merge))
        events++;
    assert_true(events < 40 * 20 * 8);
    assert_false(merge_refresh(merge));
    assert_int_equal(pwrite(last->fd, data, bytes, 0), bytes);
    assert_true(merge_refresh(merge));
    while (merge_next(merge))
        events++;
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(events, 40 * 20 * 8);
    assert_int_equal(merge_job(merge)->ranks.at[0].end, RANK_FINALIZED);
    merge_close(merge);
    free(data);
}

#define CASE(name) cmocka_unit_test_teardown(name, remove_files)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(corrects_seconds_of_skew_and_100_ppm),
        CASE(corrects_two_hosts),
        CASE(corrects_by_collectives_alone),
        CASE(corrects_a_ring_that_runs_one_way),
        CASE(corrects_drifts_that_change),
        CASE(corrects_tracers_that_came_late),
        CASE(corrects_tracers_that_left_early),
        CASE(corrects_tracers_that_came_late_and_left_early),
        CASE(corrects_such_tracers_without_collectives),
        CASE(leaves_clocks_that_are_right),
        CASE(says_so_when_nothing_bounds_a_clock),
        CASE(joins_tables_and_counts_each_message_once),
        CASE(a_merged_recording_merges_again),
        CASE(refuses_two_jobs),
        CASE(keeps_the_longer_of_two_copies_and_survives_an_empty_file),
        CASE(takes_each_rank_from_one_tracer),
        CASE(two_tracers_on_one_host_share_its_clock),
        CASE(one_host_resolves_what_another_could_not),
        CASE(follows_many_growing_recordings_without_descriptors),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
