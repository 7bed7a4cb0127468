"""Look again and again at correct random programs. No look may say "deadlock".

python tests/soundness.py LOOKS SETUP...

A set-up is `openmpi`, `mpich` or the prefix of another MPI, with `+ucx` or `+track` after it as wanted.
"""

import os
import random
import signal
import sys
import time
from collections import Counter

from mpiqueues import codec
from mpiqueues.collect import discover
from mpiqueues.collect.collector import Collector
from mpiqueues.collect.sampler import Sampler
from mpiqueues.diagnosis import report_on
from mpiqueues.readers.options import Options

import jobs

LOOKS_FOR_A_PROGRAM = 500


def reports_on(job, seed, looks):
    """Each look is compared with the one before, as `watch` does."""
    generator = random.Random(seed)
    with Collector(discover.under(discover.Table(), job.launcher.pid)[0], Options()) as collector:
        sampler = Sampler(collector.look)
        sampler.round()
        for _ in range(looks):
            time.sleep(generator.uniform(0.002, 0.02))
            yield report_on(sampler.round())


def verdicts(mpi, track, seed, looks):
    """The program must go on to finish."""
    tally = Counter()
    command = [jobs.build(mpi, "sound.c", "-O2"), str(seed), os.path.join(jobs.SCRATCH.name, f"sound-{seed}")]
    with jobs.running(mpi, 3, command, track=track) as job:
        for report in reports_on(job, seed, looks):
            assert report.diagnosis.verdict != "deadlock", f"seed {seed}: {codec.dumps(report)}"
            tally[report.diagnosis.verdict] += 1
        os.kill(job.pids[0], signal.SIGWINCH)
        assert job.launcher.wait(120) == 0, job.output
    return tally


if __name__ == "__main__":
    for number, setup in enumerate(sys.argv[2:]):
        name, *extras = setup.split("+")
        total, mpi = Counter(), jobs.Mpi(name, ucx="ucx" in extras)
        for program, done in enumerate(range(0, int(sys.argv[1]), LOOKS_FOR_A_PROGRAM)):
            count = min(LOOKS_FOR_A_PROGRAM, int(sys.argv[1]) - done)
            total += verdicts(mpi, "track" in extras, 101 * number + program, count)
        print(setup, dict(total), flush=True)
