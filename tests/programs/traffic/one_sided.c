#include "traffic.h"

static struct row in_window(MPI_Win window, struct row row)
{
    row.handle = HANDLE(window);
    row.reaches = 0;
    return row;
}

static void transfers(const struct comm *c, MPI_Win w)
{
    struct row plain = about(HANDLE(w)), target = in_window(w, sent(c, c->next, -1, NOTHING));
    struct row put = moving(target, of(3, 4), NOTHING), swap = moving(target, of(2, 4), of(2, 4));
    struct row get = in_window(w, received(c, c->next, -1, of(5, 4)));
    struct row lock = target;
    MPI_Request requests[4];
    int to = c->next;

    CALL(Win_fence, (0, w), plain);
    SIZED(Put, (out, 3, MPI_INT, to, 0, 3, MPI_INT, w), put);
    SIZED(Get, (in, 5, MPI_INT, to, 8, 5, MPI_INT, w), get);
    SIZED(Accumulate, (out, 3, MPI_INT, to, 4, 3, MPI_INT, MPI_SUM, w), put);
    SIZED(Put, (out, 3, MPI_INT, MPI_PROC_NULL, 0, 3, MPI_INT, w), in_window(w, sent(c, -1, -1, NOTHING)));
    CALL(Win_fence, (MPI_MODE_NOSUCCEED, w), plain);

    CALL(Win_lock, (MPI_LOCK_SHARED, to, 0, w), lock);
    SIZED(Get_accumulate, (out, 2, MPI_INT, in, 2, MPI_INT, to, 0, 2, MPI_INT, MPI_SUM, w), swap);
    SIZED(Get_accumulate, (out, 77, MPI_INT, in + 64, 2, MPI_INT, to, 0, 2, MPI_INT, MPI_NO_OP, w),
          moving(target, NOTHING, of(2, 4)));
    CALL(Win_flush, (to, w), lock);
    CALL(Fetch_and_op, (out, in, MPI_INT, to, 2, MPI_SUM, w), moving(target, of(1, 4), of(1, 4)));
    CALL(Compare_and_swap, (out, out + 8, in + 64, MPI_INT, to, 3, w), moving(target, of(1, 4), of(1, 4)));
    CALL(Win_flush_local, (to, w), lock);
    CALL(Win_unlock, (to, w), lock);

    CALL(Win_lock_all, (0, w), plain);
    SIZED(Rput, (out, 3, MPI_INT, to, 0, 3, MPI_INT, w, &requests[0]), later(put));
    SIZED(Rget, (in, 5, MPI_INT, to, 10, 5, MPI_INT, w, &requests[1]), later(get));
    SIZED(Raccumulate, (out, 3, MPI_INT, to, 4, 3, MPI_INT, MPI_SUM, w, &requests[2]), later(put));
    SIZED(Rget_accumulate,
          (out, 2, MPI_INT, in + 64, 2, MPI_INT, to, 8, 2, MPI_INT, MPI_SUM, w, &requests[3]), later(swap));
    CALL(Waitall, (4, requests, MPI_STATUSES_IGNORE), completes(4));
    CALL(Win_flush_all, (w), plain);
    CALL(Win_flush_local_all, (w), plain);
    CALL(Win_sync, (w), plain);
    CALL(Win_unlock_all, (w), plain);
    BARRIER(c);
}

static void epochs(const struct comm *c, MPI_Win w)
{
    struct row plain = about(HANDLE(w));
    MPI_Group group;
    int done;

    MPI_Comm_group(c->handle, &group);
    for (int round = 0; round < 2; round++) {
        CALL(Win_post, (group, 0, w), plain);
        CALL(Win_start, (group, 0, w), plain);
        CALL(Win_complete, (w), plain);
        if (round)
            CALL(Win_wait, (w), plain);
        else
            POLL(Win_test, (w, &done), done, plain);
    }
    MPI_Group_free(&group);
}

static void free_window(MPI_Win window)
{
    struct row row = about(HANDLE(window));
    CALL(Win_free, (&window), row);
}

void one_sided(void)
{
    const struct comm *c = &early.reversed;
    MPI_Win w;
    void *base;

    SIZED(Win_allocate, (256, 4, MPI_INFO_NULL, c->handle, &base, &w), about(HANDLE(w)));
    transfers(c, w);
    epochs(c, w);
    free_window(w);
    SIZED(Win_allocate_shared, (256, 4, MPI_INFO_NULL, world.handle, &base, &w), about(HANDLE(w)));
    free_window(w);
    CALL(Win_create_dynamic, (MPI_INFO_NULL, world.handle, &w), about(HANDLE(w)));
    free_window(w);

    /* A tracer that came late did not see this window made. */
    struct row plain = about(HANDLE(early.window));
    CALL(Win_fence, (0, early.window), plain);
    SIZED(Put, (out, 3, MPI_INT, c->next, 4, 3, MPI_INT, early.window),
          in_window(early.window, sent(c, c->next, -1, of(3, 4))));
    CALL(Win_fence, (MPI_MODE_NOSUCCEED, early.window), plain);
}
