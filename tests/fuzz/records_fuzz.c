/*
 * The probes' records. They describe a process's memory, so any value can be in them. Small numbers are
 * drawn from single bytes, so that handles, threads and communicators meet again.
 */
#include <assert.h>

#include "mpi/functions.h"
#include "tests/unit/probed.h"

#define WORLD 8

struct input {
    const uint8_t *at, *end;
    uint32_t lost_rows, lost_records;
    uint64_t now_ns;
};

static uint32_t byte(struct input *input)
{
    return input->at < input->end ? *input->at++ : 0;
}

static int32_t number(struct input *input)
{
    static const int32_t extremes[] = {-1, -2, INT32_MIN, INT32_MAX, CHUNK, MAX_ITEMS};
    uint32_t drawn = byte(input);

    return drawn < 250 ? (int32_t)drawn % (WORLD + 2) : extremes[drawn - 250];
}

static struct record_head head(struct input *input, enum record_kind kind)
{
    return (struct record_head){kind, 1 + byte(input) % 3, input->lost_rows, input->lost_records};
}

static void call(struct resolver *resolver, struct input *input)
{
    struct record_call call = {.head = head(input, RECORD_CALL), .function = byte(input)};

    call.part = byte(input) % 3;
    call.exit_ns = call.enter_ns = input->now_ns += !call.part;
    call.request = byte(input);
    call.variable = byte(input);
    call.row.role = byte(input) % 4;
    call.row.flags = byte(input) & (ROW_PENDING | ROW_FAILED);
    call.row.flags |= byte(input) << 24;
    call.row.tag = number(input);
    call.row.src = number(input);
    call.row.dst = number(input);
    call.row.comm = byte(input) % 4;
    call.row.recv.element_bytes = number(input);
    call.row.recv.bytes = number(input);
    resolver_take(resolver, &call, sizeof call);
}

static void done(struct resolver *resolver, struct input *input)
{
    struct record_done done = {.head = head(input, RECORD_DONE), .request = byte(input)};

    done.variable = byte(input);
    done.alone_ns = byte(input) % 2;
    done.outcome.flags = byte(input) & ~ROW_PENDING;
    done.outcome.source = number(input);
    done.outcome.tag = number(input);
    done.outcome.bytes = number(input);
    resolver_take(resolver, &done, sizeof done);
}

static void members(struct resolver *resolver, struct input *input)
{
    struct record_members members = {.head = head(input, RECORD_MEMBERS), .remote = byte(input) % 2};

    members.first = (uint32_t)number(input);
    members.count = (uint32_t)number(input);
    for (uint32_t i = 0; i < members.count && i < WORLD; i++)
        members.ranks[i] = number(input);
    resolver_take(resolver, &members, sizeof members);
}

static void comm(struct resolver *resolver, struct input *input)
{
    struct record_comm comm = {.head = head(input, RECORD_COMM), .name = "MPI_COMM_WORLD"};

    comm.comm.id = byte(input) % 4;
    comm.comm.rank = number(input);
    comm.comm.size = number(input);
    comm.comm.remote_size = number(input);
    comm.context = byte(input);
    if (comm.context % 2)
        memset(comm.name, 'x', sizeof comm.name);
    resolver_take(resolver, &comm, sizeof comm);
}

static void loss(struct resolver *resolver, struct input *input)
{
    (void)resolver;
    input->lost_records++;
    input->lost_rows += byte(input) % 2;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const steps[])(struct resolver *, struct input *) = {call, call, done, members, comm, loss};
    struct input input = {.at = data, .end = data + size};
    struct probed *probed = probed_new(byte(&input) % 4, 0, WORLD);
    int64_t open = 0;

    while (input.at < input.end)
        steps[byte(&input) % COUNT_OF(steps)](&probed->resolver, &input);
    resolver_give_up(&probed->resolver, (int64_t)input.now_ns);
    VEC_EACH (event, probed->events) {
        open += !!(event->flags & MPITRACE_PENDING) - (event->kind == MPITRACE_DONE);
        assert(open >= 0 && event->comm < probed->resolver.job->comms.count);
        assert(event->gsrc >= -1 && event->gsrc < WORLD && event->gdst >= -1 && event->gdst < WORLD);
    }
    assert(!open);
    probed_free(probed);
    return 0;
}
