"""What one look costs per node and per rank, through ssh and through srun. It takes root, as the testbed does.

The nodes share this machine's cores, so they are timed one at a time; real ones work side by side.
"""

from __future__ import annotations

import json
import math
import resource
import sys

from measure import jobs

# isort: split
import testbed

FEW, MANY = 1, 17
PROJECTED_NODES, PROJECTED_RANKS, FANOUT = 10_000, 64, 64
# Runs on the login node. Times one round, the best of five. scale.py times what is done with the replies.
ONE_ROUND = """
import json, sys, time
from mpiqueues.collect.cluster import gather

engine, node, job = sys.argv[1:]
settings = gather.Settings()
gatherer = gather.through_slurm(job, settings) if engine == "srun" else gather.through_ssh([node], settings, None)
collect = [sys.executable, "-m", "mpiqueues", "collect"]

def timed(action):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
    return min(times), result

bare, _ = timed(lambda: gatherer.engine.run([node], ["true"], lambda: None))
look, inboxes = timed(lambda: gatherer.engine.run([node], collect, lambda: None))
ranks = len(inboxes[node].reply().ranks)
print(json.dumps(dict(bare=bare, look=look, bytes=inboxes[node].size, ranks=ranks)))
"""


def collector_cpu(node: testbed.Node) -> float:
    """A rank adds far less time than a connection's varies by, so its share is taken from CPU time."""
    times = []
    for _ in range(7):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        node.must(*jobs.MPIQUEUES, "collect")
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


def measure(cluster: testbed.Cluster, ranks: int) -> dict[str, dict[str, float]]:
    """Ranks with a few receives posted. They sleep, since spinning ones would take the collector's cores."""
    script = "".join(f"* irecv 0 -1 {tag} 64;" for tag in range(6)) + "* barrier 0; * ready; * compute"
    srun = ["srun", "--nodelist=node1", "--nodes=1", f"--ntasks={ranks}", "--overcommit", "--mpi=pmix"]
    with cluster.started(cluster.login, [*srun, *jobs.script_command(jobs.OPENMPI, script)], ranks):
        job = cluster.login.must("squeue", "--noheader", "--format=%A").strip()
        found = {
            e: json.loads(cluster.login.must(sys.executable, "-c", ONE_ROUND, e, "node1", job)) for e in ("ssh", "srun")
        }
        cpu = collector_cpu(cluster.nodes[0])
    if any(figures["ranks"] != ranks for figures in found.values()):
        sys.exit(f"not every rank was read: {found}")
    return {engine: {**figures, "cpu": cpu} for engine, figures in found.items()}


def main() -> None:
    with testbed.cluster(slurm=True) as cluster:
        few, many = measure(cluster, FEW), measure(cluster, MANY)
    for engine in few:
        rank = {name: (many[engine][name] - value) / (MANY - FEW) for name, value in few[engine].items()}
        rank["look"] = rank["cpu"]
        node = {name: value - FEW * rank[name] for name, value in few[engine].items()}
        print(
            f"{engine}: {1e3 * node['look']:.0f} ms and {node['bytes']:.0f} bytes a node "
            f"({node['look'] / few[engine]['bare']:.1f} times a bare `{engine} true`), "
            f"plus {1e3 * rank['look']:.1f} ms of CPU and {rank['bytes']:.0f} bytes a rank"
        )
        full = {name: node[name] + PROJECTED_RANKS * max(rank[name], 0) for name in node}
        waves = math.ceil(PROJECTED_NODES / FANOUT) if engine == "ssh" else 1
        print(
            f"  projection, not measured: one look at {PROJECTED_NODES:,} nodes of {PROJECTED_RANKS} ranks takes "
            f"{waves * full['look']:.1f} s on the nodes (waves: {waves}); what {engine} itself adds at that size "
            "is left out"
        )


if __name__ == "__main__":
    main()
