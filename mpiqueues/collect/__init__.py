"""Find the ranks of a job, and look at them all."""
