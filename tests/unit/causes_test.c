/* Small jobs whose waits, culprits and findings are worked out by hand. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "report/report.h"
#include "tests/unit/checks.h"
#include "tests/unit/play.h"

static struct play play;
static struct findings findings;

static int tear_down(void **state __attribute__((unused)))
{
    findings_free(&findings);
    findings = (struct findings){0};
    play_free(&play);
    return 0;
}

/* Times are in milliseconds. The site's line is 10 times the rank, plus the function's number. */
static struct mpitrace_event *op(int rank, uint16_t function, int peer, int64_t enter, int64_t exit)
{
    struct mpitrace_event *event = play_op(&play, rank, function, peer, 0, enter * MS, exit * MS);

    event->site = play_site(&play, 10 * rank + function);
    return event;
}

static const struct results *analyze(int64_t end)
{
    play_finalize(&play, end * MS);
    findings_make(&findings, play_analyze(&play, 1, 2));
    return play.results;
}

static int64_t waited(int rank, enum wait_kind kind)
{
    return play.results->ranks.at[rank].waits_ns[kind] / MS;
}

TEST(a_delay_passed_along_a_chain_is_blamed_on_its_start)
{
    play_begin(&play, 4);
    for (int rank = 0; rank < 4; rank++) {
        if (rank > 0)
            op(rank, FN_Recv, rank - 1, rank - 1, 1000 + rank);
        if (rank < 3)
            op(rank, FN_Send, rank + 1, 1000 + rank, 1001 + rank);
    }
    const struct results *results = analyze(1004);

    assert_int_equal(play_caused(&play, 0), 3000 * MS);
    assert_int_equal(results->culprits.at[0].passed_ns, 2000 * MS);
    assert_int_equal(findings.list.count, 1);
    assert_has(findings.list.at->text,
               "Rank 0 made the others wait 3.00 s, 99.8% of all MPI time; it arrives late at "
               "MPI_Send, play.c:8.");
}

TEST(a_delay_is_passed_on_even_after_work_in_between)
{
    play_begin(&play, 3);
    op(0, FN_Send, 1, 100, 101);
    op(1, FN_Recv, 0, 0, 101);
    op(1, FN_Send, 2, 331, 332); /* 230 of work */
    op(2, FN_Recv, 1, 200, 332); /* 200 of work */
    const struct results *results = analyze(340);

    assert_int_equal(play_caused(&play, 0), 200 * MS);
    assert_int_equal(play_caused(&play, 1), 31 * MS);
    assert_int_equal(results->all.wait_ns, 231 * MS);
}

TEST(the_critical_path_and_the_efficiencies)
{
    play_begin(&play, 2);
    op(0, FN_Barrier, -1, 60, 61);
    op(1, FN_Barrier, -1, 20, 61);
    op(0, FN_Barrier, -1, 71, 92);
    op(1, FN_Barrier, -1, 91, 92);
    const struct results *results = analyze(100);

    assert_int_equal(waited(0, WAIT_BARRIER), 20);
    assert_int_equal(waited(1, WAIT_BARRIER), 40);
    assert_int_equal(results->ranks.at[0].critical_ns, 69 * MS);
    assert_int_equal(results->ranks.at[1].critical_ns, 31 * MS);
    assert_int_equal(results->path.at->rank, 0);
    assert_int_equal(results->path.at->before_ns, 60 * MS);
    assert_int_equal(results->path.at->site, play_site(&play, FN_Barrier));
    assert_float_equal(results->load_balance, (78 + 58) / 2.0 / 78, 1e-6);
    assert_float_equal(results->communication_efficiency, 0.78, 1e-6);
    assert_float_equal(results->parallel_efficiency, 0.68, 1e-6);
}

