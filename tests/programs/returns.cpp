// Leaves MPI calls by other ways than returning. Build with -DTHROW, -DBINDING, -DFIBRES, or with none of
// them for `returns longjmp` and `returns seccomp`. Prints "survived N", and makes N calls of MPI_Barrier.
// With -DPLUGIN -shared it is a library for `returns load FILE`. Stops at the gates "start" and "loaded".
#ifdef BINDING
#undef OMPI_SKIP_MPICXX
#undef MPICH_SKIP_MPICXX
#endif
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mpi.h>
#include <setjmp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "gate.h"

// More than the 64 returns that the kernel keeps for a thread.
static const int ROUNDS = 100;
static int survived;

static void make_error()
{
#ifdef BINDING
    MPI::COMM_WORLD.Send(&survived, 1, MPI::INT, 999, 0);
#else
    MPI_Send(&survived, 1, MPI_INT, 999, 0, MPI_COMM_WORLD);
#endif
}

static void count()
{
    survived++;
    MPI_Barrier(MPI_COMM_WORLD);
}

static void (*reaction)();

static void react(MPI_Comm *, int *, ...)
{
    reaction();
}

[[maybe_unused]] static void on_error(void (*function)())
{
    MPI_Errhandler handler;

    reaction = function;
    MPI_Comm_create_errhandler(react, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
}

#if defined THROW || defined BINDING
extern "C" void play(const char *)
{
#ifdef BINDING
    MPI::COMM_WORLD.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
#else
    on_error([] { throw 1; });
#endif
    for (int i = 0; i < ROUNDS; i++) {
        try {
            make_error();
        } catch (...) {
            count();
        }
    }
    printf("survived %d\n", survived);
}
#elif defined FIBRES
static ucontext_t home, fibres[2];
static int running;

static void fibre()
{
    for (int i = 0; i < ROUNDS / 2; i++) {
        make_error();
        count();
    }
    running = !running;
    if (survived < ROUNDS)
        setcontext(&fibres[running]);
}

static void play(const char *)
{
    static char stacks[2][1 << 18];

    on_error([] {
        running = !running;
        swapcontext(&fibres[!running], &fibres[running]);
    });
    for (int i = 0; i < 2; i++) {
        getcontext(&fibres[i]);
        fibres[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
        fibres[i].uc_link = &home;
        makecontext(&fibres[i], fibre, 0);
    }
    swapcontext(&home, &fibres[0]);
    printf("survived %d\n", survived);
}
#else
static jmp_buf landing;

// Like a container's, it does not know the system call that return probes use since Linux 6.11.
static void install_filter()
{
    static sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 335, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    sock_fprog filter = {4, rules};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        abort();
}

static void play(const char *how)
{
    on_error([] { longjmp(landing, 1); });
    while (survived < ROUNDS) {
        if (!setjmp(landing) && !strcmp(how, "longjmp"))
            make_error();
        count();
    }
    printf("survived %d\n", survived);
}
#endif

#ifndef PLUGIN
int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    int rank;

#if !defined THROW && !defined BINDING && !defined FIBRES
    if (!strcmp(how, "seccomp"))
        install_filter();
#endif
#ifdef BINDING
    MPI::Init(argc, argv);
#else
    MPI_Init(&argc, &argv);
#endif
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    gate("start", rank);
    if (!strcmp(how, "load")) {
        MPI_Allreduce(MPI_IN_PLACE, &survived, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        void *plugin = dlopen(argv[2], RTLD_NOW);
        gate("loaded", rank);
        reinterpret_cast<void (*)(const char *)>(dlsym(plugin, "play"))(how);
    } else {
        play(how);
    }
    return MPI_Finalize();
}
#endif
