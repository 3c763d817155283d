/* States the rows that same_cpp.cpp, same_fortran.F90 and same_python.py must give too. See expect.h. */
#include "expect.h"

int main(void)
{
    int out[64] = {0}, in[64], counts[16], places[16];
    MPI_Request requests[2];
    MPI_Datatype triple;
    MPI_Status status;
    MPI_Comm handle;

    MPI_Init(NULL, NULL);
    expect_begin();
    CALL(Comm_split, (MPI_COMM_WORLD, 0, world.size - world.rank, &handle), about(HANDLE(handle)));
    const struct comm comm = describe(handle), *c = &comm;
    MPI_Type_contiguous(3, MPI_INT, &triple);
    MPI_Type_commit(&triple);

    CALL(Irecv, (in, 9, triple, MPI_ANY_SOURCE, MPI_ANY_TAG, handle, &requests[0]),
         later(received(c, c->previous, 1, of(2, 12))));
    CALL(Issend, (out, 2, triple, c->next, 1, handle, &requests[1]), later(sent(c, c->next, 1, of(2, 12))));
    CALL(Waitall, (2, requests, MPI_STATUSES_IGNORE), completes(2));
    CALL(Isend, (out, 5, MPI_INT, c->next, 2, handle, requests), later(sent(c, c->next, 2, of(5, 4))));
    CALL(Recv, (in, 9, MPI_INT, MPI_ANY_SOURCE, 2, handle, &status), received(c, c->previous, 2, of(5, 4)));
    WAIT(requests);
    CALL(Sendrecv, (out, 3, MPI_INT, c->next, 3, in, 9, MPI_INT, c->previous, 3, handle, &status),
         sent(c, c->next, 3, of(3, 4)), received(c, c->previous, 3, of(3, 4)));
    CALL(Allreduce, (MPI_IN_PLACE, in, 4, MPI_INT, MPI_SUM, handle), moving(on(c), of(4, 4), of(4, 4)));
    CALL(Allgather, (MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, handle),
         moving(on(c), NOTHING, of(2, 4)));
    for (int i = 0; i < c->size; i++) {
        counts[i] = 2;
        places[i] = 2 * i;
    }
    CALL(Alltoallv, (out, counts, places, MPI_INT, in, counts, places, MPI_INT, handle),
         moving(on(c), of(2 * c->size, 4), of(2 * c->size, 4)));
    BARRIER(&world);
    return MPI_Finalize();
}
