/* The resolver, against a simulated process that knows which call ended which request. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bpf/outcome.h"
#include "checks.h"
#include "mpi/functions.h"
#include "probed.h"

#define WORLD 700
#define ME 5
#define COMM 11
#define SHARED_HANDLE 0x6c000001
#define HANDLES 40
#define STEPS 4000

static unsigned below(unsigned limit)
{
    return (unsigned)random() % limit;
}

static void shuffle(int32_t *ranks, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = below(i + 1);
        ranks[i] = ranks[other];
        ranks[other] = (int32_t)i;
    }
}

static void send_members(struct probed *probed, const int32_t *ranks, uint32_t count, bool remote)
{
    for (uint32_t first = 0; first < count; first += CHUNK) {
        struct record_members record = {{RECORD_MEMBERS, 1, 0, 0}, remote, first, count - first, {0}};
        record.count = record.count > CHUNK ? CHUNK : record.count;
        memcpy(record.ranks, ranks + first, record.count * sizeof *ranks);
        resolver_take(&probed->resolver, &record, sizeof record);
    }
}

static const struct known_comm *send_comm(struct probed *probed, struct comm comm, const int32_t *local,
                                          const int32_t *remote)
{
    struct record_comm record = {{RECORD_COMM, 1, 0, 0}, comm, 99, ""};

    send_members(probed, local, (uint32_t)comm.size, false);
    send_members(probed, remote, (uint32_t)comm.remote_size, true);
    resolver_take(&probed->resolver, &record, sizeof record);
    return comms_find(&probed->resolver.comms, comm.id);
}

TEST(both_sides_of_any_communicator_find_their_peers_and_one_key)
{
    int32_t ranks[WORLD];

    srandom(1);
    for (int round = 0; round < 200; round++) {
        shuffle(ranks, WORLD);
        int32_t sizes[2] = {1 + (int32_t)below(WORLD - 1), 0};
        sizes[1] = round % 2 ? 1 + (int32_t)below(WORLD - sizes[0]) : 0;
        const int32_t *groups[2] = {ranks, ranks + sizes[0]};
        uint64_t keys[2];
        for (int i = 0; i < 2; i++) {
            int side = i && sizes[1], far = sizes[1] ? !side : 0;
            int32_t rank = (int32_t)below(sizes[side]);
            struct probed *probed = probed_new(ABI_MPICH, groups[side][rank], WORLD);
            const struct known_comm *comm =
                send_comm(probed, (struct comm){COMM, rank, sizes[side], sizes[!side], 0, 0}, groups[side],
                          groups[!side]);
            for (int32_t peer = -1; peer <= sizes[far]; peer++)
                assert_int_equal(comm_peer(comm, peer),
                                 peer < 0 || peer == sizes[far] ? -1 : groups[far][peer]);
            keys[i] = probed->resolver.job->comms.at[comm->index].key;
            probed_free(probed);
        }
        assert_true(keys[0] && keys[0] == keys[1]);
    }
}

TEST(members_that_do_not_hold_the_process_in_its_place_are_not_believed)
{
    struct probed *probed = probed_new(ABI_MPICH, ME, WORLD);
    const int32_t members[] = {ME, 6, 7};

    assert_int_equal(comm_peer(send_comm(probed, (struct comm){COMM, 1, 3, 0, 0, 0}, members, NULL), 2), -1);
    assert_int_equal(comm_peer(send_comm(probed, (struct comm){COMM + 1, 0, 3, 0, 0, 0}, members, NULL), 2),
                     7);
    probed_free(probed);
}

/* What became of the call with this ID. */
struct truth {
    uint64_t handle, variable, done_id, done_ns;
    int32_t peer, tag;
    int64_t bytes;
    bool posted, receives, lost, ended;
};

struct simulation {
    struct probed *probed;
    int32_t members[WORLD];
    struct truth calls[STEPS + 1];
    uint64_t next_id, now_ns, lost_rows, lost_records;
    VEC(uint64_t) open;
    bool taken[HANDLES];
    unsigned loss_odds; /* one record in so many is dropped; 0 for none */
};

