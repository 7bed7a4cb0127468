"""Which ranks of a folded job the rules cannot tell apart, so that they need be applied only to the first.

No rule is here. Two ranks are twins if all that a rule can read of them is the same, but for a renaming of ranks
and addresses, and a shift of the counters between two ranks. That is:

- the rank's own pattern and change;
- the very communicators on which it has anything under way, and where a collective's root is among its peers;
- for each peer of an outstanding operation: the peer's pattern but for its threads and its clear transports, whether
  and for how long it has stood still, the place that the rank has in that pattern, and how their counters differ.

A rank for which the rules read more has no twins; see `_is_solitary`. A rule that comes to read more must be
followed here. tests/unit/test_folding.py compares the reports with and without twins.
"""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import codec
from ..model import Change, Communicator, Process, Traffic, Transport, calls, ranks
from .digests import MASK
from .folding import Folded, patterns
from .folding.forms import Pattern
from .job import Job, JointCommunicator, Twins

# Where in a row a peer's `sent`, `received`, `sent_digest` and `received_digest` are; 0 for one that is not there.
Counters = tuple[int, int, int, int]
NO_COUNTERS = (0, 0, 0, 0)


class Plan(NamedTuple):
    """What to look at, for the ranks with one pattern. Communicators and peers are given by their places."""

    busy: list[int]
    peers: list[tuple[int, int, Counters]]  # The communicator, the peer, and the rank's counters for it.
    roots: list[tuple[int, int]]  # The communicator, and a rank in it.


class Face(NamedTuple):
    """A rank as its peers' rules see it."""

    number: int  # Equal for ranks that look the same.
    peer_count: int
    counters: list[dict[int, Counters]]  # For each communicator, by peer.


def _counters(pattern: Pattern, comm: Communicator) -> dict[int, Counters]:
    def places(traffic: Traffic) -> Counters:
        values = (traffic.sent, traffic.received, traffic.sent_digest, traffic.received_digest)
        a, b, c, d = (pattern.peer_count + value - 1 if value and value > 0 else 0 for value in values)
        return a, b, c, d

    return {traffic.peer: places(traffic) for traffic in comm.traffic or ()} if comm.group else {}


def _is_busy(process: Process, comm: Communicator) -> bool:
    arguments = process.call.arguments if process.call else None
    owners = [other.owner for other in process.communicators or () if other.sends or other.receives]
    is_named = comm.handle is not None and comm.handle in (arguments and arguments.communicator, *owners)
    is_active = any(collective.active for collective in comm.collectives)
    return bool(comm.sends or comm.receives or comm.unexpected or is_active or is_named)


def _is_solitary(process: Process, busy: Sequence[Communicator]) -> bool:
    if any(thread.sleep and thread.sleep.holder for thread in process.threads):  # Any rank may hold a file's lock.
        return True
    functions = [process.call and process.call.function, *(activity.function for activity in process.activities)]
    if any(function and calls.kind(function) is calls.Kind.WINDOW for function in functions):
        return True
    for comm in busy:
        if comm.inter or not comm.group or comm.group == patterns.ONLY_ITSELF:
            return True
        if any(receive.outstanding and receive.world_peer == "any" for receive in comm.receives or ()):
            return True
        if any(send.transfer is not None for send in comm.sends or ()):
            return True
        if any(min(traffic.sent, traffic.received) < 0 for traffic in comm.traffic or ()):
            return True
    return False


def _plan(pattern: Pattern, change: Change | None) -> Plan | None:
    process = pattern.process
    if change and change.poll and change.poll.arguments:  # The ranks in those have no places in the pattern.
        return None
    busy = {place: comm for place, comm in enumerate(process.communicators or ()) if _is_busy(process, comm)}
    if not pattern.peer_count or _is_solitary(process, list(busy.values())):
        return None
    plan = Plan(list(busy), [], [])
    for place, comm in busy.items():
        counters = _counters(pattern, comm)
        outstanding = (op for op in (*(comm.sends or ()), *(comm.receives or ())) if op.outstanding)
        peers = {op.world_peer for op in outstanding if isinstance(op.world_peer, int) and op.world_peer >= 0}
        plan.peers.extend((place, peer, counters.get(peer, NO_COUNTERS)) for peer in peers)
        plan.roots.extend((place, call.root) for call in comm.collectives if call.active and call.root is not None)
    return plan


