"""All that the rules read of one rank. Ranks with the same pattern and the same change share one record.

A record has none of the numbers in which those ranks differ: to compute with one raises `TypeError`. It calls other
ranks by *names*, and a rank's own row says which world rank each name means. channels.py reads the rows.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from ..model import Evidence, Operation, Process, QueueName, Traffic, Transit, ranks
from . import evidence
from .doubts import DoubtKind
from .folding.forms import Pattern

Row = Sequence[int]
# Where in a row the count and the digest of the messages sent to a peer are, and then of those received from it; 0 for
# a number that is zero.
Slots = tuple[int, int, int, int]


class _PlainRow:
    """The row of a process that has no pattern. Each of its numbers stands for itself."""

    def __getitem__(self, number: int) -> int:
        return number


PLAIN_ROW = cast(Row, _PlainRow())


class Peer(int):
    """In the graph that the rules give: a name, which is yet to be looked up in each rank's row."""

    __slots__ = ()


def peer_node(name: int) -> int:
    """A process of another job is -1 in every record."""
    return Peer(name) if name >= 0 else name


def rank_named(row: Row, name: Any) -> Any:
    """What is no name, such as None or "any", stays."""
    return row[name] if type(name) is int and name >= 0 else name


class Counting(NamedTuple):
    """What evidence a rank has of the messages on one communicator."""

    meaning: Evidence
    has_counters: bool
    has_transit: bool
    flushed: bool | None


@dataclass(eq=False)
class End:
    """All that the ledger reads of one rank on one communicator. Records share an end if these fields are equal."""

    counting: Counting
    sends: tuple[Operation, ...] | None
    receives: tuple[Operation, ...] | None
    unexpected: tuple[Operation, ...] | None
    traffic_with: dict[int, Traffic]  # By name.
    slots: dict[int, Slots]  # Likewise.
    transit: Transit | None
    backlogs: frozenset[int | None]  # The peers for which something waits in its transports.
    # Where its `transit` is partial: each peer that it has a way to, and whether messages may lie hidden there.
    ways: frozenset[tuple[int | None, bool]]
    doubt_about_inbox: DoubtKind | None  # Where its counters wrap: whether it may not have polled what has arrived.
    doubt_about_deliveries: DoubtKind | None  # Whether a peer may be in the middle of taking in what it has sent.
    # It polls, and yet what is unread stays so: that is part of a long message, or one that MPI_Mprobe has taken.
    keeps_unread: bool
    has_progressed: bool
    is_finalizing: bool
    is_away: bool  # It is outside MPI, or cannot run.
    name_count: int | None  # How many ranks its rows start with; None if it has no pattern.

    @functools.cached_property
    def posted(self) -> Counter[tuple[object, object]]:
        """How many outstanding receives there are for each source and tag."""
        return Counter((op.world_peer, op.tag) for op in self.receives or () if op.outstanding and not op.probe)

    @functools.cached_property
    def unmatched(self) -> set[tuple[object, ...]]:
        """The messages whose senders still wait: by source and transfer, or else by source, age and tag."""
        found: set[tuple[object, ...]] = set()
        for message in self.unexpected or ():
            if message.state != "pending" or message.out_of_order:
                continue
            if message.transfer is not None:
                found.add((message.world_peer, message.transfer))
            elif message.protocol == "rendezvous" and message.sequence is not None:
                found.add((message.world_peer, self.age("unexpected", message), message.tag))
        return found

    def age(self, queue: QueueName, message: Operation) -> int:
        """How far the counter for its peer has gone past a message's sequence number."""
        traffic = self.traffic_with.get(message.world_peer) if isinstance(message.world_peer, int) else None
        if traffic is None or self.name_count:  # A pattern has the counter taken off already.
            return -(message.sequence or 0)
        return (traffic.sent if queue == "sends" else traffic.received) - (message.sequence or 0)


def slot_of(number: int | None, name_count: int | None) -> int:
    """Where in a row the value is for which a pattern has this number."""
    return number + name_count - 1 if number and name_count else number or 0


class Record:
    def __init__(self, process: Process, pattern: Pattern | None = None, shared: dict[str, End] | None = None):
        """With a `pattern`, `process` is its outline, and `shared` has the ends of the job's other records."""
        self.process, self.pattern = process, pattern
        self.communicators = process.communicators or ()
        self._shared = shared
        self._ends: dict[int, End] = {}

    @functools.cached_property
    def doubt_about_rank(self) -> DoubtKind | None:
        return evidence.doubt_about_rank(self.process)

    def _traffic(self, place: int) -> tuple[dict[int, Traffic], dict[int, Slots]]:
        comm = self.communicators[place]
        numbered = (self.pattern.process.communicators or ())[place] if self.pattern else comm
        peers = numbered.remote_group if comm.inter else numbered.group
        count = self.pattern.peer_count if self.pattern else None
        by_name, slots = {}, {}
        for traffic, numbers in zip(comm.traffic or (), numbered.traffic or ()) if peers else ():
            name = numbers.peer if self.pattern else ranks.member(peers or (), numbers.peer)
            sent = (slot_of(numbers.sent, count), numbers.sent and slot_of(numbers.sent_digest, count))
            received = (slot_of(numbers.received, count), numbers.received and slot_of(numbers.received_digest, count))
            if name is not None and name >= 0:
                by_name[name], slots[name] = traffic, (*sent, *received)
        return by_name, slots

    def _new_end(self, place: int) -> End:
        process, comm = self.process, self.communicators[place]
        ways, meaning = process.transports or (), process.meaning
        return End(
            Counting(meaning, comm.traffic is not None, process.transit is not None, process.flushed),
            comm.sends,
            comm.receives,
            comm.unexpected,
            *self._traffic(place),
            process.transit,
            frozenset(way.world_peer for way in ways if way.is_backed_up),
            frozenset((way.world_peer, way.hidden) for way in ways if process.transit and process.transit.partial),
            evidence.doubt_about_working(process) if meaning.modulus else None,
            evidence.doubt_about_deliveries(process),
            keeps_unread=evidence.keeps_unread(process),
            has_progressed=bool(process.change and process.change.progressed),
            is_finalizing=process.phase == "finalizing",
            is_away=process.call is None or process.condition is not None,
            name_count=self.pattern.peer_count if self.pattern else None,
        )

    def end(self, place: int) -> End:
        """Of the communicator at this place among the rank's."""
        if place not in self._ends:
            end = self._new_end(place)
            # By their text, since hidden numbers cannot be compared.
            self._ends[place] = end if self._shared is None else self._shared.setdefault(repr(end), end)
        return self._ends[place]