static bool deliver(struct simulation *run, struct record_head *head, size_t bytes)
{
    head->lost_rows = (uint32_t)run->lost_rows;
    head->lost_records = (uint32_t)run->lost_records;
    if (run->loss_odds && !below(run->loss_odds)) {
        run->lost_records++;
        run->lost_rows += head->kind == RECORD_CALL;
        return false;
    }
    resolver_take(&run->probed->resolver, head, bytes);
    return true;
}

static struct record_call call_of(struct simulation *run, unsigned function)
{
    run->now_ns += 100;
    return (struct record_call){.head = {RECORD_CALL, 1 + below(4), 0, 0},
                                .function = function,
                                .enter_ns = run->now_ns - 50,
                                .exit_ns = run->now_ns,
                                .row = {.operation = (uint16_t)function, .tag = -1, .src = -1, .dst = -1}};
}

static void post(struct simulation *run, unsigned number)
{
    bool receives = below(2), shared = !receives && below(2);
    struct record_call call = call_of(run, receives ? FN_Irecv : FN_Isend);
    struct truth *truth = &run->calls[run->next_id];

    *truth = (struct truth){.handle = shared ? SHARED_HANDLE : 0xac000000 + number,
                            .variable = 0x1000 + 8 * run->next_id,
                            .peer = (int32_t)below(WORLD),
                            .tag = (int32_t)run->next_id,
                            .bytes = 4LL * below(100),
                            .posted = true,
                            .receives = receives};
    run->taken[number] = !shared;
    call.request = truth->handle;
    call.variable = truth->variable;
    call.row.comm = COMM;
    call.row.role = receives ? ROW_RECV : ROW_SEND;
    call.row.flags = ROW_PENDING | (receives ? ROW_OWN_DST : ROW_OWN_SRC);
    if (receives) {
        call.row.recv = (struct amount){100, 4, 400};
    } else {
        call.row.dst = truth->peer;
        call.row.tag = truth->tag;
        call.row.send = (struct amount){truth->bytes / 4, 4, truth->bytes};
    }
    truth->lost = !deliver(run, &call.head, sizeof call);
    *VEC_PUSH(run->open) = run->next_id++;
}

/* Any thread completes any requests. One with a handle of its own may have been copied elsewhere. */
static void complete_some(struct simulation *run)
{
    struct record_call call = call_of(run, FN_Waitsome);

    for (unsigned left = below(4); left && run->open.count; left--) {
        uint64_t *place = &run->open.at[below(run->open.count)];
        struct truth *truth = &run->calls[*place];
        bool shared = truth->handle == SHARED_HANDLE;
        struct record_done done = {.head = {RECORD_DONE, call.head.tid, 0, 0},
                                   .request = truth->handle,
                                   .variable = shared || below(2) ? truth->variable : 0x10,
                                   .outcome = {0, truth->peer, truth->tag, truth->bytes}};
        deliver(run, &done.head, sizeof done);
        truth->done_id = run->next_id;
        truth->done_ns = call.exit_ns;
        if (!shared)
            run->taken[truth->handle % 0x100] = false;
        *place = run->open.at[--run->open.count];
    }
    run->calls[run->next_id++].lost = !deliver(run, &call.head, sizeof call);
}

static struct simulation *simulate(unsigned loss_odds)
{
    struct simulation *run = alloc_zeroed(1, sizeof *run);

    shuffle(run->members, WORLD);
    run->probed = probed_new(ABI_MPICH, run->members[0], WORLD);
    send_comm(run->probed, (struct comm){COMM, 0, WORLD, 0, 0, 0}, run->members, NULL);
    run->loss_odds = loss_odds;
    while (run->next_id < STEPS) {
        unsigned number = below(HANDLES);
        if (run->taken[number] || !below(4))
            complete_some(run);
        else
            post(run, number);
    }
    run->loss_odds = 0;
    struct record_call finalize = call_of(run, FN_Finalize);
    deliver(run, &finalize.head, sizeof finalize);
    return run;
}

