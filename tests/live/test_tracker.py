"""What the tracker says of real jobs, against the calls that they made.

MPIQUEUES_TEST_TRACKED, a list of install prefixes separated by colons, runs these on other MPIs instead.
MPIQUEUES_TEST_PYTHONS likewise lists interpreters that have an mpi4py for the system's Open MPI.
"""

import json
import os
import re
import signal
from collections import Counter

import pytest

from mpiqueues import codec
from mpiqueues.collect import dumps
from mpiqueues.model import Counts, Frame
from mpiqueues.readers.options import Options

import jobs
import random_programs
from jobs import MPICH, OPENMPI, UCX, communicator, eventually, rows

OTHERS = [jobs.Mpi(prefix) for prefix in os.environ.get("MPIQUEUES_TEST_TRACKED", "").split(":") if prefix]
MPIS = OTHERS or [OPENMPI, MPICH]
PYTHONS = os.environ.get("MPIQUEUES_TEST_PYTHONS", "/usr/bin/python3").split(":")
each_mpi = pytest.mark.parametrize("mpi", MPIS, ids=str)
each_transport = pytest.mark.parametrize("mpi", OTHERS or [*MPIS, UCX], ids=str)
STATES, LAYER = "track_states.c", "track_layer.c"
ASK = """python
import json
from mpiqueues.gdbext import target
from mpiqueues.readers import host
with target.selected() as t: print(json.dumps(host.ask("tracker", t, t.abi, host.Hosting(), {})))
"""


def state(mpi, size, name, *options, flags=(), env=None):
    return jobs.running(mpi, size, [*options, jobs.build(mpi, STATES, *flags), name], track=True, env=env)


def look(job, rank=0, within=None):
    """A rank, which must be in the call `within`."""
    process = jobs.look(job.settle().pids[rank], "--source tracker")
    assert within is None or [activity.function for activity in process.activities] == [within]
    return process


