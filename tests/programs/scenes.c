/* scenes NAME: short programs that each do one awkward thing. See expect.h. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "expect.h"

static const struct comm *const c = &world;
static char out[1 << 16], in[1 << 16];

static void ring(void)
{
    MPI_Datatype type;
    MPI_Comm handle;

    CALL(Comm_split, (c->handle, 0, -c->rank, &handle), about(HANDLE(handle)));
    struct comm reversed = describe(handle);
    MPI_Type_contiguous(5, MPI_INT, &type);
    MPI_Type_commit(&type);
    pass_around(c, 1, MPI_DOUBLE, 8);
    pass_around(&reversed, 2, type, 20);
    MPI_Type_free(&type);
    MPI_Comm_free(&handle);
    BARRIER(c);
}

/* 3 GiB of addresses that all lead to the same 16 MiB. */
static char *huge_buffer(void)
{
    const size_t piece = 16 << 20, pieces = 192;
    char *buffer = mmap(NULL, piece * pieces, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = memfd_create("huge", 0);

    REQUIRE(buffer != MAP_FAILED && !ftruncate(fd, piece));
    for (size_t i = 0; i < pieces; i++)
        REQUIRE(mmap(buffer + i * piece, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) !=
                MAP_FAILED);
    return buffer;
}

static void huge(void)
{
    char *buffer = huge_buffer();
    MPI_Status status;

    if (c->rank == 0) {
        CALL(Send, (buffer, 300 << 20, MPI_LONG, 1, 1, c->handle), sent(c, 1, 1, of(300 << 20, 8)));
        CALL(Send, (buffer, 300 << 20, MPI_CHAR, 1, 2, c->handle), sent(c, 1, 2, of(300 << 20, 1)));
    } else {
        CALL(Recv, (buffer, 384 << 20, MPI_LONG, 0, 1, c->handle, &status),
             received(c, 0, 1, of(300 << 20, 8)));
        CALL(Recv, (buffer, 384 << 20, MPI_CHAR, 0, 2, c->handle, &status),
             received(c, 0, 2, of(300 << 20, 1)));
    }
#if MPI_VERSION >= 4
    const MPI_Count count = (1LL << 32) + 5;
    MPI_Datatype none;
    MPI_Type_contiguous(0, MPI_CHAR, &none);
    MPI_Type_commit(&none);
    EXPECT("Allgather", MPI_Allgather_c(buffer, count, none, in, count, none, c->handle), true, true,
           moving(on(c), of(count, 0), of(count, 0)));
    MPI_Type_free(&none);
#endif
}

/* A request stays open while the test holds the gate "open", for 1.2 s at least. */
static void slow(void)
{
    MPI_Request request;

    CALL(Irecv, (in, 9, MPI_INT, c->previous, 5, c->handle, &request),
         lasting(1.2, later(received(c, c->previous, 5, of(4, 4)))));
    BARRIER(c);
    usleep(1200000);
    gate("open", c->rank);
    CALL(Send, (out, 4, MPI_INT, c->next, 5, c->handle), sent(c, c->next, 5, of(4, 4)));
    WAIT(&request);
}

/* Rank 0 never completes its last send. */
static void leak(void)
{
    MPI_Request request;
    MPI_Status status;

    pass_around(c, 1, MPI_INT, 4);
    if (c->rank == 0)
        CALL(Issend, (out, 4, MPI_INT, 1, 5, c->handle, &request), never_ends(sent(c, 1, 5, of(4, 4))));
    else
        CALL(Recv, (in, 4, MPI_INT, 0, 5, c->handle, &status), received(c, 0, 5, of(4, 4)));
    BARRIER(c);
}

/* Rank 1 loses its first request by handing the variable to a second call. */
static void overwrite(void)
{
    MPI_Request request;
    MPI_Status status;

    if (c->rank == 1) {
        CALL(Issend, (out, 4, MPI_INT, 0, 5, c->handle, &request), never_ends(sent(c, 0, 5, of(4, 4))));
        CALL(Issend, (out, 6, MPI_INT, 0, 6, c->handle, &request), later(sent(c, 0, 6, of(6, 4))));
        WAIT(&request);
    } else {
        CALL(Recv, (in, 9, MPI_INT, 1, 5, c->handle, &status), received(c, 1, 5, of(4, 4)));
        CALL(Recv, (in, 9, MPI_INT, 1, 6, c->handle, &status), received(c, 1, 6, of(6, 4)));
    }
    BARRIER(c);
}

/* Correct, though nobody sees the send end. */
static void release(void)
{
    MPI_Request request;
    MPI_Status status;

    CALL(Issend, (out, 4, MPI_INT, c->next, 5, c->handle, &request),
         never_ends(sent(c, c->next, 5, of(4, 4))));
    CALL(Request_free, (&request), about(0));
    CALL(Recv, (in, 4, MPI_INT, c->previous, 5, c->handle, &status), received(c, c->previous, 5, of(4, 4)));
    ring();
}

static void children(void)
{
    int status;

    ring();
    pid_t child = fork();
    if (!child) {
        usleep(50000);
        _exit(7);
    }
    REQUIRE(system("exit 3") == 3 << 8);
    ring();
    REQUIRE(waitpid(child, &status, 0) == child && status == 7 << 8);
    ring();
}

/* Rank 1 leaves without MPI_Finalize, and the launcher ends the others. */
static void desert(void)
{
    ring();
    gate("end", c->rank);
    if (c->rank == 1)
        exit(3);
    pause();
}

/* Nobody sends. */
static void hang(void)
{
    ring();
    gate("end", c->rank);
    MPI_Recv(in, 4, MPI_INT, c->next, 66, c->handle, MPI_STATUS_IGNORE);
}

/* Sizes on both sides of a threshold of 100 bytes. Only the rows that it keeps are stated. */
static void threshold(void)
{
    MPI_Request request;

    MPI_Barrier(c->handle);
    for (int bytes = 99; bytes <= 101; bytes++) {
        /* A receive is judged by its posted size. */
        CALL(Irecv, (in, 200, MPI_CHAR, c->previous, 1, c->handle, &request),
             later(received(c, c->previous, 1, of(bytes, 1))));
        if (bytes < 100)
            MPI_Send(out, bytes, MPI_CHAR, c->next, 1, c->handle);
        else
            CALL(Send, (out, bytes, MPI_CHAR, c->next, 1, c->handle), sent(c, c->next, 1, of(bytes, 1)));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(out, in, 24, MPI_INT, MPI_SUM, c->handle);
    CALL(Allreduce, (out, in, 25, MPI_INT, MPI_SUM, c->handle), moving(on(c), of(25, 4), of(25, 4)));
}

static unsigned scramble(unsigned round, int rank)
{
    uint64_t mixed = (round * 16 + rank + 1) * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9 >> 32;
}

static int length_from(unsigned random)
{
    return (random & 0x3ffff) >> (random >> 28);
}

/* Messages of all sizes, early and late, whose receives ignore their status and have room for more. */
static void jumble_for(unsigned rounds)
{
    static char big[2][1 << 18];
    MPI_Request request;

    for (unsigned round = 0; round < rounds; round++) {
        /* Now and then the same message comes several times. */
        unsigned seed = round % 40 < 8 ? round / 40 * 40 : round;
        unsigned own = scramble(seed, c->rank), theirs = scramble(seed, c->previous);
        int source = own & 1 << 20 ? MPI_ANY_SOURCE : c->previous, tag = own & 1 << 21 ? MPI_ANY_TAG : 1;
        struct row send = sent(c, c->next, 1, of(length_from(own), 1));
        struct row receive = uncertain(received(c, c->previous, 1, of(length_from(theirs), 1)));
        if (own >> 22 & 1)
            MPI_Iprobe(MPI_ANY_SOURCE, 2, c->handle, &(int){0}, MPI_STATUS_IGNORE);
        if (own >> 23 & 3) {
            CALL(Sendrecv,
                 (big[0], send.send.count, MPI_CHAR, c->next, 1, big[1], sizeof *big, MPI_CHAR, source, tag,
                  c->handle, MPI_STATUS_IGNORE),
                 send, receive);
            continue;
        }
        CALL(Isend, (big[0], send.send.count, MPI_CHAR, c->next, 1, c->handle, &request), later(send));
        CALL(Recv, (big[1], sizeof *big, MPI_CHAR, source, tag, c->handle, MPI_STATUS_IGNORE), receive);
        WAIT(&request);
    }
}

static void jumble(void)
{
    jumble_for(1200);
}

static void short_jumble(void)
{
    jumble_for(100);
}

/* The two ranks meet through a port. */
static void ports(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm handle;

    if (c->rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    CALL(Allreduce, (MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, c->handle), moving(on(c), of(1, 4), of(1, 4)));
    if (c->rank == 0) {
        CALL(Send, (port, sizeof port, MPI_CHAR, 1, 1, c->handle), sent(c, 1, 1, of(sizeof port, 1)));
        CALL(Comm_accept, (port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &handle), about(HANDLE(handle)));
    } else {
        CALL(Recv, (port, sizeof port, MPI_CHAR, 0, 1, c->handle, MPI_STATUS_IGNORE),
             received(c, 0, 1, of(sizeof port, 1)));
        CALL(Comm_connect, (port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &handle), about(HANDLE(handle)));
    }
    struct row row = about(HANDLE(handle));
    CALL(Comm_disconnect, (&handle), row);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {
        {"ring", ring},
        {"huge", huge},
        {"slow", slow},
        {"leak", leak},
        {"overwrite", overwrite},
        {"release", release},
        {"children", children},
        {"desert", desert},
        {"hang", hang},
        {"ports", ports},
        {"threshold", threshold},
        {"jumble", jumble},
        {"short-jumble", short_jumble},
    };

    MPI_Init(&argc, &argv);
    expect_begin();
    expect_gate();
    for (int k = 1; k < argc; k++) {
        size_t i = 0;
        while (strcmp(argv[k], scenes[i].name) != 0)
            REQUIRE(++i < sizeof scenes / sizeof *scenes);
        expect_section(argv[k]);
        scenes[i].run();
    }
    return MPI_Finalize();
}
