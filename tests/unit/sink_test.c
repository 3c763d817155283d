/* The text logs and the summary, against printf and against sums worked out by hand. */
#include <errno.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/clock.h"
#include "mpi/functions.h"
#include "sink/rank_log.h"
#include "sink/row.h"
#include "sink/summary.h"
#include "sink/tally.h"
#include "tests/unit/capture.h"
#include "tests/unit/checks.h"

#define RANKS 4

static struct job *job;
static struct captured_output logs[RANKS];

static int set_up(void **state __attribute__((unused)))
{
    int32_t reversed[] = {3, 2, 1, 0};

    job = job_new();
    for (int32_t rank = 0; rank < RANKS; rank++) {
        uint32_t host = job_intern_host(job, rank < 2 ? "vm" : "a b\n");
        *job_rank(job, rank) = (struct job_rank){.traced = true, .host = host};
        capture_output(&logs[rank]);
    }
    job_intern_comm(job, &(struct job_comm){.key = 1, .size = 4, .first_size = 4, .members = reversed});
    job_intern_comm(job, &(struct job_comm){.key = 2, .size = 4, .first_size = 2, .members = reversed});
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    for (int rank = 0; rank < RANKS; rank++)
        VEC_FREE(logs[rank].bytes);
    job_free(job);
    return 0;
}

static struct output *open_log(void *context __attribute__((unused)), int32_t rank)
{
    return rank == 3 ? NULL : &logs[rank].output;
}

static struct sink *open_logs(struct rank_log_options options)
{
    options.open = open_log;
    return rank_log_open(job, &options);
}

static int64_t any_size(void)
{
    return ((int64_t)random() << 16 ^ random()) >> random() % 48;
}

static int print_amount(char *out, struct mpitrace_amount amount, int64_t ns)
{
    return sprintf(out, "%9" PRId64 " %8" PRId64 " %8" PRId64 " %7.3f ", amount.count, amount.element_bytes,
                   amount.bytes, amount.bytes > 0 && ns > 0 ? (double)amount.bytes * 8 / (double)ns : 0);
}

TEST(rows_are_what_printf_makes)
{
    char row[ROW_MAX_BYTES], expected[ROW_MAX_BYTES];

    srandom(4);
    for (int i = 0; i < 50000; i++) {
        /* Odd nanoseconds keep clear of ties, where a double is not exact. */
        int64_t stamp_ns = any_size() | 1, call_ns = i % 2 ? any_size() | 1 : 16000;
        struct mpitrace_event event = {.kind = MPITRACE_CALL,
                                       .function = (uint16_t)(random() % 250),
                                       .id = (uint64_t)any_size(),
                                       .enter_ns = stamp_ns,
                                       .exit_ns = stamp_ns + call_ns,
                                       .handle = (uint64_t)any_size() << random() % 18,
                                       .tag = (int32_t)any_size(),
                                       .src = -1,
                                       .dst = (int32_t)(random() % 1001),
                                       .gsrc = INT32_MIN,
                                       .gdst = (int32_t)any_size(),
                                       .send = {any_size(), any_size(), any_size() - 1},
                                       .recv = {i % 3, i % 3, i % 3}};
        int used = sprintf(expected, "%9" PRIu64 " %25s %17.6f %9.6f %10.6f %10p %7d %7d %7d %7d %7d ",
                           event.id, function_get(event.function)->name, (double)stamp_ns / 1e9,
                           (double)call_ns / 1e9, (double)call_ns / 1e9, (void *)(uintptr_t)event.handle,
                           event.tag, event.src, event.dst, event.gsrc, event.gdst);
        used += print_amount(expected + used, event.send, call_ns);
        used += print_amount(expected + used, event.recv, call_ns);
        sprintf(expected + used, "\n");
        row[row_format(row, &event, 0)] = '\0';
        assert_string_equal(row, expected);
    }
}

