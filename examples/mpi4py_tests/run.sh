#!/bin/sh
# Runs this folder's tests on two ranks, under the watchdog. Arguments go to unittest:
#
#   ./run.sh test_exchange.Passing    exits 0
#   ./run.sh                          exits 3, and leaves hang.json and hang.html
#
# With --check, a run that passes but leaves a message unreceived or a request unfinished exits 6.
# For pytest, put "-m pytest" in place of "-m unittest".
PYTHONPATH="$(dirname "$0")${PYTHONPATH:+:$PYTHONPATH}"
export PYTHONPATH
exec mpiqueues watch --check --timeout "${DEADLOCK_SECONDS:-10}" --output hang.json -- \
    "${MPIEXEC:-mpiexec}" -n 2 "${PYTHON:-python3}" -B -m unittest "${@:-test_exchange}"
