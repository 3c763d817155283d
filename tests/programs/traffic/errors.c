/* A call that returns an error has a row, but no message. */
#include "traffic.h"

/* MPI_ERR_IN_STATUS: the first receive is good and the second is not. */
static void truncated_among_others(const struct comm *c)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int done;

    /* The MPICH family gives Waitall's error to one of these. */
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CALL(Irecv, (in, 9, MPI_INT, c->previous, 9, c->handle, &requests[0]),
         later(received(c, c->previous, 9, of(8, 4))));
    CALL(Irecv, (in + 64, 2, MPI_INT, c->previous, 10, c->handle, &requests[1]),
         later(received(c, c->previous, 10, NOTHING)));
    for (int tag = 9; tag <= 10; tag++)
        CALL(Send, (out, 8, MPI_INT, c->next, tag, c->handle), sent(c, c->next, tag, of(8, 4)));
    POLL(Request_get_status, (requests[0], &done, statuses), done, about(0));
    FAILS(Waitall, (2, requests, statuses), completes(2));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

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
    truncated_among_others(c);
    pass_around(c, 8, MPI_INT, 4);
    MPI_Comm_free(&handle);
}
