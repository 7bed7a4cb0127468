"""The fault behind a strongly connected component: a set of ranks that all wait for each other."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ..model import Counts, calls, ranks
from ..model.calls import Kind, Trait
from ..proof import collectives
from ..proof.blockages import Blockage, Blocked
from ..proof.collectives import CollectiveInstance, Divergence, Signature
from ..proof.job import GlobalCommunicator, Job
from .findings import (
    Cycle,
    DifferentCollectives,
    Diverged,
    Finalized,
    Finding,
    LeftBehind,
    Miscount,
    MissingFromCollective,
    OtherCommunicator,
    SkippedExchange,
    UnsafeSend,
)
from .near_misses import NearMisses

MAX_INSTANCES = 8  # Of one component.
MAX_MISCOUNTS = 3


def minority(sides: Sequence[Sequence[int]]) -> list[int]:
    """The ranks outside the largest side, if that one outnumbers them."""
    *others, largest = sorted(sides, key=len)
    odd = sorted(rank for side in others for rank in side)
    return odd if len(odd) < len(largest) else []


def diverged(divergence: Divergence) -> Finding:
    sides = [[rank for rank, _ in side] for side in divergence.round.sides.values()]
    return Diverged(sorted(itertools.chain(*sides)), divergence).blaming(minority(sides))


def _miscounts(communicator: GlobalCommunicator, members: Sequence[int], sequence: int | None) -> Iterator[Miscount]:
    """Where some ranks' counts in a vector collective disagree with their peers'."""

    def counts_of(rank: int) -> tuple[Counts, int] | None:
        comm = communicator.seen[rank].comm if rank in communicator.places else None
        is_current = comm and comm.counts and comm.counts.sequence == sequence
        return (comm.counts, comm.rank) if is_current and comm and comm.counts and comm.rank is not None else None

    for receiver in members[:MAX_MISCOUNTS]:
        if own := counts_of(receiver):
            for sender, expected in zip(ranks.members(communicator.seen[receiver].peers or ()), own[0].received):
                theirs = counts_of(sender)
                if theirs and own[1] < len(theirs[0].sent) and theirs[0].sent[own[1]] != expected:
                    yield Miscount(sender, receiver, theirs[0].sent[own[1]], expected)


def _relies_on_buffering(blockage: Blockage) -> bool:
    if not blockage.idle:
        return False
    queue, send = blockage.idle[0].queue, blockage.idle[0].operation
    # `track --synchronous` makes the sends of MPI_Send synchronous.
    is_plain_send = blockage.cohort.blocked.call.function in ("MPI_Send", "MPI_Send_c")
    return queue == "sends" and bool(send.waited_on) and (send.mode == "standard" or is_plain_send)


class Component:
    def __init__(self, job: Job, blocked: Blocked, members: Sequence[int], path: Sequence[int]) -> None:
        self._job, self._blocked = job, blocked
        self.members, self._member_set, self._path = members, set(members), path
        self._samples = dict.fromkeys(map(blocked.samples.__getitem__, members))
        instances = {sample.instance: None for sample in self._samples if sample.instance}
        self._instances = sorted(instances, key=lambda instance: -len(instance.inside))[:MAX_INSTANCES]

    def _same_call_elsewhere(self, instance: CollectiveInstance) -> Iterator[Finding]:
        insider = instance.inside[0]
        communicator, absent = instance.communicator, set(instance.absent)
        for other in self._instances if communicator and not instance.round else ():
            is_twin = other.function == instance.function and other.communicator not in (None, communicator)
            if other.communicator and is_twin and absent.issuperset(other.inside) and insider in other.absent:
                yield OtherCommunicator([], instance, other.communicator, other.inside, None)
        # With the tracker, they may have been through it already. It is a call that the insider has yet to make.
        for own in self._job.members[insider] if instance.round else ():
            sequence = (own.comm.collective_count or 0) + 1
            ahead = (
                [rank for rank in instance.absent if rank in own.communicator.places]
                if own.communicator is not communicator
                else []
            )
            records = {rank: collectives.record_of(own.communicator.sample_at(rank), sequence) for rank in ahead}
            alike = {rank: call for rank, call in records.items() if call and call.function == instance.function}
            if alike and len(alike) == len(instance.absent):
                yield OtherCommunicator([], instance, own.communicator, sorted(alike), next(iter(alike.values())))

    def _other_communicator(self) -> Iterator[Finding]:
        for instance in self._instances:
            for finding in self._same_call_elsewhere(instance):
                assert isinstance(finding, OtherCommunicator)
                finding.ranks = sorted({*instance.entered, *finding.others})
                yield finding.blaming(minority([instance.entered, finding.others]))
                return

    def _left_behind(self, instance: CollectiveInstance) -> Iterator[Finding]:
        """Without the tracker, the many in such a call are more likely right than the few that are not."""
        plain, inside = calls.blocking_form(instance.function), instance.inside
        if not instance.communicator or not calls.has(plain, Trait.UNEVEN) or calls.has(plain, Trait.TO_ROOT):
            return
        step = next((step for step in self._blocked[inside[0]].steps if step.operation.waited_on), None)
        miscounts = list(itertools.islice(_miscounts(instance.communicator, inside, instance.sequence), MAX_MISCOUNTS))
        size = len(instance.communicator.world_ranks)
        if miscounts or (step and not instance.round and 2 * len(inside) <= size):
            culprits = (
                inside if len(inside) < size else sorted(set.intersection(*({m.sender, m.receiver} for m in miscounts)))
            )
            yield LeftBehind(inside, instance, step, miscounts).blaming(culprits)

    def _odd_ones(self, instances: Sequence[CollectiveInstance], sides: Sequence[Sequence[int]]) -> list[int]:
        """The root of a gather stays when all others have left it, so it is no side. Its messages say who is missed."""
        odd = minority(sides)
        for instance in instances:
            is_gather = calls.has(calls.blocking_form(instance.function), Trait.TO_ROOT) and not instance.round
            if is_gather and odd == instance.inside and instance.absent and instance.communicator:
                steps = self._blocked[odd[0]].steps
                return instance.absent if any(step.queue == "receives" for step in steps) else odd
        return odd

    def _different_collectives(self) -> Iterator[Finding]:
        by_communicator: dict[GlobalCommunicator | None, list[CollectiveInstance]] = {}
        for instance in self._instances:
            if not instance.round and calls.kind(instance.function) in calls.COLLECTIVE_KINDS:
                by_communicator.setdefault(instance.communicator, []).append(instance)
        # One whose communicator cannot be seen may be on that of the others.
        if None in by_communicator and len(by_communicator) == 2:
            unseen = by_communicator.pop(None)
            next(iter(by_communicator.values())).extend(unseen)
        for communicator, found in by_communicator.items():
            # Ranks that give one call different roots explain why others have left it and gone on.
            namesakes = [each for each in found if sum(other.function == each.function for other in found) > 1]
            instances = namesakes if len({each.signature for each in namesakes}) > 1 else found
            by_signature: dict[Signature, list[int]] = {}
            for instance in instances:
                by_signature.setdefault(instance.signature, []).extend(instance.inside)
            sides = list(by_signature.values())
            is_whole_component = (
                communicator is not None and not instances[0].absent and self._member_set <= set(sides[0])
            )
            if len(sides) > 1 or is_whole_component:
                yield DifferentCollectives(sorted(itertools.chain(*sides)), communicator, instances).blaming(
                    self._odd_ones(instances, sides) if not namesakes else minority(sides)
                )

    def _waiting_for(self, inside: set[int], absent: Sequence[int]) -> dict[int, list[int]]:
        """The absent ranks that wait for a message of a rank inside, by that rank."""
        waiters: dict[int, list[int]] = {}
        for rank in absent:
            is_bridge = self._blocked.samples[rank].kind is Kind.BRIDGE
            for peer in () if is_bridge else set(self._blocked.apparent[rank]):
                if isinstance(peer, int) and peer in inside:
                    waiters.setdefault(peer, []).append(rank)
        return waiters

    def _absences(self, instance: CollectiveInstance, near_misses: NearMisses) -> Iterator[Finding]:
        absent = [rank for rank in instance.absent if rank in self._member_set]
        inside = set(instance.inside)
        if not absent:
            return
        waiters_of = self._waiting_for(inside, absent)
        waiters = sorted(set(itertools.chain(*waiters_of.values())))
        # Several ranks wait for the same few, or their own messages to those lie unreceived: the few left it out.
        is_unanswered = all(near_misses.has_stray(found[0], peer) for peer, found in waiters_of.items())
        if waiters_of and len(waiters_of) < len(inside) and (len(waiters_of) < len(waiters) or is_unanswered):
            skippers = sorted(waiters_of)
            ranks = skippers if instance.function == "MPI_Finalize" else instance.absent
            yield SkippedExchange(ranks, instance, skippers, waiters).blaming(skippers)
        elif waiters and instance.function != "MPI_Finalize" and len(inside) == len(instance.absent):
            # Numbers do not tell the sides apart, but one has gone on without what the other waits for.
            yield SkippedExchange(instance.absent, instance, instance.inside, waiters).blaming(instance.inside)
        elif instance.function == "MPI_Finalize":
            culprits = instance.inside if len(inside) <= len(instance.absent) else waiters or absent
            yield Finalized(sorted(waiters_of) or instance.inside, absent).blaming(culprits)
        else:
            culprits = self._odd_ones([instance], [instance.entered, instance.absent])
            if culprits and culprits[0] not in inside:
                culprits = waiters or absent  # Not those that only wait for these.
            parting = None
            if instance.communicator and instance.sequence:
                parting = collectives.parting(instance.communicator, instance.sequence, absent, instance.inside)
            yield MissingFromCollective(instance.absent, instance, parting).blaming(culprits)

    def _unsafe_sends(self) -> Iterator[Finding]:
        blocked, relying = self._blocked, set(filter(_relies_on_buffering, self._samples))
        members = self.members if relying else ()
        senders = [rank for rank in members if blocked.samples[rank] in relying and len(blocked.apparent[rank]) == 1]
        if senders:
            yield UnsafeSend(senders, self._blocked[senders[0]].idle_messages[0].operation)

    def faults(self, near_misses: NearMisses) -> Iterator[Finding]:
        """Each is another reading of the same component."""
        found = [*self._other_communicator(), *self._different_collectives(), *self._unsafe_sends()]
        for instance in self._instances:
            found += [*self._left_behind(instance), *self._absences(instance, near_misses)]
        for index, finding in enumerate(found):
            finding.rival = sum(earlier.family == finding.family for earlier in found[:index])
        yield from found
        if not any(sample.is_guess for sample in self._samples):
            yield Cycle(self.members, self._path)
