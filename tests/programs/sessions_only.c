/* A program that never calls MPI_Init, and so has no MPI_COMM_WORLD. See expect.h. */
#include "expect.h"

int main(void)
{
#ifdef HAVE_MPI_4
    MPI_Session session;
    MPI_Group group;
    MPI_Comm handle;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &world.rank);
    expect_open(world.rank);
    CALL(Comm_create_from_group, (group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &handle),
         about(HANDLE(handle)));
    world = describe(handle);
    pass_around(&world, 1, MPI_INT, 4);
    MPI_Comm_free(&handle);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
#else
    return 1;
#endif
}
