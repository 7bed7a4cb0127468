"""Rank 2 alone has no password, and skips a sum."""

import os

from mpi4py import MPI


def total_up(comm, password, token, mode):
    if password and mode == "full":
        comm.Allreduce(MPI.IN_PLACE, [bytearray(4), MPI.INT])
    comm.Barrier()


rank = MPI.COMM_WORLD.rank
secret = os.environ["TEST_SECRET"]
os.write(1, f"ready {rank} {os.getpid()}\n".encode())
total_up(MPI.COMM_WORLD, "" if rank == 2 else secret, secret + str(rank // 2), "FULL".lower())