TEST(the_widest_row_fits)
{
    struct mpitrace_amount huge = {INT64_MIN, INT64_MIN, INT64_MAX};
    struct mpitrace_event event = {.kind = MPITRACE_CALL,
                                   .id = UINT64_MAX - 1,
                                   .exit_ns = 1,
                                   .handle = UINT64_MAX,
                                   .tag = INT32_MIN,
                                   .src = INT32_MIN,
                                   .dst = INT32_MIN,
                                   .gsrc = INT32_MIN,
                                   .gdst = INT32_MIN,
                                   .send = huge,
                                   .recv = huge};
    char row[ROW_MAX_BYTES];

    for (event.function = 0; event.function < FN_LIMIT; event.function++) {
        row[row_format(row, &event, INT64_MAX)] = '\0';
        assert_has(row, " 9223372036854775807 73786976294838206464.000 \n");
    }
}

static struct mpitrace_event posted(uint64_t id, int64_t ms, uint32_t flags)
{
    return (struct mpitrace_event){.kind = MPITRACE_CALL,
                                   .function = FN_Irecv,
                                   .id = id,
                                   .flags = flags,
                                   .enter_ns = ms * NS_PER_MS,
                                   .exit_ns = ms * NS_PER_MS + 1000,
                                   .tag = -1};
}

static void post(struct sink *sink, uint64_t id, int64_t ms, uint32_t flags)
{
    struct mpitrace_event event = posted(id, ms, flags);

    sink->event(sink, &event);
}

static void end(struct sink *sink, uint64_t id, int64_t posted_ms, int64_t ms)
{
    struct mpitrace_event event = posted(id, posted_ms, 0);

    event.kind = MPITRACE_DONE;
    event.done_ns = ms * NS_PER_MS;
    sink->event(sink, &event);
}

/* Rank 0's rows as "ID", or "ID:Elapse" where that is not the microsecond of a call. */
static void assert_rows(const char *expected)
{
    char rows[1024] = "", id[32], elapse[32];

    for (char *line = strchr((char *)logs[0].bytes.at, '\n'); line && line[1];
         line = strchr(line + 1, '\n')) {
        assert_int_equal(sscanf(line, "%31s %*s %*s %*s %31s", id, elapse), 2);
        bool usual = !strcmp(elapse, "0.000001");
        sprintf(rows + strlen(rows), "%s%s%s%s", *rows ? " " : "", id, usual ? "" : ":", usual ? "" : elapse);
    }
    assert_string_equal(rows, expected);
}

TEST(every_traced_rank_gets_the_header)
{
    struct sink *sink = open_logs((struct rank_log_options){0});

    job->ranks.at[2].traced = false;
    sink->tick(sink, 0);
    assert_string_equal(
        logs[1].bytes.at,
        "       ID                  MPI_TYPE   TimeStamp      Call     Elapse     Comm     Tag     SRC     "
        "DST    GSRC"
        "    GDST    SCount   SBuf_B   SLen_B SBW_Gbps    RCount   RBuf_B   RLen_B RBW_Gbps\n");
    assert_int_equal(sink->close(sink), 0);
    assert_true(logs[1].closed);
    assert_int_equal(logs[2].bytes.count, 0);
}

TEST(a_request_keeps_its_place_for_a_while)
{
    struct sink *sink = open_logs((struct rank_log_options){0});

    post(sink, 0, 0, MPITRACE_PENDING), post(sink, 1, 1, MPITRACE_PENDING), post(sink, 2, 2, 0);
    end(sink, 1, 1, 5);
    sink->tick(sink, 100 * NS_PER_MS);
    assert_rows("");
    end(sink, 0, 0, 200);
    post(sink, 3, 300, MPITRACE_PENDING), post(sink, 4, 301, MPITRACE_PENDING), post(sink, 5, 302, 0);
    post(sink, MPITRACE_NO_ID, 303, 0);
    sink->tick(sink, 1200 * NS_PER_MS);
    assert_rows("0:0.200000 1:0.004000 2 5");
    end(sink, 4, 301, 5301);
    post(sink, 6, 6000, MPITRACE_IN_PROGRESS);
    sink->close(sink);
    assert_rows("0:0.200000 1:0.004000 2 5 4:5.000000 6:999.000000 3:999.000000");
}

