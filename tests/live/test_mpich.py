"""The MPICH reader on live jobs. Debian's build is stripped, so everything is found by its shape."""

import dataclasses
import os
import signal
import types

import pytest

from mpiqueues import codec
from mpiqueues.base import paths
from mpiqueues.proof.transfers import complete_sends
from mpiqueues.readers import assemble, host
from mpiqueues.targets.direct import DirectTarget
from mpiqueues.targets.target import Rank

import jobs
import mpich_job
import random_programs
import testbed
from jobs import MPICH, communicator, eventually, rows

# The variable runs these tests on another install.
MPI = jobs.Mpi(os.environ.get("MPIQUEUES_TEST_MPICH", "mpich"))


def settled(job):
    """Each rank as it is once all have blocked."""
    return [jobs.look_directly(pid) for _, pid in sorted(job.settle().pids.items())]


@pytest.fixture(scope="module")
def hung():
    """Its ranks are stopped once they have settled, since MPICH spins without yielding."""
    with jobs.scripted(MPI, mpich_job.SIZE, mpich_job.SCRIPT) as job:
        processes = settled(job)
        for pid in job.pids.values():
            os.kill(pid, signal.SIGSTOP)
        yield job, processes


def test_queues_and_communicators_are_the_programs_own(hung):
    mpich_job.assert_truth(hung[1])


def test_gdb_and_a_core_give_the_same(hung, tmp_path):
    job, processes = hung
    for target in (job.pids[0], jobs.take_core(job.pids[0], tmp_path)):
        mpich_job.assert_truth([jobs.look(target), *processes[1:]])


def test_handles_are_those_that_the_program_holds(hung):
    job, processes = hung
    first, count = mpich_job.FIRST_REQUEST, 10
    commands = [rf'printf "%u\n", requests[{first + i}]' for i in range(count)]
    commands += [rf'printf "%u\n", comms[{i}]' for i in (1, 4)]
    commands += [f"print requests[{first + i}]" for i in (1, 8)] + ["print comms[2]", "info mpi-handle comm comms[1]"]
    *held, wildcard, persistent, mixed, backwards = jobs.gdb(job.pids[0], *commands).stdout.splitlines()

    by_handle = {op.request: op for _, _, op in complete_sends(processes)[0].operations() if op.request}
    assert [by_handle[int(handle)].tag for handle in held[:count]] == [6, 5, "any", 7, 8, 9, 10, 11, 12, 15]
    assert len({op.object for op in by_handle.values()} - {None}) == count
    assert [*map(int, held[count:])] == [communicator(processes[0], name).handle for name in ("reversed", "bridge")]
    assert "{receive from any source on MPI_COMM_WORLD, tag 5, 8 " in wildcard and "pending" in wildcard
    assert "{receive from rank 2 on mixed, tag 12, 20 x MPI_BYTE, pending, persistent" in persistent
    assert "= mixed (rank 1 of 3" in mixed and backwards.startswith("reversed (rank 2 of 3")


def test_the_version_is_found_with_no_symbol_for_it(hung):
    """As in a stripped build from 4.1, which no longer exports the strings that describe it."""
    job, processes = hung
    target = DirectTarget(Rank(job.pids[0], 0, None, None))

    def symbol(name):
        return None if name.startswith("MPII_Version") else target.symbol(name)

    memory = types.SimpleNamespace(read=target.read, symbol=symbol, layout=lambda name: None)
    found = assemble.process(host.walk(paths.provider("mpich"), memory, target.abi, host.Hosting()))
    assert found.mpi == processes[0].mpi
    assert (
        rows(communicator(found).receives, "peer", "world_peer", "tag", "bytes")
        == mpich_job.RECEIVES[0, "MPI_COMM_WORLD"]
    )


def test_doctor_says_that_the_queues_can_be_read(hung):
    result = jobs.run(*jobs.MPIQUEUES, "doctor", hung[0].pids[0])
    assert result.returncode == 0 and "source mpich: 7 communicators" in result.stdout


def test_every_kind_of_handle_is_printed_with_no_tracker():
    with jobs.running(MPI, 1, [jobs.build(MPI, "values.c")]) as job:
        process = settled(job)[0]
        text = jobs.gdb(job.pids[0], "frame function main", "info locals").stdout
    local = dict(line.split(" = ", 1) for line in text.splitlines() if " = " in line)
    assert (local["world"], local["solver"]) == ("MPI_COMM_WORLD (rank 0 of 1)", r"sol\x1bver (rank 0 of 1)")
    assert (local["freed"], local["triple"]) == ("<freed MPI_Comm>", "derived (24 bytes)")
    assert local["group"] == "group of 1: world rank 0" and "never set" in local["wild"]
    assert "send to rank 0 on MPI_COMM_WORLD, tag 4, 6 x MPI_DOUBLE, pending" in local["requests"]
    assert "tag 299, 1 x MPI_DOUBLE, pending" in local["many"]
    assert [op.tag for op in communicator(process, "sol\x1bver").receives] == [3, *range(100, 600)]


def true_queues(program, rank):
    for comm, local in program.comms_of(rank):
        receives = [(r.source, r.tag, r.size) for r in comm.receives[local] if not r.message]
        unexpected = [(m.source, m.tag, m.size) for m in comm.messages if m.destination == local and not m.received]
        waiting = [m for m in comm.messages if m.source == local and not m.received]
        sends = [(m.destination, m.tag, m.size) for m in waiting]
        blocked = [(m.destination, m.tag, m.size) for m in waiting if m.synchronous]
        yield comm.name, receives, unexpected, sends, blocked


