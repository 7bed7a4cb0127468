"""What tests/rdma/run runs in its emulated machine. Everything is slow there, so a job serves many assertions.

Rank N has card rxeN. The reports and recordings are left in /tmp/exchange, for tests/recordings/rdma.
"""

import contextlib
import gzip
import io
import os
import time
from pathlib import Path

import network_faults
import pytest
from network_faults import CORRECT, DEADLOCKS, assert_blames_the_network, assert_explains_deadlock
from recordings.ucx import record as ucx_record

from mpiqueues import codec
from mpiqueues.base import procfs
from mpiqueues.cli.main import main
from mpiqueues.collect.record import record
from mpiqueues.readers.options import Options
from mpiqueues.targets.direct import DirectTarget
from mpiqueues.targets.target import Rank

import jobs
from jobs import MPICH, MPIQUEUES, UCX

OUT = Path("/tmp/exchange")
MPIS = {
    "openmpi4": UCX,
    "mpich4": MPICH,
    "openmpi5": jobs.Mpi(str((jobs.ROOT / ".envs/openmpi5").resolve()), ucx=True),
    "mpich5": jobs.Mpi(str((jobs.ROOT / ".envs/mpich5").resolve())),
}
TRANSPORTS = {
    "rc": {"UCX_TLS": "rc_verbs,ud_verbs,self"},
    "ud": {"UCX_TLS": "ud_verbs,self"},
    "open": {"UCX_TLS": "all"},  # The card is open, and messages take shared memory.
    "ofi": {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "verbs;ofi_rxm", "FI_UNIVERSE_SIZE": "4"},
}
SETTINGS = {
    "UCX_UD_VERBS_ETH_DGID_CHECK": "n",  # It relies on a field that only mlx5 fills.
    "UCX_UD_VERBS_TIMEOUT": "3600s",
    "UCX_UD_VERBS_RX_QUEUE_LEN": "256",
    "UCX_RC_VERBS_RX_QUEUE_LEN": "256",
    "MPIR_CVAR_NOLOCAL": "1",
    "MPIR_CVAR_CH4_NETMOD": "ucx",
}


@contextlib.contextmanager
def between(before, after):
    jobs.run("sh", "-ec", before, check=True)
    try:
        yield
    finally:
        jobs.run("sh", "-ec", after, check=True)


def lost_packets():
    each = "for end in port1 eth1; do tc qdisc {} dev $end root netem loss 100%; done"
    return between(each.format("add"), each.format("del"))


def cut_link():
    return between("ip link set port1 down", "ip link set port1 up; sleep 2; ip neighbour flush all")


