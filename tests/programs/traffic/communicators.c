#include "traffic.h"

#define MAKE(name, ...) CALL(name, (__VA_ARGS__, &handle), about(HANDLE(handle)))

/* It lives for microseconds, and the next one gets its handle. */
static void use_and_free(MPI_Comm *handle)
{
    if (*handle == MPI_COMM_NULL)
        return;
    struct comm c = describe(*handle);
    pass_around(&c, 70, MPI_INT, 4);
    MPI_Comm_free(handle);
}

void make_early_objects(void)
{
    static int cells[16];
    const struct comm *c = &early.reversed;
    MPI_Comm handle;

    MAKE(Comm_split, MPI_COMM_WORLD, 0, -world.rank);
    early.reversed = describe(handle);
    MAKE(Comm_split, MPI_COMM_WORLD, world.rank % 2, world.rank);
    early.half = describe(handle);
    MAKE(Intercomm_create, early.half.handle, 0, MPI_COMM_WORLD, 1 - world.rank % 2, 5);
    early.inter = describe(handle);
    MAKE(Cart_create, c->handle, 1, &c->size, (int[]){1}, 0);
    early.ring = describe(handle);
    MPI_Type_vector(3, 2, 3, MPI_INT, &early.vector);
    MPI_Type_commit(&early.vector);
    CALL(Win_create, (cells, sizeof cells, 4, MPI_INFO_NULL, c->handle, &early.window),
         about(HANDLE(early.window)));
    CALL(Irecv, (cells, 1, MPI_INT, early.ring.previous, 77, early.ring.handle, &early.pending),
         later(received(&early.ring, early.ring.previous, 77, of(1, 4))));
    CALL(Recv_init, (in, 9, early.vector, MPI_ANY_SOURCE, 78, c->handle, &early.persistent[0]),
         received(c, -1, 78, NOTHING));
    CALL(Send_init, (out, 5, early.vector, c->next, 78, c->handle, &early.persistent[1]),
         empty(sent(c, c->next, 78, NOTHING)));
}

static void use_early_persistent(const struct comm *c)
{
    for (int round = 0; round < 2; round++) {
        CALL(Startall, (2, early.persistent), later(received(c, c->previous, 78, of(5, 24))),
             later(sent(c, c->next, 78, of(5, 24))));
        CALL(Waitall, (2, early.persistent, MPI_STATUSES_IGNORE), completes(2));
    }
    for (int i = 0; i < 2; i++)
        CALL(Request_free, (&early.persistent[i]), about(0));
}

void free_early_objects(void)
{
    const struct comm *c = &early.ring;
    struct row window = about(HANDLE(early.window));

    CALL(Send, (out, 1, MPI_INT, c->next, 77, c->handle), sent(c, c->next, 77, of(1, 4)));
    WAIT(&early.pending);
    use_early_persistent(&early.reversed);
    CALL(Win_free, (&early.window), window);
    MPI_Type_free(&early.vector);
    use_and_free(&early.ring.handle);
    use_and_free(&early.inter.handle);
    use_and_free(&early.half.handle);
    use_and_free(&early.reversed.handle);
}

static void from_groups(void)
{
    MPI_Group all, some;
    MPI_Comm handle;

    /* Without rank 0, and backwards. */
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{world.size - 1, 1, -1}}, &some);
    MAKE(Comm_create, MPI_COMM_WORLD, some);
    use_and_free(&handle);
    if (world.rank) {
        MAKE(Comm_create_group, MPI_COMM_WORLD, some, 3);
        use_and_free(&handle);
    }
    MPI_Group_free(&some);
    MPI_Group_free(&all);
}

static void topologies(const struct comm *c)
{
    int index[16], edges[16];
    MPI_Comm handle, grid;

    CALL(Cart_create, (c->handle, 2, (int[]){2, c->size / 2}, (int[]){0, 1}, 1, &grid), about(HANDLE(grid)));
    MAKE(Cart_sub, grid, (int[]){1, 0});
    use_and_free(&grid);
    use_and_free(&handle);
    for (int i = 0; i < c->size; i++) {
        index[i] = i + 1;
        edges[i] = i ^ 1;
    }
    MAKE(Graph_create, c->handle, c->size, index, edges, 0);
    use_and_free(&handle);
    MAKE(Dist_graph_create, c->handle, 1, &c->rank, (int[]){1}, &c->next, index, MPI_INFO_NULL, 0);
    use_and_free(&handle);
}

