/*
 * planted SCENE [ROUNDS [MS]]: jobs with one known cause of waiting. Work is mostly sleep, which needs no
 * core. The rank that is to blame prints "planted RANK LINE SECONDS": the line of the call that it comes late
 * to, and by how much in all, on its own clock.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "gate.h"

#define LARGE (1 << 20)

static int rank, size, planted_line;
static long delay_ms = 300;
static double planted_s, value, sum;
static char large[LARGE];

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double work(long ms)
{
    double begin = now();

    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
    return now() - begin;
}

static void dawdle(int who, int line)
{
    if (rank == who) {
        planted_s += work(delay_ms);
        planted_line = line;
    }
}

#define LATE(who, call) (dawdle(who, __LINE__), call)
#define WORLD MPI_COMM_WORLD

static void slow_rank(void)
{
    LATE(2, MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD));
}

static __attribute__((noinline)) void crunch(void)
{
    for (volatile long i = 0; i < delay_ms * 200000; i++)
        ;
}

static void busy_rank(void)
{
    if (rank == 1)
        crunch();
    MPI_Barrier(WORLD);
}

static void barrier(void)
{
    LATE(1, MPI_Barrier(WORLD));
}

static void chain(void)
{
    if (rank > 0)
        MPI_Recv(&value, 1, MPI_DOUBLE, rank - 1, 1, WORLD, MPI_STATUS_IGNORE);
    if (rank < size - 1)
        LATE(0, MPI_Send(&value, 1, MPI_DOUBLE, rank + 1, 1, WORLD));
}

static void late_root(void)
{
    LATE(1, MPI_Bcast(&value, 1, MPI_DOUBLE, 1, WORLD));
}

static void late_receiver(void)
{
    if (rank == 0)
        MPI_Send(large, LARGE, MPI_CHAR, 1, 2, WORLD);
    if (rank == 1)
        LATE(1, MPI_Recv(large, LARGE, MPI_CHAR, 0, 2, WORLD, MPI_STATUS_IGNORE));
}

static void early_reduce(void)
{
    LATE(1, MPI_Reduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, WORLD));
}

/* Rank 0 waits for two senders at once: the longer wait counts, not the sum. */
static void waitall(void)
{
    MPI_Request requests[2];

    if (rank == 0) {
        MPI_Irecv(&value, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
        MPI_Irecv(large, LARGE, MPI_CHAR, 2, MPI_ANY_TAG, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 1) {
        work(delay_ms / 2);
        MPI_Send(&value, 1, MPI_DOUBLE, 0, 1, WORLD);
    } else if (rank == 2) {
        LATE(2, MPI_Send(large, 100, MPI_CHAR, 0, 2, WORLD));
    }
}

static void polling(void)
{
    MPI_Request request;

    if (rank == 0) {
        MPI_Irecv(&value, 1, MPI_DOUBLE, 1, 1, WORLD, &request);
        for (int done = 0; !done;)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        LATE(1, MPI_Send(&value, 1, MPI_DOUBLE, 0, 1, WORLD));
    }
}

/* So many polls that they lose their probes, however slowly they run. */
static void storm(void)
{
    int found;

    for (long i = 0; i < 400000 && rank == 0; i++)
        MPI_Iprobe(0, 9, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    polling();
}

static void balanced(void)
{
    work(delay_ms);
    MPI_Sendrecv(&value, 1, MPI_DOUBLE, (rank + 1) % size, 1, &sum, 1, MPI_DOUBLE, (rank + size - 1) % size,
                 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&value, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void misuse(void)
{
    MPI_Request request;
    MPI_Comm kept, freed;

    MPI_Comm_dup(WORLD, &kept); /* never freed */
    MPI_Comm_dup(WORLD, &freed);
    MPI_Comm_free(&freed);
    if (rank == 0)
        MPI_Send(&value, 1, MPI_DOUBLE, 1, 7, WORLD); /* never received */
    if (rank == 1)
        MPI_Irecv(&sum, 1, MPI_DOUBLE, 0, 8, WORLD, &request); /* never completed */
    MPI_Barrier(WORLD);
}

/* Two messages are in flight at the gate, where a tracer comes late. Each one's size is its number. */
static void in_flight(void)
{
    for (int i = 1; i <= 2 && rank == 0; i++)
        MPI_Send(large, i, MPI_CHAR, 1, 1, WORLD);
    gate("sent", rank);
    for (int i = 3; i <= 6 && rank == 0; i++)
        LATE(0, MPI_Send(large, i, MPI_CHAR, 1, 1, WORLD));
    for (int i = 1; i <= 6 && rank == 1; i++)
        MPI_Recv(large, 64, MPI_CHAR, 0, 1, WORLD, MPI_STATUS_IGNORE);
}

#define SCENE(name)                                                                                          \
    {                                                                                                        \
#name, name                                                                                          \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {SCENE(slow_rank),     SCENE(barrier),      SCENE(chain),     SCENE(late_root),
                  SCENE(late_receiver), SCENE(early_reduce), SCENE(waitall),   SCENE(polling),
                  SCENE(balanced),      SCENE(misuse),       SCENE(in_flight), SCENE(busy_rank),
                  SCENE(storm)};
    void (*play)(void) = NULL;

    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++)
        play = strcmp(argv[1], scenes[i].name) ? play : scenes[i].play;
    if (!play)
        return 2;
    delay_ms = argc > 3 ? atol(argv[3]) : delay_ms;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Barrier(WORLD);
    for (int round = argc > 2 ? atoi(argv[2]) : 3; round > 0; round--)
        play();
    if (planted_line)
        printf("planted %d %d %.6f\n", rank, planted_line, planted_s);
    MPI_Finalize();
    return 0;
}
