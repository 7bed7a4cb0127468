"""Find the ranks of a job on this machine, and look at them all."""
