"""What nearly completes a stuck send or receive: the likely mistake in the program."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from typing import Literal

from ..model import Operation, QueueName, columns
from ..proof.blockages import Blockage, Blocked
from ..proof.blocked_calls import Pending
from ..proof.job import GlobalCommunicator, Job
from ..proof.ledger import Ledger, Stray
from ..proof.records import Record, rank_named
from .findings import Finding, NearMiss, SentToNobody, UnstartedRequest
from .strays import MAX_STRAYS, Strays, Unreceived

MAX_MESSAGES = 16  # For each rank.
Difference = Literal["tag", "communicator", "order", "source", "destination"]
# By whether the communicator, the source and the tag are the same.
ONE_DIFFERENCE: dict[tuple[bool, bool, bool], Difference] = {
    (True, True, False): "tag",
    (False, True, True): "communicator",
    (True, False, True): "source",
}


def _has_idle_requests(record: Record) -> bool:
    """Whether it has one that was never started, or has sent to nobody."""
    for comm in record.communicators:
        queues = filter(None, (comm.sends, comm.receives))
        if comm.null_sends or any("inactive" in columns.values(queue, "state") for queue in queues):
            return True
    return False


def _awaited(blockage: Blockage) -> list[Pending]:
    return [message for message in blockage.idle[:MAX_MESSAGES] if message.operation.waited_on]


class NearMisses:
    def __init__(self, job: Job, ledger: Ledger, stuck: Collection[int]) -> None:
        self._job, self._strays = job, Strays(job, ledger, stuck)
        self._with_idle_requests = set(filter(_has_idle_requests, {record for record, _ in job.sorts}))

    def senders_of_strays(self, destination: int, tag: int) -> list[int]:
        return [stray.source for stray in self._strays.to(destination)[:MAX_STRAYS] if stray.envelope.tag == tag]

    def has_stray(self, source: int, destination: int) -> bool:
        return any(stray.source == source for stray in self._strays.to(destination))

    def _candidates(
        self, rank: int, communicator: GlobalCommunicator, receive: Operation
    ) -> list[tuple[Difference, Unreceived]]:
        peer, tag = rank_named(self._job.rows[rank], receive.world_peer), receive.tag
        found: list[tuple[Difference, Unreceived]] = []
        for stray in self._strays.to(rank)[:MAX_STRAYS]:
            other, source, _, envelope, _ = stray
            is_from_peer, has_tag = peer in (source, "any"), tag in (envelope.tag, "any")
            if not (is_from_peer or has_tag):
                continue
            if difference := ONE_DIFFERENCE.get((other is communicator, is_from_peer, has_tag)):
                found.append((difference, stray))
            elif not is_from_peer and peer is not None and other.rank_of(source) == communicator.rank_of(peer):
                found.append(("order", stray))
        if type(tag) is not int or type(peer) is not int or receive.peer is None:
            return found
        # The program's numbers are right, but on a communicator in which they mean other processes.
        if self._strays.is_on_another(tag, communicator):
            numbers = communicator.rank_of(peer), communicator.rank_of(rank)
            for stray in self._strays.by_numbers(tag).get(numbers, [])[:MAX_MESSAGES]:
                other, source, destination, _, _ = stray
                if other is not communicator and (source, destination) != (peer, rank) and rank in other.places:
                    found.append(("order", stray))
        if peer in self._strays.sources(tag, communicator):
            elsewhere = self._strays.first_from(tag)[communicator, peer]
            found += [("destination", elsewhere)] if elsewhere.destination != rank else []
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

    def _suspects(self, blockage: Blockage, members: list[int]) -> Collection[int]:
        """Those of one sample's ranks for which `_candidates` or `_near_miss_at_peer` could find anything."""
        messages = _awaited(blockage)
        if self._with_idle_requests or not messages:
            return members if messages else ()
        strays = self._strays
        listed = strays.listed_by(self._job.records[members[0]])
        found = set(filter(strays.inferred.get, members)) if strays.inferred else set()
        for message in messages:
            peer, tag = message.operation.world_peer, message.operation.tag
            communicator = blockage.cohort.sides[message.place].communicator
            is_near = any(peer in (name, "any") or tag in (envelope.tag, "any") for name, envelope in listed)
            if is_near or strays.is_on_another(tag, communicator):
                return members
            peers, sources = self._job.named(members, peer), strays.sources(tag, communicator)
            if not sources.isdisjoint(peers):
                found.update(itertools.compress(members, map(sources.__contains__, peers)))
        return found

    def find_all(self, stuck: Blocked) -> Iterator[tuple[int, Finding]]:
        sorts = stuck.sorts.items() if self._strays or self._with_idle_requests else ()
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
        receive, difference, (communicator, source, destination, envelope, _) = max(
            found, key=lambda entry: entry[0].operation.bytes == entry[2].envelope.bytes
        )
        stray = Stray(communicator.seen[destination], source, envelope.tag, envelope.bytes, envelope.site)
        return NearMiss(sorted({blockage.rank, source}), difference, blockage.awaited(receive), stray)
