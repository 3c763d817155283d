/*
 * Lets a program state the row that each of its MPI calls must have. The rows go to expected.RANK in the
 * current folder, and tests/e2e/check_rows.py compares the logs with them.
 */
#pragma once

#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#include "gate.h"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define HAVE_MPI_4 1
#endif
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
#define HAVE_MPI_4_1 1
#endif

struct amount {
    int64_t count, element, bytes;
};

struct row {
    uint64_t handle;
    int tag, src, dst, gsrc, gdst;
    struct amount send, recv;
    unsigned reaches; /* a bit for each world rank that the summary counts a message to */
    bool later;       /* ends after its call */
    bool never_ends;  /* Elapse is 999 */
    bool uncertain;   /* source, tag and size may be unknown, but never wrong */
    double at_least;  /* seconds of Elapse */
};

/* A communicator, with what the library's getters say of it. They have no probes. */
struct comm {
    MPI_Comm handle;
    int rank, size, peers; /* peers: the remote group's size, or size */
    int next, previous;
    int world[16]; /* of each peer */
};

/* Weak, so that a program of several files shares them. */
__attribute__((weak)) struct comm world;
__attribute__((weak)) FILE *expected_file;
__attribute__((weak)) bool large; /* use the _c forms */

/* Debian's MPICH never yields, which makes it crawl with more ranks than cores. It waits in this function. */
__attribute__((weak)) unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*real)(void *);

    real = real ?: (unsigned (*)(void *))dlsym(RTLD_NEXT, __func__);
    unsigned events = real(worker);
    if (!events)
        sched_yield();
    return events;
}

#define NOTHING ((struct amount){0, 0, 0})
/* An int in the MPICH family and a pointer elsewhere. */
#define HANDLE(handle) ((uint64_t)(uintptr_t)(handle) & (UINT64_MAX >> (64 - 8 * sizeof(handle))))

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)

static inline void require(bool holds, const char *text, const char *file, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: rank %d: false: %s\n", file, line, world.rank, text);
    _exit(70);
}

static inline int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline struct comm describe(MPI_Comm handle)
{
    struct comm comm = {.handle = handle};
    MPI_Group group, all;
    int inter;

    MPI_Comm_rank(handle, &comm.rank);
    MPI_Comm_size(handle, &comm.size);
    MPI_Comm_test_inter(handle, &inter);
    (inter ? MPI_Comm_remote_group : MPI_Comm_group)(handle, &group);
    MPI_Group_size(group, &comm.peers);
    MPI_Comm_group(world.size ? world.handle : handle, &all);
    REQUIRE(comm.peers <= 16);
    for (int peer = 0; peer < comm.peers; peer++)
        MPI_Group_translate_ranks(group, 1, &peer, all, &comm.world[peer]);
    MPI_Group_free(&group);
    MPI_Group_free(&all);
    comm.next = (comm.rank + 1) % comm.peers;
    comm.previous = (comm.rank + comm.peers - 1) % comm.peers;
    return comm;
}

static inline void expect_open(int rank)
{
    char path[32];
    snprintf(path, sizeof path, "expected.%d", rank);
    expected_file = fopen(path, "we");
    REQUIRE(expected_file);
    setlinebuf(expected_file);
}

static inline void expect_begin(void)
{
    world = describe(MPI_COMM_WORLD);
    expect_open(world.rank);
}

static inline void expect_section(const char *name)
{
    fprintf(expected_file, "section %s\n", name);
}

/* A tracer that attaches late does so here. */
static inline void expect_gate(void)
{
    fprintf(expected_file, "gate\n");
    gate("start", world.rank);
}

static inline void expect_rows(const char *name, int64_t before, int64_t after, const char *file, int line,
                               const struct row *rows, size_t count)
{
    flockfile(expected_file);
    for (size_t part = 0; part < count; part++) {
        const struct row *r = &rows[part];
        fprintf(expected_file, "row %s:%d %zu %ld %ld %f -%s%s%s %u ", strrchr(file, '/') + 1, line, part,
                before, after, r->at_least, r->later ? "l" : "", r->never_ends ? "n" : "",
                r->uncertain ? "u" : "", r->reaches);
        fprintf(expected_file, "MPI_%s %lu %d %d %d %d %d %ld %ld %ld %ld %ld %ld\n", name, r->handle, r->tag,
                r->src, r->dst, r->gsrc, r->gdst, r->send.count, r->send.element, r->send.bytes,
                r->recv.count, r->recv.element, r->recv.bytes);
    }
    funlockfile(expected_file);
}

