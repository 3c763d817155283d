! The calls of same_c.c, through mpif.h, or with -DUSE_MPI or -DUSE_F08 through a module.
program same
#if defined(USE_F08)
    use mpi_f08
    implicit none
    type(MPI_Comm) :: comm
    type(MPI_Datatype) :: triple
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: status
#else
#if defined(USE_MPI)
    use mpi
    implicit none
#else
    implicit none
    include 'mpif.h'
#endif
    integer :: comm, triple, requests(2), status(MPI_STATUS_SIZE)
#endif
    integer :: out(64) = 0, in(64) = 0, counts(16) = 2, places(16), rank, size, next, previous, i, e

    call MPI_Init(e)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    call MPI_Comm_size(MPI_COMM_WORLD, size, e)
    call MPI_Comm_split(MPI_COMM_WORLD, 0, size - rank, comm, e)
    call MPI_Comm_rank(comm, rank, e)
    next = mod(rank + 1, size)
    previous = mod(rank + size - 1, size)
    places = [(2 * i, i = 0, 15)]
    call MPI_Type_contiguous(3, MPI_INTEGER, triple, e)
    call MPI_Type_commit(triple, e)

    call MPI_Irecv(in, 9, triple, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, requests(1), e)
    call MPI_Issend(out, 2, triple, next, 1, comm, requests(2), e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    call MPI_Isend(out, 5, MPI_INTEGER, next, 2, comm, requests(1), e)
    call MPI_Recv(in, 9, MPI_INTEGER, MPI_ANY_SOURCE, 2, comm, status, e)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, e)
    call MPI_Sendrecv(out, 3, MPI_INTEGER, next, 3, in, 9, MPI_INTEGER, previous, 3, comm, status, e)
    call MPI_Allreduce(MPI_IN_PLACE, in, 4, MPI_INTEGER, MPI_SUM, comm, e)
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INTEGER, comm, e)
    call MPI_Alltoallv(out, counts, places, MPI_INTEGER, in, counts, places, MPI_INTEGER, comm, e)
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_Finalize(e)
end program
