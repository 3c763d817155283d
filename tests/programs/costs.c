/* costs WORK: prints the best time in ns of one call, malloc with free, uncontended lock, or 1,000 stores. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 7

static void *volatile kept;

static __attribute__((noinline)) void leaf(void)
{
    kept = NULL;
}

/* Like most functions, it begins with a push. */
static __attribute__((noinline)) void measured(void)
{
    void *before = kept;

    leaf();
    __asm__ volatile("" ::: "rbx");
    kept = before;
}

static void allocate(void)
{
    kept = malloc(64);
    free(kept);
}

static void lock(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

static void compute(void)
{
    for (int i = 0; i < 1000; i++)
        kept = NULL;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    void (*work)(void) = !strcmp(name, "call")     ? measured
                         : !strcmp(name, "malloc") ? allocate
                         : !strcmp(name, "lock")   ? lock
                                                   : compute;
    int count = work == compute ? 300000 : 5000;
    double best = 1e9;

    MPI_Init(&argc, &argv);
    for (int round = 0; round < ROUNDS; round++) {
        usleep(50000);
        double begin = MPI_Wtime();
        for (int i = 0; i < count; i++)
            work();
        double each = (MPI_Wtime() - begin) / count;
        best = each < best ? each : best;
    }
    printf("%.1f\n", best * 1e9);
    MPI_Finalize();
    return 0;
}
