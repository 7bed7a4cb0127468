"""Start a job: the tracker's environment, and the watchdog."""
