/* between MODE...: known work between MPI calls. Build with -O2, which leaves out frame pointers. */
#include <atomic>
#include <csetjmp>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <vector>

#include "gate.h"

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

static int rank;
static volatile unsigned long effect;

static inline __attribute__((always_inline)) int64_t now_ns(clockid_t clock = CLOCK_MONOTONIC)
{
    timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

namespace app
{
KEEP void inner()
{
    usleep(1000);
    effect = 1;
}

struct Solver {
    KEEP static void step()
    {
        inner();
        inner();
        MPI_Barrier(MPI_COMM_WORLD);
        effect = 1;
    }
};

KEEP void recurse(int more)
{
    if (more)
        recurse(more - 1);
    effect = 1;
}

/* Ends in a jump to the C library. */
KEEP void tail()
{
    effect = 1;
    usleep(5000);
}

KEEP void thrower(int round)
{
    if (round % 2)
        throw std::runtime_error("planned");
    effect = 1;
}

KEEP void jumper(jmp_buf back)
{
    longjmp(back, 1);
}

KEEP void empty()
{
}

KEEP void waiting()
{
    gate("inside", rank);
    effect = 1;
}
} // namespace app

/* Prints for each step the time around it, which the zone's must lie within. */
static void zones()
{
    for (int i = 0; i < 20; i++) {
        int64_t begin = now_ns();
        MPI_Pcontrol(i % 2);
        app::Solver::step();
        printf("step %d %d %lld\n", rank, i, (long long)(now_ns() - begin));
        fflush(stdout);
    }
    app::recurse(4);
    std::thread([] {
        pthread_setname_np(pthread_self(), "side <b>");
        for (int i = 0; i < 7; i++)
            app::inner();
        usleep(300000);
    }).join();
    for (int i = 0; i < 1000; i++)
        app::empty();
}

static void exits()
{
    static jmp_buf back;
    int caught = 0;

    for (int i = 0; i < 10; i++) {
        try {
            app::thrower(i);
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    if (!setjmp(back))
        app::jumper(back);
    for (int i = 0; i < 200; i++)
        app::tail();
    printf("caught %d\n", caught);
}

static void plugin()
{
    void *library = dlopen("libz.so.1", RTLD_NOW);
    auto version = library ? (const char *(*)())dlsym(library, "zlibVersion") : nullptr;

    if (!version)
        abort();
    sleep(2);
    for (int i = 0; i < 9; i++)
        effect = strlen(version());
}

extern "C" {
KEEP void burn(int ms)
{
    for (int64_t end = now_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000LL;
         now_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 100000; i++)
            effect = i;
}

KEEP void large_frame(int ms)
{
    volatile unsigned char room[300000];
    room[0] = 1;
    burn(ms);
    effect = room[0];
}

KEEP void growing_frame(int ms)
{
    auto *room = (volatile unsigned char *)alloca(ms);
    room[0] = 1;
    burn(ms);
    effect = room[0];
}

KEEP void read_clock(int ms)
{
    for (int64_t end = now_ns(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000LL;
         now_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 2000; i++)
            effect = now_ns();
}

KEEP void in_thread(int ms)
{
    burn(ms);
    effect = 1;
}

KEEP void slow_sum(void *, void *, int *, MPI_Datatype *)
{
    burn(200);
    effect = 1;
}

/* Its samples lie under an MPI call, whose return address the tracer's return probe has replaced. */
KEEP void reduce()
{
    MPI_Op sum;
    int in = 1, out = 0;

    MPI_Op_create(slow_sum, 1, &sum);
    MPI_Allreduce(&in, &out, 1, MPI_INT, sum, MPI_COMM_WORLD);
    MPI_Op_free(&sum);
}

KEEP void samples()
{
    large_frame(400);
    growing_frame(200);
    read_clock(200);
    std::thread(in_thread, 200).join();
    usleep(300000);
    reduce();
    effect = 1;
}

static pthread_mutex_t contended = PTHREAD_MUTEX_INITIALIZER, uncontended = PTHREAD_MUTEX_INITIALIZER;

KEEP void take(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    effect = 1;
}

KEEP void locks()
{
    printf("mutex %d %llu\n", rank, (unsigned long long)&contended);
    for (int i = 0; i < 5; i++) {
        pthread_mutex_lock(&contended);
        std::thread waiter(take, &contended);
        /* glibc sets the word to 2 when a thread is about to sleep. */
        while (__atomic_load_n(&contended.__data.__lock, __ATOMIC_ACQUIRE) != 2)
            usleep(100);
        usleep(20000);
        pthread_mutex_unlock(&contended);
        waiter.join();
    }
    for (int i = 0; i < 100000; i++)
        take(&uncontended);
}

static void *volatile kept;

KEEP void leak()
{
    kept = malloc(1001);
    effect = 1;
}

KEEP void churn()
{
    void *aligned = nullptr;

    kept = calloc(10, 100);
    kept = realloc(kept, 200000);
    if (realloc(kept, SIZE_MAX / 4))
        abort();
    free(kept);
    kept = nullptr;
    kept = realloc(kept, 30);
    free(kept);
    kept = aligned_alloc(64, 640);
    free(kept);
    if (posix_memalign(&aligned, 128, 70))
        abort();
    kept = aligned;
    free(kept);
    kept = new char[5];
    delete[](char *) kept;
    effect = 1;
}
}

static void allocs()
{
    for (int i = 0; i < 100; i++) {
        leak();
        churn();
    }
}

static void grow()
{
    size_t bytes = 200 << 20;

    usleep(600000);
    kept = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    sleep(1);
}

static void flood()
{
    for (int i = 0; i < 500000; i++)
        app::empty();
    gate("flooded", rank);
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)();
    } modes[] = {{"zones", zones},       {"exits", exits},           {"plugin", plugin}, {"samples", samples},
                 {"locks", locks},       {"allocs", allocs},         {"grow", grow},     {"flood", flood},
                 {"wait", app::waiting}, {"burn", [] { burn(200); }}};
    int provided;

    kept = malloc(4321);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    gate("start", rank);
    for (int i = 1; i < argc; i++)
        for (const auto &mode : modes)
            if (!strcmp(argv[i], mode.name))
                mode.run();
    MPI_Finalize();
    return 0;
}
