"""What nearly completes a stuck send or receive: the likely mistake in the program."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from ..model import Envelope, Operation, QueueName, columns
from ..proof.blockages import Blockage
from ..proof.blocked_calls import Pending
from ..proof.job import GlobalCommunicator, Job
from ..proof.ledger import Ledger, Stray
from ..proof.records import Record, rank_named
from .findings import Finding, NearMiss, SentToNobody, UnstartedRequest

MAX_MESSAGES, MAX_STRAYS = 16, 256  # For each rank.
Difference = Literal["tag", "communicator", "order", "source", "destination"]
# By whether the communicator, the source and the tag are the same.
ONE_DIFFERENCE: dict[tuple[bool, bool, bool], Difference] = {
    (True, True, False): "tag",
    (False, True, True): "communicator",
    (True, False, True): "source",
}
# A stray's communicator, the world ranks of its source and destination, and its envelope.
Unreceived = tuple[GlobalCommunicator, int, int, Envelope]


def _envelopes(operations: Sequence[Operation]) -> list[tuple[int, Envelope]]:
    """Each with the name of its peer."""
    pairs = ((op.world_peer, op.tag, op.bytes) for op in operations)
    return [(peer, Envelope(tag, size)) for peer, tag, size in pairs if isinstance(peer, int) and isinstance(tag, int)]


def _pending(queue: tuple[Operation, ...]) -> list[tuple[int, Envelope]]:
    """The program's own."""
    return _envelopes(columns.take(queue, columns.where(queue, state="pending", internal=False)[:MAX_STRAYS]))


def _signs_of_strays(record: Record) -> list[tuple[int, str, list[tuple[int, Envelope]]]]:
    """For each place that may show some: what shows them, and those that the record lists."""
    found = []
    for place, comm in enumerate(record.communicators):
        if comm.unexpected is not None:
            found += (
                [(place, "unexpected", listed)] if comm.unexpected and (listed := _pending(comm.unexpected)) else []
            )
        elif comm.traffic is not None:
            found += [(place, "counters", [])] if comm.size != 1 or comm.traffic else []
        elif comm.sends:  # These stand in for the receiver's unexpected messages, which nothing else shows.
            found.append((place, "sends", _pending(comm.sends)))
    return found


def _has_idle_requests(record: Record) -> bool:
    """Whether it has one that was never started, or has sent to nobody."""
    return any(
        comm.null_sends or any(columns.where(queue, state="inactive") for queue in (comm.sends, comm.receives) if queue)
        for comm in record.communicators
    )


