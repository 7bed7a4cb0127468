"""Rank 2 skips a sum."""

import os

from mpi4py import MPI


def total_up(comm, rank, cells):
    if cells > 0:
        comm.Allreduce(MPI.IN_PLACE, [bytearray(4), MPI.INT])
    comm.Barrier()


rank = MPI.COMM_WORLD.rank
os.write(1, f"ready {rank} {os.getpid()}\n".encode())
total_up(MPI.COMM_WORLD, rank, 0 if rank == 2 else 64)
