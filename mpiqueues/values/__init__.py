"""MPI's handles, statuses and message contents, as a person would read them."""
