/* Matching and wait states on random jobs, whose true pairs and waits are known from how they were made. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#include <cmocka.h>

#include "tests/unit/checks.h"
#include "tests/unit/play.h"

#define RANKS 5

/* What a request, or a blocking call, depends on. */
struct request {
    struct mpitrace_event event;
    int64_t other_ns; /* the entry that it needs */
    bool must_wait;   /* false: a send, which may end before its receive is posted */
};

static struct world {
    struct play play;
    unsigned seed;
    uint32_t comms[2];
    int64_t now[RANKS], waited[RANKS];
    VEC(struct request) open[RANKS];
    struct map sends; /* rank and id of a receive -> those of its send, + 1 */
    size_t messages;
} world;

static int draw(int limit)
{
    return rand_r(&world.seed) % limit;
}

static uint64_t call_key(int32_t rank, uint64_t id)
{
    return id * RANKS + (uint64_t)rank + 1;
}

static int64_t enter(int rank)
{
    return world.now[rank] += 1 + draw(draw(20) ? 3000 : 90000);
}

/* The definitions of the wait states, for a call that ends these requests. Returns its exit. */
static int64_t finish(int rank, int64_t enter_ns, const struct request *requests, size_t count)
{
    int64_t exit_ns = enter_ns, until_ns = enter_ns;

    for (size_t i = 0; i < count; i++)
        if (requests[i].must_wait || !draw(3))
            exit_ns = MAX(exit_ns, requests[i].other_ns);
    exit_ns += 1 + draw(500);
    for (size_t i = 0; i < count; i++)
        if (requests[i].other_ns < exit_ns)
            until_ns = MAX(until_ns, requests[i].other_ns);
    world.waited[rank] += until_ns - enter_ns;
    return world.now[rank] = exit_ns;
}

static struct mpitrace_event *post(int rank, uint16_t function, int peer, int tag, uint32_t comm,
                                   int64_t enter_ns, int64_t other_ns)
{
    struct mpitrace_event *event = play_op(&world.play, rank, function, peer, tag, enter_ns, enter_ns);
    struct request request = {.other_ns = other_ns, .must_wait = event->role != MPITRACE_SEND};

    event->comm = comm;
    event->site = play_site(&world.play, function);
    if (!(event->flags & MPITRACE_PENDING)) {
        event->exit_ns = finish(rank, enter_ns, &request, 1);
        return event;
    }
    event->exit_ns = world.now[rank] = enter_ns + 1 + draw(50);
    request.event = *event;
    *VEC_PUSH(world.open[rank]) = request;
    return event;
}

static void send_message(void)
{
    int src = draw(RANKS), dst = (src + 1 + draw(2)) % RANKS, tag = draw(2);
    uint32_t comm = world.comms[draw(2)];
    int64_t send_ns = enter(src), recv_ns = enter(dst);
    uint64_t send_id = post(src, draw(2) ? FN_Send : FN_Isend, dst, tag, comm, send_ns, recv_ns)->id;
    struct mpitrace_event *recv = post(dst, draw(2) ? FN_Recv : FN_Irecv, src, tag, comm, recv_ns, send_ns);

    if (recv->flags & MPITRACE_PENDING) {
        recv->gsrc = draw(3) ? recv->gsrc : -1;
        recv->tag = draw(3) ? recv->tag : -1;
    }
    map_put(&world.sends, call_key(dst, recv->id), call_key(src, send_id));
    world.messages++;
}

static void complete(int rank, size_t count)
{
    struct request *open = world.open[rank].at;

    for (size_t i = 0; i < count; i++) {
        size_t last = world.open[rank].count - 1 - i, other = (size_t)draw((int)last + 1);
        struct request chosen = open[other];
        open[other] = open[last];
        open[last] = chosen;
    }
    if (!count)
        return;
    open += world.open[rank].count -= count;
    int64_t enter_ns = enter(rank), exit_ns = finish(rank, enter_ns, open, count);
    for (size_t i = 0; i < count; i++)
        play_done(&world.play, open[i].event, exit_ns);
    play_call(&world.play, rank, FN_Waitall, enter_ns, exit_ns)->send.count = (int64_t)count;
}