TEST(ranks_that_take_turns_are_no_culprits)
{
    play_begin(&play, 2);
    for (int turn = 0; turn < 20; turn++) {
        op(turn % 2, FN_Send, !(turn % 2), 100 * turn + 99, 100 * turn + 100);
        op(!(turn % 2), FN_Recv, turn % 2, 100 * turn, 100 * turn + 100);
    }
    analyze(2000);

    assert_int_equal(play_caused(&play, 0), 990 * MS);
    assert_int_equal(play_caused(&play, 1), 990 * MS);
    assert_int_equal(findings.list.count, 0);
    assert_has(findings.overview, "no single one is to blame");
}

TEST(many_slow_ranks_are_uneven_work)
{
    play_begin(&play, 8);
    for (int round = 0; round < 6; round++)
        for (int rank = 0; rank < 8; rank++)
            op(rank, FN_Allreduce, -1,
               100 * round + (rank < 2            ? 1
                              : rank - 2 == round ? 99
                                                  : 98),
               100 * round + 100);
    analyze(600);

    assert_int_equal(findings.list.count, 1);
    assert_has(findings.list.at->text, "The work is uneven");
    assert_has(findings.list.at->text, "on ranks 2-7.");
}

TEST(rooted_collectives)
{
    play_begin(&play, 3);
    op(0, FN_Bcast, 1, 10, 51);
    op(1, FN_Bcast, 1, 50, 51);
    op(2, FN_Bcast, 1, 70, 71);
    op(0, FN_Reduce, 0, 80, 901);
    op(1, FN_Reduce, 0, 100, 101);
    op(2, FN_Reduce, 0, 900, 901);
    const struct results *results = analyze(910);

    assert_int_equal(waited(0, WAIT_LATE_ROOT), 40);
    assert_int_equal(waited(0, WAIT_EARLY_REDUCE), 20);
    assert_int_equal(results->all.wait_ns, 60 * MS);
    assert_int_equal(play_caused(&play, 1), 60 * MS);
    assert_int_equal(results->causes.at->held_ns, 800 * MS);
    assert_has(findings.list.at->text, "Rank 2 made the others wait 800 ms");
}

TEST(an_inter_communicator_waits_for_the_other_group)
{
    play_begin(&play, 3);
    uint32_t comm = play_comm(&play, 5, 3, 2, (int32_t[]){0, 1, 2});
    op(0, FN_Allreduce, -1, 10, 91)->comm = comm;
    op(1, FN_Allreduce, -1, 90, 91)->comm = comm;
    op(2, FN_Allreduce, -1, 30, 91)->comm = comm;
    analyze(100);

    assert_int_equal(waited(0, WAIT_COLLECTIVE), 20);
    assert_int_equal(waited(2, WAIT_COLLECTIVE), 60);
}

TEST(a_probe_waits_in_place_of_its_receive)
{
    play_begin(&play, 2);
    op(1, FN_Probe, 0, 5, 51);
    op(1, FN_Recv, 0, 52, 53);
    op(0, FN_Send, 1, 50, 51);
    const struct results *results = analyze(60);

    assert_int_equal(waited(1, WAIT_LATE_SENDER), 45);
    assert_int_equal(results->matches.matched, 1);
    assert_int_equal(results->matches.unmatched, 0);
}

TEST(a_cancelled_receive_takes_no_message)
{
    play_begin(&play, 2);
    struct mpitrace_event cancelled = *op(1, FN_Irecv, 0, 1, 2);
    op(1, FN_Recv, 0, 3, 51);
    play_done(&play, cancelled, 53 * MS)->flags |= MPITRACE_CANCELLED;
    play_call(&play, 1, FN_Wait, 52 * MS, 53 * MS);
    op(0, FN_Send, 1, 50, 51);
    const struct results *results = analyze(60);

    assert_int_equal(play.messages.count, 1);
    assert_int_equal(play.messages.at->recv.function, FN_Recv);
    assert_int_equal(results->matches.unmatched, 0);
}

