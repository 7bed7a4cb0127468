"""Both ranks receive before they send: mpirun -n 2 python3 swapped.py"""

import os

from mpi4py import MPI

world = MPI.COMM_WORLD
os.write(1, f"ready {world.rank} {os.getpid()}\n".encode())
edge = bytearray(48)
world.Recv(edge, source=1 - world.rank, tag=12)
world.Send(edge, dest=1 - world.rank, tag=12)
