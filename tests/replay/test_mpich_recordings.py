"""Recordings of tests/mpich_job.py on each version of MPICH: whole, and damaged."""

import random
import struct

import pytest

from mpiqueues import codec
from mpiqueues.collect.look import look
from mpiqueues.proof.transfers import complete_sends
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.targets import recording

import jobs
import mpich_job
from jobs import communicator, rows

FOLDER = jobs.ROOT / "tests" / "recordings" / "mpich"
# Those named "ucx" or "ofi" have ranks 0 and 2 on one node and rank 1 on another.
BUILDS = {
    "3.4.3-ch3": "MPICH 3.4.3",
    "4.0.2-aarch64": "MPICH 4.0.2",
    "4.0.2-debian": "MPICH 4.0.2",
    "4.0.3-ch3": "MPICH 4.0.3",
    "4.1.2": "MPICH 4.1.2",
    "4.2.3-ucx": "MPICH 4.2.3",
    "4.3.2-ucx": "MPICH 4.3.2",
    "5.0.2": "MPICH 5.0.2",
    "5.0.2-ucx": "MPICH 5.0.2",
    "mvapich-4.1": "MVAPICH 4.1",
}


def load(name, rank):
    return recording.load(str(FOLDER / f"{name}.{rank}.mqrec"))


def replay(saved):
    return look(saved, Options("mpich", hosting=Hosting(isolate_ours=False)))


def replay_job(name):
    return [replay(load(name, rank)) for rank in range(mpich_job.SIZE)]


def write(saved, address, data):
    for at, byte in enumerate(data, address):
        block = bytearray(saved.blocks[at - at % saved.block])
        block[at % saved.block] = byte
        saved.blocks[at - at % saved.block] = bytes(block)


@pytest.mark.parametrize("name", BUILDS)
def test_each_version_gives_the_true_queues(name):
    processes = replay_job(name)
    mpich_job.assert_truth(processes)
    assert {process.mpi for process in processes} == {BUILDS[name]}
    # Only there does everything go through UCX, whose counters are read.
    assert {process.transit is not None for process in processes} == {name in ("4.0.2-debian", "4.0.2-aarch64")}


def test_ranks_of_one_node_are_not_said_to_use_ucx():
    transports = replay(load("4.3.2-ucx", 0)).transports
    assert {transport.name for transport in transports if transport.world_peer == 2} == {"mpich-shm"}
    assert "mpich-shm" not in {transport.name for transport in transports if transport.world_peer == 1}


def test_a_send_stays_unknown_until_its_own_message_is_seen():
    def send(processes):
        return rows(communicator(complete_sends(processes)[0], "reversed").sends, "state", "world_peer", "tag")

    def with_messages(process, change):
        communicators = [codec.replace(comm, unexpected=change(comm.unexpected)) for comm in process.communicators]
        return codec.replace(process, communicators=tuple(communicators))

    sender, other, receiver = replay_job("5.0.2")
    unknown = [(None, None, None)]
    assert send([sender, other, receiver]) == [("pending", 2, 8)]
    assert send([sender, other]) == unknown
    assert send([sender, other, codec.replace(receiver, job="another")]) == unknown
    # Without address randomisation, another rank's request can have the same address.
    from_other = with_messages(receiver, lambda queue: tuple(codec.replace(op, world_peer=1) for op in queue))
    assert send([sender, other, from_other]) == unknown
    assert send([sender, other, with_messages(receiver, lambda queue: (*queue, *queue))]) == unknown


@pytest.mark.parametrize("link", ["itself", 0xDEAD0000])
def test_a_broken_queue_says_so(link):
    next_in_5_0 = 152
    saved = load("5.0.2", 0)
    request = communicator(replay(saved)).receives[1].object
    write(saved, request + next_in_5_0, struct.pack("<Q", request if link == "itself" else link))
    world = communicator(replay(saved))
    assert len(world.receives) == 4 and "not as expected" in world.incomplete["receives"]


@pytest.mark.parametrize(
    ("symbol", "text", "message"),
    [
        ("MPII_Version_string", b"3.4a2\0", "is not a version"),
        ("MPII_Version_string", b"5.1.0\0", "is not a version"),
        ("MPII_Version_device", b"psp\0", "not recognised as the open MPICH"),
    ],
)
def test_other_builds_are_refused(symbol, text, message):
    saved = load("5.0.2", 0)
    write(saved, saved.symbols[symbol], text)
    process = replay(saved)
    assert process.communicators is None and process.phase is None and message in process.unknown["communicators"]


