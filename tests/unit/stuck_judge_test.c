/* The judge, against a plain simulation of random jobs; and with facts withheld, it must never claim more. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "stuck/judge.h"
#include "stuck/print.h"

#define MAX_RANKS 6
#define ROUNDS 20000

enum action {
    COMPUTE,
    WAIT_FOR_ALL,
    WAIT_FOR_ONE,
    BARRIER
};

struct model {
    int size;
    struct {
        enum action action;
        int count;
        struct wait_message messages[2];
    } ranks[MAX_RANKS];
};

static unsigned seed;

static int roll(int sides)
{
    return rand_r(&seed) % sides;
}

static void invent(struct model *model)
{
    *model = (struct model){.size = 2 + roll(MAX_RANKS - 1)};
    for (int r = 0; r < model->size; r++) {
        model->ranks[r].action = roll(8) ? (enum action)(1 + roll(3)) : COMPUTE;
        model->ranks[r].count = model->ranks[r].action % BARRIER ? 1 + roll(2) : 0;
        for (int i = 0; i < model->ranks[r].count; i++) {
            bool receives = roll(3);
            model->ranks[r].messages[i] = (struct wait_message){
                .kind = receives ? WAIT_RECEIVE : WAIT_SEND,
                .peer = receives && !roll(5) ? WAIT_WILDCARD : (r + 1 + roll(model->size - 1)) % model->size,
                .tag = receives && !roll(5) ? WAIT_WILDCARD : roll(2),
                .comm = 1};
        }
    }
}

static bool delivers(int from, const struct wait_message *send, int to, const struct wait_message *receive)
{
    return send->kind == WAIT_SEND && receive->kind == WAIT_RECEIVE && send->peer == to &&
           (receive->peer == from || receive->peer == WAIT_WILDCARD) &&
           (receive->tag == send->tag || receive->tag == WAIT_WILDCARD);
}

static bool can_complete(const struct model *model, unsigned running, int r,
                         const struct wait_message *message)
{
    for (int other = 0; other < model->size; other++) {
        if ((message->peer == other || message->peer == WAIT_WILDCARD) && running >> other & 1)
            return true;
        for (int i = 0; i < model->ranks[other].count; i++)
            if (delivers(r, message, other, &model->ranks[other].messages[i]) ||
                delivers(other, &model->ranks[other].messages[i], r, message))
                return true;
    }
    return false;
}

/* A rank that runs does whatever helps the others. Gives those that still never run. */
static unsigned simulate(const struct model *model)
{
    unsigned running = 0, all = (1u << model->size) - 1, in_barrier = 0;

    for (int step = 0; step < (MAX_RANKS + 1) * model->size; step++) {
        int r = step % model->size, done = 0;
        enum action action = model->ranks[r].action;
        in_barrier |= (unsigned)(action == BARRIER) << r;
        for (int i = 0; i < model->ranks[r].count; i++)
            done += can_complete(model, running, r, &model->ranks[r].messages[i]);
        if (action == BARRIER ? (running | in_barrier) == all
                              : done >= (action == WAIT_FOR_ONE ? 1 : model->ranks[r].count))
            running |= 1u << r;
    }
    return all & ~running;
}

static struct wait_rank *add_rank(struct snapshot *snapshot, int number, const char *call)
{
    struct wait_rank *rank = snapshot_add_rank(snapshot, number);

    rank->state = PROCESS_LIVE;
    rank->pending_known = true;
    wait_rank_comm(rank, 0x44000000);
    rank->comms.at[1].world = true;
    *VEC_PUSH(rank->comms.at[1].members.ranges) = (struct rank_range){0, snapshot->world_size - 1};
    *VEC_PUSH(rank->threads) = (struct wait_thread){.state = call ? THREAD_BLOCKED : THREAD_COMPUTING,
                                                    .call = call ? alloc_string(call) : NULL,
                                                    .comm = 1,
                                                    .root = WAIT_UNKNOWN};
    return rank;
}

static void observe(struct snapshot *snapshot, const struct model *model, bool withholding)
{
    static const char *const calls[] = {NULL, "MPI_Waitall", "MPI_Waitany", "MPI_Barrier"};

    *snapshot = (struct snapshot){.world_size = model->size};
    for (int r = 0; r < model->size; r++) {
        if (withholding && !roll(12))
            continue;
        struct wait_rank *rank = add_rank(snapshot, r, calls[model->ranks[r].action]);
        for (int i = 0; i < model->ranks[r].count; i++) {
            struct wait_message message = model->ranks[r].messages[i];
            message.peer = withholding && !roll(4) ? WAIT_UNKNOWN : message.peer;
            message.tag = withholding && !roll(4) ? WAIT_UNKNOWN : message.tag;
            message.comm = !withholding || roll(4);
            *VEC_PUSH(rank->pending.list) = message;
            *VEC_PUSH(rank->threads.at->awaited.list) =
                withholding && !roll(8) ? (struct wait_message){0} : message;
        }
    }
}

