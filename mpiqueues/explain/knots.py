"""The fault behind a knot: a set of ranks that all wait for each other."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from ..model import calls
from ..model.calls import Kind
from ..proof import collectives
from ..proof.blockages import Blockage
from ..proof.collectives import Divergence, Gathering
from ..proof.job import Job, JointCommunicator
from .findings import (
    Cycle,
    DifferentCollectives,
    Diverged,
    Finalized,
    Finding,
    MissingFromCollective,
    OtherCommunicator,
    SkippedExchange,
    UnsafeSend,
)
from .near_misses import NearMisses

MAX_GATHERINGS = 8  # Of one knot.


def minority(sides: Sequence[Sequence[int]]) -> list[int]:
    """The ranks outside the largest side, if that one outnumbers them."""
    *others, largest = sorted(sides, key=len)
    odd = sorted(rank for side in others for rank in side)
    return odd if len(odd) < len(largest) else []


def diverged(divergence: Divergence) -> Finding:
    sides = [[rank for rank, _ in side] for side in divergence.round.sides.values()]
    return Diverged(sorted(itertools.chain(*sides)), divergence).blaming(minority(sides))


def _relies_on_buffering(blockage: Blockage) -> bool:
    if not blockage.idle:
        return False
    queue, send = blockage.idle[0].queue, blockage.idle[0].operation
    # `track --synchronous` makes the sends of MPI_Send synchronous.
    is_plain_send = blockage.cohort.blocked.call.function in ("MPI_Send", "MPI_Send_c")
    return queue == "sends" and bool(send.waited_on) and (send.mode == "standard" or is_plain_send)


class Knot:
    def __init__(self, job: Job, blocked: Mapping[int, Blockage], members: Sequence[int], path: Sequence[int]) -> None:
        self._job, self._blocked = job, blocked
        self.members, self._member_set, self._path = members, set(members), path
        gatherings = {gathering: None for rank in members if (gathering := blocked[rank].gathering)}
        self._gatherings = sorted(gatherings, key=lambda gathering: -len(gathering.inside))[:MAX_GATHERINGS]

    @property
    def communicators(self) -> set[JointCommunicator | None]:
        return {gathering.joint for gathering in self._gatherings}

    def _same_call_elsewhere(self, gathering: Gathering) -> Iterator[Finding]:
        insider = gathering.inside[0]
        joint, absent = gathering.joint, set(gathering.absent)
        for other in self._gatherings if joint and not gathering.round else ():
            is_twin = other.function == gathering.function and other.joint not in (None, joint)
            if other.joint and is_twin and absent.issuperset(other.inside) and insider in other.absent:
                yield OtherCommunicator([], gathering, other.joint, other.inside, None)
        # With the tracker, they may have been through it already. It is a call that the insider has yet to make.
        for own in self._job.members[insider] if gathering.round else ():
            sequence = (own.comm.collective_count or 0) + 1
            ahead = [rank for rank in gathering.absent if rank in own.joint.places] if own.joint is not joint else []
            records = {rank: collectives.record_of(own.joint.sample_at(rank), sequence) for rank in ahead}
            alike = {rank: call for rank, call in records.items() if call and call.function == gathering.function}
            if alike and len(alike) == len(gathering.absent):
                yield OtherCommunicator([], gathering, own.joint, sorted(alike), next(iter(alike.values())))

    def other_communicator(self) -> Finding | None:
        for gathering in self._gatherings:
            for finding in self._same_call_elsewhere(gathering):
                assert isinstance(finding, OtherCommunicator)
                finding.ranks = sorted({*gathering.entered, *finding.others})
                return finding.blaming(minority([gathering.entered, finding.others]))
        return None

    def _different_collectives(self) -> Iterator[Finding]:
        by_joint: dict[JointCommunicator | None, list[Gathering]] = {}
        for gathering in self._gatherings:
            if not gathering.round and calls.kind(gathering.function) in calls.COLLECTIVE_KINDS:
                by_joint.setdefault(gathering.joint, []).append(gathering)
        # One whose communicator cannot be seen may be on that of the others.
        if None in by_joint and len(by_joint) == 2:
            unseen = by_joint.pop(None)
            next(iter(by_joint.values())).extend(unseen)
        for joint, found in by_joint.items():
            # Ranks that give one call different roots explain why others have left it and gone on.
            twins = [each for each in found if sum(other.function == each.function for other in found) > 1]
            gatherings = twins if len({each.signature for each in twins}) > 1 else found
            sides = [gathering.inside for gathering in gatherings]
            is_whole_knot = joint is not None and not gatherings[0].absent and self._member_set <= set(sides[0])
            if len({gathering.signature for gathering in gatherings}) > 1 or is_whole_knot:
                yield DifferentCollectives(sorted(itertools.chain(*sides)), joint, gatherings).blaming(minority(sides))

    def _waiting_for(self, inside: set[int], absent: Sequence[int]) -> dict[int, list[int]]:
        """The absent ranks that wait for a message of a rank inside, by that rank."""
        waiters: dict[int, list[int]] = {}
        for rank in absent:
            blockage = self._blocked[rank]
            for peer in set(blockage.apparent) if blockage.kind is not Kind.BRIDGE else ():
                if isinstance(peer, int) and peer in inside:
                    waiters.setdefault(peer, []).append(rank)
        return waiters

    def _absences(self, gathering: Gathering, near_misses: NearMisses) -> Iterator[Finding]:
        absent = [rank for rank in gathering.absent if rank in self._member_set]
        inside = set(gathering.inside)
        if not absent:
            return
        waiters_of = self._waiting_for(inside, absent)
        waiters = sorted(set(itertools.chain(*waiters_of.values())))
        # Several ranks wait for the same few, or their own messages to those lie unreceived: the few left it out.
        is_unanswered = all(near_misses.has_stray(found[0], peer) for peer, found in waiters_of.items())
        if waiters_of and len(waiters_of) < len(inside) and (len(waiters_of) < len(waiters) or is_unanswered):
            skippers = sorted(waiters_of)
            ranks = skippers if gathering.function == "MPI_Finalize" else gathering.absent
            yield SkippedExchange(ranks, gathering, skippers, waiters).blaming(skippers)
        elif gathering.function == "MPI_Finalize":
            culprits = gathering.inside if len(inside) <= len(gathering.absent) else waiters or absent
            yield Finalized(sorted(waiters_of) or gathering.inside, absent).blaming(culprits)
        else:
            culprits = minority([gathering.entered, gathering.absent])
            if culprits and culprits[0] not in inside:
                culprits = waiters or absent  # Not those that only wait for these.
            parting = None
            if gathering.joint and gathering.sequence:
                parting = collectives.parting(gathering.joint, gathering.sequence, absent, gathering.inside)
            yield MissingFromCollective(gathering.absent, gathering, parting).blaming(culprits)

    def _unsafe_sends(self) -> Iterator[Finding]:
        blocked = self._blocked
        senders = [
            rank for rank in self.members if _relies_on_buffering(blocked[rank]) and len(blocked[rank].apparent) == 1
        ]
        if senders:
            yield UnsafeSend(senders, self._blocked[senders[0]].idle_messages[0].operation)

    def faults(self, near_misses: NearMisses) -> Iterator[Finding]:
        """The likeliest cause first. The rest follow from it."""
        yield from self._different_collectives()
        # A rank that has finalized is a plainer cause than the collective that it is then missing from.
        for gathering in sorted(self._gatherings, key=lambda gathering: gathering.function != "MPI_Finalize"):
            yield from self._absences(gathering, near_misses)
        yield from self._unsafe_sends()
        if not any(self._blocked[rank].is_guess for rank in self.members):
            yield Cycle(self.members, self._path)
