"""What tests/rdma/run recorded on Soft-RoCE. The truth is the programs and the faults of tests/rdma/checks.py."""

import gzip

import pytest
from network_faults import CORRECT, DEADLOCKS, assert_blames_the_network, assert_explains_deadlock

from mpiqueues import codec
from mpiqueues.collect.cluster import packing, protocol
from mpiqueues.collect.look import look
from mpiqueues.diagnosis import diagnose
from mpiqueues.proof.folding import Folded
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.report.style import PLAIN
from mpiqueues.report.views import transports
from mpiqueues.targets import recording

import jobs
from jobs import communicator, rows

FOLDER = jobs.ROOT / "tests" / "recordings" / "rdma"
REPORTS = sorted(path.name.removesuffix(".json.gz") for path in FOLDER.glob("*.json.gz"))


def ranks_of(name):
    return codec.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()).decode(), name).processes


def reports_of(*cases):
    return [(name, case) for name in REPORTS for case in cases if name.endswith(f"-{case}")]


def read(name, *replacement):
    saved = recording.load(str(FOLDER / f"{name}.mqrec"))
    if replacement:
        saved.blocks = {start: block.replace(*replacement) for start, block in saved.blocks.items()}
    return look(saved, Options("mpich" if "mpich" in name else "ucx", hosting=Hosting(isolate_ours=False)))


def way_to(process, peer):
    return next(way for way in process.transports if way.world_peer == peer)


@pytest.mark.parametrize(("name", "case"), reports_of(*CORRECT, "cut", "failed"))
def test_a_correct_program_is_not_blamed(name, case):
    named = {"cut": "port rxe1:1 of node is down", "failed": "rxe0:1 to rxe1:1) has failed"}.get(case, "rxe")
    assert_blames_the_network(diagnose(ranks_of(name)), named)


@pytest.mark.parametrize(("name", "case"), reports_of(*DEADLOCKS))
def test_a_deadlock_is_proved_where_the_transport_allows(name, case):
    assert_explains_deadlock(diagnose(ranks_of(name)), name.removesuffix(f"-{case}"), case)


@pytest.mark.parametrize("name", REPORTS)
def test_folded_ranks_give_the_same_diagnosis(name):
    processes = ranks_of(name)
    ranks = protocol.unpack(protocol.pack({}, packing.entries(processes, False)), packing.Unpacker()).ranks
    assert all(pattern.peer_count for pattern in ranks.patterns)
    assert diagnose(Folded(ranks, [process.change for process in processes])) == diagnose(processes)


def test_a_collective_is_proved_on_rc_only_by_its_unmatched_messages():
    def emptied(process):
        communicators = tuple(codec.replace(comm, unexpected=()) for comm in process.communicators)
        return codec.replace(process, communicators=communicators)

    *others, last = ranks_of("openmpi4-rc-skipped")
    assert diagnose([*others, last]).verdict == "deadlock"
    assert diagnose([*map(emptied, others), emptied(last)]).verdict == "waiting"


def test_a_rank_that_has_a_step_of_the_collective_is_in_it_whatever_its_stack_shows():
    """As when the user-level thread that entered it has yielded to another."""

    def with_steps(process, steps):
        world = communicator(process)
        changed = codec.replace(world, receives=world.receives + steps)
        return codec.replace(process, communicators=tuple(changed if c is world else c for c in process.communicators))

    processes = ranks_of("openmpi4-rc-skipped")
    steps = {op.collective: op for process in processes for op in communicator(process).receives}
    assert steps.keys() == {"MPI_Allreduce", "MPI_Barrier"}
    unseen = tuple(codec.replace(step, waited_on=False) for step in steps.values())
    assert diagnose([with_steps(process, unseen) for process in processes]).verdict == "waiting"


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*-flood.mqrec")))
def test_a_blocking_send_that_waits_for_acknowledgements(name):
    process, transport = read(name), f"{name.split('-')[1]}_verbs"
    world, behind, idle = communicator(process), way_to(process, 1), way_to(process, 2)
    assert rows(world.sends, "peer", "tag", "bytes", "waited_on") == [(1, 5, 4, True)] and not world.incomplete
    assert (behind.name, behind.device, behind.queued) == (transport, "rxe0:1", 1)
    assert 0 < behind.unacknowledged < 600 and (idle.queued, idle.unacknowledged) == (0, 0)
    assert behind.hidden == idle.hidden == (transport == "rc_verbs")
    assert "Unacknowledged" in transports.render(process, PLAIN)[0]


@pytest.mark.parametrize(("name", "old"), [("openmpi4-rc-flood", b"rc_verbs"), ("openmpi5-ud-flood", b"ud_verbs")])
def test_a_send_in_a_transport_that_is_not_read_is_unknown(name, old):
    process = read(name, old, b"dc_mlx5\0")
    way = way_to(process, 1)
    assert (way.name, way.hidden, way.queued, way.unacknowledged) == ("dc_mlx5", True, None, None)
    assert "does not read" in communicator(process).unknown["sends"]
    assert "unknown" in transports.render(process, PLAIN)[-1]


def test_a_failed_connection_keeps_its_device():
    process = read("mpich5-rc-failed")
    assert (way_to(process, 1).state, way_to(process, 1).device) == ("failed", "rxe0:1")
    assert way_to(process, 2).state == "connected" and process.transit is None
