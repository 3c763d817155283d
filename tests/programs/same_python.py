"""The calls of same_c.c, through mpi4py."""
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
comm = world.Split(0, world.size - world.rank)
after, before = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
out, into = array("i", [0] * 64), array("i", [0] * 64)
triple = MPI.INT.Create_contiguous(3).Commit()

MPI.Request.Waitall([comm.Irecv([into, 9, triple]), comm.Issend([out, 2, triple], after, 1)])
request = comm.Isend([out, 5, MPI.INT], after, 2)
comm.Recv([into, 9, MPI.INT], MPI.ANY_SOURCE, 2, MPI.Status())
request.Wait()
comm.Sendrecv([out, 3, MPI.INT], after, 3, [into, 9, MPI.INT], before, 3, MPI.Status())
comm.Allreduce(MPI.IN_PLACE, [into, 4, MPI.INT])
comm.Allgather(MPI.IN_PLACE, [into, 2, MPI.INT])
layout = [2] * comm.size, [2 * i for i in range(comm.size)]
comm.Alltoallv([out, layout, MPI.INT], [into, layout, MPI.INT])
world.Barrier()
