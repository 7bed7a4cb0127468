"""What a look costs a node through ssh and through srun, with the start of its collector and without.

It takes root, as the testbed does. The nodes share this machine's cores, so only one is used.
"""

from __future__ import annotations

import json
import sys

from measure import jobs

# isort: split
import testbed

RANKS = 8
# Runs on the login node. Each time is the best of five. scale.py times what is done with the replies.
LOOKS = """
import json, sys, time
from mpiqueues.collect.cluster import reach
from mpiqueues.collect.cluster.engine import Settings
from mpiqueues.collect.collectors import Collectors
from mpiqueues.readers.options import Options

engine, job = sys.argv[1:]
where = reach.through_slurm(job, None) if engine == "srun" else reach.through_ssh(["node1"], None)
times = []
for _ in range(5):
    with Collectors(None, where, Settings(), Options()) as collectors:
        start = time.perf_counter()
        collectors.look()
        middle = time.perf_counter()
        ranks = sum(process.communicators is not None for process in collectors.look().processes)
        times.append((middle - start, time.perf_counter() - middle))
print(json.dumps([ranks, *map(min, zip(*times))]))
"""


def main() -> None:
    # The ranks sleep, since spinning ones would take the collector's cores.
    script = "".join(f"* irecv 0 -1 {tag} 64;" for tag in range(6)) + "* barrier 0; * ready; * compute"
    srun = ["srun", "--nodelist=node1", "--nodes=1", f"--ntasks={RANKS}", "--overcommit", "--mpi=pmix"]
    command = [*srun, *jobs.script_command(jobs.OPENMPI, script)]
    with testbed.cluster(slurm=True) as cluster, cluster.started(cluster.login, command, RANKS):
        job = cluster.login.must("squeue", "--noheader", "--format=%A").strip()
        for engine in ("ssh", "srun"):
            ranks, first, later = json.loads(cluster.login.must(sys.executable, "-c", LOOKS, engine, job))
            if ranks != RANKS:
                sys.exit(f"only {ranks} of the {RANKS} ranks were read through {engine}")
            print(
                f"{engine}, {RANKS} ranks: {1e3 * first:.0f} ms for a look that starts the collector, and "
                f"{1e3 * later:.0f} ms for a later one, which is {first / later:.0f} times less"
            )


if __name__ == "__main__":
    main()
