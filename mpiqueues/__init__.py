"""Message queues of MPI programs, for gdb and for whole jobs."""

__version__ = "0.2.0"
