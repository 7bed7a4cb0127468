"""Recordings of tests/libfabric_job.py under each MPI and provider: whole, and damaged."""

import random
import struct

import pytest

from mpiqueues.collect.look import look
from mpiqueues.readers.host import Hosting
from mpiqueues.readers.options import Options
from mpiqueues.targets import recording

import jobs
import libfabric_job
from libfabric_job import ALL, ALL_LARGE, SYNCHRONOUS

# The provider, and the sends that wait on it. Debian has libfabric 1.17, and the others 2.6.
RECORDINGS = {
    "cm/4.1-debian-rxm": ("tcp;ofi_rxm", ALL),
    "cm/5.0-rxm": ("tcp;ofi_rxm", ALL_LARGE),
    "mpich/5.0.2-rxm": ("tcp;ofi_rxm", ALL_LARGE),
    "mpich/5.0.2-shm": ("shm", ALL),
    "mpich/5.0.2-tcp": ("tcp", SYNCHRONOUS),
}


def load(name, rank):
    return recording.load(str(jobs.ROOT / "tests" / "recordings" / f"{name}.{rank}.mqrec"))


def replay(saved):
    return look(
        saved, Options("cm" if "ompi_pml_cm" in saved.symbols else "mpich", hosting=Hosting(isolate_ours=False))
    )


def word(saved, address):
    return struct.unpack_from("<Q", saved.blocks[address - address % saved.block], address % saved.block)[0]


def write(saved, address, value):
    block = bytearray(saved.blocks[address - address % saved.block])
    struct.pack_into("<Q", block, address % saved.block, value)
    saved.blocks[address - address % saved.block] = bytes(block)


@pytest.mark.parametrize("name", RECORDINGS)
def test_each_provider_gives_the_true_queues(name):
    provider, waiting = RECORDINGS[name]
    processes = [replay(load(name, rank)) for rank in range(libfabric_job.SIZE)]
    libfabric_job.assert_truth(processes, waiting)
    if provider == "shm":
        assert {(process.transit.unsent, process.transit.unread) for process in processes[1:]} == {(0, 0)}
    else:
        assert all(process.transit is None for process in processes)
        ways = [(way.world_peer, way.name, way.device, way.state, way.queued) for way in processes[0].transports]
        assert sorted(ways) == [(peer, provider, "lo", "connected", 0) for peer in (1, 2)]


def outstanding(process):
    """Each of the program's operations that is listed as under way, with all that is said of its envelope."""
    found = ((comm.name, queue, op) for comm, queue, op in process.operations() if op.outstanding and not op.internal)
    return [(name, queue, op.world_peer, op.tag, op.bytes) for name, queue, op in found]


@pytest.mark.parametrize("name", ["cm/4.1-debian-rxm", "mpich/5.0.2-rxm", "mpich/5.0.2-shm", "mpich/5.0.2-tcp"])
def test_missing_memory_never_passes_for_a_shorter_queue_or_another_message(name):
    saved = load(name, 1)
    truth = outstanding(replay(saved))
    for address in random.Random(1).sample(sorted(saved.blocks), 100):
        block = saved.blocks.pop(address)
        process = replay(saved)
        saved.blocks[address] = block
        found = outstanding(process)
        has_gap = any(
            each.incomplete or set(each.unknown) - {"transit"} for each in (process, *(process.communicators or ()))
        )
        assert has_gap or len(found) == len(truth), hex(address)
        for _, *said in found:
            assert any(all(a in (None, b) for a, b in zip(said, row[1:])) for row in truth), hex(address)


def test_a_slot_that_has_not_been_handled_is_in_flight():
    """The ring's last slot gets the number that it has from when it is filled until the receiver is done with it."""
    region_in_endpoint, ring_in_region, slot_count, first_slot, slot_size = 408, 128, 1024, 192, 384
    saved = load("mpich/5.0.2-shm", 2)
    endpoint = word(saved, saved.symbols["MPII_Version_string"] + saved.found["mpich"]["ofi-endpoint"])
    region = word(saved, endpoint + region_in_endpoint)
    ring = region + word(saved, region + ring_in_region)
    taken = word(saved, ring)
    write(saved, ring + first_slot + (taken - 1) % slot_count * slot_size, taken)
    assert replay(saved).transit.unread == 1


def test_a_buffer_that_only_a_put_has_used_does_not_hide_the_sends_after_it():
    """A pool is read up to its first unused buffer. One of two large sends is made into a put that has ended."""
    pool_in_endpoint, header_size, state, context, packet, one_sided = 12952, 32, 32, 48, 400, 2
    saved = load("mpich/5.0.2-rxm", 0)
    large = [op for _, queue, op in replay(saved).operations() if queue == "sends" and op.protocol == "rendezvous"]
    first, second = sorted(large, key=lambda send: send.transfer)
    endpoint = word(saved, saved.symbols["MPII_Version_string"] + saved.found["mpich"]["ofi-endpoint"])
    pool = word(saved, endpoint + pool_in_endpoint)
    stride, first_region = word(saved, pool + 16), word(saved, word(saved, pool + 32))
    buffer = word(saved, first_region + 40) + (first.transfer - 1) * stride
    for offset in (context, packet, packet + 32, packet + 40):
        write(saved, buffer + offset, 0)
    write(saved, buffer + state, one_sided)
    write(saved, buffer - header_size, word(saved, pool))  # It goes to the head of the free list.
    write(saved, pool, buffer - header_size)
    assert second.transfer in [op.transfer for _, queue, op in replay(saved).operations() if queue == "sends"]


def test_another_mtl_is_refused():
    saved = load("cm/5.0-rxm", 0)
    write(saved, saved.symbols["ompi_mtl"], 0x1000)
    process = replay(saved)
    assert process.communicators is None and "such as psm2" in process.unknown["communicators"]
