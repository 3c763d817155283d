/*
 * Rank 0 sends numbered messages to rank 1, one every 10 ms, with the number as the tag. Before number 150 it
 * stalls: "stall sleep" for 0.8 s, "stall gate" until the gate "stall" opens, and "stall die" for ever.
 */
#include <mpi.h>
#include <signal.h>
#include <string.h>

#include "gate.h"

#define STALL_AT 150
#define MESSAGES 300

static void stall(const char *how)
{
    if (!strcmp(how, "sleep"))
        usleep(800000);
    else if (!strcmp(how, "gate"))
        gate("stall", 0);
    else
        raise(SIGKILL);
}

int main(int argc, char **argv)
{
    int rank, early = 0, data = 0;
    MPI_Request request = MPI_REQUEST_NULL;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        MPI_Irecv(&early, 1, MPI_INT, 0, 9999, MPI_COMM_WORLD, &request);
    for (int i = 0; i < MESSAGES; i++) {
        if (rank == 1) {
            MPI_Recv(&data, 1, MPI_INT, 0, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            continue;
        }
        if (i == STALL_AT)
            stall(argv[1]);
        usleep(10000);
        MPI_Send(&data, 1, MPI_INT, 1, i, MPI_COMM_WORLD);
    }
    if (rank == 0)
        MPI_Send(&data, 1, MPI_INT, 1, 9999, MPI_COMM_WORLD);
    else
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
