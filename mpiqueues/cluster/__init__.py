"""One collector on each node, started through the site's own srun or ssh. Nothing listens or stays."""
