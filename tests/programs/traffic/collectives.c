#include "traffic.h"

/* What stands in the arguments that MPI says are not significant. */
#define JUNK_COUNT 1234567
#define JUNK_ARRAY NULL
#define NO_TYPE MPI_DATATYPE_NULL

static bool persistent_form;

#ifdef HAVE_MPI_4
#define PERSISTENT(name, row, ...)                                                                           \
    SIZED(name##_init, (__VA_ARGS__, MPI_INFO_NULL, &request), empty(row));                                  \
    CALL(Start, (&request), later(row));                                                                     \
    WAIT(&request);                                                                                          \
    CALL(Request_free, (&request), about(0))
#else
#define PERSISTENT(name, row, ...) abort()
#endif

/* The blocking and the non-blocking form, or the persistent one. */
#define COLLECTIVE(name, nonblocking, row, ...)                                                              \
    do {                                                                                                     \
        MPI_Request request;                                                                                 \
        if (persistent_form) {                                                                               \
            PERSISTENT(name, row, __VA_ARGS__);                                                              \
            break;                                                                                           \
        }                                                                                                    \
        SIZED(name, (__VA_ARGS__), row);                                                                     \
        SIZED(nonblocking, (__VA_ARGS__, &request), later(row));                                             \
        WAIT(&request);                                                                                      \
    } while (0)

#if MPI_VERSION >= 4
#define MPI_Barrier_c MPI_Barrier
#define MPI_Ibarrier_c MPI_Ibarrier
#define MPI_Barrier_init_c MPI_Barrier_init
#endif

/* An array of int, or of 64-bit numbers for the _c forms. Past its end lies junk. */
union numbers {
    int narrow[16];
    int64_t wide[16];
};

/* Fills it with first, first + step, ... and returns it for either form. */
static void *series(union numbers *array, int length, int first, int step)
{
    for (int i = 0; i < 16; i++) {
        int value = i < length ? first + i * step : JUNK_COUNT;
        if (large)
            array->wide[i] = value;
        else
            array->narrow[i] = value;
    }
    return array;
}

static int sum(int length, int first)
{
    return length * first + length * (length - 1) / 2;
}

/* root: this rank's argument. */
static struct row from_root(const struct comm *c, int root, struct amount send, struct amount recv)
{
    struct row row = moving(on(c), send, recv);
    if (root != MPI_PROC_NULL) {
        row.src = root == MPI_ROOT ? c->rank : root;
        row.gsrc = root == MPI_ROOT ? world.rank : c->world[root];
    }
    return row;
}

static struct row to_root(const struct comm *c, int root, struct amount send, struct amount recv)
{
    struct row row = from_root(c, root, send, recv);
    row.dst = row.src;
    row.gdst = row.gsrc;
    row.src = row.gsrc = -1;
    return row;
}

static struct row reduced(struct row row)
{
    row.reaches = row.gdst < 0 ? 0 : 1u << row.gdst;
    return row;
}

static struct row broadcast(const struct comm *c, struct row row)
{
    for (int peer = 0; peer < c->peers; peer++)
        row.reaches |= (unsigned)(c->world[peer] != world.rank) << c->world[peer];
    return row;
}

static void at_root(const struct comm *c, int root)
{
    union numbers a, b;
    void *counts = series(&a, c->peers, 1, 1), *places = series(&b, c->peers, 0, 20);
    /* On an inter-communicator the root has no share of its own. */
    struct amount own = root == MPI_ROOT ? NOTHING : of(3, 4), all = of(sum(c->peers, 1), 4);
    struct amount share = root == MPI_ROOT ? NOTHING : of(root + 1, 4);

    COLLECTIVE(Bcast, Ibcast, broadcast(c, from_root(c, root, of(5, 8), NOTHING)), out, 5, MPI_DOUBLE, root,
               c->handle);
    COLLECTIVE(Reduce, Ireduce, to_root(c, root, NOTHING, of(6, 4)), out, in, 6, MPI_INT, MPI_SUM, root,
               c->handle);
    COLLECTIVE(Scatter, Iscatter, from_root(c, root, of(3, 4), own), out, 3, MPI_INT, in, 3, MPI_INT, root,
               c->handle);
    COLLECTIVE(Gather, Igather, to_root(c, root, own, of(3, 4)), out, 3, MPI_INT, in, 3, MPI_INT, root,
               c->handle);
    COLLECTIVE(Scatterv, Iscatterv, from_root(c, root, all, share), out, counts, places, MPI_INT, in,
               c->rank + 1, MPI_INT, root, c->handle);
    COLLECTIVE(Gatherv, Igatherv, to_root(c, root, share, all), out, c->rank + 1, MPI_INT, in, counts, places,
               MPI_INT, root, c->handle);
    if (c == &early.inter)
        return;
    COLLECTIVE(Scatter, Iscatter, from_root(c, root, of(3, 4), NOTHING), out, 3, MPI_INT, MPI_IN_PLACE,
               JUNK_COUNT, NO_TYPE, root, c->handle);
    COLLECTIVE(Gather, Igather, to_root(c, root, NOTHING, of(3, 4)), MPI_IN_PLACE, JUNK_COUNT, NO_TYPE, in, 3,
               MPI_INT, root, c->handle);
}

static void off_root(const struct comm *c, int root)
{
    bool idle = root == MPI_PROC_NULL;
    struct amount three = idle ? NOTHING : of(3, 4), share = idle ? NOTHING : of(c->rank + 1, 4);

    COLLECTIVE(Bcast, Ibcast, from_root(c, root, NOTHING, idle ? NOTHING : of(5, 8)), in, 5, MPI_DOUBLE, root,
               c->handle);
    COLLECTIVE(Reduce, Ireduce, reduced(to_root(c, root, idle ? NOTHING : of(6, 4), NOTHING)), out, in, 6,
               MPI_INT, MPI_SUM, root, c->handle);
    COLLECTIVE(Scatter, Iscatter, from_root(c, root, NOTHING, three), NULL, JUNK_COUNT, MPI_LONG, in, 3,
               MPI_INT, root, c->handle);
    COLLECTIVE(Gather, Igather, to_root(c, root, three, NOTHING), out, 3, MPI_INT, NULL, JUNK_COUNT, MPI_LONG,
               root, c->handle);
    COLLECTIVE(Scatterv, Iscatterv, from_root(c, root, NOTHING, share), NULL, JUNK_ARRAY, JUNK_ARRAY, NO_TYPE,
               in, c->rank + 1, MPI_INT, root, c->handle);
    COLLECTIVE(Gatherv, Igatherv, to_root(c, root, share, NOTHING), out, c->rank + 1, MPI_INT, NULL,
               JUNK_ARRAY, JUNK_ARRAY, NO_TYPE, root, c->handle);
    if (c == &early.inter)
        return;
    COLLECTIVE(Scatter, Iscatter, from_root(c, root, NOTHING, three), NULL, JUNK_COUNT, NO_TYPE, in, 3,
               MPI_INT, root, c->handle);
    COLLECTIVE(Gather, Igather, to_root(c, root, three, NOTHING), out, 3, MPI_INT, NULL, JUNK_COUNT, NO_TYPE,
               root, c->handle);
}

static void unrooted(const struct comm *c)
{
    union numbers a, b, d;
    void *counts = series(&a, c->size, 1, 1), *mine = series(&b, c->size, c->rank + 1, 0);
    void *places = series(&d, c->size, 0, 160);
    struct amount all = of(sum(c->size, 1), 4), own = of(c->rank + 1, 4);
    struct row row = on(c);
    MPI_Comm h = c->handle;

    COLLECTIVE(Barrier, Ibarrier, row, h); // NOLINT(bugprone-branch-clone): it has no _c form
    COLLECTIVE(Allreduce, Iallreduce, moving(row, of(4, 8), of(4, 8)), out, in, 4, MPI_LONG, MPI_SUM, h);
    COLLECTIVE(Allreduce, Iallreduce, moving(row, of(2, 12), of(2, 12)), MPI_IN_PLACE, in, 2, MPI_DOUBLE_INT,
               MPI_MAXLOC, h);
    COLLECTIVE(Scan, Iscan, moving(row, of(3, 4), of(3, 4)), out, in, 3, MPI_INT, MPI_SUM, h);
    COLLECTIVE(Exscan, Iexscan, moving(row, of(5, 4), of(5, 4)), out, in, 5, MPI_INT, MPI_SUM, h);
    COLLECTIVE(Reduce_scatter, Ireduce_scatter, moving(row, all, own), out, in, counts, MPI_INT, MPI_SUM, h);
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, moving(row, of(2, 4), of(2, 4)), out, in, 2,
               MPI_INT, MPI_SUM, h);
    COLLECTIVE(Allgather, Iallgather, moving(row, of(1, 24), of(6, 4)), out, 1, early.vector, in, 6, MPI_INT,
               h);
    COLLECTIVE(Allgather, Iallgather, moving(row, NOTHING, of(6, 4)), MPI_IN_PLACE, JUNK_COUNT, NO_TYPE, in,
               6, MPI_INT, h);
    COLLECTIVE(Allgatherv, Iallgatherv, moving(row, own, all), out, c->rank + 1, MPI_INT, in, counts, places,
               MPI_INT, h);
    COLLECTIVE(Alltoall, Ialltoall, moving(row, of(6, 4), of(1, 24)), out, 6, MPI_INT, in, 1, early.vector,
               h);
    COLLECTIVE(Alltoall, Ialltoall, moving(row, NOTHING, of(2, 4)), MPI_IN_PLACE, JUNK_COUNT, NO_TYPE, in, 2,
               MPI_INT, h);
    COLLECTIVE(Alltoallv, Ialltoallv, moving(row, all, of(c->size * own.count, 4)), out, counts, places,
               MPI_INT, in, mine, places, MPI_INT, h);

    /* Odd ranks are sent doubles and even ones ints. */
    MPI_Datatype sends[16], receives[16];
    struct amount mixed = {all.count, 0, 0};
    for (int peer = 0; peer < c->size; peer++) {
        sends[peer] = peer % 2 ? MPI_DOUBLE : MPI_INT;
        receives[peer] = c->rank % 2 ? MPI_DOUBLE : MPI_INT;
        mixed.bytes += (peer + 1) * (peer % 2 ? 8 : 4);
    }
    COLLECTIVE(Alltoallw, Ialltoallw, moving(row, mixed, of(c->size * own.count, c->rank % 2 ? 8 : 4)), out,
               counts, places, sends, in, mine, places, receives, h);
}

