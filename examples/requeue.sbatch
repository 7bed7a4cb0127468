#!/bin/sh
# Runs a program under the watchdog, and requeues the job without a node that the evidence points at:
#   sbatch --nodes=16 --time=8:00:00 requeue.sbatch ./app input.dat
# The program should start from its last checkpoint. It is taken to write steps.log at least every 15 minutes.
#SBATCH --requeue
#SBATCH --open-mode=append

attempt=${SLURM_RESTART_COUNT:-0}
report=mpiqueues-$SLURM_JOB_ID-$attempt.json
mpiqueues watch --track --heartbeat steps.log --timeout 300 --stall-timeout "${STALL_SECONDS:-900}" \
    --output "$report" -- srun "$@"
status=$?

if [ $status != 0 ] && [ -e "$report" ] && [ "$attempt" -lt 3 ]; then
    nodes=$(python3 -c 'import json, sys
print(*json.load(sys.stdin)["diagnosis"].get("blame", {}).get("nodes", []), sep=",")' < "$report")
    if [ -n "$nodes" ]; then
        earlier=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%x | grep -v '(null)')
        # Slurm changes this list only for a job that is pending, and the requeue sends this script SIGTERM.
        trap '' TERM
        scontrol requeuehold "$SLURM_JOB_ID"
        scontrol update JobId="$SLURM_JOB_ID" ExcNodeList="$nodes${earlier:+,$earlier}"
        scontrol release "$SLURM_JOB_ID"
    fi
fi
exit $status
