/*
 * steady [ROUNDS [PAUSE_US [FATE]]]: mixed traffic whose every result is checked. With 0 rounds it runs until
 * the file stop.open is in $GATE. FATE is how rank 0 ends while the others wait: abort, crash, kill or hang.
 * Stops at the gates "start" and "end".
 */
#include <mpi.h>
#include <signal.h>
#include <string.h>

#include "gate.h"

#define LAST_TAG 66

static int rank, size;

static void check(int good)
{
    if (!good) {
        printf("rank %d: wrong\n", rank);
        exit(1);
    }
}

static int should_stop(void)
{
    char path[4096];

    snprintf(path, sizeof path, "%s/stop.open", getenv("GATE"));
    return !access(path, F_OK);
}

static void exchange(long round, MPI_Comm comm)
{
    int previous = (rank + size - 1) % size, done = 0;
    long out = round * size + rank, in = -1;
    MPI_Request requests[2];

    check(!MPI_Irecv(&in, 1, MPI_LONG, round % 2 ? MPI_ANY_SOURCE : previous, 7, comm, &requests[0]));
    check(!MPI_Isend(&out, 1, MPI_LONG, (rank + 1) % size, 7, comm, &requests[1]));
    if (round % 3 == 0)
        check(!MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE));
    check(!MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    check(in == round * size + previous);
}

static void meet_fate(const char *fate)
{
    if (rank)
        MPI_Recv(NULL, 0, MPI_INT, 0, LAST_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    gate("fate", rank);
    if (!strcmp(fate, "abort"))
        MPI_Abort(MPI_COMM_WORLD, 5);
    if (strcmp(fate, "hang") != 0)
        raise(!strcmp(fate, "crash") ? SIGSEGV : SIGKILL);
    pause();
}

int main(int argc, char **argv)
{
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 10, round = 0;
    long pause_us = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    MPI_Comm comm;

    check(!MPI_Init(&argc, &argv));
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    gate("start", rank);
    check(!MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    for (long sums[2] = {0}; !sums[1]; round++) {
        long mine[2] = {round, rounds ? round + 1 == rounds : round % 16 == 0 && should_stop()};
        exchange(round, comm);
        check(!MPI_Allreduce(mine, sums, 2, MPI_LONG, MPI_SUM, comm) && sums[0] == round * size);
        if (round % 100 == 99)
            check(!MPI_Comm_free(&comm) && !MPI_Comm_dup(MPI_COMM_WORLD, &comm));
        if (pause_us)
            usleep(pause_us);
    }
    gate("end", rank);
    if (argc > 3)
        meet_fate(argv[3]);
    printf("rank %d: right after %ld rounds\n", rank, round);
    return MPI_Finalize();
}
