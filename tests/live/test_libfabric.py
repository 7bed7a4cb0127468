"""Debian's Open MPI over its libfabric 1.17. Both are stripped."""

import contextlib
import ctypes
import os
import signal
import socket

import pytest

from mpiqueues import codec

import jobs
import libfabric_job
from jobs import LIBFABRIC, communicator, rows
from libfabric_job import LARGE

UNREAD = jobs.Mpi("openmpi", provider="net")  # Its queues are its own, like those of cxi and psm3.


def look_at_all(job):
    return [jobs.look_directly(pid) for _, pid in sorted(job.settle().pids.items())]


def show(job):
    result = jobs.run(*jobs.MPIQUEUES, "show", job.settle().launcher.pid, "--json")
    return codec.loads(result.stdout, "the report")


def test_the_queues_are_true():
    with jobs.scripted(LIBFABRIC, libfabric_job.SIZE, libfabric_job.SCRIPT) as job:
        processes = look_at_all(job)
    libfabric_job.assert_truth(processes, libfabric_job.ALL)
    assert {process.readers for process in processes} == {("cm", "openmpi")}
    assert rows(communicator(processes[2]).receives, "count", "datatype", "waited_on") == [(44, "MPI_BYTE", True)]


def test_requests_that_have_ended_or_are_alike_are_told_apart():
    script = f"""* barrier 0; 0 irecv 0 -1 -1 16; 0 irecv 0 1 2 8; 0 cancel 1; 1 send 0 0 1 12; * barrier 0
        0 issend 0 1 5 4; 0 issend 0 1 5 8; 0 bsend 0 1 6 {LARGE}; * ready; 0 recv 0 1 0 20; 1 compute"""
    with jobs.scripted(LIBFABRIC, 2, script) as job:
        world = communicator(look_at_all(job)[0])
    receives = rows(world.receives, "bytes", "state", "tag", "actual_world_peer", "actual_tag", "actual_bytes")
    assert sorted(receives) == [
        (8, "cancelled", None, None, None, None),
        (16, "complete", None, 1, 1, 12),
        (20, "pending", 0, None, None, None),
    ]
    # The first of two equal sends may have been matched though an equal message is still unexpected.
    sends = [(op.bytes, op.world_peer, op.tag, op.mode, op.transfer is not None) for op in world.sends]
    assert sorted(sends) == [
        (4, 1, 5, "synchronous", False),
        (8, 1, 5, "synchronous", True),
        (LARGE, 1, 6, "buffered", True),
    ]


@pytest.mark.parametrize("variables", [{}, {"OMPI_MCA_mtl_ofi_tag_mode": "ofi_tag_1"}], ids=["beside", "in-the-tag"])
def test_sends_that_lie_unmatched_are_a_deadlock_wherever_the_rank_travels(variables):
    script = f"""* barrier 0; 0 irecv 0 -1 4 4; 0 irecv 0 0 -1 8; 0 irecv 0 0 0 12
        * ready; 0 send 0 1 3 {LARGE}; 1 send 0 0 3 {LARGE}"""
    with jobs.scripted(LIBFABRIC, 2, script, env=variables) as job:
        report = show(job)
    assert (report.diagnosis.verdict, report.diagnosis.stuck) == ("deadlock", (0, 1))
    world = communicator(report.processes[0])
    assert rows(world.receives, "peer", "tag") == [("any", 4), (0, "any"), (0, 0)]
    assert (
        rows(world.sends, "peer", "tag", "bytes") == rows(world.unexpected, "peer", "tag", "bytes") == [(1, 3, LARGE)]
    )


