/* The flight recorder's memory: what it passes on is whole, and what it forgets is counted. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "event/request_key.h"
#include "flight/window.h"
#include "tests/unit/capture.h"
#include "tests/unit/checks.h"

#define RANKS 3

struct bench {
    struct job *job;
    struct captured_events got;
    struct window *window;
    uint64_t ids[RANKS];
    VEC(struct mpitrace_event) open;
};

static void begin(struct bench *bench, size_t bytes)
{
    *bench = (struct bench){.job = job_new()};
    job_rank(bench->job, RANKS - 1);
    bench->window = window_new(bench->job, capture_events(&bench->got), bytes);
}

static void complete(struct bench *bench, size_t index, int64_t now_ns)
{
    struct mpitrace_event done = bench->open.at[index];

    bench->open.at[index] = bench->open.at[--bench->open.count];
    done.kind = MPITRACE_DONE, done.flags = 0, done.done_ns = now_ns;
    window_add(bench->window, &done);
}

/* One call each millisecond. Some requests stay open for seconds. */
static void step(struct bench *bench, int64_t now_ns)
{
    int32_t rank = (int32_t)(random() % RANKS);
    struct mpitrace_event call = {.kind = MPITRACE_CALL,
                                  .rank = rank,
                                  .id = bench->ids[rank]++,
                                  .enter_ns = now_ns - 1 - random() % 9999,
                                  .exit_ns = now_ns,
                                  .flags = random() % 9 ? 0 : MPITRACE_PENDING};

    if (bench->open.count > 100)
        complete(bench, (size_t)random() % bench->open.count, now_ns);
    window_add(bench->window, &call);
    if (call.flags)
        *VEC_PUSH(bench->open) = call;
}

/* Each row is passed once or counted, each pending one ends once, and ids are skipped only across a gap. */
static void finish(struct bench *bench, int64_t now_ns)
{
    uint64_t rows[RANKS] = {0}, next_ids[RANKS] = {0};
    bool gap[RANKS] = {0};
    struct map pending = {0};

    while (bench->open.count)
        complete(bench, 0, now_ns);
    window_write(bench->window, now_ns);
    VEC_EACH (event, bench->got.events) {
        if (event->kind == MPITRACE_GAP) {
            gap[event->rank] = true;
        } else if (event->kind == MPITRACE_DONE) {
            assert_true(map_get(&pending, event_request_key(event)));
            map_remove(&pending, event_request_key(event));
        } else {
            assert_true(event->id == next_ids[event->rank] ||
                        (event->id > next_ids[event->rank] && (gap[event->rank] || event->flags)));
            next_ids[event->rank] = event->id + 1;
            rows[event->rank]++;
            gap[event->rank] = false;
            if (event->flags)
                map_put(&pending, event_request_key(event), 1);
        }
    }
    assert_int_equal(pending.count, 0);
    for (int rank = 0; rank < RANKS; rank++)
        assert_int_equal(rows[rank] + bench->job->ranks.at[rank].counts[COUNT_UNKEPT], bench->ids[rank]);
    map_free(&pending);
    window_free(bench->window);
    VEC_FREE(bench->got.events);
    VEC_FREE(bench->open);
    job_free(bench->job);
}

static size_t calls_since(const struct bench *bench, int64_t since_ns)
{
    size_t count = 0;

    VEC_EACH (event, bench->got.events)
        count += event->kind == MPITRACE_CALL && event->exit_ns >= since_ns;
    return count;
}

TEST(each_write_holds_the_whole_last_second)
{
    struct bench bench;
    int64_t now_ns = 0;

    srandom(6);
    begin(&bench, 1 << 20);
    for (int write = 0; write < 30; write++) {
        for (long left = write ? random() % 4000 : 3000; left > 0; left--) {
            step(&bench, now_ns += NS_PER_MS);
            window_expire(bench.window, now_ns - NS_PER_S);
        }
        assert_in_range(window_write(bench.window, now_ns - NS_PER_S), 0, 1001 + 150);
        assert_int_equal(calls_since(&bench, now_ns - NS_PER_S), 1001);
        assert_int_equal(window_overflow_ns(bench.window, 0), 0);
    }
    finish(&bench, now_ns);
}

TEST(a_full_window_forgets_the_oldest_and_says_so)
{
    struct bench bench;
    int64_t now_ns = 0;

    srandom(7);
    begin(&bench, 64 << 10);
    for (int i = 0; i < 100000; i++)
        step(&bench, now_ns += NS_PER_MS);
    assert_in_range(window_write(bench.window, 0), 2000, 16000);
    int64_t since_ns = window_overflow_ns(bench.window, 0);
    assert_int_equal(calls_since(&bench, since_ns + 1), (now_ns - since_ns) / NS_PER_MS);
    finish(&bench, now_ns);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_write_holds_the_whole_last_second),
        cmocka_unit_test(a_full_window_forgets_the_oldest_and_says_so),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
