/*
 * Each kind of traffic that the exports tell apart, 10 times on 3 ranks. Rank 1 is late by 20 ms each time.
 * All is on a communicator that reverses the ranks, and whose name is markup.
 */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int world_rank, rank, size, out[64] = {0}, in[64];
    MPI_Comm comm;
    MPI_Request pair[2], request;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &comm);
    MPI_Comm_set_name(comm, "</script><b>");
    MPI_Comm_rank(comm, &rank);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;

    MPI_Recv_init(in, 64, MPI_INT, previous, 2, comm, &pair[0]);
    MPI_Send_init(out, 20, MPI_INT, next, 2, comm, &pair[1]);
    for (int round = 0; round < 10; round++) {
        if (world_rank == 1)
            usleep(20000);
        MPI_Sendrecv(out, 10, MPI_INT, next, 1, in, 64, MPI_INT, MPI_ANY_SOURCE, 1, comm, MPI_STATUS_IGNORE);
        MPI_Startall(2, pair);
        MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
        MPI_Bcast(out, 5, MPI_INT, 0, comm);
        MPI_Ibarrier(comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Irecv(in, 1, MPI_INT, previous, 3, comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&pair[0]);
    MPI_Request_free(&pair[1]);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
