"""record_han.py NAME PREFIX: as root, record four ranks on two nodes of the testbed, for test_han_recordings.py."""

import sys
from pathlib import Path

from record import jobs, save

import testbed

# The first two calls make han split off its communicators. Then rank 3 goes another way than the rest.
SCRIPT = """* split 1 0 0 0; * barrier 0; * allreduce 0; * ready
    3 barrier 0; * allreduce 0"""


def record(name, prefix):
    mpi = jobs.Mpi(prefix)
    launcher = [mpi.tool("mpirun"), "--host", "node1:2,node2:2", "--bind-to", "none", "-n", 4]
    command = [*launcher, *jobs.script_command(mpi, SCRIPT)]
    with testbed.cluster() as cluster, cluster.started(cluster.login, command, 4) as job:
        jobs.settle(cluster.ranks())
        for rank, pid in job.pids.items():
            node = cluster.nodes[rank // 2]
            gdb = [*jobs.BATCH, "-p", pid, "-x", jobs.paths.GDBINIT]
            node.must(*gdb, "-ex", f"mpi-record --source openmpi {node.folder}/raw")
            save(f"han/{name}-{rank}", node.folder, Path(prefix), cluster.folder)


if __name__ == "__main__":
    record(*sys.argv[1:])