TEST(unknown_sources_and_sizes_come_from_the_senders)
{
    play_begin(&play, 3);
    op(1, FN_Send, 0, 40, 41)->send.bytes = 100;
    op(2, FN_Send, 0, 20, 21)->send.bytes = 200;
    for (int i = 0; i < 2; i++) {
        struct mpitrace_event *recv = op(0, FN_Recv, -1, 1 + 30 * i, 22 + 20 * i);
        recv->tag = -1;
        recv->recv.bytes = MPITRACE_UNKNOWN;
    }
    const struct results *results = analyze(50);

    assert_int_equal(play.messages.count, 2);
    assert_int_equal(play.messages.at[0].send.rank, 2);
    assert_int_equal(play.messages.at[1].bytes, 100);
    assert_int_equal(results->matches.filled, 2);
    assert_int_equal(results->functions.at->function, FN_Recv);
    assert_int_equal(results->functions.at->stats.bytes, 300);
    assert_int_equal(waited(0, WAIT_LATE_SENDER), 19 + 9);
}

TEST(an_untraced_rank_is_counted_and_not_blamed)
{
    play_begin(&play, 3);
    play.job->ranks.at[2].traced = false;
    op(0, FN_Recv, 2, 0, 100);
    op(0, FN_Send, 2, 101, 102);
    op(0, FN_Barrier, -1, 110, 200);
    op(1, FN_Barrier, -1, 111, 200);
    const struct results *results = analyze(200);

    assert_int_equal(results->matches.unmatched, 2);
    assert_int_equal(results->matches.partial_collectives, 1);
    assert_int_equal(results->all.wait_ns, MS);
    assert_int_equal(results->misuse.count, 0);
    assert_has(findings.notes.at->text, "Not traced: rank 2.");
}

TEST(a_slow_link_stands_out_but_a_late_sender_does_not)
{
    play_begin(&play, 6);
    for (int64_t round = 0; round < 10; round++) {
        for (int rank = 0; rank < 6; rank += 2) {
            for (int back = 0; back < 2; back++) {
                int src = rank + back, dst = rank + !back;
                int64_t begin = 200 * round + 100 * back, sent = begin + (src == 2 ? 80 : 1);
                op(src, FN_Send, dst, sent, sent + 1)->send.bytes = 1000000;
                op(dst, FN_Recv, src, begin, sent + (src == 4 ? 20 : 2))->recv.bytes = 1000000;
            }
        }
    }
    const struct results *results = analyze(2000);

    VEC_EACH (link, results->links)
        assert_int_equal(link->slow, link->src == 4);
    assert_int_equal(results->pairs.count, 6);
    VEC_EACH (pair, results->pairs)
        assert_float_equal(pair->gbps, pair->traffic.src == 4 ? 0.4 : 4, 1e-6);
    assert_has(findings.list.at[findings.list.count - 1].text, "The link from rank 4 to rank 5 is slow");
}

TEST(a_small_message_that_ends_with_a_large_one_does_not_time_its_link)
{
    play_begin(&play, 3);
    struct mpitrace_event large = *op(0, FN_Irecv, 1, 0, 1), small = *op(0, FN_Irecv, 2, 1, 2);
    large.recv.bytes = op(1, FN_Send, 0, 3, 50)->send.bytes = 1000000;
    op(2, FN_Send, 0, 4, 5);
    play_done(&play, large, 50 * MS);
    play_done(&play, small, 50 * MS);
    play_call(&play, 0, FN_Waitall, 2 * MS, 50 * MS);
    const struct results *results = analyze(60);

    assert_int_equal(results->matches.matched, 2);
    VEC_EACH (link, results->links)
        assert_int_not_equal(link->src, 2);
}

TEST(misuse_is_named_with_its_site)
{
    play_begin(&play, 2);
    op(0, FN_Send, 1, 1, 2);
    struct mpitrace_event request = *op(1, FN_Irecv, 0, 3, 4);
    request.tag = play.events[1].at[1].tag = 9;
    play_done(&play, request, 50 * MS)->flags |= MPITRACE_UNSEEN | MPITRACE_LEAKED;
    for (uint64_t handle = 1; handle <= 3; handle++) {
        struct mpitrace_event *made = play_call(&play, 0, FN_Comm_dup, 10 * MS, 10 * MS);
        made->handle = handle;
        made->site = play_site(&play, 77);
    }
    play_call(&play, 0, FN_Comm_free, 20 * MS, 20 * MS)->handle = 2;
    const struct results *results = analyze(50);

    assert_int_equal(results->misuse.count, 3);
    VEC_EACH (entry, results->misuse) {
        const int lines[] = {
            [MISUSE_REQUEST] = 10 + FN_Irecv, [MISUSE_MESSAGE] = FN_Send, [MISUSE_COMM] = 77};
        assert_int_equal(play.job->sites.at[entry->site].line, lines[entry->kind]);
        assert_int_equal(entry->count, entry->kind == MISUSE_COMM ? 2 : 1);
    }
    assert_int_equal(results->matches.unmatched, 1);
}

