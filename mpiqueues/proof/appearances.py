"""Whom a blocked rank appears to wait for. This explains a hang, proved or not, and never proves one."""

from __future__ import annotations

from collections.abc import Sequence

from ..model.calls import Kind
from .blockages import Cohort
from .doubts import DoubtKind
from .graph import Node, any_of
from .ledger import Match
from .needs import Need
from .records import peer_node


def is_idle(match: Match, doubt: DoubtKind | None) -> bool:
    """Whether an operation with this doubt needs more than time."""
    return doubt is not DoubtKind.UNDER_WAY or match.is_peer_away


def _from_messages(cohort: Cohort, needs: Sequence[Need], are_idle: Sequence[bool]) -> list[Node]:
    blocked = cohort.blocked
    awaited = [index for index, message in enumerate(blocked.messages) if message.operation.waited_on]
    idle = [needs[index].node for index in awaited if are_idle[index]]
    name = blocked.call.function or ""
    if blocked.kind is Kind.ANY or name.endswith(("any", "some")) or len(blocked.process.activities) > 1:
        return [any_of(idle)] if idle and len(idle) == len(awaited) else []
    return idle


def _from_collectives(cohort: Cohort, steps: Sequence[Match]) -> list[Node]:
    """A collective waits for the ranks that have not entered it. The edges of its algorithm do not show."""
    instance = cohort.instance
    is_moving = bool(steps) and not any(is_idle(step, step.doubt) for step in steps)
    if instance and instance.absent and (instance.round or not is_moving):
        return [instance.all_absent]
    places = (step.place for step in cohort.blocked.steps if step.operation.waited_on and not is_moving)
    return list({cohort.sides[place].communicator.anyone: None for place in places})


def _from_arguments(cohort: Cohort) -> list[Node]:
    """For a rank whose queues cannot be read, or not the one that has its call's operation."""
    blocked, peer = cohort.blocked, cohort.blocked.peer_in_arguments
    if peer is None or blocked.is_collective or not blocked.is_unlisted:
        return []
    if not isinstance(peer, int):
        return [cohort.job.any_of_group(None)]
    # The poll that an earlier look found is not part of the pattern, so it has world ranks.
    return [peer_node(peer) if blocked.call is blocked.process.call else peer]


def _from_requests(cohort: Cohort) -> list[Node]:
    """For a call whose requests no queue lists."""
    blocked, arguments = cohort.blocked, cohort.blocked.call.arguments
    peers = dict.fromkeys(each.world_peer for each in arguments.unfinished) if arguments else {}
    named = [peer_node(peer) for peer in peers if isinstance(peer, int)]
    if blocked.kind is Kind.ALL:
        return [*named]
    return [any_of(named)] if named and len(named) == len(peers) else []


def _guess(cohort: Cohort, needs: Sequence[Need]) -> list[Node]:
    for activity in cohort.blocked.process.activities:
        if activity.target is not None:
            return [peer_node(activity.target)]
        if activity.targets:
            return [cohort.job.any_of_group(activity.targets)]
    if cohort.blocked.kind is Kind.FILE:
        return []
    if cohort.blocked.kind is Kind.POLL and needs:
        return [any_of([need.node for need in needs])]
    return [cohort.job.any_of_group(None)]


def of_call(
    cohort: Cohort, needs: Sequence[Need], are_idle: Sequence[bool], steps: Sequence[Match]
) -> tuple[list[Node], bool]:
    """Whom it needs, and whether that is a guess. `needs` and `are_idle` are of its messages."""
    blocked, instance = cohort.blocked, cohort.instance
    apparent = _from_messages(cohort, needs, are_idle) + _from_collectives(cohort, steps) or _from_arguments(cohort)
    apparent = apparent or _from_requests(cohort)
    is_seen = any(item.operation.waited_on for item in (*blocked.messages, *blocked.steps))
    if blocked.kind is Kind.ANY and any(activity.untracked for activity in blocked.process.activities):
        return [cohort.job.any_of_group(None)], True
    if instance and instance.communicator is None and blocked.kind is not Kind.FINALIZE:
        return apparent, True  # Its communicator is taken to be MPI_COMM_WORLD.
    if apparent or instance or is_seen:
        return apparent, False
    if blocked.tests_requests and blocked.messages:  # Between two polls, none is marked. It needs one of them.
        return [any_of([need.node for need in needs])] if all(are_idle) else [], False
    return _guess(cohort, needs), True
