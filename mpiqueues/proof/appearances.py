"""Whom a blocked rank appears to wait for. This explains a hang, proved or not, and never proves one."""

from __future__ import annotations

from ..model.calls import Kind
from . import windows
from .blockages import Awaited, Blockage
from .doubts import Doubt
from .graph import Node, any_of
from .job import Job
from .needs import Needs
from .rules import CallNeeds


def _is_held_up_by_peer(awaited: Awaited) -> bool:
    """Whether a message that is under way has to wait for its peer to come back to MPI, if it ever does."""
    operation = awaited.operation
    peer = awaited.member.joint.seen.get(operation.world_peer) if isinstance(operation.world_peer, int) else None
    if peer is None:
        return False
    if peer.process.phase == "finalizing":
        return awaited.queue == "sends" and operation.state == "pending"
    return peer.process.call is None or peer.process.condition is not None


def _is_idle(awaited: Awaited, doubt: Doubt | None) -> bool:
    return doubt is not Doubt.UNDER_WAY or _is_held_up_by_peer(awaited)


def _from_messages(blockage: Blockage, needs: CallNeeds) -> list[Node]:
    pairs = list(zip(blockage.messages, needs.messages))
    awaited = [(message, need) for message, need in pairs if message.operation.waited_on]
    idle = [need.node for message, need in awaited if _is_idle(message, need.doubt)]
    name = blockage.call.function or ""
    if blockage.kind is Kind.ANY or name.endswith(("any", "some")) or len(blockage.process.activities) > 1:
        return [any_of(idle)] if idle and len(idle) == len(awaited) else []
    return idle


def _from_collectives(blockage: Blockage, needs: Needs) -> list[Node]:
    """A collective waits for the ranks that have not entered it. The edges of its algorithm do not show."""
    gathering = blockage.gathering
    steps = [step for step in blockage.steps if step.operation.waited_on]
    is_moving = bool(steps) and not any(_is_idle(step, needs.doubt_about_match(step)) for step in steps)
    if gathering and gathering.absent and (gathering.round or not is_moving):
        return [gathering.all_absent]
    return [] if is_moving else list({step.member.joint.anyone: None for step in steps})


def _from_arguments(job: Job, blockage: Blockage) -> list[Node]:
    """For a rank whose queues cannot be read."""
    arguments = blockage.call.arguments
    if arguments is None or not arguments.on_world or blockage.process.communicators is not None:
        return []
    peer = arguments.destination if blockage.kind is Kind.SEND else arguments.source
    if peer is None:
        return []
    return [peer if isinstance(peer, int) else job.any_of_group(job.world)]


def _guess(job: Job, blockage: Blockage, needs: CallNeeds) -> list[Node]:
    for activity in blockage.process.activities:
        if activity.target is not None:
            return [activity.target]
        if activity.targets:
            return [job.any_of_group(activity.targets)]
    if blockage.kind is Kind.FILE:
        return []
    if blockage.kind is Kind.POLL and needs.messages:
        return [any_of([need.node for need in needs.messages])]
    return [job.any_of_group(job.world)]


def explain(job: Job, needs: Needs, blockage: Blockage, call_needs: CallNeeds) -> None:
    if blockage.system_call:
        holder = job.rank_of_process(blockage.process.host, blockage.system_call.holder or 0)
        blockage.apparent = [holder or 0]
        return
    if blockage.obstacles is not None:
        blockage.apparent = [*windows.apparent_needs(job, blockage)]
        return
    pairs = zip(blockage.messages, call_needs.messages)
    blockage.idle_messages = [message for message, need in pairs if _is_idle(message, need.doubt)]
    blockage.apparent = _from_messages(blockage, call_needs) + _from_collectives(blockage, needs)
    blockage.apparent = blockage.apparent or _from_arguments(job, blockage)
    gathering = blockage.gathering
    is_seen = any(item.operation.waited_on for item in (*blockage.messages, *blockage.steps))
    if blockage.kind is Kind.ANY and any(activity.untracked for activity in blockage.process.activities):
        blockage.apparent, blockage.is_guess = [job.any_of_group(job.world)], True
    elif gathering and gathering.joint is None and blockage.kind is not Kind.FINALIZE:
        blockage.is_guess = True  # Its communicator is taken to be MPI_COMM_WORLD.
    elif not blockage.apparent and not gathering and not is_seen:
        blockage.apparent, blockage.is_guess = _guess(job, blockage, call_needs), True
