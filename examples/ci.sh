#!/bin/sh
# For CI:  ci.sh mpirun -n 4 ./tests
#
# A deadlock fails the step after 30 s with status 3, and a stall after 5 minutes with 5. A crash keeps its own status,
# and an error that MPI let pass gives 6. Keep the folder mpi-reports as an artifact when the step fails.
mkdir -p mpi-reports
exec mpiqueues watch --check --timeout 30 --stall-timeout 300 --output "mpi-reports/$$.json" -- "$@"
