"""The reader of UCX, on real jobs under Open MPI."""

import json
import os
import signal

import pytest

import jobs
import random_programs
from jobs import UCX, communicator, rows

SHARED_MEMORY = {"UCX_TLS": "self,sm"}
TCP = {"UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "lo"}
NEW_PROTOCOLS = {"UCX_PROTO_ENABLE": "y"}
CONNECT = "0 ssend 0 1 1 1; 1 recv 0 0 1 1; 1 ssend 0 0 1 1; 0 recv 0 1 1 1; "
LARGE = 1 << 20
each_transport = pytest.mark.parametrize("env", [SHARED_MEMORY, TCP], ids=["shared-memory", "tcp"])


def settled(job, is_ready):
    """Every rank, read once after all have had time to take their messages in."""
    processes = [jobs.look_directly(pid) for _, pid in sorted(job.settle().pids.items())]
    assert is_ready(processes)
    return processes


def waits(process):
    return any(op.waited_on for _, _, op in process.operations())


def all_wait_and_nothing_is_in_flight(processes):
    return all(waits(each) and each.transit and not each.transit.unsent + each.transit.unread for each in processes)


def transport_to(process, peer):
    (found,) = [each for each in process.transports if each.world_peer == peer]
    return found


def assert_agrees_with_its_calls(program, process, processes):
    assert process.source == "ucx" and not process.incomplete
    for wanted, local in program.comms_of(process.world_rank):
        comm = communicator(process, wanted.name)
        assert not comm.unknown and not comm.incomplete
        receives = wanted.receives[local]
        assert rows([op for op in comm.receives if op.state == "pending"], "peer", "world_peer", "tag", "bytes") == [
            (r.source, "any" if r.source == "any" else wanted.members[r.source], r.tag, r.size)
            for r in receives
            if not r.message
        ]
        others = [op for op in comm.receives if op.state != "pending"]
        assert sorted(rows(others, "state", "bytes", "actual_peer", "actual_tag", "actual_bytes")) == sorted(
            ("complete", r.size, r.message.source, r.message.tag, r.message.size) for r in receives if r.message
        )
        for source in range(len(wanted.members)):
            assert rows([op for op in comm.unexpected if op.peer == source], "tag", "bytes") == [
                (m.tag, m.size) for m in wanted.messages if (m.source, m.destination, m.received) == (source, local, 0)
            ]
        sends = [op for op in comm.sends if op.outstanding]
        assert sorted(rows(sends, "peer", "tag", "bytes", "mode")) == sorted(
            (m.destination, m.tag, m.size, "synchronous" if m.synchronous else "standard")
            for m in wanted.messages
            if m.source == local and m.blocked
        )
        for send in sends:
            at_peer = communicator(processes[send.world_peer], wanted.name).unexpected
            twins = [op for op in at_peer if (op.peer, op.transfer) == (local, send.transfer)]
            assert rows(twins, "tag", "bytes", "protocol") == [(send.tag, send.bytes, send.protocol)]
    assert [op.tag for _, _, op in process.operations() if op.waited_on] == [random_programs.LAST_TAG]


def check_random_program(mpi, seed, env):
    program = random_programs.generate(seed)
    with jobs.scripted(mpi, program.size, program.script, env={**env, "UCX_RNDV_THRESH": "4096"}) as job:
        processes = settled(job, all_wait_and_nothing_is_in_flight)
    for process in processes:
        assert_agrees_with_its_calls(program, process, processes)


@pytest.mark.parametrize(
    ("seed", "env"), list(enumerate([SHARED_MEMORY, TCP, SHARED_MEMORY | NEW_PROTOCOLS, TCP | NEW_PROTOCOLS]))
)
def test_random_programs_agree_with_their_own_calls(seed, env):
    check_random_program(UCX, seed, env)


def test_only_the_requests_that_a_call_waits_for_are_marked():
    script = """0 irecv 0 1 1 1; 0 irecv 0 1 2 1; 0 recv_init 0 1 3 1; 0 start 2; 0 issend 0 1 4 1; 0 issend 0 1 5 1
        1 issend 0 0 6 1; * dup 1 0; 0 ibarrier 1; * ready; 0 waitall 1 2 4 5; 1 ssend 0 0 7 1"""
    with jobs.scripted(UCX, 2, script) as job:
        first, second = settled(job, all_wait_and_nothing_is_in_flight)
    assert sorted(op.collective or str(op.tag) for _, _, op in first.operations() if op.waited_on) == [
        "2",
        "3",
        "5",
        "non-blocking collective",
    ]
    assert [op.tag for _, _, op in second.operations() if op.waited_on] == [7]


@each_transport
def test_a_transfer_to_a_rank_that_computes_is_seen_at_both_ends(env):
    size = 64 * LARGE
    script = CONNECT + f"* ready; 1 probe 0 0 3; 1 irecv 0 0 3 {size}; 1 compute; 0 send 0 1 3 {size}"
    env = TCP if env is TCP else {"UCX_TLS": "self,posix"}  # With cma, the receiver would fetch it all at once.

    def is_ready(processes):
        return not processes[1].call and processes[1].transit.unread > 1

    with jobs.scripted(UCX, 2, script, env=env) as job:
        sender, receiver = settled(job, is_ready)
    assert rows(communicator(sender).sends, "peer", "bytes", "state") == [(1, size, "matched")]
    assert rows(communicator(receiver).receives, "state", "actual_peer", "actual_bytes") == [("matched", 0, size)]
    assert sender.transit.unsent and not sender.transit.unread
    if env is TCP:
        unsent, unread = transport_to(sender, 1).unsent_bytes, transport_to(receiver, 0).unread_bytes
        assert unread == receiver.transit.unread and abs(unsent + unread - size) < size / 10
    else:
        assert (transport_to(sender, 1).name, transport_to(sender, 1).queued) == ("posix", 1)


def test_a_first_send_waits_for_its_connection_and_a_matched_receive_for_its_data():
    script = CONNECT + f"* ready; 2 stop; 0 isend 0 1 3 {LARGE}; 0 compute; 1 recv 0 0 3 {LARGE}; 2 send 0 0 4 {LARGE}"

    with jobs.scripted(UCX, 3, script, env={"UCX_TLS": "self,posix"}) as job:
        jobs.eventually(lambda: jobs.state(job.pids[2]) == "T")
        settled(
            job,
            lambda ranks: not ranks[0].call and bool(communicator(ranks[1]).receives) and ranks[0].transit.unread > 0,
        )
        os.kill(job.pids[2], signal.SIGCONT)
        _, receiver, sender = settled(job, lambda ranks: waits(ranks[2]))
    assert rows(communicator(receiver).receives, "tag", "state", "actual_bytes") == [(3, "matched", LARGE)]
    assert rows(communicator(sender).sends, "peer", "tag", "state", "waited_on") == [(0, 4, "pending", True)]
    assert (transport_to(sender, 0).state, transport_to(sender, 0).queued) == ("connecting", 1)
    assert sender.transit.unsent


def test_a_small_send_over_tcp_is_unsent_until_its_connection_is_made():
    """Rank 1 makes no call after MPI_Init, in which it may or may not have answered."""
    script = "* ready; 0 isend 0 1 3 4; 0 recv 0 1 4 4; 1 compute"
    with jobs.scripted(UCX, 2, script, env=TCP) as job:
        sender, receiver = settled(job, lambda ranks: waits(ranks[0]))
    is_connecting = transport_to(sender, 1).state == "connecting"
    assert sender.transit.unsent if is_connecting else sender.transit.unsent or receiver.transit.unread


@each_transport
def test_progress_and_arrivals_change_while_a_job_runs(env):
    with jobs.running(UCX, 2, [jobs.build(UCX, "healthy.c"), "token", "0"], env=env) as job:
        read = jobs.direct_reader(job.pids[1])
        first = jobs.eventually(lambda: (process := read()).transit is not None and process)
        jobs.eventually(lambda: bool(transit := read().transit) and transit.arrivals > first.transit.arrivals + 100, 10)
        assert read().progress != first.progress


def test_a_receive_on_a_freed_communicator_is_not_passed_over():
    with jobs.scripted(UCX, 1, "* dup 1 0; * irecv 1 0 1 1; * free 1; * ready; * recv 0 0 2 1") as job:
        (process,) = settled(job, all_wait_and_nothing_is_in_flight)
    assert "freed" in process.incomplete["communicators"]


def test_gdb_shows_the_same_of_a_live_rank_and_of_its_core(tmp_path):
    script = CONNECT + f"1 isend 0 0 1 2; * irecv 0 -1 2 8; * ready; 0 send 0 1 3 {LARGE}; 1 recv 0 0 4 1"
    with jobs.scripted(UCX, 2, script, env={"UCX_TLS": "self,sysv"}) as job:
        direct, _ = settled(job, all_wait_and_nothing_is_in_flight)
        commands = ("info mpi-transports", "info mpi-transports --json", "info mpi-queues --payload 2")
        live = jobs.gdb(job.pids[0], *commands, f"gcore {tmp_path}/core").stdout
    assert "1      sysv       memory   connected  0\nNothing is waiting to leave" in live
    assert "eager, data {00 00}" in live
    (line,) = [line for line in live.split("\n") if line.startswith('{"schema"')]
    assert {"world_peer": 1, "name": "sysv", "device": "memory", "state": "connected", "queued": 0} in (
        json.loads(line)["processes"][0]["transports"]
    )
    core = jobs.look([jobs.build(UCX, "script.c"), str(tmp_path / "core")])
    assert (core.communicators, core.transports, core.transit) == (
        direct.communicators,
        direct.transports,
        direct.transit,
    )