/* The arrays are as long as the neighbours are many, whatever the communicator's size. */
static void neighbours(const struct comm *c, int sources, int destinations)
{
    union numbers a, b, d;
    void *sends = series(&a, destinations, 3, 0), *receives = series(&b, sources, 3, 0);
    void *places = series(&d, 16, 0, 16);
    MPI_Datatype types[16];
    MPI_Aint addresses[16];
    struct amount each = of(3, 4);
    struct row row = on(c), all = moving(row, of(3 * destinations, 4), of(3 * sources, 4));

    for (int i = 0; i < 16; i++) {
        types[i] = MPI_INT;
        addresses[i] = 16 * i;
    }
    COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, moving(row, each, each), out, 3, MPI_INT, in, 3,
               MPI_INT, c->handle);
    COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, moving(row, each, each), out, 3, MPI_INT, in, 3,
               MPI_INT, c->handle);
    COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, moving(row, each, all.recv), out, 3, MPI_INT, in,
               receives, places, MPI_INT, c->handle);
    COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, all, out, sends, places, MPI_INT, in, receives,
               places, MPI_INT, c->handle);
    /* With no neighbours there is no datatype either. */
    all = moving(row, destinations ? all.send : NOTHING, sources ? all.recv : NOTHING);
    COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, all, out, sends, addresses, types, in, receives,
               addresses, types, c->handle);
}

void collectives(void)
{
    const struct comm *c = &early.reversed;
    MPI_Comm handle;

    (c->rank == 0 ? at_root : off_root)(c, 0);
    if (world.rank == 0)
        at_root(&early.inter, MPI_ROOT);
    else
        off_root(&early.inter, world.rank % 2 ? 0 : MPI_PROC_NULL);
    unrooted(c);
    neighbours(&early.ring, 2, 2);

    /* A star: rank 0 sends to each other rank. */
    int others[] = {1, 2, 3, 4, 5, 6, 7}, hub = 0, weights[] = {1, 1, 1, 1, 1, 1, 1};
    int sources = c->rank != 0, destinations = c->rank ? 0 : c->size - 1;
    CALL(Dist_graph_create_adjacent,
         (c->handle, sources, &hub, weights, destinations, others, weights, MPI_INFO_NULL, 0, &handle),
         about(HANDLE(handle)));
    struct comm star = describe(handle);
    neighbours(&star, sources, destinations);
    MPI_Comm_free(&handle);
}

void persistent_collectives(void)
{
    persistent_form = true;
    collectives();
    persistent_form = false;
}
