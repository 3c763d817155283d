/* An LD_PRELOAD profiler, which prints how many sends it saw. */
#include <mpi.h>
#include <stdio.h>

static int sends;

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buffer, count, type, peer, tag, comm);
}

int MPI_Finalize(void)
{
    printf("profiler: %d sends\n", sends);
    return PMPI_Finalize();
}
