#include "traffic.h"

#define MANY 3000

/* Leaves a null request, a wildcard receive and a send, in that order. */
static void post(const struct comm *c, int tag, MPI_Request requests[3])
{
    requests[0] = MPI_REQUEST_NULL;
    CALL(Irecv, (in, 100, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, c->handle, &requests[1]),
         later(received(c, c->previous, tag, of(tag, 4))));
    CALL(Issend, (out, tag, MPI_INT, c->next, tag, c->handle, &requests[2]),
         later(sent(c, c->next, tag, of(tag, 4))));
}

static void complete_in_every_way(const struct comm *c, MPI_Status *status, MPI_Status *statuses)
{
    MPI_Request requests[3], copies[3];
    int done, index, count, indices[3];

    post(c, 1, requests);
    for (int i = 0; i < 3; i++)
        POLL(Test, (&requests[i], &done, status), done, completes(1));
    post(c, 2, requests);
    memcpy(copies, requests, sizeof copies);
    CALL(Waitall, (3, copies, statuses), completes(3));
    post(c, 3, requests);
    POLL(Testall, (3, requests, &done, statuses), done, completes(3));
    /* The third time, all are null. */
    post(c, 4, requests);
    for (int i = 0; i < 3; i++)
        CALL(Waitany, (3, requests, &index, status), completes(3));
    post(c, 5, requests);
    for (int i = 0; i < 3; i++)
        POLL(Testany, (3, requests, &index, &done, status), done, completes(3));
    post(c, 6, requests);
    for (count = 0; count != MPI_UNDEFINED;)
        CALL(Waitsome, (3, requests, &count, indices, statuses), completes(3));
    post(c, 7, requests);
    for (int left = 2; left; left -= count)
        POLL(Testsome, (3, requests, &count, indices, statuses), count, completes(3));
    post(c, 8, requests);
    POLL(Request_get_status, (requests[1], &done, status), done, about(0));
    CALL(Waitall, (3, requests, statuses), completes(3));

    CALL(Irecv, (in, 4, MPI_INT, c->previous, 99, c->handle, &requests[0]),
         later(received(c, c->previous, 99, NOTHING)));
    MPI_Test(&requests[0], &done, status);
    CALL(Cancel, (&requests[0]), about(0));
    CALL(Wait, (&requests[0], status), completes(1));
    BARRIER(c);
}

void completions(void)
{
    const struct comm *c = &early.reversed;
    MPI_Request request, sends[8];
    MPI_Status statuses[3];

    complete_in_every_way(c, statuses, statuses);
    complete_in_every_way(c, MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE);
    CALL(Waitall, (0, sends, statuses), completes(0));

    /* Small sends share one handle. Here they also share one variable, which is correct as it is copied. */
    for (int i = 0; i < 8; i++) {
        CALL(Isend, (out, i, MPI_CHAR, c->next, i, c->handle, &request),
             later(sent(c, c->next, i, of(i, 1))));
        sends[i] = request;
    }
    for (int i = 0; i < 8; i++)
        CALL(Recv, (in, 8, MPI_CHAR, c->previous, i, c->handle, statuses),
             received(c, c->previous, i, of(i, 1)));
    CALL(Waitall, (8, sends, MPI_STATUSES_IGNORE), completes(8));
}

#define PERSISTENT_SEND(name)                                                                                \
    do {                                                                                                     \
        struct row send = later(sent(c, c->next, 50, of(++count, 8)));                                       \
        SIZED(name, (out, count, MPI_DOUBLE, c->next, 50, c->handle, &requests[1]), empty(send));            \
        CALL(Start, (&requests[0]), later(received(c, c->previous, 50, of(count, 8))));                      \
        BARRIER(c);                                                                                          \
        CALL(Start, (&requests[1]), send);                                                                   \
        CALL(Waitall, (2, requests, MPI_STATUSES_IGNORE), completes(2));                                     \
        CALL(Request_free, (&requests[1]), about(0));                                                        \
    } while (0)

void persistent(void)
{
    static char buffer[1 << 16];
    const struct comm *c = &early.reversed;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    void *detached;
    int count = 0, size;

    MPI_Buffer_attach(buffer, sizeof buffer);
    SIZED(Recv_init, (in, 50, MPI_DOUBLE, MPI_ANY_SOURCE, 50, c->handle, &requests[0]),
          received(c, -1, 50, NOTHING));
    PERSISTENT_SEND(Send_init);
    PERSISTENT_SEND(Ssend_init);
    PERSISTENT_SEND(Bsend_init);
    PERSISTENT_SEND(Rsend_init);
    CALL(Buffer_detach, (&detached, &size), about(0));

    struct row send = later(sent(c, c->next, 50, of(9, 8)));
    SIZED(Send_init, (out, 9, MPI_DOUBLE, c->next, 50, c->handle, &requests[1]), empty(send));
    for (int round = 0; round < 3; round++) {
        CALL(Startall, (2, requests), later(received(c, c->previous, 50, of(9, 8))), send);
        CALL(Waitall, (2, requests, statuses), completes(2));
    }
    WAIT(&requests[0]); /* inactive */
    for (int i = 0; i < 2; i++)
        CALL(Request_free, (&requests[i]), about(0));
}

