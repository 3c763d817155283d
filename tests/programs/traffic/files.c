/* The MPICH family calls MPI's public functions inside these, and none of those calls may have a row. */
#include "traffic.h"

/* Each call moves one int more than the last. */
#define TRANSFERS(verb, buffer, row)                                                                         \
    do {                                                                                                     \
        SIZED(File_##verb, (f, buffer, ++n, MPI_INT, &status), row);                                         \
        SIZED(File_##verb##_at, (f, 0, buffer, ++n, MPI_INT, MPI_STATUS_IGNORE), row);                       \
        SIZED(File_##verb##_all, (f, buffer, ++n, MPI_INT, &status), row);                                   \
        SIZED(File_##verb##_at_all, (f, 0, buffer, ++n, MPI_INT, &status), row);                             \
        SIZED(File_##verb##_shared, (f, buffer, ++n, MPI_INT, &status), row);                                \
        SIZED(File_##verb##_ordered, (f, buffer, ++n, MPI_INT, &status), row);                               \
        SIZED(File_i##verb, (f, buffer, ++n, MPI_INT, &request), later(row));                                \
        WAIT(&request);                                                                                      \
        SIZED(File_i##verb##_at, (f, 0, buffer, ++n, MPI_INT, &request), later(row));                        \
        WAIT(&request);                                                                                      \
        SIZED(File_i##verb##_all, (f, buffer, ++n, MPI_INT, &request), later(row));                          \
        WAIT(&request);                                                                                      \
        SIZED(File_i##verb##_at_all, (f, 0, buffer, ++n, MPI_INT, &request), later(row));                    \
        WAIT(&request);                                                                                      \
        SIZED(File_i##verb##_shared, (f, buffer, ++n, MPI_INT, &request), later(row));                       \
        WAIT(&request);                                                                                      \
        SIZED(File_##verb##_all_begin, (f, buffer, ++n, MPI_INT), row);                                      \
        CALL(File_##verb##_all_end, (f, buffer, &status), plain);                                            \
        SIZED(File_##verb##_at_all_begin, (f, 0, buffer, ++n, MPI_INT), row);                                \
        CALL(File_##verb##_at_all_end, (f, buffer, &status), plain);                                         \
        SIZED(File_##verb##_ordered_begin, (f, buffer, ++n, MPI_INT), row);                                  \
        CALL(File_##verb##_ordered_end, (f, buffer, &status), plain);                                        \
    } while (0)

void files(void)
{
    MPI_Request request;
    MPI_Status status;
    MPI_Info info;
    MPI_File f;
    int n = 0;

    CALL(File_open, (world.handle, "traffic.data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &f),
         about(HANDLE(f)));
    struct row plain = about(HANDLE(f));
    MPI_File_set_errhandler(f, MPI_ERRORS_ARE_FATAL);
    MPI_Info_create(&info);
    CALL(File_set_info, (f, info), plain);
    CALL(File_preallocate, (f, 4096), plain);
    CALL(File_set_size, (f, 1 << 16), plain);
    CALL(File_set_atomicity, (f, 0), plain);
    CALL(File_set_view, (f, 0, MPI_INT, MPI_INT, "native", info), plain);
    MPI_Info_free(&info);
    TRANSFERS(write, out, moving(plain, of(n, 4), NOTHING));
    CALL(File_sync, (f), plain);
    CALL(File_seek_shared, (f, 0, MPI_SEEK_SET), plain);
    TRANSFERS(read, in, moving(plain, NOTHING, of(n, 4)));
    CALL(File_close, (&f), plain);
    BARRIER(&world);
    if (world.rank == 0)
        CALL(File_delete, ("traffic.data", MPI_INFO_NULL), about(0));
}
