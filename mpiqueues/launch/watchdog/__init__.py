"""Run a job, look at it now and then, and end it only if it is deadlocked."""
