"""Rank 0 waits for rank 1, whose main thread waits for another one, which computes for ever.

Rank 2 makes long system calls, each just before an MPI call.
"""

import os
import threading

from mpi4py import MPI


def relax():
    sum(range(10**15))


def step(comm):
    if comm.rank == 1:
        worker = threading.Thread(target=relax)
        worker.start()
        worker.join()
    while comm.rank == 2:
        os.urandom(1 << 22)
        comm.Iprobe()
    comm.Barrier()


print(f"ready {MPI.COMM_WORLD.rank} {os.getpid()}\n", end="", flush=True)
step(MPI.COMM_WORLD)