def _is_clear(way: Transport) -> bool:
    return way.state in ("connected", None) and not (way.queued or way.unsent_bytes or way.unread_bytes)


def _faces(folded: Folded) -> dict[int, Face]:
    """By the index of the sample."""
    faces = {}
    numbers: dict[object, int] = {}
    by_pattern: dict[Pattern, tuple[str, list[dict[int, Counters]]]] = {}
    for index, sample in folded.samples.items():
        pattern, change = folded.patterns[index], sample.change
        if pattern not in by_pattern:
            troubled = tuple(way for way in pattern.process.transports or () if not _is_clear(way))
            text = codec.dumps(codec.replace(pattern.process, threads=(), transports=troubled))
            by_pattern[pattern] = text, [_counters(pattern, comm) for comm in pattern.process.communicators or ()]
        text, counters = by_pattern[pattern]
        number = numbers.setdefault((text, change and (change.progressed, change.seconds)), len(numbers))
        faces[index] = Face(number, pattern.peer_count, counters)
    return faces


def find(
    job: Job, folded: Folded, all_joints: Mapping[int, Sequence[JointCommunicator | None]]
) -> tuple[dict[int, int], dict[int, Twins]]:
    """Each twin's leader, and each leader's twins."""
    index_of = job.index_of
    plans = {index: _plan(folded.patterns[index], folded.changes[index]) for index in folded.samples}
    faces = list(map(_faces(folded).__getitem__, folded.firsts))
    rows = [rank.row for rank in folded.ranks]
    classes: dict[object, tuple[int, int, Twins]] = {}  # With the leader, and how many ranks it names.
    leaders = {}
    for rank, index in index_of.items():
        plan = plans[folded.firsts[index]]
        if plan is None:
            continue
        row, joints = rows[index], all_joints[rank]
        key: list[object] = [folded.firsts[index]]
        for place in plan.busy:
            key.append(joints[place])
        for place, peer_place, (sent, received, sent_digest, received_digest) in plan.peers:
            peer = row[peer_place]
            its_place = joints[place].places.get(peer)  # type: ignore[union-attr]
            if its_place is None:
                # Not a truth value, which would equal the number of a face, and let two different keys be equal.
                key.append("in the job" if peer < job.size else "outside it")
                continue
            its_index = index_of[peer]
            face, peer_count, counters = faces[its_index]
            if not peer_count:  # It has no pattern, so its numbers are in no known places.
                break
            its_row = rows[its_index]
            try:
                our_place = its_row.index(rank)
            except ValueError:
                our_place = peer_count
            its_sent, its_received, its_sent_digest, its_received_digest = counters[its_place].get(
                our_place, NO_COUNTERS
            )
            key += (
                face,
                its_place,
                our_place if our_place < peer_count else None,
                (sent and row[sent]) - (its_received and its_row[its_received]),
                (its_sent and its_row[its_sent]) - (received and row[received]),
            )
            if sent_digest or received_digest or its_sent_digest or its_received_digest:
                key.append(
                    (sent_digest and row[sent_digest]) - (its_received_digest and its_row[its_received_digest]) & MASK
                )
                key.append(
                    (its_sent_digest and its_row[its_sent_digest]) - (received_digest and row[received_digest]) & MASK
                )
        else:
            for place, root in plan.roots:
                groups, named = joints[place].groups, job.named(rank)  # type: ignore[union-attr]
                world_root = ranks.member(groups[0], root) if groups else None
                key.append(named.index(world_root) if world_root in named else None)
            known = classes.get(tuple(key))
            if known is None:
                classes[tuple(key)] = rank, len(job.named(rank)), Twins([], array("Q"))
                continue
            leaders[rank], named_count, twins = known
            twins.ranks.append(rank)
            twins.named.extend(row[:named_count])
    return leaders, {leader: twins for leader, _, twins in classes.values() if twins.ranks}