class Bed:
    def __init__(self, name, job, steps):
        self.name, self.job, self.steps = name, job, steps

    def show(self, case):
        """In this process, since it takes the emulator half a minute to start another."""
        time.sleep(3)  # An emulated rank takes that long to post some hundreds of sends.
        with contextlib.redirect_stdout(io.StringIO()) as output:
            status = main(["show", str(self.job.settle().launcher.pid), "--json", "--node-timeout=600"])
        text = output.getvalue().replace(str((jobs.ROOT / ".envs").resolve()), "").replace(str(jobs.ROOT), "")
        (OUT / f"{self.name}-{case}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
        report = codec.loads(text, "show")
        assert status == (3 if report.diagnosis.verdict == "deadlock" else 0)
        print(time.strftime("%X"), self.name, case, report.diagnosis.summary, report.diagnosis.clues)
        return report

    def step(self, case, lines):
        self.steps.begin(self.job, lines)
        return self.show(case)

    def record(self, case):
        pid = self.job.pids[0]
        target = DirectTarget(Rank(pid, procfs.stat(pid).started, None, None))
        target.take_stacks()
        raw = Path(jobs.SCRATCH.name, "raw")
        raw.write_bytes(record(target, Options("mpich" if "mpich" in self.name else "ucx"))[0])
        ucx_record.save(OUT / f"{self.name}-{case}", raw, [(jobs.ROOT / ".envs").resolve()])


@contextlib.contextmanager
def bed(setup):
    """`setup` is such as "openmpi4-rc" or "mpich5-ud-tracked"."""
    name, transport, *tracked = setup.split("-")
    mpi = MPIS[name]
    with network_faults.steps() as steps:
        command = [mpi.tool("mpirun")]
        for rank, path in enumerate(steps.paths):
            command += [":"] * bool(rank) + ["-n", "1", "nice", "env", f"UCX_NET_DEVICES=rxe{rank}:1"]
            command += [f"FI_VERBS_IFACE=eth{rank}"]
            command += [*([*MPIQUEUES, "track"] if tracked else []), jobs.build(mpi, "script.c"), path]
        with jobs.started(command, 3, {**mpi.env, **SETTINGS, **TRANSPORTS[transport]}) as job:
            yield Bed(setup, job, steps)


def way(report, rank, peer):
    return next(each for each in report.processes[rank].transports if each.world_peer == peer)


@pytest.mark.parametrize(
    "setup", ["openmpi4-rc", "openmpi4-ud", "openmpi4-rc-tracked", "mpich4-ud", "mpich5-rc", "openmpi5-ud"]
)
def test_lost_packets(setup):
    transport = f"{setup.split('-')[1]}_verbs"
    with bed(setup) as running:
        for case in os.environ.get("CASES", " ".join(CORRECT)).split():
            with lost_packets():
                report = running.step(case, CORRECT[case])
                if case == "flood" and "tracked" not in setup:
                    running.record(case)
            running.steps.finish(running.job)
            assert_blames_the_network(report.diagnosis, transport, "rxe", "node")
            if case == "flood":
                assert way(report, 0, 1).queued == 1 <= way(report, 0, 1).unacknowledged
            if case == "two-senders" and not setup.endswith("-rc"):
                assert "all of the trouble is at port rxe1:1 of node" in report.diagnosis.clues


@pytest.mark.parametrize("setup", ["openmpi4-ud", "openmpi4-rc", "mpich4-rc-tracked", "mpich5-ofi"])
def test_a_cut_link(setup):
    with bed(setup) as running, cut_link():
        diagnosis = running.step("cut", CORRECT["small"]).diagnosis
    assert_blames_the_network(diagnosis, "port rxe1:1 of node is down")
    assert (diagnosis.blame.side, diagnosis.blame.nodes) == ("system", ("node",))


@pytest.mark.parametrize("setup", ["mpich5-rc", "mpich5-rc-tracked"])
def test_a_failed_connection(setup):
    with bed(setup) as running:
        with between("ip link set eth0 down", "ip link set eth0 up"):
            running.steps.begin(running.job, CORRECT["small"])
            jobs.eventually(lambda: "completion with error" in running.job.output)
        diagnosis = running.show("failed").diagnosis
        running.record("failed")
    assert_blames_the_network(diagnosis, "rank 0 on node to rank 1 on node (rc_verbs, rxe0:1 to rxe1:1) has failed")
    assert (diagnosis.findings[0].kind, diagnosis.blame.side) == ("connection-failed", "system")


@pytest.mark.parametrize(
    ("setup", "case"),
    [
        *(("openmpi4-rc", case) for case in DEADLOCKS),
        ("openmpi4-rc-tracked", "ring"),
        ("mpich5-rc", "skipped"),
        ("mpich4-ud", "ring"),
        ("openmpi4-ud", "wrong-tag"),
        ("openmpi4-open", "ring"),
        ("openmpi5-open", "wrong-tag"),
    ],
)
def test_deadlocks(setup, case):
    with bed(setup) as running:
        diagnosis = running.step(case, DEADLOCKS[case][0]).diagnosis
    assert_explains_deadlock(diagnosis, setup, case)