/* Receives, sends, null requests and inactive ones take turns in one array. */
void many_requests(void)
{
    static MPI_Request requests[MANY][4];
    const struct comm *c = &world;

    for (int i = 0; i < MANY; i++) {
        CALL(Irecv, (in + 16 * i, 16, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, c->handle, &requests[i][0]),
             later(received(c, c->previous, i, of(i % 16, 1))));
        requests[i][2] = requests[i][3] = MPI_REQUEST_NULL;
        if (i % 3 == 0)
            CALL(Send_init, (out, 1, MPI_INT, c->next, 0, c->handle, &requests[i][3]),
                 empty(sent(c, c->next, 0, NOTHING)));
    }
    for (int i = 0; i < MANY; i++)
        CALL(Isend, (out, i % 16, MPI_CHAR, c->next, i, c->handle, &requests[i][1]),
             later(sent(c, c->next, i, of(i % 16, 1))));
    CALL(Waitall, (4 * MANY, requests[0], MPI_STATUSES_IGNORE), completes(4 * MANY));
    for (int i = 0; i < MANY; i += 3)
        CALL(Request_free, (&requests[i][3]), about(0));
}

#ifdef HAVE_MPI_4
void partitioned(void)
{
    const struct comm *c = &early.reversed;
    struct row send = later(sent(c, c->next, 60, of(20, 4)));
    struct row receive = later(received(c, c->previous, 60, of(20, 4)));
    MPI_Request requests[2];
    int arrived;

    CALL(Psend_init, (out, 4, 5, MPI_INT, c->next, 60, c->handle, MPI_INFO_NULL, &requests[0]), empty(send));
    CALL(Precv_init, (in, 4, 5, MPI_INT, c->previous, 60, c->handle, MPI_INFO_NULL, &requests[1]),
         empty(receive));
    for (int round = 0; round < 2; round++) {
        CALL(Startall, (2, requests), send, receive);
        CALL(Pready, (0, requests[0]), about(0));
        CALL(Pready_range, (1, 2, requests[0]), about(0));
        CALL(Pready_list, (1, (int[]){3}, requests[0]), about(0));
        POLL(Parrived, (requests[1], 3, &arrived), arrived, about(0));
        CALL(Waitall, (2, requests, MPI_STATUSES_IGNORE), completes(2));
    }
    for (int i = 0; i < 2; i++)
        CALL(Request_free, (&requests[i]), about(0));
}
#endif

#ifdef HAVE_MPI_4_1
void additions_of_4_1(void)
{
    static char buffers[3][1 << 12];
    const struct comm *c = &early.reversed;
    MPI_Request request, requests[3];
    MPI_Status statuses[3];
    MPI_Session session;
    int done, index, size, indices[3];
    void *detached;

    post(c, 1, requests);
    POLL(Request_get_status_any, (3, requests, &index, &done, statuses), done, about(0));
    POLL(Request_get_status_some, (3, requests, &done, indices, statuses), done, about(0));
    POLL(Request_get_status_all, (3, requests, &done, statuses), done, about(0));
    CALL(Waitall, (3, requests, statuses), completes(3));

    MPI_Buffer_attach(buffers[0], sizeof *buffers);
    CALL(Buffer_flush, (), about(0));
    CALL(Buffer_iflush, (&request), later(about(0)));
    WAIT(&request);
    CALL(Buffer_detach, (&detached, &size), about(0));

    MPI_Comm_attach_buffer(c->handle, buffers[1], sizeof *buffers);
    CALL(Comm_flush_buffer, (c->handle), on(c));
    CALL(Comm_iflush_buffer, (c->handle, &request), later(on(c)));
    WAIT(&request);
    CALL(Comm_detach_buffer, (c->handle, &detached, &size), on(c));

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_attach_buffer(session, buffers[2], sizeof *buffers);
    CALL(Session_flush_buffer, (session), about(0));
    CALL(Session_iflush_buffer, (session, &request), later(about(0)));
    WAIT(&request);
    CALL(Session_detach_buffer, (session, &detached, &size), about(0));
    MPI_Session_finalize(&session);
}
#endif
