"""Ranks that come folded from their nodes give exactly the report that they give one by one."""

import base64
import json
import random
import zlib
from collections import Counter

import large_jobs
import pytest

from mpiqueues import codec
from mpiqueues.codec import replace
from mpiqueues.collect.cluster import packing, protocol
from mpiqueues.diagnosis import report_on
from mpiqueues.errors import Error
from mpiqueues.explain.analysis import analyse
from mpiqueues.model import (
    Activity,
    Arguments,
    Call,
    Collective,
    Communicator,
    Counts,
    Envelope,
    Evidence,
    Lock,
    Operation,
    Partner,
    Process,
    Signals,
    Snapshot,
    Thread,
    Traffic,
    Transit,
    Transport,
)
from mpiqueues.proof import digests, folding
from mpiqueues.proof.folding import patterns
from mpiqueues.proof.job import Job
from mpiqueues.proof.series import Series
from mpiqueues.report.style import PLAIN
from mpiqueues.report.views import html, report, waitgraph

import jobs
import simulation


def packed(processes, only_fingerprints=False):
    return protocol.pack({}, packing.entries(processes, only_fingerprints))


def over_the_wire(processes, only_fingerprints=False):
    unpacker, by_host = packing.Unpacker(), {}
    for process in processes:
        by_host.setdefault(process.host, []).append(process)
    replies = [protocol.unpack(packed(here, only_fingerprints), unpacker) for here in by_host.values()]
    ranks = folding.joined([each.ranks for each in replies])
    return folding.Fingerprints(ranks) if only_fingerprints else folding.Folded(ranks)


def compared(*looks):
    series = Series()
    for number, processes in enumerate(looks):
        snapshot = series.add(Snapshot(processes=processes), 2 * number, 2 * number + 1)
    return snapshot


def views(snapshot):
    return codec.dumps(snapshot), list(report.render(snapshot, PLAIN)), html.page(snapshot), waitgraph.dot(snapshot)


def both_ways(first, second, outcome):
    """Returns the diagnosis, and how many blocked ranks shared a cohort with an earlier one."""
    plain = report_on(compared(tuple(first), tuple(second)))
    folded = compared(over_the_wire(first, only_fingerprints=True), over_the_wire(second))
    analysis = analyse(folded.processes)
    assert outcome(report_on(folded, analysis)) == outcome(plain)
    return plain.diagnosis, len(analysis.blocked) - len({each.cohort for each in analysis.blocked.values()})


@pytest.mark.parametrize("source", ["openmpi", "tracker"])
def test_random_jobs_of_nearly_alike_ranks(source):
    tally = Counter()
    for seed in range(60):
        diagnosis, shared = both_ways(*simulation.repeated(seed, source), lambda snapshot: snapshot.diagnosis)
        tally.update([diagnosis.verdict, *(finding.kind for finding in diagnosis.findings)])
        tally["shared"] += shared
    assert tally["shared"] > 100 and min(tally["deadlock"], tally["waiting"], tally["cycle"]) > 5, tally


def waiter(rank, size, /, function="MPI_Waitall", source="openmpi", **facts):
    world = Communicator("world", rank, size, (), (), (), context="0", group=((0, size - 1, 1),), traffic=())
    call = Call(function)
    return Process(
        rank, 100 + rank, "node", source, call, (replace(world, **facts),), world_size=size, thread_level="single",
        threads=(Thread(100 + rank, call=call, state="S"),),
    )  # fmt: skip


def pending(peer, waited_on=True, **details):
    return (Operation(peer, peer, 7, 4, "pending", waited_on=waited_on, **details),)


def unanswered(**sent):
    """Ranks 0 and 1 wait for ranks 2 and 3, which wait for themselves. Rank 3's counters differ from its peer's."""
    counted = [Traffic(0, 5, 0, 9, 0), replace(Traffic(1, 5, 0, 9, 0), **sent)]
    taken = [
        waiter(r, 4, source="tracker", receives=pending(r + 2), traffic=(Traffic(r + 2, 0, 5, 0, 9),)) for r in (0, 1)
    ]
    return taken + [waiter(r, 4, source="tracker", receives=pending(r), traffic=(counted[r - 2],)) for r in (2, 3)]


