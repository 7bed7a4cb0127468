"""Our Open MPI provider and the vendor's library, on real hung jobs."""

import os
import signal

import pytest

from mpiqueues.base import paths
from mpiqueues.readers import host
from mpiqueues.readers.options import Options
from mpiqueues.targets.direct import DirectTarget
from mpiqueues.targets.target import Rank

import jobs
import random_programs
from jobs import OPENMPI, communicator, rows

BASIC = ("peer", "world_peer", "tag", "bytes", "state")
LARGE = 1 << 20


def hung(size, script, **options):
    return jobs.scripted(OPENMPI, size, script, **options)


def check(job, rank, assertions, source="openmpi"):
    return assertions(jobs.look_directly(job.settle().pids[rank], Options(source)))


def test_unexpected_messages_have_their_true_lengths():
    script = f"0 isend 0 1 1 16; 0 isend 0 1 2 0; 0 isend 0 1 3 {LARGE}; 0 issend 0 1 4 5; * ready; * recv 0 -1 9 4"

    def receiver(process):
        assert rows(communicator(process).unexpected, "peer", "tag", "bytes", "protocol") == [
            (0, 1, 16, "eager"),
            (0, 2, 0, "eager"),
            (0, 3, LARGE, "rendezvous"),
            (0, 4, 5, "rendezvous"),
        ]
        assert [(t.peer, t.received) for t in communicator(process).traffic if t.received] == [(0, 4)]
        assert [op.system_buffer for op in communicator(process).unexpected] == [True, True, None, None]
        assert [(each.world_peer, each.name) for each in process.transports] in ([(0, "vader")], [(0, "sm")])

    def sender(process):
        pending = [op for op in communicator(process).sends if op.outstanding]
        assert rows(pending, "tag", "mode", "sequence", "waited_on") == [
            (3, "standard", 3, False),
            (4, "synchronous", 4, False),
        ]
        assert (process.thread_level, process.call.function) == ("single", "MPI_Recv")

    with hung(2, script) as job:
        check(job, 1, receiver)
        check(job, 0, sender)


@pytest.mark.parametrize("source", ["openmpi", "vendor"])
def test_every_state_of_a_receive(source):
    script = """1 send 0 0 1 3; 0 irecv 0 -1 -1 8; 1 send 0 0 7 0; 0 recv 0 1 7 0
        0 recv_init 0 1 2 8; 0 irecv 0 1 3 8; 0 cancel 2; 0 irecv_vector 0 1 4 2; 0 irecv 0 -1 5 8; 0 irecv 0 1 6 8
        * ready; 0 waitall 3 4; 1 compute"""

    def assertions(process):
        receives = sorted(communicator(process).receives, key=lambda op: str(op.tag))
        assert rows(receives, *BASIC, "waited_on") == [
            (1, 1, 2, 8, "inactive", False),
            (1, 1, 3, 8, "cancelled", False),
            (1, 1, 4, 96, "pending", True),
            ("any", "any", 5, 8, "pending", True),
            (1, 1, 6, 8, "pending", False),
            ("any", "any", "any", 8, "complete", False),
        ]
        assert rows(receives[-1:], "actual_peer", "actual_tag", "actual_bytes") == [(1, 1, 3)]
        assert rows(receives[1:3], "count", "datatype", "datatype_size") == [(8, "MPI_BYTE", 1), (2, "derived", 48)]
        assert [comm.name for comm in process.communicators] == ["MPI_COMM_WORLD", "MPI_COMM_SELF"]

    with hung(2, script) as job:
        check(job, 0, assertions, source)


def test_a_transfer_that_has_begun_is_matched():
    # Over TCP the data needs the sender, which has left MPI by the time the receive is posted.
    script = f"0 isend 0 1 1 {LARGE}; 0 send 0 1 2 0; 0 recv 0 1 2 0; 0 ready; 0 compute; 1 recv 0 0 2 0"
    script += f"; 1 send 0 0 2 0; 1 ready; 1 stop; 1 recv 0 -1 -1 {2 * LARGE}"

    def assertions(process):
        fields = ("state", "actual_peer", "actual_tag", "actual_bytes")
        assert rows(communicator(process).receives, *fields) == [("matched", 0, 1, LARGE)]
        assert communicator(process).receives[0].transferred < LARGE
        assert [(each.world_peer, each.name) for each in process.transports] == [(0, "tcp")]

    with hung(2, script, env=jobs.OVER_TCP) as job:
        jobs.eventually(lambda: jobs.state(job.pids[1]) == "T")
        os.kill(job.pids[1], signal.SIGCONT)
        check(job, 1, assertions)


