"""Crash jobs at random moments under `watch`:  python tests/crashes.py [RUNS [SEED]]

Each must give the right first rank and way of failing, the job's own exit status, and no rank left behind.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import jobs
from jobs import MPICH, MPIQUEUES, OPENMPI

# How the report's first line goes on, and the rank's exit status; negative for a signal.
WAYS = {
    "null": ("got SIGSEGV in crash at fails.c", -11),
    "thread": ("got SIGSEGV in crash at fails.c", -11),
    "overflow": ("got SIGSEGV in recurse at fails.c", -11),
    "assert": ("failed an assertion in crash_at_random at fails.c", -6),
    "abort": ("called MPI_Abort with code 7 in fail at fails.c", 7),
    "exit": ("exited with status 9 in fail at fails.c", 9),
    "kill": ("was killed by SIGKILL", -9),
}
RANKS = 3


def statuses(mpi, status):
    """What the launcher may make of a rank's. Hydra ORs in the 9 of those that it kills, if it reaps them early."""
    if mpi == OPENMPI:
        return {status if status >= 0 else 128 - status}
    return {abs(status), abs(status) | 9}


def faults(seed):
    """Of one run, in words."""
    choose = random.Random(seed)
    mpi, way, victim = choose.choice((OPENMPI, MPICH)), choose.choice(list(WAYS)), choose.randrange(RANKS)
    # Some come at once, and some around the first look.
    microseconds = choose.choice((0, choose.randrange(500_000), choose.randrange(500_000)))
    microseconds += 700_000 if way == "kill" else 0  # It cannot be held, so the rank must have been found by then.
    program = [jobs.build(mpi, "fails.c"), "random", victim, microseconds, way]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "report.json"
        options = ["--track", "--timeout=2", "--output", output]
        result = jobs.run(*MPIQUEUES, "watch", *options, *mpi.launcher(RANKS), *program, env=mpi.env, cwd=folder)
        diagnosis = json.loads(output.read_text())["diagnosis"] if output.exists() else {}
    words, status = WAYS[way]
    pids = [int(line.split()[2]) for line in result.stdout.splitlines() if line.startswith("ready ")]
    checks = {
        f"the report is {diagnosis.get('summary')!r}": diagnosis.get("culprits") == [victim]
        and words in diagnosis["summary"],
        f"the status is {result.returncode}": result.returncode in statuses(mpi, status),
        "a rank is left": len(pids) > 0 and not any(map(jobs.state, pids)),
    }
    run = f"seed {seed}, {mpi}, {way} on rank {victim} after {microseconds} us"
    return [f"{run}: {fault}" for fault, is_right in checks.items() if not is_right]


if __name__ == "__main__":
    runs, first = (int(word) for word in (*sys.argv[1:], *("200", "0")[len(sys.argv) - 1 :]))
    wrong = 0
    for seed in range(first, first + runs):
        found = faults(seed)
        wrong += bool(found)
        print(*found, sep="\n", end="\n" if found else "", flush=True)
    print(f"{runs - wrong} of {runs} right")
    sys.exit(bool(wrong))
