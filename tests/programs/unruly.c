/*
 * unruly SCENE...: a rank that a tracer must cope with. Stops at the gate "start", and ends with a barrier.
 *   pointers     calls with bad pointers and absurd counts, which it leaves by siglongjmp when they crash
 *   map=FILE     maps the file as code
 *   names        gives its thread and a communicator names that a terminal or a shell would act on
 *   secret       sends a message, and prints how often the kernel touched it
 *   exec=FILE    becomes that program
 */
#include <limits.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <mpi.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "gate.h"

static sigjmp_buf landing;

static void jump(int signal)
{
    siglongjmp(landing, signal);
}

#define TRY(call)                                                                                            \
    if (!sigsetjmp(landing, 1))                                                                              \
    call

static void pointers(void)
{
    static int huge[] = {INT_MAX}, zero[] = {0};
    static void *loop[64];
    void *volatile bad = (void *)8;
    MPI_Request none = MPI_REQUEST_NULL;

    for (size_t i = 0; i < 64; i++)
        loop[i] = loop;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    signal(SIGSEGV, jump);
    TRY(MPI_Waitall(INT_MAX, bad, bad));
    TRY(MPI_Waitall(INT_MIN, &none, bad));
    TRY(MPI_Startall(INT_MAX, bad));
    TRY(MPI_Testany(INT_MAX, bad, bad, bad, bad));
    TRY(MPI_Wait(bad, bad));
    TRY(MPI_Send(bad, INT_MIN, MPI_INT, INT_MAX, INT_MIN, MPI_COMM_WORLD));
    TRY(MPI_Send(bad, 1, (MPI_Datatype)(uintptr_t)bad, 0, 0, MPI_COMM_WORLD));
    TRY(MPI_Send(bad, 1, MPI_INT, 0, 0, (MPI_Comm)(uintptr_t)bad));
    TRY(MPI_Send(bad, INT_MAX, (MPI_Datatype)(uintptr_t)loop, INT_MAX, 0, MPI_COMM_WORLD));
    TRY(MPI_Bcast(bad, -1, MPI_INT, INT_MAX, (MPI_Comm)(uintptr_t)loop));
    TRY(MPI_Alltoallv(bad, bad, bad, MPI_INT, bad, bad, bad, MPI_INT, MPI_COMM_WORLD));
    TRY(MPI_Gatherv(bad, -1, MPI_INT, bad, huge, zero, MPI_DOUBLE, 0, MPI_COMM_WORLD));
    signal(SIGSEGV, SIG_DFL);
}

static void names(void)
{
    MPI_Comm comm;

    prctl(PR_SET_NAME, "\033[2J\n\"'$(id)");
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "\033]0;title\a\n\"',$(id)");
    MPI_Barrier(comm);
}

static long long count_of(int event)
{
    long long count = -1;

    return read(event, &count, sizeof count) == sizeof count ? count : -1;
}

/* A watchpoint counts the kernel's reads, and so the probes'. A write to a pipe shows that it can. */
static void secret(void)
{
    char *message = strdup("the secret of this job"), *copy = calloc(1, 32);
    struct perf_event_attr watch = {.type = PERF_TYPE_BREAKPOINT,
                                    .size = sizeof watch,
                                    .bp_type = HW_BREAKPOINT_RW,
                                    .bp_addr = (uintptr_t)message,
                                    .bp_len = HW_BREAKPOINT_LEN_8,
                                    .exclude_user = 1};
    int event = (int)syscall(SYS_perf_event_open, &watch, 0, -1, -1, 0), ends[2];
    MPI_Request request;

    MPI_Isend(message, 23, MPI_CHAR, 0, 1, MPI_COMM_WORLD, &request);
    MPI_Recv(copy, 23, MPI_CHAR, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(message, 23, MPI_CHAR, 0, MPI_COMM_WORLD);
    printf("touched %lld\n", count_of(event));
    if (!pipe(ends) && write(ends[1], message, 23) == 23)
        printf("control %lld\n", count_of(event));
    free(message);
    free(copy);
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (char **scene = argv + 1; *scene; scene++)
        if (!strncmp(*scene, "map=", 4) &&
            mmap((void *)(0x10000000 + 0x100000 * (scene - argv)), 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE,
                 open(*scene + 4, O_RDONLY), 0) == MAP_FAILED)
            abort();
    gate("start", rank);
    for (char **scene = argv + 1; *scene; scene++) {
        if (!strcmp(*scene, "pointers"))
            pointers();
        if (!strcmp(*scene, "names"))
            names();
        if (!strcmp(*scene, "secret"))
            secret();
        if (!strncmp(*scene, "exec=", 5))
            execl(*scene + 5, *scene + 5, NULL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
