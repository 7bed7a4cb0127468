"""When the network is blamed and when it is not, and what a network card costs a proof."""

import os
import socket
import sys

import pytest
from network_faults import assert_blames_the_network

from mpiqueues.base import procfs
from mpiqueues.codec import replace
from mpiqueues.collect.sampler import Sampler
from mpiqueues.diagnosis import diagnose
from mpiqueues.model import Call, Evidence, Frame, NetworkSign, Process, Snapshot, Thread, Transit, Transport
from mpiqueues.targets import network

from simulation import receiving

RC = Transport(None, "rc_verbs", "mlx5_0:1", "connected", 0, unacknowledged=0, unconfirmed=3, hidden=True)
SHARED = Transport(None, "sysv", "memory", "connected", 0)
FAILED = Transport(None, None, "mlx5_0:1", "failed")
ERRORS = NetworkSign("errors", "mlx5_0:1", "local_ack_timeout_err")


def over_ucx(*ways_of_each):
    """A ring of receives, with a card open and a node for each rank. Each has its ways by peer."""
    size = len(ways_of_each)
    return [
        replace(
            process,
            host=f"node{process.world_rank}",
            communicators=(replace(process.communicators[0], traffic=None),),
            evidence=Evidence(shows_matching=True),
            transit=Transit(sum(way.unacknowledged or 0 for way in ways.values()), 0, 5, partial=True),
            transports=tuple(replace(way, world_peer=peer) for peer, way in ways.items()),
            change=replace(process.change, same_call=True),
        )
        for process, ways in zip(receiving(*[(rank + 1) % size for rank in range(size)]), ways_of_each)
    ]


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ({1: SHARED}, {0: SHARED}, "deadlock"),
        ({1: SHARED, None: RC}, {7: RC}, "deadlock"),
        ({}, {}, "deadlock"),
        ({1: RC}, {0: RC}, "waiting"),
        ({1: RC}, {}, "waiting"),
        ({None: RC}, {}, "waiting"),
    ],
)
def test_a_card_costs_a_proof_only_where_it_may_carry_the_message(first, second, verdict):
    diagnosis = diagnose(over_ucx(first, second))
    assert (diagnosis.verdict, [finding.kind for finding in diagnosis.findings]) == (verdict, ["cycle"])


def test_a_rank_that_uses_a_card_must_be_seen_to_stay_in_its_call():
    first, second = over_ucx({1: SHARED, 7: RC}, {0: SHARED})
    diagnosis = diagnose([replace(first, change=replace(first.change, same_call=False)), second])
    assert [doubt.kind for doubt in diagnosis.doubts] == ["may-have-returned"]


def test_a_wildcard_may_be_served_through_a_card():
    def verdict(second):
        first, second = over_ucx({1: SHARED}, second)
        world = first.communicators[0]
        receives = tuple(replace(op, peer="any", world_peer="any") for op in world.receives)
        return diagnose([replace(first, communicators=(replace(world, receives=receives),)), second]).verdict

    assert (verdict({0: SHARED}), verdict({0: RC})) == ("deadlock", "waiting")


def test_a_failed_connection_takes_away_even_a_proof_by_counters():
    first, second = (replace(process, host=f"node{process.world_rank}") for process in receiving(1, 0))
    first = replace(first, transports=(replace(FAILED, world_peer=1),))
    diagnosis = diagnose([first, replace(second, transports=(replace(RC, world_peer=0),))])
    assert_blames_the_network(diagnosis, "from rank 0 on node0 to rank 1 on node1 (rc_verbs, mlx5_0:1) has failed")
    assert (diagnosis.blame.side, diagnosis.blame.nodes) == ("system", ("node0", "node1"))


def test_a_connection_that_failed_because_its_peer_died_is_not_the_cause():
    first, _ = over_ucx({1: FAILED}, {})
    diagnosis = diagnose([replace(first, network_signs=(ERRORS,)), Process(1, condition="dead", world_size=2)])
    assert diagnosis.findings[0].kind == "peer-dead"
    assert "connection-failed" not in [finding.kind for finding in diagnosis.findings]


