"""What nearly completes a stuck send or receive: the likely slip in the program."""

from __future__ import annotations

import functools
import itertools
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from ..model import QueueName, columns
from ..proof.blockages import Awaited, Blockage
from ..proof.job import Job, JointCommunicator, Member
from ..proof.ledger import Ledger, Stray
from .findings import Finding, NearMiss, SentToNobody, UnstartedRequest

MAX_MESSAGES, MAX_STRAYS = 16, 256  # For each rank.
Difference = Literal["tag", "communicator", "order", "source", "destination"]
# By whether the communicator, the source and the tag are the same.
ONE_DIFFERENCE: dict[tuple[bool, bool, bool], Difference] = {
    (True, True, False): "tag",
    (False, True, True): "communicator",
    (True, False, True): "source",
}


def _local_rank(joint: JointCommunicator, world_rank: int) -> int | None:
    member = joint.seen.get(world_rank)
    return member.comm.rank if member else None


class _Sources:
    """Those of the strays with one tag on one communicator."""

    def __init__(self) -> None:
        self.ranks: set[int] = set()
        self._parts: list[tuple[Sequence[int], Sequence[int]]] = []

    def add(self, sources: Sequence[int], shown_by: Sequence[int]) -> None:
        self.ranks.update(sources)
        self._parts.append((sources, shown_by))

    @functools.cached_property
    def shown_by(self) -> dict[int, int]:
        """The lowest rank that shows a stray from each. Ask only once all have been added."""
        pairs = itertools.chain.from_iterable(itertools.starmap(zip, self._parts))
        return dict(sorted(pairs, reverse=True))


def _awaited(blockage: Blockage) -> list[Awaited]:
    return [message for message in blockage.idle_messages[:MAX_MESSAGES] if message.operation.waited_on]


