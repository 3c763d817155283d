/*
 * hangs KIND: four ranks that hang, or only seem to, in the way that KIND names. Each passes gate("hang")
 * first. A comment "at:NAME" marks a line that the tests look up.
 */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>

#include "gate.h"

#define BIG (1 << 20)
#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, size, in[BIG], out[BIG];
static volatile int forever = 1;

static void receive(int source, int tag, MPI_Comm comm)
{
    MPI_Recv(in, BIG, MPI_INT, source, tag, comm, IGNORE); /* at:receive */
    forever = 1;
}

static __attribute__((noinline)) void compute(void)
{
    while (forever) /* at:compute */
        ;
}

static void recv_cycle(void)
{
    if (rank < 2)
        receive(1 - rank, 40 + rank, WORLD);
    MPI_Barrier(WORLD);
}

static void ring(void)
{
    receive((rank + 1) % size, 7, WORLD);
}

static void send_cycle(void)
{
    MPI_Ssend(out, BIG, MPI_INT, (rank + 1) % size, 5, WORLD); /* at:send */
}

static void tags(void)
{
    if (rank == 0)
        MPI_Ssend(out, 1, MPI_INT, 1, 11, WORLD);
    if (rank == 1)
        receive(0, 12, WORLD);
}

static void skipped_collective(void)
{
    if (rank == 2)
        receive(0, 3, WORLD);
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD); /* at:allreduce */
}

static void mismatch(void)
{
    if (rank == 3)
        MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);
    else
        MPI_Barrier(WORLD);
}

static void roots(void)
{
    MPI_Bcast(in, 1, MPI_INT, (rank + 1) % size, WORLD);
}

