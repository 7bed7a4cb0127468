"""Rank 0 sends a message that rank 1 never receives."""

from mpi4py import MPI

if MPI.COMM_WORLD.rank == 0:
    MPI.COMM_WORLD.send("hello", 1, tag=7)  # unreceived
MPI.COMM_WORLD.Barrier()
