"""The calls of track_bindings.F90, through mpi4py."""

import os
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank
a, b = array("d", range(6)), array("d", range(6))
for tag in (1, 2, 1, 2):
    world.Send([a, tag, MPI.DOUBLE], other, tag)
world.Recv(b, MPI.ANY_SOURCE, 2)
world.Allreduce(MPI.IN_PLACE, [a, 3, MPI.DOUBLE], MPI.SUM)
requests = [world.Irecv(a, other, 11), world.Irecv([b, 5, MPI.DOUBLE], other, 12)]
os.write(1, f"ready {world.rank} {os.getpid()}\n".encode())
MPI.Request.Waitall(requests)