def test_an_unread_provider_gives_what_open_mpi_keeps():
    script = """* barrier 0; 0 irecv 0 -1 5 8; 0 irecv 0 0 -1 12; 0 issend 0 1 7 16
        * ready; 0 recv 0 1 6 4; 1 ssend 0 0 8 4"""
    with jobs.scripted(UNREAD, 2, script) as job:
        report = show(job)
    first, second = map(communicator, report.processes)
    assert set(rows(first.receives, "peer", "tag", "bytes")) == {("any", 5, 8), (0, None, 12), (1, 6, 4)}
    assert rows(first.sends, "peer", "tag", "bytes") == [(None, 7, 16)] and "not read" in first.incomplete["sends"]
    assert second.sends is None and second.unexpected is None and "not read" in second.unknown["unexpected"]
    assert not report.processes[0].meaning.shows_matching
    assert (report.diagnosis.verdict, [finding.kind for finding in report.diagnosis.findings]) == ("waiting", ["cycle"])


def test_gdb_finds_the_call_of_a_rank_that_is_reading_the_clock():
    """rxm does so at every poll, in the kernel's own library."""
    with jobs.scripted(LIBFABRIC, 1, "* ready; * recv 0 0 1 4") as job:
        process = jobs.look(job.settle().pids[0], "", "tbreak __vdso_clock_gettime", "continue")
    assert process.call.function == "MPI_Recv" and rows(communicator(process).receives, "peer", "tag") == [(0, 1)]


def connections_of(pid, stack):
    """Copies of a rank's connected sockets, by their two ends."""
    pidfd_getfd, process, found = 438, os.pidfd_open(pid), {}
    stack.callback(os.close, process)
    for name in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/{name}").startswith("socket:"):
                descriptor = ctypes.CDLL(None).syscall(pidfd_getfd, process, int(name), 0)
                copy = stack.enter_context(socket.socket(fileno=descriptor))
                found[copy.getsockname(), copy.getpeername()] = copy
    return found


def test_a_connection_that_broke_is_shown_as_failed():
    with jobs.scripted(LIBFABRIC, 2, "* barrier 0; * ready; 0 recv 0 1 1 4; 1 recv 0 0 1 4") as job:
        with contextlib.ExitStack() as stack:
            ours, theirs = (connections_of(pid, stack) for pid in job.settle().pids.values())
            (link,) = [copy for (near, far), copy in ours.items() if near and (far, near) in theirs]
            files = {pid: len(os.listdir(f"/proc/{pid}/fd")) for pid in job.pids.values()}
            link.shutdown(socket.SHUT_RDWR)
        jobs.eventually(lambda: all(len(os.listdir(f"/proc/{pid}/fd")) < count for pid, count in files.items()))
        processes = look_at_all(job)
    ways = [[(way.world_peer, way.name, way.device, way.state) for way in each.transports] for each in processes]
    assert ways == [[(peer, "tcp;ofi_rxm", "lo", "failed")] for peer in (1, 0)]


def show_while_connecting(size, call):
    """The peer accepts a connection only while it is in MPI, and until then the send is in no queue."""
    with jobs.scripted(LIBFABRIC, size, f"* ready; 0 stop; 0 {call}; * compute") as job:
        # A peer that is slow to leave MPI_Init would accept it there.
        jobs.eventually(lambda: jobs.state(job.pids[0]) == "T")
        os.kill(job.pids[0], signal.SIGCONT)
        return show(job)


def test_a_send_that_waits_for_its_connection_names_its_peer():
    report = show_while_connecting(3, "send 0 1 3 4")
    sender = report.processes[0]
    assert [(way.world_peer, way.state) for way in sender.transports] == [(1, "connecting")]
    assert "a connection is being made" in communicator(sender).unknown["sends"]
    assert (report.diagnosis.verdict, report.diagnosis.culprits) == ("waiting", (1,))


@pytest.mark.parametrize("size", [2, 3], ids=["beside-a-receive", "alone"])
def test_a_collectives_send_that_waits_for_its_connection_is_listed(size):
    report = show_while_connecting(size, "allreduce 0")
    sender = report.processes[0]
    world = communicator(sender)
    assert len(world.receives) == (size == 2)  # Of three ranks, the first only hands its part to the second.
    assert [(op.world_peer, op.internal, op.collective) for op in world.sends] == [(1, True, "MPI_Allreduce")]
    assert not any(comm.unknown or comm.incomplete for comm in sender.communicators)
    assert report.diagnosis.verdict == "waiting"
