"""`mpiqueues watch --check`: the errors that MPI let pass, from the journals that tracked ranks leave."""
