"""Whom one message or one collective needs, and whether anything else could complete it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..model import Process, QueueName, calls, columns, ranks
from ..model.calls import Kind, Trait
from . import evidence
from .blockages import AwaitedCollective, Cohort
from .blocked_calls import Pending
from .collectives import CollectiveInstance, Round
from .doubts import DoubtKind, first_doubt
from .graph import Node
from .job import GlobalCommunicator, Job, Side
from .ledger import Ledger, Match
from .records import Record, peer_node


class Need(NamedTuple):
    node: Node
    doubt: DoubtKind | None  # None if nothing else can complete the operation.
    is_certain: bool  # Whether the call cannot return before it completes.


def _doubt_about_taking_part(process: Process, non_blocking: bool) -> DoubtKind | None:
    """Whether a rank may be about to post a collective's next message."""
    if doubt := evidence.doubt_about_callbacks(process):
        return doubt
    made = [process.call, *(thread.call for thread in process.threads)]
    kinds = {calls.kind(call.function) for call in made if call}
    may_take_part = not kinds.isdisjoint((*calls.COLLECTIVE_KINDS, Kind.BRIDGE, Kind.UNKNOWN))
    # Any call that makes progress may be in the middle of a non-blocking collective's reduction.
    if may_take_part or (non_blocking and kinds - {Kind.LOCAL, Kind.POLL, Kind.FINALIZE}):
        return evidence.doubt_about_looks(process) or evidence.doubt_about_working(process)
    return None


def root_of(cohort: Cohort, item: AwaitedCollective) -> int | None:
    """Its world rank."""
    root = item.collective.root
    return None if root is None else ranks.member(cohort.sides[item.place].peers or (), root)


def _synchronizes(instance: CollectiveInstance) -> bool:
    """Whether no rank can leave it before all have entered, given that it has data to move."""
    function = calls.blocking_form(instance.function)
    is_one_group = instance.communicator is not None and len(instance.communicator.groups) == 1
    return is_one_group and calls.has(function, Trait.NEEDS_ALL) and not calls.has(function, Trait.UNEVEN)


class Needs:
    """It lasts for one diagnosis."""

    def __init__(self, job: Job, ledger: Ledger) -> None:
        self._job, self._ledger = job, ledger
        self._standstills: dict[tuple[GlobalCommunicator, bool], DoubtKind | None] = {}

    def of_message(self, cohort: Cohort, message: Pending, match: Match) -> Need:
        operation, doubt, peer = message.operation, match.doubt, message.peer
        node = self._job.any_of_group(cohort.sides[message.place].peers) if peer is None else peer_node(peer)
        if (
            message.queue == "receives"
            or cohort.blocked.process.meaning.shows_matching
            or operation.mode == "synchronous"
        ):
            return Need(node, doubt, message.is_certain)
        # The MPI may buffer this send, or may have done so already. No time that passes shows that it will not.
        return Need(node, DoubtKind.UNDER_WAY if operation.mode == "buffered" else doubt or DoubtKind.MAY_BUFFER, False)

    def _doubts_about_steps(
        self, record: Record, place: int, members: list[int], non_blocking: bool
    ) -> dict[int, DoubtKind]:
        """For those of some ranks with one record at which a message of a collective may yet move."""
        if doubt := evidence.doubt_about_reading(record.process):
            return {members[0]: doubt}
        by_side: dict[Side, list[int]] = {}
        for rank in members:
            by_side.setdefault(self._job.side(rank, place), []).append(rank)
        found: dict[int, DoubtKind] = {}
        names: tuple[QueueName, ...] = ("sends", "receives")
        for name in names:
            queue = record.communicators[place].queue(name)
            for step in columns.take(queue, columns.where(queue, internal=True)) if queue else ():
                for side, alike in by_side.items() if step.outstanding else ():
                    matches = self._ledger.matches(side, record.end(place), name, step, alike)
                    found = {rank: match.doubt for rank, match in zip(alike, matches) if match.doubt} | found
        if members[0] not in found and (doubt := _doubt_about_taking_part(record.process, non_blocking)):
            found[members[0]] = doubt
        return found

    def _doubts_in_order(self, communicator: GlobalCommunicator, non_blocking: bool) -> Iterator[DoubtKind | None]:
        """One for each rank. Those with one record are worked out when the first is reached."""
        groups = {members[0]: (*key, members) for key, members in communicator.ranks_by_record.items()}
        doubts: dict[int, DoubtKind] = {}
        for rank in communicator.places:
            if rank in groups:
                doubts.update(self._doubts_about_steps(*groups[rank], non_blocking))
            yield doubts.get(rank)

    def _doubt_about_standstill(self, communicator: GlobalCommunicator, non_blocking: bool) -> DoubtKind | None:
        """None if no message of a collective can move on a communicator until one of its ranks makes a call."""
        if not communicator.is_wholly_seen:
            return DoubtKind.UNCOUNTED
        key = (communicator, non_blocking)
        if key not in self._standstills:
            self._standstills[key] = first_doubt(self._doubts_in_order(communicator, non_blocking))
        return self._standstills[key]

    def of_steps(self, cohort: Cohort, is_ahead: bool) -> list[Need]:
        """A blocked rank still passes a collective's messages on, so any member could set them going.

        `is_ahead` says that the rank is among its collective's `ahead`.
        """
        keys = dict.fromkeys(
            (
                cohort.sides[step.place].communicator,
                not calls.is_blocking_step(step.operation.collective),
                step.is_certain,
            )
            for step in cohort.blocked.steps
        )
        found = []
        instance = cohort.instance
        for communicator, non_blocking, is_certain in keys:
            doubt = self._doubt_about_standstill(communicator, non_blocking)
            found.append(Need(communicator.anyone, doubt, is_certain))
            # At a standstill, a rank that is not in a barrier cannot have left it, so it has yet to come.
            is_own = instance is not None and instance.communicator is communicator and is_certain and not non_blocking
            if instance and is_own and not instance.round and _synchronizes(instance):
                doubt = None if is_ahead else doubt
                found += [Need(instance.surely_absent, doubt, True)] if instance.surely_absent.inputs else []
        return found

    @staticmethod
    def _without_which_none_finishes(
        cohort: Cohort, item: AwaitedCollective, round_: Round, is_root: bool
    ) -> Node | None:
        communicator, collective = cohort.sides[item.place].communicator, item.collective
        function = calls.blocking_form(collective.function)
        # A rank that has freed the communicator looks the same as one that has not entered.
        if (
            cohort.blocked.record.communicators[item.place].inter
            or not round_.missing
            or not communicator.is_wholly_seen
        ):
            return None
        if calls.has(function, Trait.UNEVEN) or not (collective.bytes or calls.has(function, Trait.NO_DATA)):
            return None
        root = root_of(cohort, item)
        if _synchronizes(item.instance) or (calls.has(function, Trait.TO_ROOT) and is_root):
            return round_.all_missing
        return root if calls.has(function, Trait.FROM_ROOT) and root in round_.missing_set else None

    def of_collective(self, cohort: Cohort, item: AwaitedCollective, is_root: bool) -> Need:
        side, round_ = cohort.sides[item.place], item.instance.round
        if round_ is None or (not round_.missing and len(round_.sides) < 2):
            return Need(self._job.any_of_group(side.peers), DoubtKind.UNDER_WAY, False)
        if (needed := self._without_which_none_finishes(cohort, item, round_, is_root)) is not None:
            return Need(needed, None, True)
        # An MPI may finish it without the missing ranks.
        return Need(side.communicator.anyone, DoubtKind.MAY_RETURN, False)