TEST(muted_and_paused_periods_are_not_application_time)
{
    play_begin(&play, 1);
    play.job->ranks.at[0].counts[COUNT_MUTED_NS] = 300 * MS;
    play.job->ranks.at[0].counts[COUNT_POLL_NS] = 50 * MS;
    for (int64_t at = 0; at < 400 * MS; at += MS / 10)
        play_call(&play, 0, FN_Wait, at, at + MS / 100);
    play_event(&play, 0, MPITRACE_GAP, 100 * MS, 400 * MS)->name = MPITRACE_GAP_MUTED;
    play_event(&play, 0, MPITRACE_GAP, 600 * MS, 850 * MS)->name = MPITRACE_GAP_PAUSED;
    const struct results *results = analyze(1000);

    assert_int_equal(results->all.mpi_ns, (40 + 50) * MS);
    assert_in_range(results->all.unseen_ns, (270 + 250) * MS - MS / 10, (270 + 250) * MS + MS / 10);
    assert_int_equal(results->all.app_ns + results->all.unseen_ns, 910 * MS);
    assert_true(results->load_balance < 0);
    assert_has(findings.overview, "MPI took at least 9% of the ranks' time, in");
    assert_has(findings.notes.at[0].text, "Polls had no probes for 300 ms");
    assert_has(findings.notes.at[1].text, "Only 75% of the ranks' time was traced");
}

TEST(the_time_before_a_late_attach_hears_of_a_call_is_not_application_time)
{
    play_begin(&play, 1);
    play_event(&play, 0, MPITRACE_GAP, 0, 800 * MS)->name = MPITRACE_GAP_EDGE;
    play_call(&play, 0, FN_Wait, 800 * MS, 850 * MS);
    const struct results *results = analyze(1000);

    assert_int_equal(results->all.unseen_ns, 800 * MS);
    assert_int_equal(results->all.mpi_ns, 50 * MS);
    assert_int_equal(results->all.app_ns, 150 * MS);
}

TEST(the_summed_polls_of_several_threads_do_not_split_the_time)
{
    for (int callers = 1; callers <= 2; callers++) {
        if (callers > 1)
            tear_down(NULL);
        play_begin(&play, 1);
        play.job->ranks.at[0].counts[COUNT_CALLERS] = callers;
        play.job->ranks.at[0].counts[COUNT_POLL_NS] = 600 * MS;
        const struct results *results = analyze(1000);

        assert_int_equal(results->all.unsplit, callers == 2);
        assert_int_equal(results->load_balance < 0, callers == 2);
    }
}

TEST(threads_that_overlap_count_once)
{
    play_begin(&play, 1);
    uint32_t first = job_intern_thread(play.job, 0, 100, "main"),
             second = job_intern_thread(play.job, 0, 101, "io");
    play_call(&play, 0, FN_Wait, 0, 20 * MS)->thread = first;
    play_call(&play, 0, FN_Wait, 30 * MS, 40 * MS)->thread = first;
    play_call(&play, 0, FN_Wait, 10 * MS, 50 * MS)->thread = second;
    const struct results *results = analyze(100);

    assert_int_equal(results->all.mpi_ns, 50 * MS);
    assert_int_equal(results->functions.at->stats.time_ns, 70 * MS);
    assert_int_equal(results->threads.count, 2);
    assert_int_equal(results->threads.at[1].mpi_ns, 40 * MS);
}