/* Repeats the call until the condition holds. The rows are evaluated after it, so they can use its results.
 */
#define EXPECT(name, call, succeeds, condition, ...)                                                         \
    do {                                                                                                     \
        int64_t before_, after_;                                                                             \
        do {                                                                                                 \
            before_ = now_ns();                                                                              \
            REQUIRE(((call) == MPI_SUCCESS) == (succeeds));                                                  \
            after_ = now_ns();                                                                               \
        } while (!(condition) && !usleep(200));                                                              \
        const struct row rows_[] = {__VA_ARGS__};                                                            \
        expect_rows(name, before_, after_, __FILE__, __LINE__, rows_, sizeof rows_ / sizeof *rows_);         \
    } while (0)

/* CALL(Send, (arguments), row...) */
#define CALL(name, arguments, ...) EXPECT(#name, MPI_##name arguments, true, true, __VA_ARGS__)
#define FAILS(name, arguments, ...) EXPECT(#name, MPI_##name arguments, false, true, __VA_ARGS__)
#define POLL(name, arguments, done, ...) EXPECT(#name, MPI_##name arguments, true, done, __VA_ARGS__)
/* For a function that has a _c form. */
#if MPI_VERSION >= 4
#define SIZED(name, arguments, ...)                                                                          \
    EXPECT(#name, large ? MPI_##name##_c arguments : MPI_##name arguments, true, true, __VA_ARGS__)
#else
#define SIZED CALL
#endif
#define WAIT(request) CALL(Wait, (request, MPI_STATUS_IGNORE), completes(1))
#define BARRIER(comm) CALL(Barrier, ((comm)->handle), on(comm))

static inline struct amount of(int64_t count, int64_t element)
{
    return (struct amount){count, element, count * element};
}

static inline struct row about(uint64_t handle)
{
    return (struct row){.handle = handle, .tag = -1, .src = -1, .dst = -1, .gsrc = -1, .gdst = -1};
}

static inline struct row on(const struct comm *comm)
{
    return about(HANDLE(comm->handle));
}

static inline struct row moving(struct row row, struct amount send, struct amount recv)
{
    row.send = send;
    row.recv = recv;
    return row;
}

static inline struct row completes(int requests)
{
    return moving(about(0), of(requests, 0), NOTHING);
}

/* A negative peer is none. */
static inline struct row sent(const struct comm *comm, int peer, int tag, struct amount amount)
{
    struct row row = moving(on(comm), amount, NOTHING);
    row.tag = tag;
    row.src = comm->rank;
    row.gsrc = world.rank;
    row.dst = peer;
    row.gdst = peer < 0 ? -1 : comm->world[peer];
    row.reaches = row.gdst < 0 ? 0 : 1u << row.gdst;
    return row;
}

static inline struct row received(const struct comm *comm, int peer, int tag, struct amount amount)
{
    struct row row = moving(on(comm), NOTHING, amount);
    row.tag = tag;
    row.src = peer;
    row.gsrc = peer < 0 ? -1 : comm->world[peer];
    row.dst = comm->rank;
    row.gdst = world.rank;
    return row;
}

static inline struct row later(struct row row)
{
    row.later = true;
    return row;
}

static inline struct row never_ends(struct row row)
{
    row.never_ends = true;
    return later(row);
}

static inline struct row uncertain(struct row row)
{
    row.uncertain = true;
    return row;
}

static inline struct row lasting(double seconds, struct row row)
{
    row.at_least = seconds;
    return row;
}

/* Ranks and tag, but no message: a probe, an *_init, or a call that failed. */
static inline struct row empty(struct row row)
{
    row.reaches = 0;
    row.later = false;
    return moving(row, NOTHING, NOTHING);
}

/* One round of a ring on any communicator, with a wildcard receive whose status is ignored. */
static inline void pass_around(const struct comm *comm, int tag, MPI_Datatype type, int type_size)
{
    char out[1024] = "", in[1024];
    MPI_Request request;

    CALL(Irecv, (in, 3, type, MPI_ANY_SOURCE, tag, comm->handle, &request),
         later(received(comm, comm->previous, tag, of(2, type_size))));
    CALL(Send, (out, 2, type, comm->next, tag, comm->handle), sent(comm, comm->next, tag, of(2, type_size)));
    WAIT(&request);
}
