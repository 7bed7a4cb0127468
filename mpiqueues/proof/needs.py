"""Whom one message or one collective needs, and whether anything else could complete it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..model import QueueName, calls, columns, ranks
from ..model.calls import Kind, Trait
from . import evidence
from .blockages import Awaited, AwaitedCollective, Blockage
from .collectives import Gathering, Round
from .doubts import Doubt
from .graph import Node
from .job import Job, JointCommunicator, Member
from .ledger import Ledger


class Need(NamedTuple):
    node: Node
    doubt: Doubt | None  # None if nothing else can complete the operation.
    is_certain: bool  # Whether the call cannot return before it completes.


def first_doubt(doubts: Iterable[Doubt | None]) -> Doubt | None:
    return next(filter(None, doubts), None)


def _outstanding_steps(member: Member) -> Iterator[Awaited]:
    names: tuple[QueueName, ...] = ("sends", "receives")
    for name in names:
        if queue := member.comm.queue(name):
            internal = columns.take(queue, columns.where(queue, internal=True))
            yield from (Awaited(member, name, operation) for operation in internal if operation.outstanding)


def _synchronizes(gathering: Gathering) -> bool:
    """Whether no rank can leave it before all have entered, given that it has data to move."""
    function = calls.blocking_form(gathering.function)
    is_one_group = gathering.joint is not None and len(gathering.joint.groups) == 1
    return is_one_group and calls.has(function, Trait.NEEDS_ALL) and not calls.has(function, Trait.UNEVEN)


class Needs:
    """It lasts for one diagnosis."""

    def __init__(self, job: Job, ledger: Ledger) -> None:
        self._job, self._ledger = job, ledger
        self._standstills: dict[tuple[JointCommunicator, bool], Doubt | None] = {}

    def doubt_about_match(self, awaited: Awaited) -> Doubt | None:
        check = self._ledger.doubt_about_send if awaited.queue == "sends" else self._ledger.doubt_about_receive
        return check(awaited.member, awaited.operation)

    def of_message(self, message: Awaited) -> Need:
        member, queue, operation = message
        peer = operation.world_peer
        node = peer if isinstance(peer, int) else self._job.any_of_group(member.peers)
        doubt = self.doubt_about_match(message)
        if queue == "receives" or member.process.meaning.shows_matching or operation.mode == "synchronous":
            return Need(node, doubt, message.is_certain)
        # The MPI may buffer this send, or may have done so already. No time that passes shows that it will not.
        return Need(node, Doubt.UNDER_WAY if operation.mode == "buffered" else doubt or Doubt.MAY_BUFFER, False)

    def _doubt_about_steps(self, member: Member, non_blocking: bool) -> Doubt | None:
        process = member.process
        doubt = evidence.doubt_about_reading(process)
        if doubt := doubt or first_doubt(map(self.doubt_about_match, _outstanding_steps(member))):
            return doubt
        if doubt := evidence.doubt_about_callbacks(process):
            return doubt
        made = [process.call, *(thread.call for thread in process.threads)]
        kinds = {calls.kind(call.function) for call in made if call}
        may_take_part = not kinds.isdisjoint((*calls.COLLECTIVE_KINDS, Kind.BRIDGE, Kind.UNKNOWN))
        # Any call that makes progress may be in the middle of a non-blocking collective's reduction.
        if may_take_part or (non_blocking and kinds - {Kind.LOCAL, Kind.POLL, Kind.FINALIZE}):
            return evidence.doubt_about_looks(process) or evidence.doubt_about_working(process)
        return None

    def _doubt_about_standstill(self, joint: JointCommunicator, non_blocking: bool) -> Doubt | None:
        """None if no message of a collective can move on a communicator until one of its ranks makes a call."""
        key = (joint, non_blocking)
        if key not in self._standstills:
            doubts = (self._doubt_about_steps(member, non_blocking) for member in joint.without_twins())
            self._standstills[key] = first_doubt(doubts) if joint.is_wholly_seen else Doubt.UNCOUNTED
        return self._standstills[key]

    def of_steps(self, blockage: Blockage) -> list[Need]:
        """A blocked rank still passes a collective's messages on, so any member could set them going."""
        keys = {
            (s.member.joint, not calls.is_blocking_step(s.operation.collective), s.is_certain) for s in blockage.steps
        }
        found = []
        gathering = blockage.gathering
        for joint, non_blocking, is_certain in keys:
            doubt = self._doubt_about_standstill(joint, non_blocking)
            found.append(Need(joint.anyone, doubt, is_certain))
            # At a standstill, a rank that is not in a barrier cannot have left it, so it has yet to come.
            is_own = gathering is not None and gathering.joint is joint and is_certain and not non_blocking
            if gathering and is_own and not gathering.round and _synchronizes(gathering):
                found += [Need(gathering.surely_absent, doubt, True)] if gathering.surely_absent.inputs else []
        return found

    @staticmethod
    def _without_which_none_finishes(item: AwaitedCollective, round_: Round) -> Node | None:
        member, collective = item.member, item.collective
        function = calls.blocking_form(collective.function)
        # A rank that has freed the communicator looks the same as one that has not entered.
        if member.comm.inter or not round_.missing or not member.joint.is_wholly_seen:
            return None
        if calls.has(function, Trait.UNEVEN) or not (collective.bytes or calls.has(function, Trait.NO_DATA)):
            return None
        root = None if collective.root is None else ranks.member(member.peers or (), collective.root)
        if _synchronizes(item.gathering) or (calls.has(function, Trait.TO_ROOT) and root == member.rank):
            return round_.all_missing
        return root if calls.has(function, Trait.FROM_ROOT) and root in round_.missing_set else None

    def of_collective(self, item: AwaitedCollective) -> Need:
        member, round_ = item.member, item.gathering.round
        if round_ is None or (not round_.missing and len(round_.sides) < 2):
            return Need(self._job.any_of_group(member.peers), Doubt.UNDER_WAY, False)
        if (needed := self._without_which_none_finishes(item, round_)) is not None:
            return Need(needed, None, True)
        # An MPI may finish it without the missing ranks.
        return Need(member.joint.anyone, Doubt.MAY_RETURN, False)
