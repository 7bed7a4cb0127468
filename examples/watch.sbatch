#!/bin/sh
# Runs a program under the watchdog:  sbatch --nodes=4 --time=8:00:00 watch.sbatch ./app input.dat
#
# A deadlock ends the job with status 3, and leaves mpiqueues-JOBID.json and .html in the working folder.
# A crash, a kill or the time limit leaves them too, and the job keeps its own status.
# Two minutes before the time limit, Slurm asks for a report of whatever the job is then doing.
# "B:" sends that signal to this script alone; without it the ranks would get it, and die of it.
#SBATCH --signal=B:USR1@120

# exec, so that the signal reaches mpiqueues and not a shell. Choose srun's MPI plugin as your site says,
# for example with SLURM_MPI_TYPE=pmix.
exec mpiqueues watch --track --timeout "${DEADLOCK_SECONDS:-300}" -- srun "$@"