static unsigned proven_stuck(const struct snapshot *snapshot)
{
    struct verdict verdict;
    unsigned ranks = 0;

    judge(&verdict, snapshot);
    for (int r = 0; r < MAX_RANKS && verdict.kind == VERDICT_DEADLOCK; r++) {
        ranks |= (unsigned)rank_set_has(&verdict.stuck, r) << r;
        assert_true(rank_set_has(&verdict.stuck, r) || !rank_set_has(&verdict.cycle, r));
    }
    verdict_free(&verdict);
    return ranks;
}

static void agrees_with_a_simulation(void **state)
{
    int deadlocks = 0, despite_gaps = 0;

    (void)state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct model model;
        struct snapshot snapshot;
        seed = round;
        invent(&model);
        unsigned truth = simulate(&model);
        observe(&snapshot, &model, false);
        assert_int_equal(proven_stuck(&snapshot), truth);
        snapshot_free(&snapshot);
        observe(&snapshot, &model, true);
        assert_int_equal(proven_stuck(&snapshot) & ~truth, 0);
        deadlocks += truth != 0;
        despite_gaps += proven_stuck(&snapshot) != 0;
        snapshot_free(&snapshot);
    }
    assert_in_range(deadlocks, ROUNDS / 10, ROUNDS - ROUNDS / 10);
    assert_true(despite_gaps > ROUNDS / 100);
}

static void survives_its_json(void **state)
{
    (void)state;
    seed = 1;
    for (int round = 0; round < 300; round++) {
        struct model model;
        struct snapshot snapshot, copy;
        invent(&model);
        observe(&snapshot, &model, true);
        snapshot.name = alloc_string("not \xff UTF-8");
        json_t *json = snapshot_to_json(&snapshot);
        assert_true(snapshot_from_json(&copy, json));
        json_t *again = snapshot_to_json(&copy);
        assert_true(json_equal(json, again));
        assert_int_equal(proven_stuck(&copy), proven_stuck(&snapshot));
        json_decref(json);
        json_decref(again);
        snapshot_free(&snapshot);
        snapshot_free(&copy);
    }
}

static void receive_from(struct snapshot *snapshot, int rank, int peer)
{
    struct wait_rank *entry = add_rank(snapshot, rank, "MPI_Recv");

    *VEC_PUSH(entry->threads.at->awaited.list) =
        (struct wait_message){.kind = WAIT_RECEIVE, .peer = peer, .comm = 1};
}

static void assert_prints(struct snapshot *snapshot, const char *expected)
{
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);

    stuck_print(out, snapshot);
    fclose(out);
    if (!strstr(text, expected))
        fail_msg("no \"%s\" in:\n%s", expected, text);
    free(text);
}

static void leaves_a_chain_between_two_cycles_out(void **state)
{
    struct snapshot snapshot = {.world_size = 5};

    (void)state;
    for (int rank = 0; rank < 5; rank++)
        receive_from(&snapshot, rank, (int[]){1, 0, 3, 4, 3}[rank]);
    *VEC_PUSH(snapshot.ranks.at->threads.at->awaited.list) =
        (struct wait_message){.kind = WAIT_RECEIVE, .peer = 2, .comm = 1};
    assert_prints(&snapshot, "Deadlock: ranks 0-1,3-4 wait for each other in a cycle.\nRank 2 waits behind");
    snapshot.ranks.at[4].busy = true;
    assert_prints(&snapshot, "Deadlock: ranks 0-1 wait");
    snapshot_free(&snapshot);
}

static void shows_a_large_ring_in_two_lines(void **state)
{
    struct snapshot snapshot = {.world_size = 5000};

    (void)state;
    for (int rank = 0; rank < 5000; rank++)
        receive_from(&snapshot, rank, (rank + 1) % 5000);
    assert_prints(&snapshot, ":\n  0-4998 in MPI_Recv from own rank+1 with");
    assert_prints(&snapshot, "Deadlock: ranks 0-4999 wait");
    snapshot_free(&snapshot);
}

/* Rank 1 may have left the barrier, which rank 0 cannot finish while rank 2 gets no turn. */
static void allows_for_a_member_that_has_left(void **state)
{
    struct snapshot snapshot = {.world_size = 3};

    (void)state;
    add_rank(&snapshot, 0, "MPI_Barrier");
    receive_from(&snapshot, 1, 0);
    add_rank(&snapshot, 2, "MPI_Barrier");
    assert_int_equal(proven_stuck(&snapshot), 7);
    snapshot.ranks.at[2].state = PROCESS_STOPPED;
    assert_int_equal(proven_stuck(&snapshot), 0);
    snapshot_free(&snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_a_simulation),
                                       cmocka_unit_test(survives_its_json),
                                       cmocka_unit_test(leaves_a_chain_between_two_cycles_out),
                                       cmocka_unit_test(shows_a_large_ring_in_two_lines),
                                       cmocka_unit_test(allows_for_a_member_that_has_left)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