class NearMisses:
    def __init__(self, job: Job, ledger: Ledger, stuck: Collection[int]) -> None:
        """Unreceived messages are normal on a rank that is still going, so only `stuck` ranks' count."""
        self._job, self._ledger = job, ledger
        records = set(job.records.values())
        self._signs = {record: _signs_of_strays(record) for record in records}
        self._with_idle_requests = set(filter(_has_idle_requests, records))
        self._strays: list[Unreceived] = []
        for rank in sorted(stuck) if any(self._signs.values()) else ():
            self._add_strays_shown_by(rank)
        self._strays_to: dict[int, list[Unreceived]] = defaultdict(list)
        # By tag, communicator and source.
        self._first_from: dict[int, dict[GlobalCommunicator, dict[int, Unreceived]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        for stray in self._strays:
            communicator, source, destination, envelope = stray
            self._strays_to[destination].append(stray)
            self._first_from[envelope.tag][communicator].setdefault(source, stray)

    def _add_strays_shown_by(self, rank: int) -> None:
        job = self._job
        record, row = job.records[rank], job.rows[rank]
        for place, sign, listed in self._signs[record]:
            communicator = job.side(rank, place).communicator
            if sign == "counters":
                counted = self._ledger.unreceived(communicator, record.end(place), rank)
                self._strays += [(communicator, source, rank, envelope) for source, envelope in counted]
            elif sign == "unexpected":
                self._strays += [
                    (communicator, row[name] if name >= 0 else name, rank, envelope) for name, envelope in listed
                ]
            else:
                sent = ((rank_named(row, name), envelope) for name, envelope in listed)
                self._strays += [
                    (communicator, rank, peer, envelope) for peer, envelope in sent if peer in communicator.places
                ]

    @functools.cached_property
    def _by_numbers(self) -> dict[tuple[int | None, int | None, int], list[Unreceived]]:
        """By the ranks that their ends have on their communicator, and their tag."""
        found: dict[tuple[int | None, int | None, int], list[Unreceived]] = {}
        for stray in self._strays:
            communicator, source, destination, envelope = stray
            found.setdefault(
                (communicator.rank_of(source), communicator.rank_of(destination), envelope.tag), []
            ).append(stray)
        return found

    def senders_of_strays(self, destination: int, tag: int) -> list[int]:
        return [source for _, source, _, sent in self._strays_to.get(destination, [])[:MAX_STRAYS] if sent.tag == tag]

    def has_stray(self, source: int, destination: int) -> bool:
        return any(stray[1] == source for stray in self._strays_to.get(destination, ()))

    def _candidates(
        self, rank: int, communicator: GlobalCommunicator, receive: Operation
    ) -> list[tuple[Difference, Unreceived]]:
        peer, tag = rank_named(self._job.rows[rank], receive.world_peer), receive.tag
        found: list[tuple[Difference, Unreceived]] = []
        for stray in self._strays_to.get(rank, ())[:MAX_STRAYS]:
            other, source, _, envelope = stray
            is_from_peer, has_tag = peer in (source, "any"), tag in (envelope.tag, "any")
            if not (is_from_peer or has_tag):
                continue
            if difference := ONE_DIFFERENCE.get((other is communicator, is_from_peer, has_tag)):
                found.append((difference, stray))
            elif not is_from_peer and peer is not None and other.rank_of(source) == communicator.rank_of(peer):
                found.append(("order", stray))
        if type(tag) is not int or type(peer) is not int or receive.peer is None or tag not in self._first_from:
            return found
        tables = self._first_from[tag]
        # The program's numbers are right, but on a communicator in which they mean other processes.
        if len(tables) > (communicator in tables):
            for stray in self._by_numbers.get((communicator.rank_of(peer), communicator.rank_of(rank), tag), [])[
                :MAX_MESSAGES
            ]:
                other, source, destination, _ = stray
                if other is not communicator and (source, destination) != (peer, rank) and rank in other.places:
                    found.append(("order", stray))
        elsewhere = tables[communicator].get(peer) if communicator in tables else None
        if elsewhere and elsewhere[2] != rank:
            found.append(("destination", elsewhere))
        return found

    def _near_miss_at_peer(self, blockage: Blockage, pending: Pending) -> Finding | None:
        rank = rank_named(self._job.rows[blockage.rank], pending.peer)
        communicator = blockage.cohort.sides[pending.place].communicator
        if self._job.records.get(rank) not in self._with_idle_requests or rank not in communicator.places:
            return None
        member, queue, op = message = blockage.awaited(pending)
        side: QueueName = "sends" if queue == "receives" else "receives"
        peer = communicator.seen[rank]
        opposite = peer.comm.queue(side) or ()
        both = sorted({member.rank, peer.rank})
        for request in columns.take(opposite, columns.where(opposite, state="inactive")[:MAX_STRAYS]):
            if request.world_peer in (member.rank, "any") and ("any" in (op.tag, request.tag) or op.tag == request.tag):
                return UnstartedRequest(both, message, peer, request).blaming([peer.rank])
        for envelope in reversed(peer.comm.null_sends) if queue == "receives" else ():
            if envelope.tag == op.tag:
                return SentToNobody(both, message, peer, envelope).blaming([peer.rank])
        return None

    def find_all(self, stuck: Mapping[int, Blockage]) -> Iterator[tuple[int, Finding]]:
        for rank in sorted(stuck) if self._strays or self._with_idle_requests else ():
            if near_miss := self._find(stuck[rank]):
                yield rank, near_miss

    def _find(self, blockage: Blockage) -> Finding | None:
        messages = [message for message in blockage.idle[:MAX_MESSAGES] if message.operation.waited_on]
        found = []
        for message in messages if self._strays else ():
            if message.queue == "receives":
                communicator = blockage.cohort.sides[message.place].communicator
                for difference, unreceived in self._candidates(blockage.rank, communicator, message.operation):
                    found.append((message, difference, unreceived))
        if not found and not self._with_idle_requests:
            return None
        if not found:
            return next(filter(None, map(self._near_miss_at_peer, itertools.repeat(blockage), messages)), None)
        # A message of the expected length is the likeliest to have been meant.
        receive, difference, (communicator, source, destination, envelope) = max(
            found, key=lambda entry: entry[0].operation.bytes == entry[2][3].bytes
        )
        stray = Stray(communicator.seen[destination], source, envelope.tag, envelope.bytes, envelope.site)
        return NearMiss(sorted({blockage.rank, source}), difference, blockage.awaited(receive), stray)
