/* A call that returns an error has a row, but no message. */
#include "traffic.h"

void errors(void)
{
    MPI_Request request;
    MPI_Comm handle;

    CALL(Comm_dup, (early.reversed.handle, &handle), about(HANDLE(handle)));
    MPI_Comm_set_errhandler(handle, MPI_ERRORS_RETURN);
    const struct comm comm = describe(handle), *c = &comm;
    struct row outside = sent(c, -1, 1, NOTHING);

    outside.dst = 99;
    FAILS(Send, (out, 4, MPI_INT, 99, 1, handle), outside);
    FAILS(Send, (out, -4, MPI_INT, c->next, 2, handle), empty(sent(c, c->next, 2, NOTHING)));
    FAILS(Send, (out, 4, MPI_DATATYPE_NULL, c->next, 3, handle), empty(sent(c, c->next, 3, NOTHING)));
    /* The variable holds junk, which must not be taken for a request. */
    memset(&request, 0x5a, sizeof request);
    FAILS(Isend, (out, -4, MPI_INT, c->next, 4, handle, &request), empty(sent(c, c->next, 4, NOTHING)));
    FAILS(Irecv, (in, -4, MPI_INT, c->previous, 5, handle, &request), received(c, c->previous, 5, NOTHING));
    FAILS(Recv, (in, -4, MPI_INT, c->previous, 6, handle, MPI_STATUS_IGNORE),
          received(c, c->previous, 6, NOTHING));
    FAILS(Allreduce, (out, in, 4, MPI_INT, MPI_OP_NULL, handle), on(c));

    /* Truncated: the send is good and the receive is not. */
    MPI_Status status;
    CALL(Isend, (out, 8, MPI_INT, c->next, 7, handle, &request), later(sent(c, c->next, 7, of(8, 4))));
    FAILS(Recv, (in, 2, MPI_INT, c->previous, 7, handle, &status), received(c, c->previous, 7, NOTHING));
    WAIT(&request);
    pass_around(c, 8, MPI_INT, 4);
    MPI_Comm_free(&handle);
}
