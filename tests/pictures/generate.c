/*
 * generate FILE RANKS STEPS [plain|extras|noisy]: the recording of a simulated ring, in which all is known.
 * In each step a rank computes for 100 us, posts two receives and two sends of 1,000 bytes to the left and
 * 4,000 to the right, waits for them, and joins an MPI_Allreduce. Rank 1 computes for 300 us, and for 5 ms in
 * step STEPS / 2. Four ranks share a host. "extras" adds one of all that lies between calls, and names that
 * are markup. "noisy" varies all times, so that they compress as real ones do.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "mpi/functions.h"
#include "store/writer.h"

#define US 1000
#define ORIGIN_NS 7000000000
#define SLOW_RANK 1

static struct job *job;
static struct sink *sink;
static int32_t ranks;
static bool extras, noisy;
static uint32_t comm, halo_site, wait_site, sum_site, solve_stack, pack_stack;

struct rank {
    uint64_t id;
    uint32_t thread;
    int64_t posts[4], ready, waited;
};

static int64_t vary(int64_t ns)
{
    return noisy ? ns + ns * (random() % 1000) / 4000 : ns;
}

static uint32_t add_site(const char *symbol, int32_t line)
{
    uint32_t index = job_intern_site(job, job_intern_module(job, "/opt/ring", "00"), (uint64_t)line);
    struct job_site *site = &job->sites.at[index];

    site->symbol = alloc_string(symbol);
    site->file = alloc_string("ring.c");
    site->line = line;
    job_touch(job, &site->revision);
    return index;
}

static void describe_job(struct rank *state)
{
    int32_t *members = alloc_zeroed((size_t)ranks, sizeof *members);

    job->key = alloc_string("ring");
    job->name = alloc_string(extras ? "ring<img src=x>&\xff\xef\xbf\xbf" : "ring");
    job->world_size = ranks;
    job->origin_ns = ORIGIN_NS;
    job_touch(job, &job->head_revision);
    for (int32_t rank = 0; rank < ranks; rank++) {
        char host[32];
        snprintf(host, sizeof host, extras ? "<i>node%d" : "node%d", rank / 4);
        uint32_t index = job_intern_host(job, host);
        *job_rank(job, rank) =
            (struct job_rank){.traced = true, .host = index, .pid = 100 + rank, .begin_ns = ORIGIN_NS};
        job_touch(job, &job_rank(job, rank)->revision);
        state[rank].thread = job_intern_thread(job, rank, 100 + rank, "ring");
        members[rank] = rank;
    }
    comm = job_intern_comm(
        job, &(struct job_comm){0, 1, extras ? "</script><b>" : "MPI_COMM_WORLD", ranks, ranks, members});
    free(members);
    halo_site = add_site("exchange", 20);
    wait_site = add_site("exchange", 24);
    sum_site = add_site("main", 50);
    uint32_t main_stack = job_intern_stack(job, add_site("main", 48), 0);

    solve_stack = job_intern_stack(job, add_site("solve<double>", 33), main_stack);
    pack_stack = job_intern_stack(job, add_site("pack", 12), main_stack);
}

static struct mpitrace_event call(const struct rank *state, int32_t rank, uint16_t function, int64_t enter_ns,
                                  int64_t exit_ns)
{
    return (struct mpitrace_event){.kind = MPITRACE_CALL,
                                   .function = function,
                                   .operation = function,
                                   .rank = rank,
                                   .thread = state[rank].thread,
                                   .id = MPITRACE_NO_ID,
                                   .enter_ns = enter_ns,
                                   .exit_ns = exit_ns,
                                   .tag = -1,
                                   .src = -1,
                                   .dst = -1,
                                   .gsrc = -1,
                                   .gdst = -1};
}

static void emit(struct mpitrace_event event)
{
    sink->event(sink, &event);
}

/* Calls 0 to 3: from the left, from the right, to the right, to the left. */
static struct mpitrace_event post(const struct rank *state, int32_t rank, int n)
{
    const struct rank *own = &state[rank];
    struct mpitrace_event event = call(state, rank, n < 2 ? FN_Irecv : FN_Isend, own->posts[n],
                                       (n < 3 ? own->posts[n + 1] : own->ready) - US / 2);
    int32_t peer = (rank + (n == 1 || n == 2 ? 1 : ranks - 1)) % ranks;
    int64_t bytes = n % 2 ? 1000 : 4000;

    event.role = n < 2 ? MPITRACE_RECV : MPITRACE_SEND;
    event.flags = MPITRACE_PENDING;
    event.id = own->id + (uint64_t)n;
    event.site = halo_site;
    event.comm = comm;
    event.tag = n % 2;
    event.src = event.gsrc = n < 2 ? peer : rank;
    event.dst = event.gdst = n < 2 ? rank : peer;
    *(n < 2 ? &event.recv : &event.send) = (struct mpitrace_amount){bytes, 1, bytes};
    return event;
}

