! Two ranks that each receive from the other, at line 9.
program hang
  use mpi_f08
  integer :: rank, value
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  print *, 'ready'
  flush(6)
  call MPI_Recv(value, 1, MPI_INTEGER, 1 - rank, 17, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  call MPI_Finalize()
end program