def one_of_two_sends_has_arrived():
    senders = [waiter(rank, 3, sends=pending(2, sequence=1)) for rank in (0, 1)]
    return [
        *senders,
        waiter(2, 3, receives=pending(2), unexpected=pending(0, False, sequence=1, protocol="rendezvous")),
    ]


def one_of_two_receivers_has_taken_more():
    sent, envelopes = Traffic(0, 2, 0), (Envelope(7),)
    senders = [
        waiter(
            r,
            4,
            source="tracker",
            sends=pending(r + 2, sequence=2),
            traffic=(replace(sent, peer=r + 2, sent_digest=2 * digests.mix(7) % 2**64, recent=envelopes * 2),),
        )
        for r in (0, 1)
    ]
    taken = [Traffic(0, 0, 1, 0, digests.mix(7)), Traffic(1, 0, 2, 0, digests.mix(7))]
    return senders + [waiter(r, 4, source="tracker", receives=pending(r), traffic=(taken[r - 2],)) for r in (2, 3)]


def barriers_of_two_groups():
    def in_barrier(rank):
        step = Operation(rank // 2, rank, -16, 0, "pending", internal=True, waited_on=True)
        return waiter(rank, 6, "MPI_Barrier", group=((rank % 2, rank % 2 + 4, 2),), rank=rank // 2, receives=(step,))

    return list(map(in_barrier, range(4)))


def a_root_that_one_rank_also_names():
    calls = {
        "collective_count": 1,
        "collectives": (Collective("MPI_Bcast", 1, 2, bytes=4, active=True, waited_on=True),),
    }
    inside = [waiter(r, 4, "MPI_Bcast", unexpected=pending(r + 2, False), **calls) for r in (0, 1)]
    return [*inside, waiter(2, 4, receives=pending(2), collective_count=0), waiter(3, 4, collective_count=0)]


def over_transports(unsent, ways=()):
    """Ranks 0 and 1 wait for ranks 2 and 3, which wait for themselves and have `ways`. Nothing counts messages."""
    facts = {"evidence": Evidence(shows_matching=True), "transit": Transit(unsent, 0, 1)}
    return [replace(waiter(r, 4, receives=pending(r % 2 + 2)), transports=ways * (r >= 2), **facts) for r in range(4)]


def test_ranks_of_which_only_ones_peer_has_moved():
    second = over_transports(0)
    first = [*second[:3], replace(second[3], transit=Transit(0, 0, 2))]
    diagnosis, _ = both_ways(first, second, lambda snapshot: snapshot.diagnosis)
    assert diagnosis.stuck == (0, 2)


def test_ranks_that_each_wait_for_an_unseen_peer_in_another_place():
    """Rank 0 misses its last peer and rank 1 its first. A message is under way between each and its other peers."""

    def receiving(rank, *traffic):
        process = waiter(rank, 8, receives=sum((pending(each.peer) for each in traffic), ()), traffic=traffic)
        (busy,) = process.communicators
        return replace(process, communicators=(replace(busy, context="1", receives=(), traffic=()), busy))

    processes = [
        receiving(0, *(Traffic(peer, 5, 5) for peer in (2, 3, 4))),
        receiving(1, *(Traffic(peer, 5, 5) for peer in (5, 6, 7))),
        *(receiving(rank, Traffic(0, 5, 4)) for rank in (2, 3)),
        *(receiving(rank, Traffic(1, 6, 5)) for rank in (6, 7)),
    ]
    folded = compared(over_the_wire(processes), over_the_wire(processes))
    assert report_on(folded).diagnosis.verdict != "deadlock"
    both_ways(processes, processes, lambda snapshot: snapshot.diagnosis)


@pytest.mark.parametrize(
    "processes",
    [
        unanswered(sent=6),
        unanswered(sent_digest=10),
        one_of_two_sends_has_arrived(),
        one_of_two_receivers_has_taken_more(),
        barriers_of_two_groups(),
        a_root_that_one_rank_also_names(),
        over_transports(1, (Transport(0, queued=1),)),
        [waiter(r, 3, receives=pending("any"), traffic=(Traffic(1, 1, 0),) * (r == 2)) for r in range(3)],
    ],
)
def test_ranks_with_one_pattern_that_the_rules_tell_apart(processes):
    assert len(set(over_the_wire(processes[:2]).patterns)) == 1
    both_ways(processes, processes, lambda snapshot: snapshot.diagnosis)


def test_a_rule_cannot_compute_with_a_number_that_differs_among_the_ranks_of_a_record():
    job = Job(over_the_wire([waiter(r, 3, traffic=(Traffic(2, 5 + r, 1),)) for r in (0, 1)]))
    assert job.records[0] is job.records[1]
    (comm,) = job.records[0].communicators
    for read in (lambda: comm.traffic[0].sent > 5, lambda: comm.traffic[0].sent == 5, lambda: comm.rank + 1):
        with pytest.raises(TypeError):
            read()


def test_a_ring_of_ranks_that_each_flush_under_the_next_ones_lock():
    def flushing(rank):
        following = (rank + 1) % 6
        locks = (Partner(rank, Lock(True, acquired=True)), Partner(following, Lock(True, accessed=True)))
        process = waiter(rank, 6, "MPI_Win_flush", "tracker", kind="window", handle=500 + rank, partners=locks)
        activity = Activity("MPI_Win_flush", 100 + rank, target=following, window=500 + rank)
        return replace(process, tracked=True, signals=Signals(), activities=(activity,))

    processes = list(map(flushing, range(6)))
    diagnosis, shared = both_ways(processes, processes, views)
    assert (len(diagnosis.stuck), shared) == (6, 5)


@pytest.mark.parametrize("ranks_on_a_node", [6, 1])
def test_a_ring_of_sends_that_only_their_messages_describe(ranks_on_a_node):
    """As MPICH shows them. Rank 0's message is another than the one that rank 5 is sending."""

    def sending(rank):
        before = (rank - 1) % 6
        send = Operation(waited_on=True, transfer=9000 + rank)
        message = pending(before, False, transfer=9000 + before + (rank == 0))
        process = waiter(rank, 6, "MPI_Wait", "mpich", sends=(send,), unexpected=message, traffic=None)
        facts = {"evidence": Evidence(shows_matching=True), "transit": Transit(0, 0, 1), "signals": Signals()}
        return replace(process, host=f"node{rank // ranks_on_a_node}", **facts)

    processes = list(map(sending, range(6)))
    diagnosis, shared = both_ways(processes, processes, views)
    known = [(wait.ranks, wait.peers) for wait in diagnosis.waits if "to receive tag 7" in wait.what]
    assert known == [(((0, 4, 1),), ((1, 5, 1),))]
    assert bool(shared) == (ranks_on_a_node > 1)


@pytest.mark.parametrize("shape", ["ring", "halo", "collective", "wildcards", "polling"])
def test_real_looking_jobs_in_every_view(shape):
    size = 2 * large_jobs.RANKS_ON_A_NODE
    ranks = [rank for node in range(2) for rank in large_jobs.looks_at_node(getattr(large_jobs, shape), size, node)]
    first, second = ([large_jobs.process(*rank) for rank in look] for look in zip(*ranks))
    diagnosis, shared = both_ways(first, second, views)
    assert len(diagnosis.stuck) == (0 if shape == "polling" else size) and shared


@pytest.mark.parametrize("name", ["wrong-tag.json", "send-first-tracked.json"])
def test_real_ranks_have_patterns_and_come_back_whole(name):
    processes = codec.load(str(jobs.ROOT / "tests" / "recordings" / name)).processes
    folded = over_the_wire(processes)
    assert all(pattern.peer_count for pattern in folded.patterns)
    assert list(folded) == [replace(process, change=None) for process in processes]


def streams(data):
    heading, columns, rows, forms, _ = data.split(b",")
    return zlib.decompress(base64.b64decode(heading)), columns + b"," + rows, zlib.decompress(base64.b64decode(forms))


def opened(heading, numbers, forms):
    heading, forms = (base64.b64encode(zlib.compress(part)) for part in (heading, forms))
    return protocol.unpack(b",".join([heading, numbers, forms, b""]), packing.Unpacker())


def spoilt(value, generator):
    """With one value somewhere within it replaced."""
    if not isinstance(value, (dict, list)) or not value or generator.random() < 0.05:
        return generator.choice([None, -1, 0, 1, 2, 7, 10**30, 0.5, "any", [], {}, True])
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[key] = spoilt(value[key], generator)
    return copy


def test_a_damaged_reply_is_refused_or_diagnosed():
    heading, real_numbers, forms = streams(packed(simulation.receiving(1, 2, 3, 0)))
    tally = Counter()
    for seed in range(300):
        generator, new_heading, texts = random.Random(seed), json.loads(heading), forms.split(b"\n")
        numbers = bytearray(real_numbers)
        if seed % 3 == 2:
            numbers[generator.choice([i for i, c in enumerate(numbers) if c != ord(",")])] = generator.randrange(
                48, 256
            )
            new_heading["ranks"]["checksums"] = list(map(zlib.crc32, numbers.split(b",")))
        elif seed % 3:
            new_heading = spoilt(new_heading, generator)
        else:
            texts[-1] = json.dumps(spoilt(json.loads(texts[-1]), generator)).encode()
            new_heading["ranks"]["patterns"][-1] = packing.name_of(texts[-1])
        try:
            ranks = opened(json.dumps(new_heading).encode(), numbers, b"\n".join(texts)).ranks
            folded = folding.Folded(ranks)
            views(report_on(compared(folded, folded)))
            tally["diagnosed"] += 1
        except Error:
            tally["refused"] += 1
    assert min(tally["diagnosed"], tally["refused"]) > 20, tally


def test_a_reply_with_one_digit_changed_is_refused():
    heading, numbers, forms = streams(packed(simulation.receiving(1, 0)))
    with pytest.raises(Error, match="altered"):
        opened(heading, numbers[:-1] + bytes([numbers[-1] ^ 8]), forms)


@pytest.mark.parametrize(("rank", "pid", "pause"), [(None, None, None), (-1, 0, 0.0), (3, 1 << 40, 12.000001)])
def test_what_is_unknown_or_zero_of_a_rank_stays_so(rank, pid, pause):
    processes = [Process(0, 5, pause=0.000621), Process(rank, pid, pause=pause)]
    expected = sorted(processes, key=lambda process: process.world_rank != -1)
    assert list(map(codec.dumps, over_the_wire(processes))) == list(map(codec.dumps, expected))


def test_a_node_cannot_put_its_pattern_under_the_name_of_another():
    heading, numbers, forms = streams(packed(simulation.receiving(1, 0)))
    with pytest.raises(Error, match="wrong hash"):
        opened(heading, numbers, forms.replace(b"pending", b"matched"))


def test_a_small_reply_cannot_stand_for_endless_text():
    (entry,) = packing.entries([replace(simulation.receiving(0)[0], notes=("x" * 100_000,))])
    with pytest.raises(Error, match="too large"):
        opened(*streams(protocol.pack({}, [entry] * 6000)))


def test_a_small_reply_cannot_stand_for_endless_groups():
    heading, numbers, forms = streams(packed(simulation.receiving(0)))
    heading = json.loads(heading)
    heading["ranks"].update(groups=[[[0, 0, 1]] * 10_000], memberships=[[0], [0] * 10_000])
    with pytest.raises(Error, match="too large"):
        opened(json.dumps(heading).encode(), numbers, forms)


def test_a_wild_argument_of_one_rank_does_not_cost_its_node():
    call = Call("MPI_Send", arguments=Arguments(destination=1 << 30, on_world=True))
    processes = [replace(waiter(0, 2), call=call), waiter(1, 2)]
    assert list(over_the_wire(processes)) == processes


def test_counts_and_wildcard_matches_do_not_part_ranks():
    def in_a_ring(rank, size=64):
        neighbours = ((rank - 1) % size, (rank + 1) % size)
        amounts = tuple(8 * (rank + peer) if peer in neighbours else 0 for peer in range(size))
        matches = tuple(Envelope(peer % 3, world_peer=peer) for peer in sorted(neighbours))
        counts = Counts(5, amounts, (rank,) * size)
        comm = Communicator(rank=rank, group=((0, size - 1, 1),), counts=counts, wildcard_matches=matches)
        return Process(world_rank=rank, communicators=(comm,))

    processes = [in_a_ring(rank) for rank in range(64)]
    splits = list(map(patterns.split, processes))
    assert all(split.pattern.process == splits[0].pattern.process for split in splits)
    assert [patterns.fill(*split) for split in splits] == processes