static void waitall(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[2];

    MPI_Irecv(in, 1, MPI_INT, (rank + 1) % size, 9, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

static void wait(void)
{
    MPI_Request request;

    MPI_Irecv(in, 1, MPI_INT, rank ^ 1, 8, WORLD, &request);
    MPI_Wait(&request, IGNORE);
}

static void wildcards(void)
{
    receive(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
}

/* World ranks 2 and 0 are 0 and 1 of one communicator. */
static void split(void)
{
    MPI_Comm half;

    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Comm_set_name(half, "half\033[2J");
    if (rank % 2 == 0)
        receive(rank / 2, 6, half);
}

/* A request's peer, in a communicator whose order is not the world's. */
static void hidden(void)
{
    MPI_Request request;
    MPI_Comm half;

    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    if (rank % 2 == 0) {
        MPI_Irecv(in, 1, MPI_INT, rank / 2, 30 + rank, half, &request);
        MPI_Wait(&request, IGNORE); /* at:hidden */
    }
    MPI_Barrier(WORLD);
}

static void probe(void)
{
    MPI_Probe(rank ^ 1, 4, WORLD, IGNORE);
}

static void sendrecv(void)
{
    MPI_Sendrecv(out, 1, MPI_INT, rank ^ 1, 1, in, 1, MPI_INT, rank ^ 1, 2, WORLD, IGNORE);
}

static void variety(void)
{
    if (rank == 0)
        MPI_Recv(in, 1, MPI_INT, 2, 21, WORLD, IGNORE);
    if (rank == 1)
        MPI_Ssend(out, 1, MPI_INT, 3, 22, WORLD); /* at:variety */
    if (rank == 2)
        waitall();
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);
}

static void finalized(void)
{
    if (rank == 1)
        receive(0, 2, WORLD);
}

static void slow_rank(void)
{
    if (rank == 3)
        compute();
    MPI_Barrier(WORLD);
}

/* The ranks that wait for each other may both be served by a third. */
static void slow_wildcard(void)
{
    if (rank == 3)
        gate("slow", rank);
    receive(rank == 0 ? MPI_ANY_SOURCE : 0, 1, WORLD);
}

static void slow_waitany(void)
{
    MPI_Request requests[2];
    int index;

    if (rank == 3)
        gate("slow", rank);
    if (rank != 0)
        receive(0, 1, WORLD);
    MPI_Irecv(in, 1, MPI_INT, 1, 1, WORLD, &requests[0]);
    MPI_Irecv(in + 1, 1, MPI_INT, 3, 1, WORLD, &requests[1]);
    MPI_Waitany(2, requests, &index, IGNORE);
}

/* Rank 0's send to rank 1 is over; only its receive from the slow rank is left. */
static void slow_sendrecv(void)
{
    if (rank == 3)
        gate("slow", rank);
    if (rank == 0)
        MPI_Sendrecv(out, 1, MPI_INT, 1, 1, in, 1, MPI_INT, 3, 1, WORLD, IGNORE);
    for (;;)
        receive(0, 1, WORLD);
}

/* Rank 1 has sent its message, and waits for rank 0, which waits only for the slow rank. */
static void slow_waitall(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];

    if (rank == 3)
        gate("slow", rank);
    if (rank == 1)
        MPI_Send(out, 1, MPI_INT, 0, 1, WORLD);
    if (rank != 0)
        receive(0, 1, WORLD);
    MPI_Irecv(in, 1, MPI_INT, 1, 1, WORLD, &requests[0]);
    MPI_Irecv(in + 1, 1, MPI_INT, 3, 1, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

static void *send_later(void *unused)
{
    gate("slow", rank);
    MPI_Send(out, 1, MPI_INT, rank ^ 1, 1, WORLD);
    return unused;
}

static void slow_thread(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, send_later, NULL);
    receive(rank ^ 1, 1, WORLD);
    pthread_join(thread, NULL);
}

static void slow_sum(void *a, void *b, int *count, MPI_Datatype *type)
{
    (void)a, (void)b, (void)count, (void)type;
    gate("slow", rank);
}

static void slow_operation(void)
{
    MPI_Op operation;

    MPI_Op_create(slow_sum, 1, &operation);
    MPI_Reduce(out, in, 1, MPI_INT, operation, 0, WORLD);
    MPI_Barrier(WORLD);
}

/* At any moment, pairs of ranks are likely to be receiving from each other. */
static void exchange(void)
{
    while (forever) {
        MPI_Send(out, 1, MPI_INT, rank ^ 1, 1, WORLD);
        receive(rank ^ 1, 1, WORLD);
    }
}

/* Messages of 16 GiB that go round the same memory, so that one call lasts many seconds. */
static void long_transfer(int receive_first)
{
    MPI_Datatype endless;
    MPI_Request request;

    MPI_Type_vector(4096, BIG, 0, MPI_INT, &endless);
    MPI_Type_commit(&endless);
    while (rank < 2 && receive_first) {
        MPI_Irecv(in, 1, endless, rank ^ 1, 1, WORLD, &request);
        MPI_Send(out, 1, endless, rank ^ 1, 1, WORLD);
        MPI_Wait(&request, IGNORE);
    }
    while (rank < 2) {
        MPI_Isend(out, 1, endless, rank ^ 1, 1, WORLD, &request);
        MPI_Recv(in, 1, endless, rank ^ 1, 1, WORLD, IGNORE);
        MPI_Wait(&request, IGNORE);
    }
}

static void long_send(void)
{
    long_transfer(1);
}

static void long_recv(void)
{
    long_transfer(0);
}

/* Rank 0 sends rank 1 200 messages of 4000 bytes and goes to sleep. Rank 2 waits for rank 3 all along. */
static void paced(void)
{
    for (int i = 0; rank == 0 && i < 200; i++) {
        usleep(5000);
        MPI_Send(out, 1000, MPI_INT, 1, 1, WORLD);
    }
    while (rank == 1 || rank == 2)
        receive(rank == 1 ? 0 : 3, 1, WORLD);
    gate("slow", rank);
}

static void polling(void)
{
    for (int found = 0; !found;)
        MPI_Iprobe(rank ^ 1, 1, WORLD, &found, IGNORE);
}

/* A ptrace stop would make epoll_wait fail. */
static void sleeper(void)
{
    struct epoll_event event;

    if (rank == 1 && epoll_wait(epoll_create1(0), &event, 1, -1)) /* at:epoll */
        abort();
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
#define KIND(name)                                                                                           \
    {                                                                                                        \
#name, name                                                                                          \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {KIND(recv_cycle),
                 KIND(ring),
                 KIND(send_cycle),
                 KIND(tags),
                 KIND(skipped_collective),
                 KIND(mismatch),
                 KIND(roots),
                 KIND(waitall),
                 KIND(wait),
                 KIND(wildcards),
                 KIND(split),
                 KIND(hidden),
                 KIND(probe),
                 KIND(sendrecv),
                 KIND(variety),
                 KIND(finalized),
                 KIND(slow_rank),
                 KIND(slow_wildcard),
                 KIND(slow_waitany),
                 KIND(slow_sendrecv),
                 KIND(slow_waitall),
                 KIND(slow_thread),
                 KIND(slow_operation),
                 KIND(exchange),
                 KIND(long_send),
                 KIND(long_recv),
                 KIND(paced),
                 KIND(polling),
                 KIND(sleeper)};
    int provided;

    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "slow_thread") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                    &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    gate("hang", rank);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (!strcmp(argv[1], kinds[i].name))
            kinds[i].run();
    MPI_Finalize(); /* at:finalize */
    return 0;
}
