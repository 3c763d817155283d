/* ring [ROUNDS [BYTES [PAUSE_US]]]: each round, every rank sends to the next. Gates: "start" and "end". */
#include <mpi.h>

#include "gate.h"

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 10;
    int bytes = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 64;
    char *buffer = calloc(2, bytes + 1);

    gate("start", rank);
    for (long round = 0; round < rounds; round++) {
        MPI_Request request;
        MPI_Irecv(buffer + bytes, bytes, MPI_BYTE, (rank + size - 1) % size, 7, MPI_COMM_WORLD, &request);
        MPI_Send(buffer, bytes, MPI_BYTE, (rank + 1) % size, 7, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (argc > 3)
            usleep((unsigned)strtol(argv[3], NULL, 10));
    }
    gate("end", rank);

    printf("rank %d of %d: %ld rounds\n", rank, size, rounds);
    free(buffer);
    return MPI_Finalize();
}
