#include "traffic.h"

/* Posts the receive first, so that every mode of sending is correct. The tag is also the count. */
#define SEND_WITH(name, wait, ...)                                                                           \
    do {                                                                                                     \
        tag++;                                                                                               \
        SIZED(Irecv, (in, 100, MPI_INT, c->previous, tag, c->handle, &receive),                              \
              later(received(c, c->previous, tag, of(tag, 4))));                                             \
        BARRIER(c);                                                                                          \
        struct row row = sent(c, c->next, tag, of(tag, 4));                                                  \
        SIZED(name, (out, tag, MPI_INT, c->next, tag, c->handle, ##__VA_ARGS__), (wait) ? later(row) : row); \
        if (wait)                                                                                            \
            WAIT(&send);                                                                                     \
        CALL(Wait, (&receive, &status), completes(1));                                                       \
    } while (0)

static void send_modes(const struct comm *c)
{
    static char buffer[1 << 16];
    MPI_Request send, receive;
    MPI_Status status;
    MPI_Count size;
    void *detached;
    int tag = 0;

    MPI_Buffer_attach(buffer, sizeof buffer);
    SEND_WITH(Send, false);
    SEND_WITH(Ssend, false);
    SEND_WITH(Bsend, false);
    SEND_WITH(Rsend, false);
    SEND_WITH(Isend, true, &send);
    SEND_WITH(Issend, true, &send);
    SEND_WITH(Ibsend, true, &send);
    SEND_WITH(Irsend, true, &send);
    SIZED(Buffer_detach, (&detached, (void *)&size), about(0));
}

/* Each rank sends its own length and tag, into a wildcard receive that has room for more. */
static void wildcards(const struct comm *c, int length, MPI_Status *status)
{
    struct row send = sent(c, c->next, 20 + c->rank, of(length + c->rank, 2));
    struct row receive = received(c, c->previous, 20 + c->previous, of(length + c->previous, 2));
    MPI_Request request;

    SIZED(Isend, (out, length + c->rank, MPI_SHORT, c->next, send.tag, c->handle, &request), later(send));
    SIZED(Recv, (in, 400000, MPI_SHORT, MPI_ANY_SOURCE, MPI_ANY_TAG, c->handle, status), receive);
    WAIT(&request);

    SIZED(Irecv, (in, 400000, MPI_SHORT, MPI_ANY_SOURCE, MPI_ANY_TAG, c->handle, &request), later(receive));
    SIZED(Send, (out, length + c->rank, MPI_SHORT, c->next, send.tag, c->handle), send);
    CALL(Wait, (&request, status), completes(1));

    /* Which of its two requests a library frees last is its own affair. */
    SIZED(Sendrecv,
          (out, length + c->rank, MPI_SHORT, c->next, send.tag, in, 400000, MPI_SHORT, MPI_ANY_SOURCE,
           MPI_ANY_TAG, c->handle, status),
          send, status == MPI_STATUS_IGNORE ? uncertain(receive) : receive);
}

static void null_peer(const struct comm *c)
{
    struct row send = sent(c, -1, 3, NOTHING), receive = received(c, -1, -1, NOTHING);
    MPI_Request requests[2];
    MPI_Status status;

    SIZED(Send, (out, 5, MPI_INT, MPI_PROC_NULL, 3, c->handle), send);
    SIZED(Recv, (in, 5, MPI_INT, MPI_PROC_NULL, MPI_ANY_TAG, c->handle, &status), receive);
    SIZED(Isend, (out, 5, MPI_INT, MPI_PROC_NULL, 3, c->handle, &requests[0]), later(send));
    SIZED(Irecv, (in, 5, MPI_INT, MPI_PROC_NULL, MPI_ANY_TAG, c->handle, &requests[1]), later(receive));
    CALL(Waitall, (2, requests, MPI_STATUSES_IGNORE), completes(2));

    /* A shift along an open chain. */
    bool last = c->rank == c->size - 1, first = c->rank == 0;
    SIZED(Sendrecv,
          (out, 5, MPI_INT, last ? MPI_PROC_NULL : c->next, 3, in, 9, MPI_INT,
           first ? MPI_PROC_NULL : c->previous, MPI_ANY_TAG, c->handle, &status),
          last ? send : sent(c, c->next, 3, of(5, 4)),
          first ? receive : received(c, c->previous, 3, of(5, 4)));
}

void point_to_point(void)
{
    const struct comm *c = &early.reversed, self = describe(MPI_COMM_SELF);
    MPI_Status status;

    send_modes(c);
    wildcards(&world, 0, &status);
    wildcards(c, 300000, &status);
    wildcards(&early.half, 7, &status);
    wildcards(&early.inter, 9, &status);
    wildcards(&self, 11, &status);
    null_peer(c);
    SIZED(Sendrecv_replace, (in, 6, MPI_DOUBLE, c->next, 4, MPI_ANY_SOURCE, 4, c->handle, &status),
          sent(c, c->next, 4, of(6, 8)), received(c, c->previous, 4, of(6, 8)));
}

/* While Waitall waits for its last request, stray messages may get the objects of those that are done. */
static void strays_during_waitall(int count)
{
    const struct comm *c = &world;
    const int partner = c->rank ^ 1;
    MPI_Request requests[count];
    MPI_Status status;

    for (int i = 0; c->rank % 2 && i < count; i++) {
        int tag = i < count - 1 ? 7 : 8;
        CALL(Irecv, (in + 64 * i, 16, MPI_INT, partner, tag, c->handle, &requests[i]),
             later(received(c, partner, tag, of(tag == 7 ? 1 + i % 5 : 1, 4))));
    }
    BARRIER(c);
    if (c->rank % 2) {
        CALL(Waitall, (count, requests, MPI_STATUSES_IGNORE), completes(count));
        for (int i = 0; i < 3; i++)
            CALL(Recv, (in, 16, MPI_INT, partner, 7, c->handle, &status), received(c, partner, 7, of(9, 4)));
        return;
    }
    for (int i = 0; i < count - 1; i++)
        CALL(Send, (out, 1 + i % 5, MPI_INT, partner, 7, c->handle), sent(c, partner, 7, of(1 + i % 5, 4)));
    usleep(20000);
    for (int i = 0; i < 3; i++)
        CALL(Send, (out, 9, MPI_INT, partner, 7, c->handle), sent(c, partner, 7, of(9, 4)));
    CALL(Send, (out, 1, MPI_INT, partner, 8, c->handle), sent(c, partner, 8, of(1, 4)));
}

void ignored_statuses(void)
{
    const struct comm *c = &early.reversed;

    for (int length = 1; length <= 300000; length *= 60) {
        wildcards(c, length, MPI_STATUS_IGNORE);
        /* Once the sender is late, and once the receiver. */
        usleep(c->rank % 2 * 2000);
        wildcards(&world, length, MPI_STATUS_IGNORE);
    }
    strays_during_waitall(4);
    strays_during_waitall(70);
    SIZED(Sendrecv_replace, (in, 6, MPI_DOUBLE, c->next, 4, MPI_ANY_SOURCE, 4, c->handle, MPI_STATUS_IGNORE),
          sent(c, c->next, 4, of(6, 8)), uncertain(received(c, c->previous, 4, of(6, 8))));
}

void probes(void)
{
    const struct comm *c = &early.reversed;
    MPI_Request sends[4], request;
    MPI_Message message;
    MPI_Status status;
    struct row rows[4];
    int found;

    MPI_Iprobe(MPI_ANY_SOURCE, 999, c->handle, &found, &status);
    MPI_Improbe(MPI_ANY_SOURCE, 999, c->handle, &found, &message, &status);
    for (int i = 0; i < 4; i++) {
        CALL(Isend, (out, 3 + i, MPI_INT, c->next, 30 + i, c->handle, &sends[i]),
             later(sent(c, c->next, 30 + i, of(3 + i, 4))));
        rows[i] = received(c, c->previous, 30 + i, of(3 + i, 4));
    }
    CALL(Probe, (MPI_ANY_SOURCE, MPI_ANY_TAG, c->handle, &status), empty(rows[0]));
    SIZED(Recv, (in, 50, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, c->handle, &status), rows[0]);
    POLL(Iprobe, (MPI_ANY_SOURCE, MPI_ANY_TAG, c->handle, &found, &status), found, empty(rows[1]));
    SIZED(Recv, (in, 50, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, c->handle, &status), rows[1]);
    CALL(Mprobe, (MPI_ANY_SOURCE, MPI_ANY_TAG, c->handle, &message, &status), empty(rows[2]));
    SIZED(Mrecv, (in, 50, MPI_INT, &message, MPI_STATUS_IGNORE), rows[2]);
    POLL(Improbe, (MPI_ANY_SOURCE, MPI_ANY_TAG, c->handle, &found, &message, &status), found, empty(rows[3]));
    SIZED(Imrecv, (in, 50, MPI_INT, &message, &request), later(rows[3]));
    WAIT(&request);
    CALL(Waitall, (4, sends, MPI_STATUSES_IGNORE), completes(4));
}

void datatypes(void)
{
    const struct {
        MPI_Datatype type;
        int size;
    } known[] = {
        {MPI_CHAR, 1},      {MPI_LONG, 8},      {MPI_LONG_DOUBLE, 16}, {MPI_C_DOUBLE_COMPLEX, 16},
        {MPI_UINT16_T, 2},  {MPI_2INT, 8},      {MPI_FLOAT_INT, 8},    {MPI_DOUBLE_INT, 12},
        {MPI_LONG_INT, 12}, {MPI_SHORT_INT, 6}, {MPI_C_BOOL, 1},       {MPI_LONG_DOUBLE_INT, 20},
        {early.vector, 24},
    };
    const struct comm *c = &world;
    MPI_Datatype type, many[600];
    MPI_Request requests[2];

    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        pass_around(c, 40, known[i].type, known[i].size);

    /* One handle with another size each time, freed while its requests are in flight. */
    for (int size = 1; size <= 12; size++) {
        MPI_Type_contiguous(size, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        CALL(Irecv, (in, 30000, type, c->previous, 41, c->handle, &requests[0]),
             later(received(c, c->previous, 41, of(20000, size))));
        CALL(Isend, (out, 20000, type, c->next, 41, c->handle, &requests[1]),
             later(sent(c, c->next, 41, of(20000, size))));
        MPI_Type_free(&type);
        CALL(Waitall, (2, requests, MPI_STATUSES_IGNORE), completes(2));
    }

    /* Enough for the MPICH family to grow its table of objects. */
    for (int i = 0; i < 600; i++)
        MPI_Type_contiguous(i / 2, MPI_BYTE, &many[i]);
    MPI_Type_commit(&many[599]);
    pass_around(c, 42, many[599], 299);
    for (int i = 0; i < 600; i++)
        MPI_Type_free(&many[i]);
}

#ifdef HAVE_MPI_4
void send_and_receive_later(void)
{
    const struct comm *c = &early.reversed;
    struct row send = later(sent(c, c->next, 5, of(7, 4)));
    /* MPICH leaves the status of these requests unset. */
    struct row receive = uncertain(later(received(c, c->previous, 5, of(7, 4))));
    MPI_Request request;
    MPI_Status status;

    SIZED(Isendrecv, (out, 7, MPI_INT, c->next, 5, in, 9, MPI_INT, c->previous, 5, c->handle, &request), send,
          receive);
    CALL(Wait, (&request, &status), completes(1));
    SIZED(Isendrecv_replace, (in, 7, MPI_INT, c->next, 5, c->previous, 5, c->handle, &request), send,
          receive);
    WAIT(&request);
}
#endif
