/* With -DLIBRARY, an MPI of one rank whose handles follow no known convention. Without, a program for it. */
#include <unistd.h>

int MPI_Init(int *argc, char ***argv);
int MPI_Barrier(const char *comm);
int MPI_Send(const void *buffer, int count, const char *type, int peer, int tag, const char *comm);
int MPI_Finalize(void);

#ifdef LIBRARY
#define DEFINE(name, parameters, microseconds)                                                               \
    int PMPI_##name parameters                                                                               \
    {                                                                                                        \
        return usleep(microseconds);                                                                         \
    }                                                                                                        \
    int MPI_##name parameters __attribute__((weak, alias("PMPI_" #name)));

/* As long as a real one: a busy host may need some milliseconds to hold a rank that starts. */
DEFINE(Init, (int *argc, char ***argv), 200000)
DEFINE(Barrier, (const char *comm), 50000)
DEFINE(Send, (const void *buffer, int count, const char *type, int peer, int tag, const char *comm), 2)
DEFINE(Finalize, (void), 3)
#else
int main(int argc, char **argv)
{
    return MPI_Init(&argc, &argv) || MPI_Barrier("world") || MPI_Send(argv, 3, "int", 0, 1, "world") ||
           MPI_Finalize();
}
#endif