@pytest.mark.parametrize(("third", "nodes"), [({1: FAILED}, ("node1",)), ({1: RC}, ("node0", "node1"))])
def test_a_node_is_named_only_if_several_links_meet_there(third, nodes):
    diagnosis = diagnose(over_ucx({1: FAILED}, {0: RC}, third))
    assert diagnosis.blame.nodes == nodes
    assert ("all of the trouble is at port mlx5_0:1 of node1" in diagnosis.clues) == (len(nodes) == 1)


def test_errors_explain_a_hang_but_neither_a_proof_nor_a_wait_for_a_busy_rank():
    first, second = over_ucx({1: RC}, {0: RC})
    first = replace(first, network_signs=(ERRORS,))
    diagnosis = diagnose([first, second])
    assert_blames_the_network(diagnosis, "may be at fault: port mlx5_0:1 of node0", "local_ack_timeout_err")
    assert diagnosis.blame.side == "unknown"
    busy = replace(second, call=None, threads=(Thread(1),))
    assert [finding.kind for finding in diagnose([first, busy]).findings] == ["straggler"]
    proved = diagnose([replace(process, network_signs=(ERRORS,)) for process in receiving(1, 0)])
    assert (proved.verdict, [finding.kind for finding in proved.findings]) == ("deadlock", ["cycle"])


def test_sends_that_wait_for_a_rank_outside_mpi_are_not_the_networks_fault():
    first, second = over_ucx({1: replace(RC, queued=4, unacknowledged=64)}, {0: RC})
    assert_blames_the_network(diagnose([first, second]), "64 unacknowledged sends and 4 queued sends")
    busy = replace(second, call=None, threads=(Thread(1),))
    assert [finding.kind for finding in diagnose([first, busy]).findings] == ["straggler"]


def test_a_first_round_that_took_long_does_not_hide_a_lost_message():
    processes = over_ucx({1: replace(RC, unacknowledged=1)}, {0: RC})
    asleep = [replace(p, change=None, threads=(replace(p.threads[0], state="S"),)) for p in processes]
    _, analysis = Sampler(lambda: Snapshot(processes=tuple(asleep))).settle(0)
    assert analysis.findings[0].links


def test_only_the_ports_that_a_rank_uses_are_reported(tmp_path, monkeypatch):
    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")

    def set_ports(name, text):
        for port in (1, 2):
            write(f"infiniband/mlx5_0/ports/{port}/{name}", text)

    monkeypatch.setattr(network, "CLASSES", tmp_path)
    monkeypatch.setattr(network, "FRESH_SECONDS", -1)
    monkeypatch.setattr(network, "_queue_pairs", dict)
    monkeypatch.setattr(procfs, "open_files", lambda pid: ["/dev/infiniband/uverbs3"])
    write("infiniband_verbs/uverbs3/ibdev", "mlx5_0")
    set_ports("state", "4: ACTIVE")
    set_ports("hw_counters/local_ack_timeout_err", 70)
    set_ports("hw_counters/packet_seq_err", 9)
    watch, process = network.Network(), Process(call=Call("MPI_Recv"), threads=(Thread(1),), transports=(RC,))
    assert [watch.add_to(process, os.getpid()).network_signs for _ in range(2)] == [(), ()]
    set_ports("hw_counters/packet_seq_err", 500)  # As on any lossy RoCE network that carries traffic.
    assert watch.add_to(process, os.getpid()).network_signs == ()
    set_ports("hw_counters/local_ack_timeout_err", 71)
    set_ports("state", "1: DOWN")
    set_ports("phys_state", "2: Polling")
    down = NetworkSign("port-down", "mlx5_0:1", "DOWN, Polling")
    assert watch.add_to(process, os.getpid()).network_signs == (ERRORS, down)


def kinds(*processes):
    return [finding.kind for finding in diagnose(processes).findings]


def test_a_peer_that_was_not_seen_may_have_ended():
    first, _ = over_ucx({1: FAILED}, {})
    diagnosis = diagnose([first])
    assert (diagnosis.findings[0].kind, diagnosis.blame.side) == ("connection-failed", "unknown")


