// The calls of same_c.c, with an exception thrown between them.
#include <mpi.h>
#include <stdexcept>
#include <vector>

namespace
{
struct Reversed {
    MPI_Comm comm = MPI_COMM_NULL;
    int rank = 0, size = 0;

    Reversed()
    {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
        MPI_Comm_split(MPI_COMM_WORLD, 0, size - rank, &comm);
        MPI_Comm_rank(comm, &rank);
    }

    ~Reversed()
    {
        MPI_Barrier(MPI_COMM_WORLD);
    }
};

void exchange()
{
    Reversed c;
    const int next = (c.rank + 1) % c.size, previous = (c.rank + c.size - 1) % c.size;
    std::vector<int> out(64), in(64), counts(c.size, 2), places(c.size);
    std::vector<MPI_Request> requests(2);
    MPI_Datatype triple;
    MPI_Status status;

    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    MPI_Irecv(in.data(), 9, triple, MPI_ANY_SOURCE, MPI_ANY_TAG, c.comm, &requests[0]);
    MPI_Issend(out.data(), 2, triple, next, 1, c.comm, &requests[1]);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    MPI_Isend(out.data(), 5, MPI_INT, next, 2, c.comm, &requests[0]);
    MPI_Recv(in.data(), 9, MPI_INT, MPI_ANY_SOURCE, 2, c.comm, &status);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Sendrecv(out.data(), 3, MPI_INT, next, 3, in.data(), 9, MPI_INT, previous, 3, c.comm, &status);
    MPI_Allreduce(MPI_IN_PLACE, in.data(), 4, MPI_INT, MPI_SUM, c.comm);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in.data(), 2, MPI_INT, c.comm);
    for (int i = 0; i < c.size; i++)
        places[i] = 2 * i;
    MPI_Alltoallv(out.data(), counts.data(), places.data(), MPI_INT, in.data(), counts.data(), places.data(),
                  MPI_INT, c.comm);
    throw std::runtime_error("the barrier is called while unwinding");
}
} // namespace

int main()
{
    MPI_Init(nullptr, nullptr);
    try {
        exchange();
    } catch (const std::runtime_error &) {
        return MPI_Finalize();
    }
    return 1;
}