static uint32_t stack_of(const char *symbol, uint32_t caller)
{
    uint32_t site = job_intern_site(play.job, 0, 1000 + play.job->sites.count);

    play.job->sites.at[site].symbol = alloc_string(symbol);
    return job_intern_stack(play.job, site, caller);
}

TEST(samples_tell_what_the_culprit_did_meanwhile)
{
    play_begin(&play, 2);
    uint32_t top = stack_of("main", 0), work = stack_of("solve(int)", stack_of("solve(int)", top));
    uint32_t output = stack_of("checkpoint", top);
    for (int at = 5; at < 1000; at += 10)
        play_event(&play, 0, MPITRACE_SAMPLE, at * MS, at * MS)->stack = at < 700 ? work : output;
    op(0, FN_Barrier, -1, 1000, 1001);
    op(1, FN_Barrier, -1, 700, 1001);
    const struct results *results = analyze(1001);

    assert_has(findings.list.at->text, "Meanwhile it was in checkpoint (100% of its samples).");
    assert_int_equal(results->symbols.count, 3);
    assert_int_equal(results->symbols.at[0].exclusive, 70);
    assert_int_equal(results->symbols.at[0].inclusive, 70);
    assert_int_equal(results->symbols.at[2].inclusive, 100);
}

TEST(zones_frames_allocations_and_marks)
{
    play_begin(&play, 1);
    uint32_t name = job_intern_name(play.job, "step"), stack = stack_of("grow", 0);
    for (int64_t i = 0, at = 0; i < 10; at += i++ == 6 ? 500 * MS : 10 * MS) {
        play_event(&play, 0, MPITRACE_FRAME, at, at)->name = name;
        struct mpitrace_event *event = play_event(&play, 0, MPITRACE_ZONE, at, at + i * MS);
        event->name = name;
        event->flags = i ? 0 : MPITRACE_UNTIMED;
        event = play_event(&play, 0, i < 7 ? MPITRACE_ALLOC : MPITRACE_FREE, at, at);
        event->stack = stack;
        event->value = 100;
    }
    play_call(&play, 0, FN_Pcontrol, 590 * MS, 590 * MS)->value = 3;
    const struct results *results = analyze(600);

    assert_int_equal(results->zones.at->count, 10);
    assert_int_equal(results->zones.at->time_ns, 45 * MS);
    assert_int_equal(results->zones.at->min_ns, MS);
    assert_has(findings.list.at->text,
               "Iteration 6 of step took 500 ms on rank 0, against 10.0 ms on average.");
    assert_int_equal(results->allocs.at->peak_bytes, 700);
    assert_int_equal(results->allocs.at->live_bytes, 400);
    assert_int_equal(results->marks.at->level, 3);
}

#define CASE(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_delay_passed_along_a_chain_is_blamed_on_its_start),
        CASE(a_delay_is_passed_on_even_after_work_in_between),
        CASE(the_critical_path_and_the_efficiencies),
        CASE(ranks_that_take_turns_are_no_culprits),
        CASE(many_slow_ranks_are_uneven_work),
        CASE(rooted_collectives),
        CASE(an_inter_communicator_waits_for_the_other_group),
        CASE(a_probe_waits_in_place_of_its_receive),
        CASE(a_cancelled_receive_takes_no_message),
        CASE(unknown_sources_and_sizes_come_from_the_senders),
        CASE(an_untraced_rank_is_counted_and_not_blamed),
        CASE(a_slow_link_stands_out_but_a_late_sender_does_not),
        CASE(a_small_message_that_ends_with_a_large_one_does_not_time_its_link),
        CASE(misuse_is_named_with_its_site),
        CASE(the_time_before_a_late_attach_hears_of_a_call_is_not_application_time),
        CASE(the_summed_polls_of_several_threads_do_not_split_the_time),
        CASE(muted_and_paused_periods_are_not_application_time),
        CASE(threads_that_overlap_count_once),
        CASE(samples_tell_what_the_culprit_did_meanwhile),
        CASE(zones_frames_allocations_and_marks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