static void call_collective(void)
{
    static const uint16_t functions[] = {FN_Barrier, FN_Allreduce, FN_Iallreduce, FN_Bcast,
                                         FN_Ibcast,  FN_Reduce,    FN_Scan};
    uint16_t function = functions[draw(COUNT_OF(functions))];
    enum function_class class = function_get(function)->class;
    int root = class == CLASS_BCAST || class == CLASS_REDUCE ? draw(RANKS) : -1;
    int64_t enters[RANKS], latest = 0, first_sender = INT64_MAX, lower = 0;

    for (int rank = 0; rank < RANKS; rank++) {
        enters[rank] = enter(rank);
        latest = MAX(latest, enters[rank]);
        first_sender = rank == root ? first_sender : MIN(first_sender, enters[rank]);
    }
    for (int rank = 0; rank < RANKS; lower = MAX(lower, enters[rank]), rank++) {
        int64_t other_ns = class == CLASS_BCAST    ? enters[root]
                           : class == CLASS_REDUCE ? (rank == root ? first_sender : 0)
                           : class == CLASS_SCAN   ? lower
                                                   : latest;
        post(rank, function, root, -1, world.play.world, enters[rank], other_ns);
    }
}

static void make_world(unsigned seed, int steps)
{
    int64_t end_ns = 0;

    world = (struct world){.seed = seed};
    play_begin(&world.play, RANKS);
    world.comms[0] = world.play.world;
    world.comms[1] = play_comm(&world.play, 2, RANKS, RANKS, (int32_t[]){4, 3, 2, 1, 0});
    for (int step = 0; step < steps; step++) {
        int choice = draw(20), rank = draw(RANKS);
        if (choice < 12)
            send_message();
        else if (choice < 19)
            complete(rank, (size_t)draw((int)world.open[rank].count + 1));
        else
            call_collective();
    }
    for (int rank = 0; rank < RANKS; rank++) {
        complete(rank, world.open[rank].count);
        end_ns = MAX(end_ns, world.now[rank]);
    }
    play_finalize(&world.play, end_ns + 10);
}

static void free_world(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        VEC_FREE(world.open[rank]);
    map_free(&world.sends);
    play_free(&world.play);
}

static bool is_right(const struct message *message)
{
    return map_get(&world.sends, call_key(message->recv.rank, message->recv.id)) ==
           call_key(message->send.rank, message->send.id);
}

static void assert_sums_agree(const struct results *results)
{
    int64_t caused_ns = 0, at_sites_ns = 0, legs_ns = 0;

    VEC_EACH (culprit, results->culprits)
        caused_ns += culprit->caused_ns;
    VEC_EACH (site, results->functions)
        at_sites_ns += site->stats.wait_ns;
    VEC_EACH (leg, results->path_legs)
        legs_ns += leg->end_ns - leg->begin_ns;
    assert_int_equal(caused_ns, results->all.wait_ns);
    assert_int_equal(at_sites_ns, results->all.wait_ns);
    assert_int_equal(results->all.critical_ns, results->end_ns - results->begin_ns);
    assert_int_equal(legs_ns, results->all.critical_ns);
}

TEST(every_pair_and_wait_is_exact_in_any_interleaving)
{
    for (unsigned seed = 1; seed <= 40; seed++) {
        make_world(seed, seed % 10 ? 400 : 40000);
        world.play.options.path_legs = true;
        const struct results *results = play_analyze(&world.play, seed, seed % 3 ? 50 : 1000000);
        assert_int_equal(world.play.messages.count, world.messages);
        VEC_EACH (message, world.play.messages)
            assert_true(is_right(message) && !message->by_time);
        assert_int_equal(results->matches.unmatched + results->matches.unmatched_collective_calls, 0);
        for (int rank = 0; rank < RANKS; rank++)
            assert_int_equal(results->ranks.at[rank].wait_ns, world.waited[rank]);
        assert_sums_agree(results);
        free_world();
    }
}

TEST(blame_and_path_do_not_depend_on_the_interleaving)
{
    int64_t caused[RANKS], critical[RANKS];

    make_world(7, 30000);
    for (unsigned seed = 0; seed < 3; seed++) {
        const struct results *results = play_analyze(&world.play, seed, seed ? 3000 * seed : 1);
        for (int rank = 0; rank < RANKS; rank++) {
            caused[rank] = seed ? caused[rank] : play_caused(&world.play, rank);
            critical[rank] = seed ? critical[rank] : results->ranks.at[rank].critical_ns;
            assert_in_range(play_caused(&world.play, rank), caused[rank] * 0.999, caused[rank] * 1.001);
            assert_int_equal(results->ranks.at[rank].critical_ns, critical[rank]);
        }
    }
    free_world();
}

