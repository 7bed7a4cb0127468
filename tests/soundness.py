"""Stall correct random programs at random places, and look at them as `watch` does. No look may say "deadlock".

python tests/soundness.py LOOKS SETUP...

A set-up is `openmpi`, `mpich` or the prefix of another MPI, with `+ucx`, `+track` or `+tcp` after it as wanted.
`+ofi=PROVIDER` sends everything through libfabric, as in `openmpi+ofi=tcp;ofi_rxm`.
With `+tcp` the link is cut too, in a network namespace that this makes for itself.
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter

from mpiqueues import codec
from mpiqueues.collect.cluster.engine import Settings
from mpiqueues.launch.watchdog.judge import Judge
from mpiqueues.launch.watchdog.watched_job import WatchedJob
from mpiqueues.readers.options import Options

import jobs
import stalls

LOOKS_FOR_A_PROGRAM, LOOKS_FOR_A_STALL = 150, 3
# Open MPI then asks its daemon for a peer's address in the middle of a call.
LAZY_ADDRESSES = {"OMPI_MCA_pmix_base_async_modex": "1", "OMPI_MCA_pmix_base_collect_data": "0"}
OVER_TCP = {**jobs.OVER_TCP, **LAZY_ADDRESSES, "UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "lo", "MPIR_CVAR_NOLOCAL": "1"}


class Watcher:
    def __init__(self, job):
        self._job, self._judge = (
            WatchedJob(job.launcher.pid, Settings(), Options(spare_progress=True), lambda: None),
            Judge(),
        )

    def look(self):
        time.sleep(0.005)
        began = time.monotonic()
        self._judge.take(self._job.look(), began, time.monotonic())
        return self._judge.report

    def close(self):
        self._job.close()


def verdicts(mpi, track, seed, looks, over_tcp=False):
    """Counts the looks by their verdicts, and by the places of their stalls. The program must go on to finish."""
    tally, places = Counter(), Counter()
    staller = stalls.Stalls(mpi, random.Random(seed), over_tcp)
    preloads = [staller.library]
    if seed % 4 == 2:
        preloads.append(jobs.build(mpi, "renaming_layer.c", "-O2", "-shared", "-fPIC"))
    command = ["env", f"LD_PRELOAD={':'.join(preloads)}", f"STALL_CONTROL={staller.control_file}"]
    command += [*jobs.MPIQUEUES, "track"] if track else []
    command += [jobs.build(mpi, "sound.c", "-O2"), str(seed), os.path.join(jobs.SCRATCH.name, f"sound-{seed}")]
    running = jobs.running(mpi, 3, command, env=OVER_TCP if over_tcp else None)
    with running as job, contextlib.closing(Watcher(job)) as watcher:
        while tally.total() < looks:
            with staller.stalled(job) as place:
                for _ in range(LOOKS_FOR_A_STALL):
                    report = watcher.look()
                    assert report.diagnosis.verdict != "deadlock", f"seed {seed}, {place}: {codec.dumps(report)}"
                    tally[report.diagnosis.verdict] += 1
                    places[place] += 1
        os.kill(job.pids[0], signal.SIGWINCH)
        assert job.launcher.wait(120) == 0, job.output
    return tally, places


def run(setup, looks, first_seed):
    name, *extras = setup.split("+")
    provider = next((extra.removeprefix("ofi=") for extra in extras if extra.startswith("ofi=")), "")
    mpi, total, all_places = jobs.Mpi(name, ucx="ucx" in extras, provider=provider), Counter(), Counter()
    for seed, done in enumerate(range(0, looks, LOOKS_FOR_A_PROGRAM), first_seed):
        tally, places = verdicts(mpi, "track" in extras, seed, min(LOOKS_FOR_A_PROGRAM, looks - done), "tcp" in extras)
        total, all_places = total + tally, all_places + places
    print(setup, dict(total), dict(all_places.most_common()), flush=True)


if __name__ == "__main__":
    for number, setup in enumerate(sys.argv[2:]):
        if "+tcp" in setup and not os.environ.get("OWN_NETWORK"):
            inside = ["unshare", "--map-root-user", "--net"][:: 1 if os.geteuid() else 2]
            inside += ["sh", "-c", 'ip link set lo up && OWN_NETWORK=1 exec "$@"', "sh"]
            subprocess.run([*inside, sys.executable, __file__, sys.argv[1], setup], check=True)
        else:
            run(setup, int(sys.argv[1]), 101 * number)