def test_a_buffered_send_is_pending_until_it_is_received():
    def assertions(process):
        assert rows(communicator(process).sends, "mode", "bytes", "state") == [("buffered", LARGE, "pending")]

    with hung(2, f"0 bsend 0 1 1 {LARGE}; * ready; * recv 0 -1 9 0") as job:
        check(job, 0, assertions)


@pytest.mark.parametrize(("mpi", "source"), [(OPENMPI, "openmpi"), (jobs.UCX, "ucx")], ids=str)
def test_the_monitoring_pml_is_seen_through(mpi, source):
    env = {"OMPI_MCA_pml_monitoring_enable": "1", "OMPI_MCA_pml": f"{'ucx' if mpi.ucx else 'ob1'},monitoring"}
    with jobs.scripted(mpi, 2, "0 send 0 1 1 6; * ready; * recv 0 -1 9 4", env=env) as job:
        process = jobs.look_directly(job.settle().pids[1])
        assert "monitoring" in jobs.gdb(job.pids[1], "x/s (char *) &mca_pml_base_selected_component + 84").stdout
    assert process.source == source
    assert rows(communicator(process).unexpected, "peer", "tag", "bytes") == [(0, 1, 6)]
    assert rows(communicator(process).receives, "peer", "tag") == [("any", 9)]


def test_probes():
    def blocked(function, tag):
        def assertions(process):
            assert process.call.function == function
            assert rows(communicator(process).receives, "probe", "tag", "waited_on") == [(True, tag, True)]
            return process

        return assertions

    with hung(2, "0 send 0 1 1 6; 1 mprobe 0 0 1; * ready; 0 probe 0 1 8; 1 mprobe 0 -1 9") as job:
        check(job, 0, blocked("MPI_Probe", 8))
        claimed = communicator(check(job, 1, blocked("MPI_Mprobe", 9))).unexpected
        assert rows(claimed, "tag", "bytes", "state") == [(1, 6, "matched")]


def test_collectives_are_named_and_internal():
    def waits_in(name):
        def assertions(process):
            awaited = [op for op in communicator(process).receives if op.waited_on]
            assert {(op.internal, op.collective, op.peer) for op in awaited} == {(True, name, 1)}

        return assertions

    with hung(2, "* ready; 0 allreduce 0; 1 compute") as job:
        check(job, 0, waits_in("MPI_Allreduce"))
    with hung(2, "* ready; 0 ibarrier 0; 0 irecv 0 1 1 1; 0 waitall 0; 1 compute") as job:
        check(job, 0, waits_in("non-blocking collective"))
        receives = communicator(jobs.look_directly(job.pids[0])).receives
        assert {op.internal: op.part_of is not None for op in receives} == {True: True, False: False}


@pytest.mark.parametrize(
    "env", [{}, {"OMPI_MCA_mpi_add_procs_cutoff": "0", "OMPI_MCA_mpi_use_sparse_group_storage": "1"}]
)
def test_groups_and_topologies(env):
    script = """0 split 1 0 0 9; 2 split 1 0 0 1; 1 split 1 0 1 0; 3 split 1 0 1 0; * name 1 half
        0 inter 2 1 1; 2 inter 2 1 1; 1 inter 2 1 2; 3 inter 2 1 2; * name 2 bridge
        * cart 3 2 2; * name 3 grid; * graph 4; * name 4 graph; * dist_graph 5; * name 5 dist
        * dup 6 0; * name 6 freed; * irecv 6 0 1 1; * free 6; * ready; * recv 2 1 4 4"""

    def assertions(process):
        half, bridge = communicator(process, "half"), communicator(process, "bridge")
        assert (half.rank, half.size, half.group) == (0, 2, ((2, 0, -2),))
        assert (bridge.remote_group, rows(bridge.receives, "peer", "world_peer")) == (((1, 3, 2),), [(1, 3)])
        grid = communicator(process, "grid").topology
        assert (grid.dimensions, grid.periods, grid.coordinates) == ((2, 2), (1, 0), (1, 0))
        assert communicator(process, "graph").topology.neighbours == (3,)
        dist = communicator(process, "dist").topology
        assert (dist.sources, dist.destinations) == ((1,), (3,))
        assert [comm.name for comm in process.communicators if comm.freed] == ["freed"]
        assert rows(communicator(process, "freed").receives, "tag", "state") == [(1, "pending")]

    with hung(4, script, env={**jobs.OVER_TCP, **env}) as job:
        check(job, 2, assertions)


