/* Starts two more jobs, whose ranks have no number in this one, and sends to each. See expect.h. */
#include "expect.h"

static void greet(MPI_Comm children)
{
    const struct comm c = {.handle = children, .rank = world.rank, .world = {-1}};

    if (world.rank == 0)
        CALL(Send, (&world.rank, 1, MPI_INT, 0, 9, children), sent(&c, 0, 9, of(1, 4)));
    CALL(Comm_disconnect, (&children), on(&c));
}

int main(int argc, char **argv)
{
    MPI_Info info = MPI_INFO_NULL;
    MPI_Comm other;
    int one = 1;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Recv(&one, 1, MPI_INT, 0, 9, other, MPI_STATUS_IGNORE);
        MPI_Comm_disconnect(&other);
        return MPI_Finalize();
    }
    expect_begin();
    CALL(Comm_spawn, (argv[0], MPI_ARGV_NULL, 1, info, 0, world.handle, &other, MPI_ERRCODES_IGNORE),
         about(HANDLE(other)));
    greet(other);
    CALL(Comm_spawn_multiple,
         (1, argv, MPI_ARGVS_NULL, &one, &info, 0, world.handle, &other, MPI_ERRCODES_IGNORE),
         about(HANDLE(other)));
    greet(other);
    return MPI_Finalize();
}
