/* Rank 0 sends to itself, and prints "function ns": the mean time of one call in its best round. */
#include <mpi.h>
#include <time.h>

#include "gate.h"

#define ROUNDS 25
#define CALLS 1000

enum {
    SEND,
    RECV,
    RECV_IGNORE,
    TEST,
    WAITALL,
    KINDS
};

static long long sums[KINDS];

static long long now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define TIMED(kind, call) (sums[kind] -= now_ns(), (call), sums[kind] += now_ns())

static void exchange(int rank)
{
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    MPI_Status status;
    int word = 0, other, flag;

    TIMED(SEND, MPI_Send(&word, 1, MPI_INT, rank, 1, world));
    TIMED(RECV, MPI_Recv(&other, 1, MPI_INT, rank, 1, world, &status));
    MPI_Send(&word, 1, MPI_INT, rank, 1, world);
    TIMED(RECV_IGNORE, MPI_Recv(&other, 1, MPI_INT, rank, 1, world, MPI_STATUS_IGNORE));
    MPI_Irecv(&other, 1, MPI_INT, rank, 1, world, &request);
    MPI_Send(&word, 1, MPI_INT, rank, 1, world);
    TIMED(TEST, MPI_Test(&request, &flag, &status));
    if (!flag)
        MPI_Wait(&request, &status);
    MPI_Irecv(&other, 1, MPI_INT, rank, 1, world, &request);
    MPI_Send(&word, 1, MPI_INT, rank, 1, world);
    TIMED(WAITALL, MPI_Waitall(1, &request, &status));
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"Send", "Recv", "Recv-no-status", "Test", "Waitall"};
    long long best[KINDS];
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    gate("start", rank);
    for (int round = 0; round < ROUNDS && !rank; round++) {
        for (int i = 0; i < CALLS; i++)
            exchange(rank);
        for (int kind = 0; kind < KINDS; kind++) {
            best[kind] = !round || sums[kind] < best[kind] ? sums[kind] : best[kind];
            sums[kind] = 0;
        }
    }
    for (int kind = 0; kind < KINDS && !rank; kind++)
        printf("%s %lld\n", names[kind], best[kind] / CALLS);
    fflush(stdout);
    gate("end", rank);
    return MPI_Finalize();
}
