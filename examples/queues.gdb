# Save a rank's queues as a recording and as JSON:
#   gdb -batch -p PID -x "$(mpiqueues gdbinit)" -x queues.gdb
mpi-record queues.mqrec
info mpi-queues --json --output queues.json
