"""Ranks 0 and 1 raise, and then wait in the kind of clean-up that the argument names. Rank 2 is healthy."""

import atexit
import contextlib
import os
import sys

from mpi4py import MPI

world, other = MPI.COMM_WORLD, MPI.COMM_WORLD.Dup()


@contextlib.contextmanager
def timed():
    try:
        yield
    finally:
        other.Barrier()


def assemble(owners):
    with contextlib.suppress(ValueError):  # Every rank has had an exception that is over.
        int("dealt with")
    return owners[f"cell {world.rank // 2}"]


os.write(1, f"ready {world.rank} {os.getpid()}\n".encode())
atexit.register(other.Barrier)
with timed() if sys.argv[1] == "context" else contextlib.nullcontext():
    assemble({"cell 1": 2})
    world.Barrier()
