"""MPI constants, statuses and buffers in a target."""