def by_peer(triples):
    return sorted(triples, key=lambda triple: triple[0])


def assert_agree_with_their_calls(program, read):
    processes = complete_sends(read)
    for rank, process in enumerate(processes):
        assert not process.incomplete
        for name, receives, unexpected, sends, blocked in true_queues(program, rank):
            comm = communicator(process, name)
            assert not comm.incomplete
            first = 1 if comm.size == 1 else 0  # There, ch4 does not keep a wildcard source.
            posted = rows(comm.receives, "peer", "tag", "bytes")
            assert [receive[first:] for receive in posted] == [receive[first:] for receive in receives]
            assert by_peer(rows(comm.unexpected, "peer", "tag", "bytes")) == by_peer(unexpected)
            # Whether a standard send is buffered is the MPI's choice, but its message then says so.
            listed = rows(comm.sends, "peer", "tag", "bytes")
            assert all(blocked.count(send) <= listed.count(send) <= sends.count(send) for send in listed + blocked)
    operations = [(queue, op) for process in processes for _, queue, op in process.operations()]
    held = sum(queue == "unexpected" and op.transfer is not None for queue, op in operations)
    assert held <= sum(queue == "sends" and op.state == "pending" for queue, op in operations)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MPIQUEUES_TEST_SEEDS", "4"))))
def test_random_programs_match_mpis_rules(seed):
    program = random_programs.generate(seed)
    with jobs.scripted(MPI, program.size, program.script) as job:
        assert_agree_with_their_calls(program, settled(job))


def test_pools_are_followed_past_their_first_blocks():
    script = "".join(f"* dup {number} 0;" for number in range(1, 21)) + "* free 3; * free 17; * name 20 last;"
    script += "".join(f"0 irecv 20 1 {tag} 1;" for tag in range(5000))
    script += "0 cancel 7; 0 wait 7; 0 irecv 20 1 7 2; * ready; 0 waitall; 1 compute"
    with jobs.scripted(MPI, 2, script, env={"THREAD_MULTIPLE": "1"}) as job:
        process = settled(job)[0]
    assert (len(process.communicators), process.thread_level) == (20, "multiple")
    assert [op.tag for op in communicator(process, "last").receives] == [*range(7), *range(8, 5000), 7]


def test_a_wait_for_very_many_requests_is_proved():
    count = 70_000
    script = "".join(f"{rank} irecv 0 {1 - rank} 7 1;" * count for rank in (0, 1)) + "* ready; * waitall"
    with jobs.scripted(MPI, 2, script) as job:
        result = jobs.run(*jobs.MPIQUEUES, "show", "--json", job.settle().pids[0])
    snapshot = codec.loads(result.stdout, "show")
    assert (snapshot.diagnosis.verdict, snapshot.diagnosis.stuck) == ("deadlock", (0, 1))
    assert [len(process.call.arguments.requests) for process in snapshot.processes] == [count, count]


@pytest.mark.parametrize("holder", ["self", "world"])
def test_a_rank_is_not_finalizing_while_a_callback_may_still_send(holder):
    with jobs.running(MPI, 2, [jobs.build(MPI, "callbacks.c"), holder]) as job:
        process = jobs.look_directly(job.pids[0])
    assert (process.source, process.phase, process.hooks) == ("mpich", "running", False)


def test_a_generalized_request_may_run_the_programs_code():
    with jobs.running(MPI, 2, [jobs.build(MPI, "callbacks.c", "-DEXTENDED"), "request"]) as job:
        process = jobs.look_directly(job.pids[0])
    assert process.hooks and process.hidden_requests


def test_phases_and_progress_follow_the_program(tmp_path):
    program, other = jobs.script_command(MPICH, "1 ready; 1 recv 0 0 1 4; 1 recv 0 0 2 4; 1 finalize; 1 compute")
    command = [*MPICH.launcher(1), program, str(tmp_path / "gate"), ":", "-n", "1", program, other]
    with testbed.fifo(tmp_path / "gate") as tell:
        tell("0 ready")
        with jobs.started(command, 2, MPICH.env) as job:
            read = jobs.direct_reader(job.pids[1])
            before = settled(job)[1]
            assert before.phase == "running" and read().progress == before.progress
            assert dataclasses.astuple(before.transit)[:2] == (0, 0)

            tell("0 send 0 1 1 4")
            eventually(lambda: [op.tag for _, _, op in read().operations()] == [2])  # It is in its next call.
            assert read().progress != before.progress

            tell("0 send 0 1 2 4")
            eventually(lambda: read().phase != "running")
            assert read().phase == "finalizing"

            tell("0 finalize")
            eventually(lambda: read().call is None)
            after = read()
    assert (after.phase, after.communicators) == ("finalized", None)
    assert "MPI_Finalize has returned" in after.unknown["communicators"]


def test_before_mpi_init_there_are_no_queues():
    commands = ["break main", "run", "info mpi-queues"]
    result = jobs.gdb([jobs.build(MPI, "script.c")], *commands)
    assert result.returncode and "has not called MPI_Init yet" in result.stderr


def test_a_closed_mpi_is_refused(tmp_path):
    with jobs.scripted(MPICH, 1, "* ready; * recv 0 0 1 4", env=mpich_job.closed_mpi(tmp_path)) as job:
        process = settled(job)[0]
    assert (process.communicators, process.mpi, process.phase) == (None, None, None)
    assert "not recognised as the open MPICH" in process.unknown["communicators"]