class NearMisses:
    def __init__(self, job: Job, ledger: Ledger, stuck: Collection[int]) -> None:
        """Unreceived messages are normal on a rank that is still going, so only `stuck` ranks' count."""
        self._job, self._ledger, self._stuck = job, ledger, stuck
        self._strays: dict[int, list[Stray]] = {}  # By the rank that shows them.
        self._senders_to: dict[int, set[int]] = {}  # The other ranks that show strays to a rank.
        self._sources: dict[int, dict[JointCommunicator, _Sources]] = {}  # By tag and communicator.
        self._by_numbers: dict[int, dict[tuple[int | None, int | None], list[Stray]]] = {}  # By tag.
        self._leaders: list[int] = []  # Those whose twins' strays are just their own, from other sources.
        self._others = [rank for rank in stuck if rank not in job.leaders]
        for leader in job.twins:
            self._index_twins(leader)
        for rank in self._others:
            for stray in self._strays_shown_by(rank):
                self._table_for(stray).add([stray.source], [rank])
                if stray.destination.rank != rank:
                    self._senders_to.setdefault(stray.destination.rank, set()).add(rank)

    def _index_twins(self, leader: int) -> None:
        twins = self._job.twins[leader]
        are_stuck = list(map(self._stuck.__contains__, twins.ranks))
        stuck = list(itertools.compress(twins.ranks, are_stuck))
        tables = self._tables_for_twins(leader) if stuck else None
        if tables is None:
            self._others += stuck
            return
        self._leaders.append(leader)
        for table, place in tables:
            table.add(array("Q", itertools.compress(twins.column(place), are_stuck)), stuck)

    def _table_for(self, stray: Stray) -> _Sources:
        tables = self._sources.setdefault(stray.tag, {})
        return tables.get(stray.destination.joint) or tables.setdefault(stray.destination.joint, _Sources())

    def _tables_for_twins(self, leader: int) -> list[tuple[_Sources, int]] | None:
        """Each of its strays' table, and the place of its source. None where other ranks' counters give them."""
        named = self._job.named(leader)
        if any(member.comm.unexpected is None for member in self._job.members[leader]):
            return None
        strays = self._strays_shown_by(leader)
        if not all(stray.source in named for stray in strays):
            return None
        return [(self._table_for(stray), named.index(stray.source)) for stray in strays]

    def _strays_shown_by(self, rank: int) -> list[Stray]:
        if rank not in self._strays:
            members = self._job.members[rank]
            found = (itertools.chain(self._ledger.strays(member), self._pending_sends(member)) for member in members)
            self._strays[rank] = list(itertools.chain.from_iterable(found))
        return self._strays[rank]

    def _strays_to(self, rank: int) -> list[Stray]:
        showing = sorted([*self._senders_to.get(rank, ()), *([rank] if rank in self._stuck else [])])
        return [stray for each in showing for stray in self._strays_shown_by(each) if stray.destination.rank == rank]

    def _strays_with_numbers(self, source: int, destination: int | None, tag: int) -> list[Stray]:
        """Those are ranks in any communicator."""
        if not self._by_numbers:
            for rank in sorted(self._stuck):
                for stray in self._strays_shown_by(rank):
                    numbers = (_local_rank(stray.destination.joint, stray.source), stray.destination.comm.rank)
                    self._by_numbers.setdefault(stray.tag, {}).setdefault(numbers, []).append(stray)
        return self._by_numbers.get(tag, {}).get((source, destination), [])

    @staticmethod
    def _pending_sends(sender: Member) -> Iterator[Stray]:
        """These stand in for the receiver's unexpected messages, where those can be neither read nor counted."""
        if sender.comm.unexpected is not None or sender.comm.traffic is not None:
            return
        for send in itertools.islice(sender.comm.sends or (), MAX_STRAYS):
            receiver = sender.joint.seen.get(send.world_peer) if isinstance(send.world_peer, int) else None
            if receiver and send.state == "pending" and not send.internal and isinstance(send.tag, int):
                yield Stray(receiver, sender.rank, send.tag, send.bytes)

    def has_stray(self, source: int, destination: int) -> bool:
        return any(stray.source == source for stray in self._strays_to(destination))

    def _candidates(self, receive: Awaited) -> Iterator[tuple[Difference, Stray]]:
        member, _, op = receive
        for stray in self._strays_to(member.rank)[:MAX_STRAYS]:
            same = (stray.destination is member, op.world_peer in (stray.source, "any"), op.tag in (stray.tag, "any"))
            if same in ONE_DIFFERENCE:
                yield ONE_DIFFERENCE[same], stray
            elif same == (False, False, True) and _local_rank(stray.destination.joint, stray.source) == op.peer:
                yield "order", stray
        if not isinstance(op.world_peer, int) or not isinstance(op.peer, int) or not isinstance(op.tag, int):
            return
        tables = self._sources.get(op.tag, {})
        # The program's numbers are right, but on a communicator in which they mean other processes.
        is_on_another = bool(tables.keys() - {member.joint})
        for stray in (
            self._strays_with_numbers(op.peer, member.comm.rank, op.tag)[:MAX_MESSAGES] if is_on_another else ()
        ):
            other = stray.destination.joint
            is_reordered = (stray.source, stray.destination.rank) != (op.world_peer, member.rank)
            if other is not member.joint and is_reordered and member.rank in other.seen:
                yield "order", stray
        if member.joint in tables and op.world_peer in tables[member.joint].ranks:
            showing = tables[member.joint].shown_by[op.world_peer]
            wanted = (member.joint, op.world_peer, op.tag)
            elsewhere = next(
                s for s in self._strays_shown_by(showing) if (s.destination.joint, s.source, s.tag) == wanted
            )
            if elsewhere.destination is not member:
                yield "destination", elsewhere

    @staticmethod
    def _slip_at_peer(message: Awaited) -> Finding | None:
        member, queue, op = message
        if not isinstance(op.world_peer, int) or op.world_peer not in member.joint.places:
            return None
        side: QueueName = "sends" if queue == "receives" else "receives"
        sample = member.joint.sample_at(op.world_peer)
        if not sample.null_sends and not columns.where(sample.queue(side) or (), state="inactive"):
            return None
        peer = member.joint.seen[op.world_peer]
        opposite = peer.comm.queue(side) or ()
        both = sorted({member.rank, peer.rank})
        for request in columns.take(opposite, columns.where(opposite, state="inactive")[:MAX_STRAYS]):
            if request.world_peer in (member.rank, "any") and ("any" in (op.tag, request.tag) or op.tag == request.tag):
                return UnstartedRequest(both, message, peer, request).blaming([peer.rank])
        for envelope in reversed(peer.comm.null_sends) if queue == "receives" else ():
            if envelope.tag == op.tag:
                return SentToNobody(both, message, peer, envelope).blaming([peer.rank])
        return None

    def _tables_to_ask(self, leader: Blockage) -> list[tuple[_Sources, int]] | None:
        """A twin has no slip unless the peer at one of these places is in that table. None if it may have anyway."""
        named, strays, tables = self._job.named(leader.rank), self._strays_shown_by(leader.rank), []
        for message in _awaited(leader):
            member, queue, op = message
            if self._slip_at_peer(message):
                return None
            if queue != "receives":
                continue
            if any(op.world_peer == stray.source or op.tag in (stray.tag, "any") for stray in strays):
                return None
            by_joint = self._sources.get(op.tag, {}) if isinstance(op.tag, int) else {}
            if by_joint.keys() - {member.joint} or op.world_peer not in named:
                return None
            if by_joint:
                tables.append((by_joint[member.joint], named.index(op.world_peer)))
        return tables

    def find_all(self, stuck: Mapping[int, Blockage]) -> Iterator[tuple[int, Finding]]:
        suspects = {*self._others, *self._senders_to}
        for leader in self._leaders:
            twins = self._job.twins[leader]
            tables = self._tables_to_ask(next(stuck[rank] for rank in twins.ranks if rank in stuck).leader)
            if tables is None:
                suspects.update(twins.ranks)
            for table, place in tables or ():
                suspects.update(itertools.compress(twins.ranks, map(table.ranks.__contains__, twins.column(place))))
        for rank in sorted(filter(stuck.__contains__, suspects)):
            if slip := self._find(stuck[rank]):
                yield rank, slip

    def _find(self, blockage: Blockage) -> Finding | None:
        messages = _awaited(blockage)
        receives = (message for message in messages if message.queue == "receives" and self._sources)
        found = [(receive, *candidate) for receive in receives for candidate in self._candidates(receive)]
        if not found:
            return next(filter(None, map(self._slip_at_peer, messages)), None)
        # A message of the expected length is the likeliest to have been meant.
        receive, difference, stray = max(found, key=lambda entry: entry[0].operation.bytes == entry[2].bytes)
        return NearMiss(sorted({blockage.rank, stray.source}), difference, receive, stray)