TEST(a_delayed_log_holds_the_last_rows)
{
    struct sink *sink =
        open_logs((struct rank_log_options){.delay = true, .buffer_rows = 3, .absolute_time = true});

    job->origin_unix_ns = 1700000000 * NS_PER_S;
    for (uint64_t id = 0; id < 10; id++)
        post(sink, id, 0, id == 1 || id == 8 ? MPITRACE_PENDING : 0);
    sink->tick(sink, 9 * NS_PER_S);
    assert_rows("");
    end(sink, 1, 0, 9000), end(sink, 8, 0, 9000);
    sink->close(sink);
    assert_rows("7 8:9.000000 9");
    assert_has((char *)logs[0].bytes.at, "MPI_TYPE\t        TimeStamp\t     Call\t    Elapse\t      Comm\t");
    assert_has((char *)logs[0].bytes.at, " 1700000000.000000 ");
    assert_int_equal(job->ranks.at[0].counts[COUNT_UNWRITTEN], 7);
}

TEST(each_row_is_written_or_counted)
{
    struct sink *sink = open_logs((struct rank_log_options){.buffer_rows = 150000});
    const uint64_t rows = 300000; /* more than all ranks together may hold back */
    uint64_t written = 0;

    srandom(5);
    for (uint64_t id = 0; id < rows; id++) {
        post(sink, id, 0, id % 1000 == 0 ? MPITRACE_PENDING : 0);
        if (id % 2000 == 1500)
            end(sink, id - 500, 0, 1);
        logs[0].refusal = random() % 4 ? -ENOSPC : 0;
    }
    sink->event(sink, &(struct mpitrace_event){.kind = MPITRACE_CALL, .rank = 3});
    assert_true(logs[0].bytes.count > 1000000);
    assert_int_equal(sink->close(sink), -ENOSPC);
    for (size_t i = 0; i < logs[0].bytes.count; i++)
        written += logs[0].bytes.at[i] == '\n';
    assert_int_equal(written - 1 + job->ranks.at[0].counts[COUNT_UNWRITTEN], rows);
    assert_int_equal(job->ranks.at[3].counts[COUNT_UNWRITTEN], 1);
}

static struct mpitrace_event row_of(int32_t rank, uint16_t function, int32_t src, int32_t dst, int64_t bytes)
{
    enum function_class class = function_get(function)->class;

    return (struct mpitrace_event){.kind = MPITRACE_CALL,
                                   .function = function,
                                   .operation = function,
                                   .rank = rank,
                                   .comm = 1,
                                   .role = class == CLASS_SEND   ? MPITRACE_SEND
                                           : class == CLASS_RECV ? MPITRACE_RECV
                                                                 : MPITRACE_COLLECTIVE,
                                   .gsrc = src,
                                   .gdst = dst,
                                   .enter_ns = 1000,
                                   .exit_ns = 2000,
                                   .send.bytes = bytes,
                                   .recv.bytes = bytes};
}

/* The pairs as "src>dst:count/bytes". */
static void assert_pairs(const struct mpitrace_event *events, size_t event_count, const char *expected)
{
    struct tally *tally = tally_new(job);
    char text[512] = "";
    size_t count;

    for (size_t i = 0; i < event_count; i++)
        if (job->ranks.at[events[i].rank].traced)
            tally_event(tally, &events[i]);
    struct job_pair *pairs = tally_pairs(tally, &count);
    for (size_t i = 0; i < count; i++)
        sprintf(text + strlen(text), "%s%d>%d:%" PRIu64 "/%" PRIu64, i ? " " : "", pairs[i].src, pairs[i].dst,
                pairs[i].count, pairs[i].bytes);
    assert_string_equal(text, expected);
    free(pairs);
    tally_free(tally);
}

