"""Rank 1 raises an exception. Under `python -m mpi4py`, that becomes MPI_Abort as the interpreter ends."""

from mpi4py import MPI


def weight(name):
    return {"iron": 56}[name]


MPI.COMM_WORLD.allreduce(weight("tin" if MPI.COMM_WORLD.rank == 1 else "iron"))