def own_operations(process):
    return sum(not op.internal for _, _, op in process.operations())


@pytest.mark.parametrize("name", ["3.4.3-ch3", "4.0.2-debian", "5.0.2"])
def test_missing_memory_never_passes_for_a_shorter_queue(name):
    saved = load(name, 0)
    whole = own_operations(replay(saved))
    for address in random.Random(1).sample(sorted(saved.blocks), min(len(saved.blocks), 120)):
        block = saved.blocks.pop(address)
        process = replay(saved)
        saved.blocks[address] = block
        admits = process.unknown or process.incomplete
        admits = admits or any(comm.unknown or comm.incomplete for comm in process.communicators)
        assert admits or own_operations(process) == whole, hex(address)
        assert process.phase in ("running", None), hex(address)


@pytest.mark.parametrize("name", ["4.2.3-ofi", "5.0.2-ofi"])
def test_libfabrics_tcp_provider_gives_receives_and_saved_messages(name):
    processes = replay_job(name)
    mpich_job.assert_communicators(processes)
    assert mpich_job.queues_of(processes, "receives") == mpich_job.RECEIVES
    assert mpich_job.queues_of(processes, "unexpected") == mpich_job.UNEXPECTED
    for comm in (comm for process in processes for comm in process.communicators):
        assert "libfabric may hold" in {**comm.unknown, **comm.incomplete}["unexpected"]


def test_a_receive_whose_entry_is_not_found_has_no_envelope():
    saved = load("5.0.2-ofi", 0)
    (receive,) = communicator(replay(saved), "reversed").receives
    pointers = [struct.pack("<Q", receive.object + offset) for offset in range(8, 1024, 8)]
    for start, block in saved.blocks.items():
        words = (block[at : at + 8] for at in range(0, len(block), 8))
        is_elsewhere = abs(start - receive.object) > 1 << 16
        saved.blocks[start] = b"".join(bytes(8) if is_elsewhere and word in pointers else word for word in words)
    process = replay(saved)
    assert rows(communicator(process, "reversed").receives, "peer", "tag", "state") == [(None, None, None)]
    assert any("not found in the provider's queues" in note for note in process.notes)


def test_a_message_that_mprobe_has_taken_from_libfabric_is_not_unexpected():
    """Of two ranks: 1 isend 0 0 5 4; 1 isend 0 0 6 8; * barrier 0; 0 mprobe 0 1 5; 0 recv 0 1 9 4"""
    world = communicator(replay(load("4.2.3-ofi-mprobe", 0)))
    assert rows(world.unexpected, "peer", "tag") == [(1, 6)]


@pytest.mark.parametrize(("entry_size", "source"), [(4104, 6), (16392, 1)])
def test_a_large_table_of_addresses_is_not_read_at_every_other_entry(entry_size, source):
    """The first size is that of a build with libfabric alone, and the second of none. Twice each is a known size.

    Where the table gives no rank, the source is that of the call's arguments.
    """
    size, table, table_size, first_entry = 64, 0x10000000, 4, 8
    size_in_process, sizes_in_world = 16, (68, 88, 1632)
    saved = load("4.2.3-ofi-mprobe", 0)
    write(saved, saved.symbols["MPIR_Process"] + size_in_process, struct.pack("<i", size))
    for offset in sizes_in_world:
        write(saved, saved.symbols["MPIR_Comm_builtin"] + offset, struct.pack("<i", size))
    saved.blocks |= dict.fromkeys(range(table, table + 2 * size * entry_size, saved.block), bytes(saved.block))
    write(saved, saved.symbols["MPII_Version_string"] + saved.found["mpich"]["ofi-addresses"], struct.pack("<Q", table))
    write(saved, table + table_size, struct.pack("<i", size))
    addresses = list(range(size))
    addresses[1], addresses[6] = 6, 1  # The receive is from address 1.
    for rank, address in enumerate(addresses):
        write(saved, table + first_entry + rank * entry_size, struct.pack("<Q", address))
    assert rows(communicator(replay(saved)).receives, "world_peer", "tag") == [(source, 9)]