def test_a_queue_pair_in_error_may_have_been_closed_by_its_peer():
    first, second = over_ucx({1: RC}, {0: RC})
    first = replace(first, network_signs=(NetworkSign("queue-pair-failed", "mlx5_0:1"),))
    assert kinds(first, second) == ["network-errors"]
    assert "network-errors" not in kinds(first, replace(second, call=Call("MPI_Finalize"), phase="finalizing"))


def test_retransmissions_are_the_programs_own_where_a_lost_message_would_show():
    sign = NetworkSign("retransmitting", "eth0", "10.0.0.9")
    unproved = [replace(process, hooks=True, network_signs=(sign,)) for process in receiving(1, 0)]
    assert diagnose(unproved).verdict == "waiting" and kinds(*unproved) == ["cycle"]
    assert kinds(*(replace(process, network_signs=(sign,)) for process in over_ucx({1: RC}, {0: RC}))) == [
        "network-errors"
    ]


def test_what_lies_unread_from_a_third_rank_is_no_message_from_the_awaited_one():
    """Rank 2 computes, with a long message to rank 0 half sent. Rank 1 waits for it, and rank 0 for rank 1."""
    tcp = Transport(None, "tcp", "eth0", "connected", 0)
    first, second, third = over_ucx({1: tcp, 2: replace(tcp, unread_bytes=900)}, {0: tcp, 2: tcp}, {0: tcp})
    first = replace(first, transit=replace(first.transit, unread=900))
    third = replace(third, call=None, threads=(Thread(1),))
    assert kinds(replace(first, change=replace(first.change, seen_waiting=True)), second, third) == ["straggler"]
    assert kinds(replace(first, change=replace(first.change, seen_waiting=False)), second, third) == ["straggler"]


def test_a_rank_that_copies_data_is_not_waiting_for_the_network():
    first, second = over_ucx({1: replace(RC, queued=4)}, {0: RC})
    assert "has not arrived whole" in diagnose([first, second]).findings[0].message
    (thread,) = second.threads
    copy = Frame(function="__memmove_avx_unaligned_erms", module="libc.so.6")
    copying = replace(thread, call=second.call, frames=(copy, Frame(function="MPI_Waitall", module="libmpi.so.40")))
    second = replace(second, threads=(copying,), change=replace(second.change, seen_waiting=False))
    assert "transfer-stalled" not in kinds(first, second)


@pytest.mark.parametrize(
    ("own", "peer", "timeouts", "expected"),
    [
        ("10.0.0.1", "10.0.0.2:1024", 3, [NetworkSign("retransmitting", "eth0", "10.0.0.2")]),
        ("10.0.0.1", "192.0.2.7:443", 3, []),
        ("172.17.0.1", "172.17.0.2:1024", 0, [NetworkSign("port-down", "docker0", "down")]),
        ("172.17.0.1", "10.0.0.1:1024", 0, []),
    ],
)
def test_only_a_connection_that_could_lead_to_another_node_is_reported(
    own, peer, timeouts, expected, tmp_path, monkeypatch
):
    def spelled(address, port):
        return f"{int.from_bytes(socket.inet_aton(address), sys.byteorder):08X}:{int(port):04X}"

    ends = f"{spelled(own, 40000)} {spelled(*peer.split(':'))}"
    table = f"   0: {ends} 01 00000010:00000000 01:00000020 {timeouts:08X}  1000        0 77 2\n".encode()
    (tmp_path / "net/docker0").mkdir(parents=True)
    (tmp_path / "net/docker0/operstate").write_text("down\n")
    monkeypatch.setattr(network, "CLASSES", tmp_path)
    monkeypatch.setattr(network, "_answers", {})
    monkeypatch.setattr(network, "_interfaces", lambda: {"10.0.0.1": "eth0", "172.17.0.1": "docker0"})
    monkeypatch.setattr(procfs, "read", lambda name: table if name.endswith("tcp") else b"")
    monkeypatch.setattr(procfs, "open_files", lambda pid: ["socket:[77]"])
    watch, process = network.Network(), Process(call=Call("MPI_Recv"), threads=(Thread(1),))
    watch.add_to(process, os.getpid())
    assert list(watch.add_to(process, os.getpid()).network_signs) == expected
