/* pingpong CALLS: two ranks make that many calls each, as fast as they can. Stops at "start" and "end". */
#include <mpi.h>

#include "gate.h"

int main(int argc, char **argv)
{
    long calls = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
    int rank, word = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    gate("start", rank);
    for (long call = 0; call < calls; call++)
        if (call % 2 == rank)
            MPI_Send(&word, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&word, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    gate("end", rank);
    return MPI_Finalize();
}
