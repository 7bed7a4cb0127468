"""What nearly completes a stuck send or receive: the likely mistake in the program."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal

from ..model import Envelope, Operation, QueueName, columns
from ..proof.blockages import Blockage, Blocked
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


def _awaited(blockage: Blockage) -> list[Pending]:
    return [message for message in blockage.idle[:MAX_MESSAGES] if message.operation.waited_on]


class NearMisses:
    """Every rank may have strays, so they are listed only for the few ranks at which they matter."""

    def __init__(self, job: Job, ledger: Ledger, stuck: Collection[int]) -> None:
        """Unreceived messages are normal on a rank that is still going, so only `stuck` ranks' count."""
        self._job, self._ledger, self._stuck = job, ledger, stuck
        self._signs = {record: _signs_of_strays(record) for record, _ in job.sorts}
        self._with_idle_requests = set(filter(_has_idle_requests, self._signs))
        self._shown_by, self._strays_to = functools.cache(self._find_shown_by), functools.cache(self._find_strays_to)
        self._first_from, self._by_numbers = functools.cache(self._find_firsts), functools.cache(self._find_by_numbers)
        self._senders = functools.cache(lambda tag, communicator: set(self._columns(tag, communicator)[0]))
        # By tag and communicator: the sources of strays, each beside the rank that shows that stray.
        self._sources: dict[int, dict[GlobalCommunicator, tuple[list[int], list[int]]]] = {}
        # By their destinations, those that no queue of unexpected messages lists, each after the rank that shows it.
        self._inferred: dict[int, list[tuple[int, Unreceived]]] = {}
        for (record, sides), ranks in job.sorts.items():
            signs = self._signs[record]
            members = list(filter(stuck.__contains__, ranks)) if signs else []
            shared = [
                (side.communicator, listed)
                for place, sign, listed in signs
                if (side := sides[place]) and sign == "unexpected"
            ]
            if len(shared) < len(signs):
                self._add_one_by_one(members)
            elif members:
                for communicator, listed in shared:
                    for name, envelope in listed:
                        self._add_sources(envelope.tag, communicator, job.named(members, name), members)

    def _add_sources(self, tag: int, communicator: GlobalCommunicator, sources: list[int], showing: list[int]) -> None:
        columns = self._sources.setdefault(tag, {}).setdefault(communicator, ([], []))
        columns[0].extend(sources)
        columns[1].extend(showing)

    def _add_one_by_one(self, members: list[int]) -> None:
        for rank in members:
            for stray in self._shown_by(rank):
                communicator, source, destination, envelope = stray
                self._add_sources(envelope.tag, communicator, [source], [rank])
                self._inferred.setdefault(destination, []).append((rank, stray))

    def _find_shown_by(self, rank: int) -> list[Unreceived]:
        job = self._job
        record, row = job.records[rank], job.rows[rank]
        strays: list[Unreceived] = []
        for place, sign, listed in self._signs[record]:
            communicator = job.side(rank, place).communicator
            named = [(rank_named(row, name), envelope) for name, envelope in listed]
            if sign == "sends":
                strays += [
                    (communicator, rank, peer, envelope) for peer, envelope in named if peer in communicator.places
                ]
            else:
                found = self._ledger.unreceived(communicator, record.end(place), rank) if sign == "counters" else named
                strays += [(communicator, source, rank, envelope) for source, envelope in found]
        return strays

    def _find_strays_to(self, rank: int) -> list[Unreceived]:
        """In the order of the ranks that show them."""
        found = self._inferred.get(rank, [])
        if rank in self._stuck and all(showing != rank for showing, _ in found):
            found = found + [(rank, stray) for stray in self._shown_by(rank) if stray[2] == rank]
        return [stray for _, stray in sorted(found, key=lambda entry: entry[0])]

    def _columns(self, tag: int, communicator: GlobalCommunicator) -> tuple[list[int], list[int]]:
        return self._sources.get(tag, {}).get(communicator, ([], []))

    def _find_firsts(self, tag: int, communicator: GlobalCommunicator) -> dict[int, int]:
        """For each source of such strays, the first rank that shows one."""
        return dict(sorted(zip(*self._columns(tag, communicator)), reverse=True))

    def _find_by_numbers(self, tag: int) -> dict[tuple[int | None, int | None], list[Unreceived]]:
        """The strays with a tag, by the ranks that their ends have on their communicator."""
        found: dict[tuple[int | None, int | None], list[Unreceived]] = {}
        showing = set().union(*(showing for _, showing in self._sources[tag].values()))
        for stray in itertools.chain.from_iterable(map(self._shown_by, sorted(showing))):
            communicator, source, destination, envelope = stray
            if envelope.tag == tag:
                found.setdefault((communicator.rank_of(source), communicator.rank_of(destination)), []).append(stray)
        return found

    def senders_of_strays(self, destination: int, tag: int) -> list[int]:
        return [source for _, source, _, sent in self._strays_to(destination)[:MAX_STRAYS] if sent.tag == tag]

    def has_stray(self, source: int, destination: int) -> bool:
        return any(stray[1] == source for stray in self._strays_to(destination))

    def _candidates(
        self, rank: int, communicator: GlobalCommunicator, receive: Operation
    ) -> list[tuple[Difference, Unreceived]]:
        peer, tag = rank_named(self._job.rows[rank], receive.world_peer), receive.tag
        found: list[tuple[Difference, Unreceived]] = []
        for stray in self._strays_to(rank)[:MAX_STRAYS]:
            other, source, _, envelope = stray
            is_from_peer, has_tag = peer in (source, "any"), tag in (envelope.tag, "any")
            if not (is_from_peer or has_tag):
                continue
            if difference := ONE_DIFFERENCE.get((other is communicator, is_from_peer, has_tag)):
                found.append((difference, stray))
            elif not is_from_peer and peer is not None and other.rank_of(source) == communicator.rank_of(peer):
                found.append(("order", stray))
        if type(tag) is not int or type(peer) is not int or receive.peer is None or tag not in self._sources:
            return found
        # The program's numbers are right, but on a communicator in which they mean other processes.
        if self._is_used_elsewhere(tag, communicator):
            numbers = communicator.rank_of(peer), communicator.rank_of(rank)
            for stray in self._by_numbers(tag).get(numbers, [])[:MAX_MESSAGES]:
                other, source, destination, _ = stray
                if other is not communicator and (source, destination) != (peer, rank) and rank in other.places:
                    found.append(("order", stray))
        if peer in self._senders(tag, communicator):
            showing = self._first_from(tag, communicator)[peer]
            elsewhere = next(s for s in self._shown_by(showing) if (s[0], s[1], s[3].tag) == (communicator, peer, tag))
            found += [("destination", elsewhere)] if elsewhere[2] != rank else []
        return found

    def _is_used_elsewhere(self, tag: Any, communicator: GlobalCommunicator) -> bool:
        return any(other is not communicator for other in self._sources.get(tag, ()))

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

    def _suspects(self, blockage: Blockage, members: list[int]) -> Collection[int]:
        """Those of one sample's ranks that may have a near miss. It shares a peer or a tag with what they wait for."""
        messages = _awaited(blockage)
        if self._with_idle_requests or not messages:
            return members if messages else ()
        listed = [each for _, _, listed in self._signs[self._job.records[members[0]]] for each in listed]
        found = self._inferred.keys() & members if self._inferred else set()
        for message in messages:
            peer, tag = message.operation.world_peer, message.operation.tag
            communicator = blockage.cohort.sides[message.place].communicator
            is_near = any(peer in (name, "any") or tag in (envelope.tag, "any") for name, envelope in listed)
            if is_near or self._is_used_elsewhere(tag, communicator):
                return members
            peers, sources = self._job.named(members, peer), self._senders(tag, communicator)
            if not sources.isdisjoint(peers):
                found.update(itertools.compress(members, map(sources.__contains__, peers)))
        return found

    def find_all(self, stuck: Blocked) -> Iterator[tuple[int, Finding]]:
        sorts = stuck.sorts.items() if self._sources or self._with_idle_requests else ()
        for rank in sorted(itertools.chain.from_iterable(itertools.starmap(self._suspects, sorts))):
            if near_miss := self._find(stuck[rank]):
                yield rank, near_miss

    def _find(self, blockage: Blockage) -> Finding | None:
        messages, found = _awaited(blockage), []
        for message in messages:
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
