"""Where a running job's time goes: sampling for `mpiqueues top`, and what the samples add up to."""
