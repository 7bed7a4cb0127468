"""The calls of track_bindings.F90, through mpi4py."""

import os
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank
a, b = array("d", range(6)), array("d", range(6))
for _ in range(2):
    world.Send([a, 1, MPI.DOUBLE], other, 1)  # first send
    world.Send([a, 2, MPI.DOUBLE], other, 2)  # second send
world.Recv(b, MPI.ANY_SOURCE, 2)
world.Allreduce(MPI.IN_PLACE, [a, 3, MPI.DOUBLE], MPI.SUM)  # reduction
requests = [world.Irecv(a, other, 11)]  # first receive
requests += [world.Irecv([b, 5, MPI.DOUBLE], other, 12)]  # second receive
os.write(1, f"ready {world.rank} {os.getpid()}\n".encode())
MPI.Request.Waitall(requests)  # the wait