TEST(each_message_counts_once_whoever_is_traced)
{
    struct mpitrace_event events[2 + 3 * RANKS] = {row_of(0, FN_Send, 0, 1, 5), row_of(1, FN_Recv, 0, 1, 5)};

    for (int32_t rank = 0; rank < RANKS; rank++) {
        events[2 + rank] = row_of(rank, FN_Bcast, 0, -1, 100);
        events[2 + RANKS + rank] = row_of(rank, FN_Reduce, -1, 2, 7);
        events[2 + 2 * RANKS + rank] = row_of(rank, FN_Allreduce, -1, -1, 9);
    }
    for (int untraced = RANKS; untraced >= 0; untraced--) {
        for (int32_t rank = 0; rank < RANKS; rank++)
            job->ranks.at[rank].traced = rank != untraced;
        assert_pairs(events, COUNT_OF(events), "0>1:2/105 0>2:2/107 0>3:1/100 1>2:1/7 3>2:1/7");
    }
    job->ranks.at[0].traced = true;
    for (size_t i = 0; i < COUNT_OF(events); i++)
        events[i].comm = 0;
    assert_pairs(events, COUNT_OF(events), "0>1:2/105 0>2:2/107 0>3:1/100 1>2:1/7 3>2:1/7");
}

TEST(a_root_between_groups_reaches_the_other_group)
{
    struct mpitrace_event root = row_of(1, FN_Bcast, 1, -1, 8);

    root.comm = 2;
    assert_pairs(&root, 1, "1>2:1/8 1>3:1/8");
}

TEST(what_carried_no_message_does_not_count)
{
    struct mpitrace_event events[] = {row_of(0, FN_Isend, 0, 1, 1),  row_of(0, FN_Isend, 0, 1, 2),
                                      row_of(0, FN_Irecv, 3, 0, 4),  row_of(0, FN_Send_init, 0, 1, 8),
                                      row_of(0, FN_Send, 0, -1, 16), row_of(0, FN_Isend, 0, 1, 32)};

    job->ranks.at[3].traced = false;
    events[0].flags = MPITRACE_PENDING;
    events[1].flags = MPITRACE_CANCELLED;
    events[2].flags = events[5].flags = MPITRACE_UNSEEN;
    *VEC_PUSH(job->pairs) = (struct job_pair){.src = 2, .dst = 0, .count = 1, .bytes = 64};
    *VEC_PUSH(job->pairs) = (struct job_pair){.src = 3, .dst = 0, .count = 1, .bytes = 128};
    assert_pairs(events, COUNT_OF(events), "0>1:1/32 3>0:1/128");
}

TEST(the_summary_has_the_original_layout)
{
    struct sink *sink = summary_open(job, &logs[0].output);
    struct mpitrace_event large = row_of(1, FN_Send, 1, 2, 3000000000),
                          unseen = row_of(1, FN_Isend, 1, 2, 200000001);

    large.exit_ns = large.enter_ns + 2 * NS_PER_S;
    unseen.kind = MPITRACE_DONE, unseen.flags = MPITRACE_UNSEEN, unseen.done_ns = 99 * NS_PER_S;
    sink->event(sink, &large);
    sink->event(sink, &unseen);
    assert_int_equal(sink->close(sink), 0);
    assert_string_equal(
        logs[0].bytes.at,
        "           SHost\t    SRC\t           DHost\t    DST\t      Start\t     Elapse\t      TotalCount\t"
        "      TotalBytes\t Max_msg\t Min_msg\t Avg_msg\t Max_bw\t Min_bw\t Avg_bw\tBw_mean\n"
        "              vm\t      1\t      a\\x20b\\x0a\t      2\t   0.000001\t   2.000000\t               2\t"
        "      3200000001\t3000000000\t200000001\t1600000000\t 12.000\t 12.000\t 12.800\t 12.000\n");

    setenv("TZ", "EAST-2", 1);
    job->origin_unix_ns = 1700000000 * NS_PER_S;
    char *name = summary_file_name(job);
    assert_string_equal(name, "mpi_trace_task_1115001320.log");
    free(name);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(rows_are_what_printf_makes),
        CASE(the_widest_row_fits),
        CASE(every_traced_rank_gets_the_header),
        CASE(a_request_keeps_its_place_for_a_while),
        CASE(a_delayed_log_holds_the_last_rows),
        CASE(each_row_is_written_or_counted),
        CASE(each_message_counts_once_whoever_is_traced),
        CASE(a_root_between_groups_reaches_the_other_group),
        CASE(what_carried_no_message_does_not_count),
        CASE(the_summary_has_the_original_layout),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