static void freed_in_flight(void)
{
    MPI_Request requests[2];
    MPI_Comm handle;

    MAKE(Comm_split, MPI_COMM_WORLD, 0, (world.rank + 1) % world.size);
    struct comm c = describe(handle);
    struct row receive = later(received(&c, c.previous, 71, of(80000, 4)));
#ifndef OPEN_MPI
    /* Waitall deletes the communicator, and meanwhile the next message may take the request's object. */
    receive = uncertain(receive);
#endif
    CALL(Irecv, (in, 90000, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, handle, &requests[0]), receive);
    CALL(Isend, (out, 80000, MPI_INT, c.next, 71, handle, &requests[1]),
         later(sent(&c, c.next, 71, of(80000, 4))));
    MPI_Comm_free(&handle);
    MAKE(Comm_dup, MPI_COMM_WORLD);
    CALL(Waitall, (2, requests, MPI_STATUSES_IGNORE), completes(2));
    use_and_free(&handle);
}

void communicators(void)
{
    const struct comm *c = &early.reversed;
    MPI_Comm handle, many[12];
    MPI_Request request;

    for (int shift = 0; shift < 6; shift++) {
        MAKE(Comm_split, MPI_COMM_WORLD, 0, ((world.rank ^ shift / 2) + shift) % world.size);
        use_and_free(&handle);
    }
    /* A range, a stride, and blocks at a stride. */
    for (int block = world.size / 2; block; block /= 2) {
        MAKE(Comm_split, MPI_COMM_WORLD, world.rank / block % 2, 0);
        use_and_free(&handle);
    }
    MAKE(Comm_split, MPI_COMM_WORLD, world.rank ? 1 : MPI_UNDEFINED, 0);
    use_and_free(&handle);
    MAKE(Comm_split_type, c->handle, MPI_COMM_TYPE_SHARED, world.rank % 2, MPI_INFO_NULL);
    use_and_free(&handle);
    MAKE(Comm_dup_with_info, c->handle, MPI_INFO_NULL);
    use_and_free(&handle);
    CALL(Comm_idup, (c->handle, &handle, &request), later(about(HANDLE(handle))));
    WAIT(&request);
    use_and_free(&handle);
    MAKE(Comm_dup, early.inter.handle);
    use_and_free(&handle);
    MAKE(Intercomm_merge, early.inter.handle, world.rank % 2 == 0);
    use_and_free(&handle);
    from_groups();
    topologies(c);
    freed_in_flight();

    /* More than the MPICH family has preallocated. */
    for (int i = 0; i < 12; i++) {
        MAKE(Comm_dup, i == 11 ? c->handle : MPI_COMM_SELF);
        many[i] = handle;
    }
    for (int i = 0; i < 12; i++)
        use_and_free(&many[i]);
    MAKE(Comm_dup, c->handle);
    struct row row = about(HANDLE(handle));
    CALL(Comm_disconnect, (&handle), row);
}

#ifdef HAVE_MPI_4
void sessions(void)
{
    MPI_Group all, halves[2];
    MPI_Session session;
    MPI_Request request;
    MPI_Comm handle;

    CALL(Comm_idup_with_info, (early.reversed.handle, MPI_INFO_NULL, &handle, &request),
         later(about(HANDLE(handle))));
    WAIT(&request);
    use_and_free(&handle);

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MAKE(Comm_create_from_group, all, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL);
    /* Groups of different sessions cannot be compared, so the world's table stands in. */
    struct comm c = world;
    c.handle = handle;
    pass_around(&c, 72, MPI_INT, 4);
    MPI_Comm_free(&handle);

    for (int i = 0; i < 2; i++)
        MPI_Group_range_incl(all, 1, (int[][3]){{i, world.size - 2 + i, 2}}, &halves[i]);
    MAKE(Intercomm_create_from_groups, halves[world.rank % 2], 0, halves[1 - world.rank % 2], 0, "halves",
         MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL);
    c = early.inter;
    c.handle = handle;
    pass_around(&c, 73, MPI_INT, 4);
    MPI_Comm_free(&handle);
    MPI_Group_free(&halves[0]);
    MPI_Group_free(&halves[1]);
    MPI_Group_free(&all);
    MPI_Session_finalize(&session);
}
#endif