static void check_end(struct simulation *run, const struct mpitrace_event *event)
{
    struct truth *truth = &run->calls[event->id];

    assert_true(truth->posted && !truth->ended);
    truth->ended = true;
    if (event->flags & MPITRACE_UNSEEN) {
        assert_true(!truth->done_ns || run->lost_records);
        assert_true(!truth->done_ns || !(event->flags & MPITRACE_LEAKED));
        return;
    }
    if (event->flags & MPITRACE_BOUNDED) {
        assert_true(run->lost_records && truth->handle == SHARED_HANDLE);
    } else {
        assert_int_equal(event->done_id, truth->done_id);
        assert_int_equal(event->done_ns, truth->done_ns);
    }
    assert_int_equal(event->tag, truth->tag);
    assert_int_equal(truth->receives ? event->gsrc : event->gdst, run->members[truth->peer]);
    assert_int_equal(truth->receives ? event->recv.bytes : event->send.bytes, truth->bytes);
}

static void check(struct simulation *run)
{
    const uint64_t *counts = run->probed->resolver.counts;

    VEC_EACH (event, run->probed->events) {
        if (event->kind == MPITRACE_DONE)
            check_end(run, event);
        else if (event->id != MPITRACE_NO_ID)
            assert_int_equal(event->exit_ns, 100 * (event->id + 1));
    }
    for (const struct truth *truth = run->calls; truth < run->calls + STEPS; truth++)
        assert_int_equal(truth->ended, truth->posted && !truth->lost);
    assert_int_equal(counts[COUNT_LOST], run->lost_rows);
    assert_int_equal(counts[COUNT_CALLS] + counts[COUNT_LOST], STEPS);
    if (!run->lost_records)
        assert_int_equal(run->probed->leaks, run->open.count);
    probed_free(run->probed);
    VEC_FREE(run->open);
    free(run);
}

TEST(each_request_ends_once_at_the_call_that_completed_it)
{
    for (unsigned seed = 1; seed <= 20; seed++) {
        srandom(seed);
        check(simulate(0));
    }
}

TEST(with_losses_a_request_ends_rightly_or_unseen_and_the_ids_skip_the_lost)
{
    for (unsigned seed = 1; seed <= 40; seed++) {
        srandom(seed);
        check(simulate(5 * seed));
    }
}

TEST(a_status_that_the_receive_could_not_have_matched_gives_unknown_values)
{
    const struct row posted = {.role = ROW_RECV, .tag = 7, .src = 2, .recv = {10, 4, 40}};
    const struct outcome misfits[] = {{0, 3, 7, 8}, {0, 2, 8, 8}, {0, 2, 7, 44}, {ROW_UNRESOLVED, 2, 7, 8}};
    struct row row = posted;

    row_complete(&row, &(struct outcome){0, 2, 7, 8});
    assert_true(!row.flags && row.recv.count == 2 && row.recv.bytes == 8);
    for (size_t i = 0; i < COUNT_OF(misfits); i++) {
        row = posted;
        row_complete(&row, &misfits[i]);
        assert_true(row.flags == ROW_UNRESOLVED && row.recv.bytes == -1 && row.src == 2 && row.tag == 7);
    }
}

TEST(only_a_message_can_be_cancelled)
{
    for (unsigned role = ROW_PLAIN; role <= ROW_COLLECTIVE; role++) {
        struct row row = {.role = (uint16_t)role, .send = {1, 4, 4}};
        row_complete(&row, &(struct outcome){.flags = ROW_CANCELLED});
        assert_int_equal(row.send.bytes, role == ROW_SEND || role == ROW_RECV ? 0 : 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_sides_of_any_communicator_find_their_peers_and_one_key),
        cmocka_unit_test(members_that_do_not_hold_the_process_in_its_place_are_not_believed),
        cmocka_unit_test(each_request_ends_once_at_the_call_that_completed_it),
        cmocka_unit_test(with_losses_a_request_ends_rightly_or_unseen_and_the_ids_skip_the_lost),
        cmocka_unit_test(a_status_that_the_receive_could_not_have_matched_gives_unknown_values),
        cmocka_unit_test(only_a_message_can_be_cancelled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
