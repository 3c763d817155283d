/* Eight threads that get each other's handles. The first thread makes no MPI call at all. See expect.h. */
#include <pthread.h>

#include "expect.h"

#define THREADS 8
#define ROUNDS 12

static pthread_barrier_t meeting;
static MPI_Request handed[THREADS][2];
static struct comm reversed;

static void *work(void *argument)
{
    static char out[4096], in[THREADS][4096];
    const int me = (int)(intptr_t)argument;
    const struct comm *c = me % 2 ? &reversed : &world;
    MPI_Request request;
    MPI_Datatype type;
    MPI_Status status;

    for (int round = 0; round < ROUNDS; round++) {
        /* No two messages are alike, so that a mix-up shows. */
        int tag = round * THREADS + me, size = 1 + tag % 13, count = 1 + tag;
        struct row send = later(sent(c, c->next, tag, of(count, size)));
        struct row receive = received(c, c->previous, tag, of(count, size));

        MPI_Type_contiguous(size, MPI_CHAR, &type);
        MPI_Type_commit(&type);
        CALL(Isend, (out, count, type, c->next, tag, c->handle, &request), send);
        if (round % 2)
            CALL(Recv, (in[me], 200, type, MPI_ANY_SOURCE, tag, c->handle, &status), receive);
        else
            CALL(Recv, (in[me], 200, type, MPI_ANY_SOURCE, tag, c->handle, MPI_STATUS_IGNORE),
                 uncertain(receive));
        WAIT(&request);

        CALL(Irecv, (in[me], 200, type, MPI_ANY_SOURCE, tag, c->handle, &handed[me][0]),
             round % 2 ? later(receive) : uncertain(later(receive)));
        CALL(Issend, (out, count, type, c->next, tag, c->handle, &handed[me][1]), send);
        MPI_Type_free(&type);
        pthread_barrier_wait(&meeting);
        MPI_Status statuses[2];
        CALL(Waitall, (2, handed[(me + 1) % THREADS], round % 2 ? statuses : MPI_STATUSES_IGNORE),
             completes(2));
        pthread_barrier_wait(&meeting);
    }
    return NULL;
}

static void *lead(void *unused)
{
    pthread_t threads[THREADS];
    MPI_Comm handle;
    int level;

    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    REQUIRE(level == MPI_THREAD_MULTIPLE);
    expect_begin();
    CALL(Comm_split, (MPI_COMM_WORLD, 0, -world.rank, &handle), about(HANDLE(handle)));
    reversed = describe(handle);
    expect_gate();
    pthread_barrier_init(&meeting, NULL, THREADS);
    for (intptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Finalize();
    return unused;
}

int main(void)
{
    pthread_t thread;

    return pthread_create(&thread, NULL, lead, NULL) || pthread_join(thread, NULL);
}
