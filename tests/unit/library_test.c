/* libmpitrace's pipeline, on two text logs in which rank 1 waits 2 s for 100 bytes and then gets 30 more. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "library/mpitrace.h"
#include "tests/unit/checks.h"

static struct mpitrace *trace;
static int fds[2];
static struct {
    int events, messages;
    int64_t bytes, waited_ns;
} seen;

static int set_up(void **state __attribute__((unused)))
{
    static const char *const rows[] = {"0 MPI_Send 3.0 0.1 0.1 0x44000000 4 0 1 0 1 100 1 100 0 0 0 0 0\n"
                                       "1 MPI_Send 4.0 0.1 0.1 0x44000000 4 0 1 0 1 30 1 30 0 0 0 0 0\n",
                                       "0 MPI_Recv 1.0 2.2 2.2 0x44000000 4 0 1 0 1 0 0 0 0 100 1 100 0\n"
                                       "1 MPI_Recv 4.5 0.1 0.1 0x44000000 4 0 1 0 1 0 0 0 0 30 1 30 0\n"};
    char names[2][32], *error;

    for (int rank = 0; rank < 2; rank++) {
        fds[rank] = memfd_create("log", 0);
        dprintf(fds[rank],
                "ID MPI_TYPE TimeStamp Call Elapse Comm Tag SRC DST GSRC GDST SCount SBuf_B SLen_B SBW_Gbps "
                "RCount RBuf_B RLen_B RBW_Gbps\n%s",
                rows[rank]);
        snprintf(names[rank], sizeof names[rank], "/proc/self/fd/%d", fds[rank]);
    }
    memset(&seen, 0, sizeof seen);
    trace = mpitrace_open((const char *[]){names[0], names[1]}, 2, &error);
    return !trace;
}

static int tear_down(void **state __attribute__((unused)))
{
    mpitrace_close(trace);
    return close(fds[0]) || close(fds[1]);
}

static void count(void *stop, const struct mpitrace_event *event)
{
    seen.events++;
    seen.bytes += event->send.bytes;
    if (stop)
        mpitrace_stop(trace);
}

static bool double_sends(void *context __attribute__((unused)), struct mpitrace_event *event)
{
    event->send.bytes *= 2;
    return event->function == mpitrace_function_id("Send");
}

static bool keep_large(void *context __attribute__((unused)), struct mpitrace_event *event)
{
    return event->send.bytes >= 200;
}

static bool invent_rank(void *context __attribute__((unused)), struct mpitrace_event *event)
{
    event->rank = mpitrace_rank_count(trace);
    return true;
}

static void on_message(void *context __attribute__((unused)), const struct mpitrace_message *message)
{
    assert_true(message->src == 0 && message->dst == 1 && message->tag == 4);
    assert_string_equal(mpitrace_comm_name(trace, message->comm), "MPI_COMM_WORLD");
    seen.messages++;
    seen.bytes += message->bytes;
}

static void on_wait(void *context __attribute__((unused)), const struct mpitrace_wait *wait)
{
    assert_true(wait->rank == 1 && wait->peer == 0);
    assert_string_equal(wait->kind, "late_sender");
    assert_string_equal(mpitrace_function_name(wait->function), "MPI_Recv");
    seen.waited_ns += wait->end_ns - wait->begin_ns;
}

TEST(interceptors_change_and_drop_in_their_order)
{
    mpitrace_add_interceptor(trace, double_sends, NULL);
    mpitrace_add_interceptor(trace, keep_large, NULL);
    mpitrace_add_analyzer(trace, count, NULL);
    assert_int_equal(mpitrace_follow(trace, 0), 4);
    assert_int_equal(seen.events, 1);
    assert_int_equal(seen.bytes, 200);
}

TEST(a_stopped_run_goes_on_where_it_was)
{
    mpitrace_add_analyzer(trace, count, &seen);
    for (int i = 0; i < 4; i++)
        assert_int_equal(mpitrace_run(trace), 1);
    assert_int_equal(mpitrace_run(trace), 0);
    assert_int_equal(seen.bytes, 130);
    assert_false(mpitrace_add_report(trace, NULL, NULL, NULL));
    assert_null(mpitrace_report(trace, false));
}

TEST(the_built_in_analyses_give_messages_waits_and_the_report)
{
    assert_true(mpitrace_add_report(trace, on_message, on_wait, NULL));
    mpitrace_run(trace);
    char *text = mpitrace_report(trace, false), *json = mpitrace_report(trace, true);

    assert_int_equal(seen.messages, 2);
    assert_int_equal(seen.bytes, 130);
    assert_int_equal(seen.waited_ns, 2000000000);
    assert_has(text, "Rank 0 made the others wait 2.00 s");
    assert_has(json, "\"caused_wait_s\": 2");
    free(text);
    free(json);
}

TEST(an_event_that_does_not_fit_the_job_reaches_no_analyzer)
{
    mpitrace_add_interceptor(trace, invent_rank, NULL);
    mpitrace_add_analyzer(trace, count, NULL);
    assert_int_equal(mpitrace_run(trace), -1);
    assert_int_equal(seen.events, 0);
    assert_null(mpitrace_host(trace, 7));
    assert_null(mpitrace_get_site(trace, 1000).file);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(interceptors_change_and_drop_in_their_order),
        CASE(a_stopped_run_goes_on_where_it_was),
        CASE(the_built_in_analyses_give_messages_waits_and_the_report),
        CASE(an_event_that_does_not_fit_the_job_reaches_no_analyzer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