static void emit_extras(const struct rank *state, int32_t rank, long step, int64_t begin)
{
    int64_t end = state[rank].posts[0];
    uint32_t solve = job_intern_name(job, "solve<double>");
    const struct mpitrace_event events[] = {
        {MPITRACE_FRAME, .enter_ns = begin, .name = job_intern_name(job, "step")},
        {MPITRACE_ZONE, .enter_ns = begin + 10 * US, .exit_ns = begin + 40 * US,
         .name = job_intern_name(job, "pack"), .value = 1},
        {MPITRACE_ZONE, .enter_ns = begin + US, .exit_ns = end - US, .name = solve},
        {MPITRACE_SAMPLE, .enter_ns = begin + 25 * US, .stack = pack_stack, .value = 25 * US},
        {MPITRACE_SAMPLE, .enter_ns = begin + 50 * US, .stack = solve_stack, .value = 25 * US},
        {MPITRACE_SAMPLE, .enter_ns = begin + 75 * US, .stack = solve_stack, .value = 25 * US},
        {MPITRACE_SAMPLE, .enter_ns = begin + 100 * US, .stack = solve_stack, .value = 25 * US},
        {MPITRACE_LOCK, .enter_ns = begin + 60 * US, .exit_ns = begin + 67 * US, .stack = solve_stack,
         .handle = 0x1234},
        {MPITRACE_ALLOC, .enter_ns = begin + 15 * US, .stack = pack_stack, .value = 512,
         .handle = 0x8000 + (uint64_t)step},
        {MPITRACE_COUNTER, .enter_ns = begin, .name = job_intern_name(job, "resident memory"),
         .value = (step + 1) << 20},
    };

    for (size_t i = 0; i < COUNT_OF(events); i++) {
        struct mpitrace_event event = events[i];
        event.rank = rank;
        event.thread = state[rank].thread;
        event.exit_ns = event.exit_ns ?: event.enter_ns;
        emit(event);
    }
    if (step == 1) {
        struct mpitrace_event mark = call(state, rank, FN_Pcontrol, begin + 80 * US, begin + 80 * US);
        mark.value = 7;
        emit(mark);
    }
    if (step == 2 && rank == 0)
        emit((struct mpitrace_event){MPITRACE_GAP, .enter_ns = begin + 20 * US, .exit_ns = begin + 90 * US,
                                     .name = MPITRACE_GAP_MUTED});
}

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Returns its end. */
static int64_t emit_step(struct rank *state, long step, long steps, int64_t begin)
{
    int64_t end = 0;

    for (int32_t rank = 0; rank < ranks; rank++) {
        int64_t now = begin + vary(rank != SLOW_RANK ? 100 * US : step == steps / 2 ? 5000 * US : 300 * US);
        for (int n = 0; n < 4; n++, now += vary(2 * US))
            state[rank].posts[n] = now;
        state[rank].ready = now;
    }
    for (int32_t rank = 0; rank < ranks; rank++) {
        int64_t sent = later(state[(rank + 1) % ranks].posts[3], state[(rank + ranks - 1) % ranks].posts[2]);
        state[rank].waited = later(state[rank].ready, sent) + vary(10 * US);
        end = later(end, state[rank].waited + 21 * US);
    }
    for (int32_t rank = 0; rank < ranks; rank++) {
        struct rank *own = &state[rank];
        struct mpitrace_event wait = call(state, rank, FN_Waitall, own->ready, own->waited);
        struct mpitrace_event sum = call(state, rank, FN_Allreduce, own->waited + vary(US), end);
        if (extras)
            emit_extras(state, rank, step, begin);
        for (int n = 0; n < 8; n++) {
            struct mpitrace_event event = post(state, rank, n % 4);
            if (n >= 4) {
                event.kind = MPITRACE_DONE;
                event.flags = 0;
                event.done_ns = own->waited;
                event.done_id = own->id + 4;
            }
            emit(event);
        }
        wait.id = own->id + 4;
        wait.site = wait_site;
        wait.send.count = 4;
        emit(wait);
        sum.id = own->id + 5;
        sum.role = MPITRACE_COLLECTIVE;
        sum.site = sum_site;
        sum.comm = comm;
        sum.send = sum.recv = (struct mpitrace_amount){1, 8, 8};
        emit(sum);
        own->id += 6;
    }
    return end;
}

int main(int argc, char **argv)
{
    int fd = argc < 4 ? -1 : open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0644);

    if (fd < 0)
        return fputs("usage: generate FILE RANKS STEPS [plain|extras|noisy]\n", stderr), 2;
    ranks = (int32_t)strtol(argv[2], NULL, 10);
    extras = argc > 4 && strcmp(argv[4], "extras") == 0;
    noisy = argc > 4 && strcmp(argv[4], "noisy") == 0;
    long steps = strtol(argv[3], NULL, 10);
    struct rank *state = alloc_zeroed((size_t)ranks, sizeof *state);
    int64_t now = ORIGIN_NS + 10 * US;

    job = job_new();
    describe_job(state);
    sink = writer_open(job, output_to_fd(fd));
    for (int32_t rank = 0; rank < ranks; rank++)
        emit(call(state, rank, FN_Init, ORIGIN_NS, now));
    for (long step = 0; step < steps; step++)
        now = emit_step(state, step, steps, now);
    for (int32_t rank = 0; rank < ranks; rank++) {
        emit(call(state, rank, FN_Finalize, now + US, now + 11 * US));
        job->ranks.at[rank].end = RANK_FINALIZED;
        job->ranks.at[rank].end_ns = now + 11 * US;
        job->ranks.at[rank].counts[COUNT_CALLS] = state[rank].id;
    }
    job->flags |= JOB_COMPLETE;
    free(state);
    return sink->close(sink) != 0;
}
