"""Add up the samples of `top`, and find who waits for whom."""
