/*
 * stencil FILE RANKS CALLS: records a simulated halo exchange. In each step a rank works, posts four
 * receives, sends four messages and waits for them; every fourth step ends in MPI_Allreduce. The middle rank
 * is slow.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>

#include "mpi/functions.h"
#include "store/writer.h"

#define NEIGHBOURS 4
#define RANKS_PER_HOST 64
#define STEPS_PER_ROUND 4
#define CALLS_PER_ROUND (STEPS_PER_ROUND * (2 * NEIGHBOURS + 1) + 1)
#define CALL_NS 1500

struct rank {
    int64_t now_ns, sent_ns[NEIGHBOURS];
    uint64_t next_id;
    struct mpitrace_event receives[NEIGHBOURS];
};

static struct job *job;
static struct sink *sink;
static struct rank *ranks;
static int size;
static unsigned seed = 1;

static int neighbour(int rank, int side)
{
    int distance = side < 2 ? 1 : size > RANKS_PER_HOST ? RANKS_PER_HOST : 2;

    return (rank + size + (side % 2 ? distance : -distance)) % size;
}

static struct mpitrace_event call(int rank, uint16_t function, int64_t not_before_ns)
{
    struct rank *own = &ranks[rank];
    struct mpitrace_event event = {.kind = MPITRACE_CALL,
                                   .function = function,
                                   .operation = function,
                                   .rank = rank,
                                   .site = job_intern_site(job, 0, function),
                                   .id = own->next_id++,
                                   .enter_ns = own->now_ns + 100,
                                   .done_id = MPITRACE_NO_ID,
                                   .tag = -1,
                                   .src = -1,
                                   .dst = -1,
                                   .gsrc = -1,
                                   .gdst = -1};

    int64_t length_ns = CALL_NS + rand_r(&seed) % 200;
    event.exit_ns = own->now_ns = MAX(event.enter_ns, not_before_ns) + length_ns;
    return event;
}

static void post(int rank)
{
    int64_t work_ns = 100000 + rand_r(&seed) % 10000;

    ranks[rank].now_ns += rank == size / 2 ? 2 * work_ns : work_ns;
    for (int i = 0; i < 2 * NEIGHBOURS; i++) {
        bool sends = i >= NEIGHBOURS;
        int side = i % NEIGHBOURS;
        struct mpitrace_event event = call(rank, sends ? FN_Send : FN_Irecv, 0);
        event.role = sends ? MPITRACE_SEND : MPITRACE_RECV;
        event.flags = sends ? 0 : MPITRACE_PENDING;
        event.comm = 1;
        event.tag = side;
        event.src = event.gsrc = sends ? rank : neighbour(rank, side ^ 1);
        event.dst = event.gdst = sends ? neighbour(rank, side) : rank;
        *(sends ? &event.send : &event.recv) = (struct mpitrace_amount){512, 8, 4096};
        sink->event(sink, &event);
        if (sends)
            ranks[rank].sent_ns[side] = event.enter_ns;
        else
            ranks[rank].receives[side] = event;
    }
}

static void complete(int rank)
{
    int64_t latest_ns = 0;

    for (int side = 0; side < NEIGHBOURS; side++)
        latest_ns = MAX(latest_ns, ranks[neighbour(rank, side ^ 1)].sent_ns[side]);
    struct mpitrace_event wait = call(rank, FN_Waitall, latest_ns);
    for (int side = 0; side < NEIGHBOURS; side++) {
        struct mpitrace_event *done = &ranks[rank].receives[side];
        done->kind = MPITRACE_DONE;
        done->flags = 0;
        done->done_ns = wait.exit_ns;
        done->done_id = wait.id;
        sink->event(sink, done);
    }
    wait.send.count = NEIGHBOURS;
    sink->event(sink, &wait);
}

static void reduce(void)
{
    int64_t latest_ns = 0;

    for (int rank = 0; rank < size; rank++)
        latest_ns = MAX(latest_ns, ranks[rank].now_ns + 100);
    for (int rank = 0; rank < size; rank++) {
        struct mpitrace_event event = call(rank, FN_Allreduce, latest_ns);
        event.role = MPITRACE_COLLECTIVE;
        event.comm = 1;
        event.send = event.recv = (struct mpitrace_amount){1, 8, 8};
        sink->event(sink, &event);
    }
}

int main(int argc, char **argv)
{
    int fd = argc == 4 ? open(argv[1], O_WRONLY | O_CREAT | O_TRUNC, 0644) : -1;

    if (fd < 0 || (size = (int)strtol(argv[2], NULL, 10)) < 5) {
        fputs("usage: stencil FILE RANKS CALLS, with 5 ranks or more\n", stderr);
        return 2;
    }
    int32_t *members = alloc_zeroed((size_t)size, sizeof *members);
    job = job_new();
    job->key = alloc_string("stencil");
    job->world_size = size;
    ranks = alloc_zeroed((size_t)size, sizeof *ranks);
    for (int rank = 0; rank < size; rank++) {
        uint32_t host = job_intern_host(job, "simulated");
        *job_rank(job, members[rank] = rank) = (struct job_rank){.traced = true, .host = host};
        job_touch(job, &job->ranks.at[rank].revision);
    }
    job_intern_comm(job, &(struct job_comm){0, 1, "MPI_COMM_WORLD", size, size, members});
    sink = writer_open(job, output_to_fd(fd));
    for (long left = strtol(argv[3], NULL, 10); left > 0; left -= (long)size * CALLS_PER_ROUND) {
        for (int step = 0; step < STEPS_PER_ROUND; step++) {
            for (int rank = 0; rank < size; rank++)
                post(rank);
            for (int rank = 0; rank < size; rank++)
                complete(rank);
        }
        reduce();
    }
    for (int rank = 0; rank < size; rank++)
        job->ranks.at[rank].end_ns = ranks[rank].now_ns;
    int status = sink->close(sink);
    job_free(job);
    free(members);
    free(ranks);
    return status != 0;
}
