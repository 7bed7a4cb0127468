"""The `mpiqueues` command."""
