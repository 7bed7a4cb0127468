"""Reach the other nodes of a job, through srun, ssh or Flux."""
