"""Sample a running job for `top`."""
