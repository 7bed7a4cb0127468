"""Messages on their way through MPICH 5's shared memory, as tests/recordings/record_mpich_shm.py left them."""

import struct
from dataclasses import replace

import pytest
from test_mpich_recordings import load, replay, write

from mpiqueues.diagnosis import diagnose
from mpiqueues.model import Change

# What three looks at a rank find while it spins in one call.
STANDING = Change(1.0, progressed=False, ran=True, same_call=True, seen_waiting=True, looks=3)
FIRST_TRANSPORT, INBOXES, POOL, FREE_LISTS, QUEUE_SIZE, NEXT_CELL = 32, 8, 24, 96, 192, 16


def replay_job(name, size):
    return [replay(load(f"5.0.2-{name}", rank)) for rank in range(size)]


def in_transit(processes):
    return [(process.transit.unsent, process.transit.unread) for process in processes]


def stuck(processes, change=STANDING):
    return diagnose([replace(process, change=change) for process in processes]).stuck


def with_nothing_in_transit(processes):
    return [replace(process, transit=replace(process.transit, unsent=0, unread=0)) for process in processes]


def word(saved, address):
    return struct.unpack("<Q", saved.read(address, 8))[0]


def transport(saved):
    return saved.symbols["MPIDI_POSIX_eager_iqueue_global"] + FIRST_TRANSPORT


@pytest.mark.parametrize("name", ["backlog", "backlog-vcis"])
def test_a_message_is_postponed_at_its_sender_or_lies_in_an_inbox(name):
    """The second job has two VCIs, two free lists for each rank, and a stripped library."""
    processes = replay_job(name, 3)
    assert in_transit(processes) == [(0, 0), (6, 0), (0, 1)]
    ways = [[(way.world_peer, way.name, way.queued) for way in process.transports] for process in processes]
    assert ways[0] == [(0, "mpich-shm", 0), (1, "mpich-shm", 0), (2, "mpich-shm", 0)]
    assert ways[1] == [(0, "mpich-shm", 0), (1, "mpich-shm", 0), (2, "mpich-shm", 6)]


def test_a_postponed_send_stands_against_a_proof():
    processes = replay_job("backlog", 3)
    assert (stuck(processes), stuck(with_nothing_in_transit(processes))) == ((), (0, 1))


def test_a_message_in_its_receivers_hands_is_seen_at_the_sender():
    processes = replay_job("in-hand", 2)
    assert in_transit(processes) == [(1, 0), (0, 0)]
    assert (stuck(processes), stuck(with_nothing_in_transit(processes))) == ((), (0, 1))


def test_a_message_that_mprobe_has_taken_is_still_unread():
    assert in_transit(replay_job("probed", 2)) == [(0, 0), (0, 1)]


def findings(processes):
    diagnosis = diagnose([replace(process, change=STANDING) for process in processes])
    return [(finding.kind, finding.ranks) for finding in diagnosis.findings]


def test_a_probed_message_does_not_hide_a_cycle():
    assert findings(replay_job("probed", 2)) == [("cycle", (0, 1))]


def test_a_rank_that_keeps_all_of_a_senders_cells_is_the_cause():
    """Rank 0 is given a message from rank 1 to wait for, which is postponed behind those to rank 2."""
    first, second, third = replay_job("backlog", 3)
    ways = tuple(replace(way, queued=1) if way.world_peer == 0 else way for way in second.transports)
    second = replace(second, transports=ways, transit=replace(second.transit, unsent=7))
    assert [kind for kind, _ in findings([first, second, third])] == ["straggler"]


@pytest.mark.parametrize("lacking", [{"same_call": False}, {"looks": 2}], ids=str)
def test_with_nothing_that_counts_arrivals_empty_inboxes_are_not_enough(lacking):
    processes = with_nothing_in_transit(replay_job("probed", 2))
    assert (stuck(processes), stuck(processes, replace(STANDING, **lacking))) == ((0, 1), ())


def test_a_sender_that_is_halfway_through_an_enqueue_is_seen_at_both_ends():
    """It has set the tail of rank 2's inbox, and not yet the head."""
    found = []
    for rank in (0, 2):
        saved = load("5.0.2-backlog", rank)
        write(saved, word(saved, transport(saved) + INBOXES) + 2 * QUEUE_SIZE, bytes(8))
        found.append(replay(saved))
    assert in_transit(found) == [(1, 0), (0, 1)]


def test_a_long_message_that_has_arrived_in_part_is_unread():
    saved, partly_received = load("5.0.2-backlog", 0), 16
    write(saved, word(saved, saved.symbols["MPIDI_POSIX_global"] + partly_received) + 8, b"\x10")
    assert in_transit([replay(saved)]) == [(0, 1)]


def first_free_cell(saved):
    """Of rank 0, with the link that names it."""
    pool, cells = word(saved, transport(saved) + POOL), 80
    link = word(saved, word(saved, pool + FREE_LISTS))
    return word(saved, pool + cells) + link - 1, link


def test_another_message_in_a_cell_changes_the_digest():
    saved, tag = load("5.0.2-backlog", 0), 52
    before = replay(saved).transit
    write(saved, first_free_cell(saved)[0] + tag, b"\x7f")
    after = replay(saved).transit
    assert after.digest != before.digest and replace(after, digest=before.digest) == before


@pytest.mark.parametrize("link", ["itself", 9, 1 << 40])
def test_a_broken_free_list_leaves_the_transit_unknown(link):
    saved = load("5.0.2-backlog", 0)
    cell, own_link = first_free_cell(saved)
    write(saved, cell + NEXT_CELL, struct.pack("<Q", own_link if link == "itself" else link))
    process = replay(saved)
    assert process.transit is None and process.transports is None and process.communicators


@pytest.mark.parametrize(("name", "rank"), [("backlog", 2), ("in-hand", 0)])
def test_missing_memory_never_passes_for_an_empty_transit(name, rank):
    saved = load(f"5.0.2-{name}", rank)
    whole, unknown = replay(saved).transit, 0
    for address in sorted(saved.blocks):
        block = saved.blocks.pop(address)
        transit = replay(saved).transit
        saved.blocks[address] = block
        assert transit in (whole, None), hex(address)
        unknown += transit is None
    assert unknown >= 64  # One for each cell, at least.