def predicted(program, rank):
    for comm, local in program.comms_of(rank):
        receives = [
            (r.source, r.source if r.source == "any" else comm.members[r.source], r.tag, r.size)
            + (("complete", r.message.tag, r.message.size) if r.message else ("pending", None, None))
            for r in comm.receives[local]
        ]
        unexpected = [(m.source, m.tag, m.size) for m in comm.messages if m.destination == local and not m.received]
        sends = [(m.destination, m.tag, m.size) for m in comm.messages if m.source == local and m.blocked]
        yield comm.name, receives, sorted(unexpected, key=lambda row: row[0]), sorted(sends, key=lambda row: row[0])


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_match_mpis_rules_and_the_vendor_library(seed):
    program = random_programs.generate(seed)

    def assertions(process):
        assert not process.incomplete
        for name, receives, unexpected, sends in predicted(program, process.world_rank):
            comm = communicator(process, name)
            assert rows(comm.receives, *BASIC, "actual_tag", "actual_bytes") == receives
            assert rows(comm.unexpected, "peer", "tag", "bytes") == unexpected
            assert rows([op for op in comm.sends if op.outstanding], "peer", "tag", "bytes") == sends
            assert not comm.incomplete
        return process

    with hung(program.size, program.script) as job:
        for rank, pid in job.pids.items():
            ours = check(job, rank, assertions)
            assert_vendor_agrees(ours, pid)


def assert_vendor_agrees(ours, pid):
    """On the raw answers of Open MPI's library, before any correction of ours."""
    from mpiqueues import _host
    from mpiqueues.readers import layouts

    target = DirectTarget(Rank(pid, 0, None, None))
    (library,) = _host.strings(target, target.abi, "MPIR_dll_name", 0)
    memory = target if target.layout("opal_list_t") else layouts.supplement(target, Options())
    walk = host.walk(library, memory, target.abi, host.Hosting())
    theirs = {
        (facts["id"], int(raw["text"][0].split()[-1], 16), raw["peer"], raw["tag"], raw["buffer"])
        for facts in walk.communicators
        for raw in facts["sends"] + facts["receives"] + facts["unexpected"]
    }
    assert theirs == {
        (comm.id, op.request, *(0xFFFFFFFF if n == "any" else n for n in (op.peer, op.tag)), op.buffer)
        for comm, queue, op in ours.operations()
        if queue != "unexpected" and not op.internal
    }


def test_a_host_that_knows_only_mqs_gets_the_queues():
    def assertions():
        target = DirectTarget(Rank(job.pids[1], 0, None, None))
        walk = host.walk(paths.provider("openmpi"), target, target.abi, host.Hosting(use_extension=False))
        facts = walk.communicators[0]
        assert (facts["name"], facts["rank"], facts["group"], facts["sends"]) == ("MPI_COMM_WORLD", 1, [0, 1], [])
        fields = ("status", "peer", "tag_is_wild", "tag", "length")
        assert [[raw[f] for f in fields] for raw in facts["receives"]] == [[0, -1, 0, 2, 16]]
        assert [[raw[f] for f in fields] for raw in facts["unexpected"]] == [[0, 0, 0, 1, 12]]

    with hung(2, "0 send 0 1 1 12; * ready; * recv 0 -1 2 16") as job:
        job.settle()
        assertions()


def test_a_busy_rank_read_at_a_thousand_moments_invents_nothing():
    # Each rank has at most one receive from its left and one send to its right, of 4 or 100000 bytes.
    with jobs.running(OPENMPI, 2, [jobs.build(OPENMPI, "healthy.c"), "ring", "0"]) as job:
        look = jobs.direct_reader(job.pids[0])
        counters = set()
        for _ in range(1000):
            process = look()
            world = communicator(process)
            counters.add(world.posted)
            for name in ("sends", "receives", "unexpected"):
                listed = [op for op in world.queue(name) or () if not op.internal]
                assert len(listed) <= 2
                certain = [op for op in listed if op.state and name not in world.incomplete]
                assert set(rows(certain, "peer", "tag", "bytes")) <= {(1, 1, 4), (1, 2, 100000)}
        assert len(counters) > 100