def digest(tags):
    def mix(z):
        z = (z + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    return sum(map(mix, tags)) % 2**64


def counts(comm):
    return [(traffic.peer, traffic.sent, traffic.received) for traffic in comm.traffic]


def members(group):
    return [rank for first, last, stride in group for rank in range(first, last + stride, stride)]


@each_transport
def test_operations_and_handles(mpi, tmp_path):
    with state(mpi, 2, "operations") as job:
        process = look(job, within="MPI_Waitall")
        numbers = map(int, re.search(r"handles (.*)", job.output)[1].split())
        buffer, request, comm, datatype, group, null = numbers
        questions = [("MPI_Request", request), ("MPI_Comm", comm), ("MPI_Datatype", datatype)]
        questions += [("MPI_Group", group), ("MPI_Request", null), ("MPI_Comm", 12345)]
        (tmp_path / "ask").write_text(ASK.format([(*question, 0) for question in questions]) + "end\n")
        answers = json.loads(jobs.gdb(job.pids[0], f"source {tmp_path / 'ask'}").stdout)
    world = communicator(process)
    assert (process.world_rank, process.world_size, process.host) == (0, 2, os.uname().nodename)
    assert (process.phase, process.thread_level, process.tracked) == ("running", "single", True)
    assert re.fullmatch(r"(Open MPI|MPICH|MVAPICH|Intel MPI) \d[\w.]*", process.mpi)
    assert rows(world.receives, "peer", "tag", "bytes", "state", "sequence", "waited_on", "persistent") == [
        ("any", 22, 240, "pending", 0, False, False),
        (1, "any", 3, "pending", 1, True, False),
        (1, 21, 8, "pending", 2, False, True),
        (1, 20, 4, "inactive", None, False, True),
    ]
    first = world.receives[0]
    assert (first.count, first.datatype, first.datatype_size, first.buffer) == (5, "column", 48, buffer)
    assert first.request in (request, request % 2**32)
    assert first.site.line == jobs.line_of(STATES, "/* columns */")
    assert rows(world.sends, "peer", "tag", "mode", "sequence", "waited_on") == [(1, 31, "synchronous", 2, True)]
    assert world.posted == 3 and world.unexpected is None and world.unknown["unexpected"]
    (activity,) = process.activities
    assert (activity.thread, activity.untracked, activity.polling) == (process.pid, False, False)
    assert activity.site.line == process.call.line == jobs.line_of(STATES, "/* the wait */")

    assert (answers[0]["kind"], answers[0]["communicator"], answers[0]["tag"]) == ("receive", world.name, 22)
    assert (answers[1]["name"], answers[1]["size"]) == (world.name, 2)
    assert answers[2]["datatype_size"] == 3
    assert answers[3:] == [{"size": 2, "group": [[0, 1, 1]]}, {"handle_state": "null"}, {}]


@each_transport
def test_every_way_to_receive_is_counted_once(mpi):
    with state(mpi, 2, "traffic") as job:
        sender, receiver = look(job, 0), look(job, 1)
    (out,), (into,) = communicator(sender).traffic, communicator(receiver).traffic
    assert (out.peer, out.sent, out.received, out.sent_digest) == (1, 100, 0, digest(range(100)))
    assert (into.peer, into.sent, into.received, into.received_digest) == (0, 0, 99, digest(range(99)))
    assert (out.lowest_tag, out.highest_tag, into.lowest_tag) == (0, 99, None)
    assert [(sent.tag, sent.bytes) for sent in out.recent] == [(tag, tag % 3 * 4) for tag in range(68, 100)]
    assert out.recent[-1].site.line == jobs.line_of(STATES, "/* numbered */")
    assert counts(communicator(sender, "again")) == [(1, 5, 0)]
    assert counts(communicator(receiver, "again")) == [(0, 0, 5)]
    for process in (sender, receiver):
        assert [op.state for _, _, op in process.operations()] == ["inactive"]
        assert not process.activities and not process.incomplete


@each_mpi
def test_what_cannot_be_known_is_left_out(mpi):
    with state(mpi, 2, "mishaps") as job:
        process = look(job)
    cancelled, freed, truncated, refused, gone = (
        communicator(process, name) for name in ("cancelled", "freed", "truncated", "refused", "gone")
    )
    assert rows(cancelled.receives, "tag", "state") == [(2, None)] and cancelled.traffic == ()
    assert freed.traffic is None and freed.receives is None and "freed" in freed.unknown["receives"]
    assert truncated.traffic is None and truncated.receives == ()
    assert (counts(refused), refused.posted, refused.collective_count) == ([(1, 1, 0)], 0, 0)
    assert [sent.tag for sent in refused.traffic[0].recent] == [5]
    assert refused.traffic[0].sent_digest == digest([5])
    assert gone.freed and rows(gone.receives, "tag") == [(6,)]
    assert not process.incomplete


@each_mpi
def test_a_type_error_may_use_up_the_message(mpi, tmp_path):
    """As in MPICH 5, for a message that ends within an element. A library poses as such an MPI here."""
    (tmp_path / "misfit.c").write_text(
        "#include <dlfcn.h>\n#include <mpi.h>\n"
        'static int (*real(char *name))() { void *(*plain)() = dlsym(dlopen("libc.so.6", RTLD_LAZY), "dlsym");\n'
        "  int (*volatile found)() = plain(RTLD_NEXT, name); return found; }\n"
        'int PMPI_Wait(MPI_Request *r, MPI_Status *s) { real("PMPI_Wait")(r, s); return MPI_ERR_TYPE; }\n'
        "int PMPI_Recv(void *b, int n, MPI_Datatype d, int p, int t, MPI_Comm c, MPI_Status *s)\n"
        '{ real("PMPI_Recv")(b, n, d, p, t, c, s); return MPI_ERR_TYPE; }\n'
        "#pragma weak MPI_Wait = PMPI_Wait\n#pragma weak MPI_Recv = PMPI_Recv\n"
    )
    library = jobs.build(mpi, tmp_path / "misfit.c", "-D_GNU_SOURCE", "-shared", "-fPIC")
    with state(mpi, 1, "misfits", flags=(library,)) as job:
        process = look(job)
    for name in ("blocking", "immediate"):
        assert (communicator(process, name).receives, communicator(process, name).traffic) == ((), None)


def test_a_program_that_uses_only_a_session():
    with jobs.running(MPICH, 2, [jobs.build(MPICH, "track_session.c"), "2"], track=True) as job:
        result = jobs.run(*jobs.MPIQUEUES, "show", job.settle().launcher.pid, "--json", "--source", "tracker")
    diagnosis = json.loads(result.stdout)["diagnosis"]
    assert (diagnosis["stuck"], diagnosis["findings"][0]["kind"]) == ([0, 1], "tag-mismatch")
    assert f"track_session.c:{jobs.line_of('track_session.c', '/* made */')}" in diagnosis["findings"][0]["message"]


def test_a_session_that_outlives_finalize_has_unknown_queues():
    with state(MPICH, 1, "session") as job:
        process = look(job)
    assert process.communicators is None and "sessions" in process.unknown["communicators"]


@each_mpi
def test_communicators_have_one_identity_on_all_ranks(mpi):
    with state(mpi, 4, "constructors") as job:
        processes = [look(job, rank) for rank in range(4)]
    contexts = {}
    for rank, process in enumerate(processes):
        half, others = ([3, 1], [2, 0]) if rank % 2 else ([2, 0], [3, 1])
        wanted = dict.fromkeys(["MPI_COMM_WORLD", "dup", "idup", "node", "cart", "graph", "adjacent"], (0, 1, 2, 3))
        wanted.update(dict.fromkeys(["create", "group 1", "group 2"] if rank != 2 else [], (3, 0, 1)))
        wanted.update(dict.fromkeys(["half", "bridge 1", "bridge 2"], tuple(half)))
        wanted.update(merge=(2, 0, 3, 1), row=(rank & 2, rank | 1), MPI_COMM_SELF=(rank,))
        live = [comm for comm in process.communicators if comm.name and not comm.freed and " DUP " not in comm.name]
        assert {comm.name: tuple(members(comm.group)) for comm in live} == wanted
        assert len({comm.context for comm in live}) == len(live)
        assert 0 < sum(comm.freed for comm in process.communicators) < 20
        for comm in live:
            assert members(comm.group)[comm.rank] == rank
            assert (comm.inter and members(comm.remote_group)) == ("bridge" in comm.name and others)
            identity = (comm.context, comm.collective_count)
            assert comm.size == 1 or contexts.setdefault(comm.name, identity) == identity
        broadcast = communicator(process, "bridge 2").collectives[-1]
        assert (broadcast.root, broadcast.bytes) == ((None, None) if rank == 2 else (1, 8))


@each_mpi
def test_collectives(mpi):
    with state(mpi, 2, "collectives") as job:
        first, second = look(job, 0, "MPI_Wait"), look(job, 1)

    def history(process):
        return [(c.sequence, c.function, c.root, c.operation, c.bytes) for c in communicator(process).collectives]

    assert history(second) == [
        (1, "MPI_Comm_dup", None, None, None),
        (2, "MPI_Comm_dup", None, None, None),
        (3, "MPI_Bcast", 1, None, 24),
        (4, "MPI_Gather", 0, None, 8),
        (5, "MPI_Scatter", 0, None, 20),
        (6, "MPI_Reduce", 1, "MPI_MAX", 0),
    ]
    assert history(first) == [*history(second), (7, "MPI_Iallreduce", None, "MPI_SUM", 16)]
    world = communicator(first).collectives
    assert [(c.active, c.waited_on, bool(c.request)) for c in world[-2:]] == [(False,) * 3, (True,) * 3]
    assert world[2].site.line == jobs.line_of(STATES, "/* broadcast */")
    assert [(c.active, c.waited_on) for c in communicator(first, "old").collectives] == [(True, False)]
    busy = communicator(first, "busy")
    assert busy.collective_count == 100
    assert [(c.sequence, c.active) for c in busy.collectives] == [(1, True), *((n, False) for n in range(37, 101))]


@each_mpi
def test_vector_sizes_and_sends_to_nobody(mpi):
    with state(mpi, 2, "vectors") as job:
        first, second = (communicator(jobs.look_directly(job.pids[rank])) for rank in (0, 1))
    assert [c.bytes for c in first.collectives] == [32, 12, 64, 32, 23, 16]
    assert [c.bytes for c in second.collectives] == [20, 32, 64, 40, 40, 16]
    assert [(sent.tag, sent.bytes) for sent in first.null_sends] == [(tag, 4 * tag) for tag in range(2, 10)]
    assert first.null_sends[0].site.line == jobs.line_of(STATES, "/* to nobody */")


@each_mpi
def test_counts_for_each_peer_and_wildcard_matches(mpi):
    source = "track_counts.c"
    with jobs.running(mpi, 3, [jobs.build(mpi, source)], track=True) as job:
        processes = [jobs.look_directly(job.pids[rank]) for rank in range(3)]
    rising, nothing = (4, 8, 12), (0, 0, 0)
    for rank, process in enumerate(processes):
        to, back = [3 * rank + peer for peer in range(3)], [3 * peer + rank for peer in range(3)]
        both = tuple(4 * (rank + peer) for peer in range(3))
        own, at_root = rising[rank], rising if rank == 1 else nothing
        expected = {
            "alltoallv": Counts(2, tuple(4 * n for n in to), tuple(4 * n for n in back)),
            "alltoallv in place": Counts(1, both, both),
            "alltoallw": Counts(1, (to[0], 2 * to[1], 4 * to[2]), tuple(n * 2**rank for n in back)),
            "allgatherv": Counts(1, (own,) * 3, rising),
            "allgatherv in place": Counts(1, (own,) * 3, rising),
            "gatherv": Counts(1, (0, own, 0), at_root),
            "scatterv in place": Counts(1, at_root, (0, own, 0)),
            "bridge": Counts(1, (0, 0), (4, 8)) if rank == 2 else Counts(1, (own,), (0,)),
            "refused": None,
        }
        assert {name: communicator(process, name).counts for name in expected} == expected
    blocking, probe, request = (jobs.line_of(source, f"/* {name} */") for name in ("blocking", "probe", "request"))
    matches = communicator(processes[0], "wildcards").wildcard_matches
    assert [(match.tag, match.world_peer, match.site.line) for match in matches] == [
        *((tag, 1 + tag % 2, blocking) for tag in range(2, 8)),
        (8, 1, probe),
        (11, 2, request),
    ]


@each_mpi
def test_failed_polls_are_not_progress(mpi):
    with state(mpi, 2, "polls") as job:
        before, prober = look(job, 0), look(job, 1)
        after = eventually(lambda: (p := look(job)).activities[0].polls > before.activities[0].polls and p)
    (activity,) = after.activities
    assert (activity.function, activity.polling) == ("MPI_Test", True)
    assert activity.site.line == jobs.line_of(STATES, "/* polling */")
    assert after.progress == before.progress > 0
    assert rows(communicator(after).receives, "tag", "waited_on") == [(1, False), (2, True)]
    assert rows(communicator(prober).receives, "peer", "tag", "probe", "waited_on") == [
        (0, 1, False, False),
        (0, 2, False, False),
        ("any", 3, True, True),
    ]


@each_mpi
def test_a_request_that_is_not_followed(mpi):
    with state(mpi, 1, "generalized") as job:
        assert look(job, within="MPI_Waitany").activities[0].untracked


@each_mpi
def test_windows_and_files(mpi):
    with state(mpi, 2, "windows") as job:
        waiter, leaver = look(job, 0, "MPI_Win_wait"), look(job, 1, "MPI_Win_free")
        merged = jobs.look(job.pids[1])
    assert members(waiter.activities[0].targets) == [1]
    for process in (leaver, merged):
        window, file = communicator(process, "window"), communicator(process, "file track_states.dat")
        assert (window.kind, file.kind, communicator(process).kind) == ("window", "file", "communicator")
        assert [(c.function, c.active) for c in window.collectives] == [
            ("MPI_Win_fence", False),
            ("MPI_Win_free", True),
        ]
        assert [c.function for c in file.collectives] == ["MPI_File_write_at_all"]
        assert members(window.group) == [1, 0] and window.context == communicator(waiter, "window").context
    # What the MPI does for them with its own calls is not the program's.
    assert len(leaver.communicators) == 5 and not leaver.incomplete
    assert [c.function for c in communicator(leaver).collectives] == ["MPI_Comm_split", "MPI_File_open"]


@each_mpi
def test_finalize_comes_after_its_callbacks(mpi):
    with state(mpi, 2, "finalize", flags=("-O2",)) as job:
        in_callback = look(job, 0, "MPI_Recv")
        past = eventually(lambda: (p := look(job, 1)).phase in ("finalizing", "finalized") and p)
    assert in_callback.phase == "running"
    assert rows(communicator(in_callback).receives, "tag", "waited_on") == [(5, True)]
    assert [c.function for c in communicator(in_callback).collectives] == ["MPI_Barrier"]
    assert [c.function for c in communicator(past).collectives] == ["MPI_Barrier", "MPI_Finalize"]


@each_mpi
def test_counters_outlive_finalize(mpi):
    with state(mpi, 1, "finalized") as job:
        process = look(job)
    assert (process.phase, process.activities, counts(communicator(process))) == ("finalized", (), [(0, 1, 1)])


@each_mpi
def test_a_rank_in_init_says_so(mpi):
    program = jobs.build(mpi, STATES)
    # The second process never calls MPI_Init, so the first cannot leave it.
    announce = ["sh", "-c", 'echo ready $0 $$; exec "$@"']
    first = [*mpi.launcher(1), *jobs.MPIQUEUES, "track", program, "polls", "0"]
    with jobs.started([*first, ":", "-n", "1", *announce, "1", "sleep", "600"], 2, mpi.env) as job:
        process = look(job, within="MPI_Init_thread")
    assert process.phase == "initializing" and "MPI_Init" in process.unknown["communicators"]


@each_mpi
def test_synchronous(mpi):
    with state(mpi, 2, "both_send", "--synchronous") as job:
        sends = communicator(look(job, within="MPI_Send")).sends
    assert rows(sends, "tag", "mode", "waited_on") == [(n, "synchronous", n == 3) for n in (1, 3, 2)]


@each_transport
def test_threads(mpi):
    with state(mpi, 1, "threads") as job:
        process = eventually(lambda: len((p := look(job)).activities) == 2 and p)
    world = communicator(process)
    assert process.thread_level == "multiple"
    assert {activity.thread for activity in process.activities} < {0, *(thread.id for thread in process.threads)}
    assert sorted(rows(world.receives, "tag", "waited_on")) == [(100, True), (101, True)] and world.sends == ()
    assert counts(world) == [(0, 12000, 12000)]
    assert world.traffic[0].sent_digest == world.traffic[0].received_digest == digest([0, 1, 2, 3] * 3000)


@each_mpi
def test_an_error_handler_that_never_returns(mpi):
    with state(mpi, 1, "escape") as job:
        process = look(job)
    risky = communicator(process, "risky")
    assert (process.activities, risky.sends, risky.traffic) == ((), (), None)
    assert rows(communicator(process).receives, "tag") == [(2,)]


def test_mpi4_calls():
    with state(MPICH, 2, "mpi4") as job:
        world = communicator(look(job, within="MPI_Recv_c"))
    assert [c.function for c in world.collectives] == ["MPI_Bcast", "MPI_Allreduce_init"]
    assert rows(world.receives, "tag", "bytes") == [(3, 4), (4, 2**33)]
    assert rows(world.sends, "tag", "request") == [(2, world.receives[0].request)]
    assert counts(world) == [(1, 2, 1)]


def test_calls_that_pass_the_tracker_by_are_admitted():
    hidden = ["sh", "-c", f"exec {jobs.build(MPICH, STATES)} mpi4"]
    with jobs.running(MPICH, 2, hidden, track=True) as job:
        process = look(job)
    assert "--mpicc" in process.incomplete["communicators"]
    assert communicator(process).traffic is None


@each_mpi
@pytest.mark.parametrize("place", ["preloaded", "linked in"])
def test_beside_another_tool(mpi, place):
    if place == "preloaded":
        tool = jobs.build(mpi, "track_tool.c", "-shared", "-fPIC")
        command = ["env", f"LD_PRELOAD={tool}", *jobs.MPIQUEUES, "track", jobs.build(mpi, STATES)]
    else:
        command = [*jobs.MPIQUEUES, "track", jobs.build(mpi, STATES, str(jobs.PROGRAMS / "track_tool.c"))]
    with jobs.running(mpi, 2, [*command, "operations"]) as job:
        assert counts(communicator(look(job, within="MPI_Waitall"))) == [(1, 2, 0)]
        assert "the tool saw tag 30" in job.output


def under_layer(mpi, place, *flags):
    library = jobs.build(mpi, LAYER, "-DLAYER", "-shared", "-fPIC", *flags)
    if place == "linked":
        return jobs.running(mpi, 2, [jobs.build(mpi, LAYER, library)], track=True)
    return jobs.running(mpi, 2, ["env", f"LD_PRELOAD={library}", *jobs.MPIQUEUES, "track", jobs.build(mpi, LAYER)])


def shown(job):
    result = jobs.run(*jobs.MPIQUEUES, "show", job.settle().launcher.pid, "--json")
    return codec.loads(result.stdout, "the report")


@each_mpi
@pytest.mark.parametrize(("place", "optimisation"), [("linked", "-O0"), ("preloaded", "-O2")])
def test_what_a_layer_passes_on_is_recorded_at_the_programs_line(mpi, place, optimisation):
    with under_layer(mpi, place, optimisation) as job:
        snapshot = shown(job)
        process = jobs.look_directly(job.pids[0], Options(source="tracker"))
    world, layers = communicator(process), communicator(process, "reversed")
    assert (world.receives, counts(world)) == ((), [])
    assert [c.function for c in world.collectives] == ["MPI_Comm_split", "MPI_Barrier"]
    assert rows(layers.receives, "peer", "world_peer", "tag", "waited_on") == [(0, 1, 103, True)]
    assert counts(layers) == [(0, 2, 2)]
    line = jobs.line_of(LAYER, "the sends")
    assert [(sent.tag, sent.site.line) for sent in layers.traffic[0].recent] == [(101, line), (102, line)]
    assert layers.receives[0].site.line == process.call.line == jobs.line_of(LAYER, "in vain")
    assert (snapshot.diagnosis.verdict, snapshot.diagnosis.stuck) == ("deadlock", (0, 1))


@pytest.mark.parametrize(("mpi", "way"), [(MPIS[0], "-DDLSYM"), (MPIS[-1], "-DSILENT")], ids=str)
def test_nothing_is_believed_under_a_layer_that_cannot_be_followed(mpi, way):
    with under_layer(mpi, "linked", way) as job:
        process = jobs.look_directly(job.pids[0], Options(source="tracker"))
    assert (process.communicators, process.activities, process.tracked) == (None, (), False)
    assert "dlsym" in process.unknown["communicators"]


@each_transport
def test_the_finished_send_of_an_exchange_is_not_pending(mpi):
    with jobs.running(mpi, 2, [jobs.build(mpi, "track_exchange.c")], track=True) as job:
        snapshot = shown(job)
    small, large = (communicator(process) for process in snapshot.processes)
    assert [send.tag for send in small.sends if send.outstanding] == []
    assert [send.tag for send in large.sends if send.outstanding] == [1]
    assert rows(small.receives, "tag", "state", "waited_on") == [(2, "pending", True)]
    assert snapshot.diagnosis.verdict == "deadlock"


@each_mpi
@pytest.mark.parametrize("calls", ["Tiq", "tItq", "iTq"])
def test_the_thread_level_is_the_highest_that_the_program_was_given(mpi, calls):
    with jobs.running(mpi, 1, [jobs.build(mpi, "track_levels.c"), calls], track=True) as job:
        process = jobs.look_directly(job.pids[0], Options(source="tracker"))
        assert process.thread_level == re.search(r"level (\w+)", job.output)[1]


def check_bindings(mpi, command, source):
    with jobs.running(mpi, 2, command, track=True) as job:
        process = look(job, within="MPI_Waitall")
    world = communicator(process)
    assert rows(world.receives, "tag", "bytes", "waited_on") == [(11, 48, True), (12, 40, True)]
    assert counts(world) == [(1, 4, 1)] and world.traffic[0].received_digest == digest([2])
    assert [(c.function, c.operation, c.bytes) for c in world.collectives] == [("MPI_Allreduce", "MPI_SUM", 24)]
    records = [*world.traffic[0].recent, *world.collectives, *world.receives, *process.activities]
    marks = ["first send", "second send"] * 2 + ["reduction", "first receive", "second receive", "the wait"]
    assert [record.site.line for record in records] == [jobs.line_of(source, mark) for mark in marks]


@each_mpi
@pytest.mark.parametrize("binding", ["HEADER", "MODULE", "F08"])
def test_fortran(mpi, binding):
    source = "track_bindings.F90"
    check_bindings(mpi, [jobs.build(mpi, source, f"-D{binding}", "-fallow-argument-mismatch")], source)


@each_mpi
def test_cxx(mpi):
    check_bindings(mpi, [jobs.build(mpi, "track_bindings.cc")], "track_bindings.cc")


def test_mpi4py():
    source = "track_bindings.py"
    check_bindings(jobs.Mpi("openmpi"), ["/usr/bin/python3", str(jobs.PROGRAMS / source)], source)


@pytest.mark.parametrize("python", PYTHONS)
def test_lines_of_python(python, tmp_path):
    command = ["--dump", tmp_path, python, jobs.PROGRAMS / "track_lines.py"]
    with jobs.running(jobs.Mpi("openmpi"), 1, command, track=True) as job:
        live = jobs.look_directly(job.settle().pids[0])
        expected = [Frame(*place) for place in json.loads(re.search(r"places (.*)", job.output)[1])]
        os.kill(job.pids[0], signal.SIGUSR2)
        (path,) = eventually(lambda: list(tmp_path.glob("*.mqdump")))
    (dumped,) = dumps.load([str(path)], [])
    for process in (live, dumped):
        sites = [collective.site for collective in communicator(process).collectives]
        assert sites[: len(expected)] == expected and set(sites[len(expected) :]) <= {expected[-1]}
    assert dumped.call.line == jobs.line_of("track_lines.py", "# the wait")


@each_transport
def test_results_are_unchanged(mpi, tmp_path):
    outcomes = []
    for name, tracker in (("plain", []), ("tracked", [*jobs.MPIQUEUES, "track"])):
        command = [*mpi.launcher(2), *tracker, jobs.build(mpi, "track_results.c"), tmp_path / name]
        result = jobs.run("nice", *command, env=mpi.env)
        assert result.returncode == 7, result.stdout + result.stderr
        outcomes.append([(tmp_path / f"{name}.{rank}").read_text().split("\n") for rank in range(2)])
    assert outcomes[0] == outcomes[1]


@each_transport
def test_errors_are_reported_as_without_the_tracker(mpi):
    outcomes = []
    for tracker in ([], [*jobs.MPIQUEUES, "track"]):
        result = jobs.run(*mpi.launcher(2), *tracker, jobs.build(mpi, "track_errors.c"), env=mpi.env)
        assert result.returncode == 0, result.stdout + result.stderr
        outcomes.append([line for line in result.stdout.split("\n") if "class" in line])
    if "mpich" in mpi.name and mpi.major >= 5:  # Given statuses, it leaves the requests after a failed one unfreed.
        outcomes = [[line.rpartition(" ")[0] for line in lines] for lines in outcomes]
    assert outcomes[0] == outcomes[1] and any("handled 1" in line for line in outcomes[0])


def check_random_rank(program, rank, process):
    for comm, local in program.comms_of(rank):
        found = communicator(process, comm.name)
        assert (found.rank, members(found.group)) == (local, comm.members)
        # Nothing is waited for, so every receive is still pending for all that the program knows.
        assert rows(found.receives, "peer", "world_peer", "tag", "bytes", "state") == [
            (r.source, "any" if r.source == "any" else comm.members[r.source], r.tag, r.size, "pending")
            for r in comm.receives[local]
        ]
        sent = [m for m in comm.messages if m.source == local]
        listed = Counter(rows(found.sends, "peer", "tag", "bytes"))
        assert not Counter((m.destination, m.tag, m.size) for m in sent if m.blocked) - listed
        assert not listed - Counter((m.destination, m.tag, m.size) for m in sent)
        assert {t.peer: (t.sent, t.sent_digest) for t in found.traffic} == {
            peer: (count, digest(m.tag for m in sent if m.destination == peer))
            for peer, count in Counter(m.destination for m in sent).items()
        }


def check_agreement(program, rank, tracked, inside):
    fields = ("request", "peer", "world_peer", "tag", "bytes", "count", "datatype", "buffer")
    for comm, _ in program.comms_of(rank):
        ours, theirs = communicator(tracked, comm.name), communicator(inside, comm.name)
        assert (ours.handle, ours.rank, members(ours.group)) == (theirs.handle, theirs.rank, members(theirs.group))
        assert set(rows(ours.receives, *fields)) == set(rows(theirs.receives, *fields))
        assert set(rows(ours.sends, *fields[:5], "mode")) == set(rows(theirs.sends, *fields[:5], "mode"))


@each_transport
@pytest.mark.parametrize("seed", range(3))
def test_random_programs(mpi, seed):
    program = random_programs.generate(seed)
    with jobs.scripted(mpi, program.size, program.script, track=True) as job:
        for rank in range(program.size):
            process = look(job, rank, "MPI_Recv")
            check_random_rank(program, rank, process)
            if mpi == OPENMPI:
                check_agreement(program, rank, process, jobs.look(job.pids[rank], "--source openmpi"))