TEST(windows_of_time_add_up_to_the_whole)
{
    make_world(3, 3000);
    struct rank_result whole = play_analyze(&world.play, 1, 20)->all, sum = {0};
    int64_t step = whole.end_ns / 7 + 1;

    for (int64_t begin = 0; begin < whole.end_ns; begin += step) {
        world.play.filter = (struct filter){.by_time = true, .begin_ns = begin, .end_ns = begin + step};
        const struct rank_result *part = &play_analyze(&world.play, 1, 20)->all;
        sum.total_ns += part->total_ns;
        sum.mpi_ns += part->mpi_ns;
        sum.wait_ns += part->wait_ns;
        sum.critical_ns += part->critical_ns;
    }
    assert_int_equal(sum.total_ns, whole.total_ns);
    assert_int_equal(sum.mpi_ns, whole.mpi_ns);
    assert_int_equal(sum.wait_ns, whole.wait_ns);
    assert_int_equal(sum.critical_ns, whole.critical_ns);
    free_world();
}

/* Takes out the calls with these ids, as a full ring or a late attach does. Returns the ends that are left.
 */
static size_t lose(int rank, uint64_t first, uint64_t limit)
{
    __typeof__(world.play.events[0]) *events = &world.play.events[rank];
    size_t kept = 0, ends = 0;

    VEC_EACH (event, *events) {
        if (event->id >= first && event->id < limit)
            continue;
        if (event->kind == MPITRACE_DONE && event->done_id >= first && event->done_id < limit) {
            event->flags |= MPITRACE_UNSEEN;
            event->done_id = MPITRACE_NO_ID;
        }
        ends +=
            event->kind == MPITRACE_CALL && (event->role == MPITRACE_SEND || event->role == MPITRACE_RECV);
        events->at[kept++] = *event;
    }
    events->count = kept;
    return ends;
}

TEST(a_gap_is_counted_and_does_not_shift_later_matches)
{
    for (unsigned seed = 1; seed <= 30; seed++) {
        size_t ends = 0, wrong = 0;
        make_world(seed, 4000);
        struct filter last_third = {.by_time = true, .begin_ns = world.now[0] / 3 * 2, .end_ns = INT64_MAX};
        world.play.filter = last_third;
        int64_t waited_ns = play_analyze(&world.play, seed, 200)->all.wait_ns;
        for (int rank = 0; rank < RANKS; rank++) {
            uint64_t first = seed % 2 ? 0 : 200 + (uint64_t)draw(100);
            ends += lose(rank, first, first + (uint64_t)draw(60));
        }
        assert_int_equal(play_analyze(&world.play, seed, 200)->all.wait_ns, waited_ns);
        world.play.filter = (struct filter){0};
        const struct results *results = play_analyze(&world.play, seed, 200);
        assert_int_equal(2 * results->matches.matched + results->matches.unmatched, ends);
        assert_in_range(results->matches.unmatched, 1, 250);
        assert_in_range(results->matches.unmatched_collective_calls, 0, 250);
        assert_int_equal(results->misuse.count, 0);
        VEC_EACH (message, world.play.messages) {
            wrong += !is_right(message);
            assert_true(is_right(message) || (message->by_time && message->recv.id < 700));
        }
        assert_in_range(wrong, 0, 30);
        free_world();
    }
}

TEST(a_full_window_says_so_and_makes_no_silent_mistake)
{
    for (unsigned seed = 1; seed <= 10; seed++) {
        make_world(seed, 4000);
        world.play.options.window_calls = 30 * seed;
        const struct results *results = play_analyze(&world.play, seed, 500);
        assert_true(results->matches.abandoned > 0);
        assert_int_equal(2 * results->matches.matched + results->matches.unmatched, 2 * world.messages);
        VEC_EACH (message, world.play.messages)
            assert_true(is_right(message) || message->by_time);
        free_world();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_and_wait_is_exact_in_any_interleaving),
        cmocka_unit_test(blame_and_path_do_not_depend_on_the_interleaving),
        cmocka_unit_test(windows_of_time_add_up_to_the_whole),
        cmocka_unit_test(a_gap_is_counted_and_does_not_shift_later_matches),
        cmocka_unit_test(a_full_window_says_so_and_makes_no_silent_mistake),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
