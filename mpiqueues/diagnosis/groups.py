"""Fold the blocked ranks into groups that are in the same state, so that a thousand read like one."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import ranks
from ..model import Ranges
from .blockages import Awaited, Blockage
from .findings import Finding, NearMiss, SentToNobody, UnstartedRequest
from .graph import Gate, Node

FOLD_FROM = 5  # Fewer ranks than this fold only if they wait for the same ranks.


class Group(NamedTuple):
    ranks: list[int]
    blockage: Blockage  # The first rank's.
    message: Awaited | None  # The one that best explains its wait.
    tags_differ: bool
    needs: list[Node | None]  # What each rank's explaining wait is for.
    peers: Ranges
    slip: Finding | None
    in_cycle: bool


def peers_of(nodes: Sequence[Node]) -> Ranges:
    """A shared gate's ranks are already ranges, and are not listed again for each waiter."""
    plain, shared, unexplored = [], {}, list(nodes)
    while unexplored:
        node = unexplored.pop()
        if isinstance(node, int):
            plain.append(node)
        elif node.ranges:
            shared[node] = node.ranges
        else:
            unexplored += node.inputs
    if len(shared) == 1 and not plain:
        return next(iter(shared.values()))
    in_gates = (rank for group in shared.values() for rank in ranks.members(group))
    return ranks.as_set(rank for rank in (*plain, *in_gates) if rank >= 0)


def _explaining_message(
    blockage: Blockage, slip: Finding | None, culprits: Collection[int], stuck: Collection[int]
) -> Awaited | None:
    if isinstance(slip, (NearMiss, SentToNobody)):
        return slip.receive
    if isinstance(slip, UnstartedRequest):
        return slip.awaited
    if blockage.obstacles or (blockage.gathering and blockage.gathering.absent):
        return None
    if len(blockage.messages) <= 1:
        return next(iter(blockage.messages), None)

    def merit(message: Awaited) -> tuple[bool, ...]:
        peer = message.operation.world_peer
        return bool(message.operation.waited_on), peer in culprits, peer in stuck

    return max(blockage.idle_messages or blockage.messages, key=merit)


def _need(blockage: Blockage, message: Awaited | None) -> Node | None:
    if message and isinstance(message.operation.world_peer, int):
        return message.operation.world_peer
    return next(iter(blockage.apparent), None)


def fold(
    blocked: Mapping[int, Blockage],
    slips: Mapping[int, Finding],
    culprits: Collection[int],
    in_cycle: Collection[int],
    stuck: Collection[int],
) -> Iterator[Group]:
    """Causes come before victims."""

    def order(rank: int) -> tuple[bool, ...]:
        in_collective = blocked[rank].gathering is not None  # Such a rank is usually where it should be.
        return rank not in slips, rank not in culprits, rank not in in_cycle, rank not in stuck, in_collective

    messages = {rank: _explaining_message(b, slips.get(rank), culprits, stuck) for rank, b in blocked.items()}
    needs = {rank: _need(blocked[rank], message) for rank, message in messages.items()}
    alike: dict[object, list[int]] = {}
    for rank in sorted(blocked):
        blockage, message, slip = blocked[rank], messages[rank], slips.get(rank)
        call = blockage.call
        key: list[object] = [order(rank), call.function, call.file, call.line, call.caller, call.user]
        key += [blockage.gathering, blockage.system_call, isinstance(needs[rank], Gate), type(slip)]
        key += [(slip.difference, slip.stray.tag)] if isinstance(slip, NearMiss) else []
        if message:
            operation = message.operation
            key += [message.queue, message.member.joint, bool(operation.waited_on)]
            # A culprit's victims read as one, whatever they asked it for.
            key += [] if needs[rank] in culprits else [operation.tag, operation.bytes, operation.site]
        elif blockage.process.communicators is None and call.arguments:
            key += [call.arguments.receive_tag, call.arguments.send_tag, call.arguments.on_world]
        alike.setdefault(tuple(key), []).append(rank)
    for group in sorted(alike.values(), key=lambda group: order(group[0])):
        folds = len(group) >= FOLD_FROM or len({needs[rank] for rank in group}) == 1
        for members in [group] if folds else [[rank] for rank in group]:
            first = members[0]
            tags = {message.operation.tag for rank in members if (message := messages[rank])}
            own_needs = [needs[rank] for rank in members]
            peers = peers_of(
                [need for rank in members for need in (*blocked[rank].apparent, needs[rank]) if need is not None]
            )
            yield Group(
                members,
                blocked[first],
                messages[first],
                len(tags) > 1,
                own_needs,
                peers,
                slips.get(first),
                first in in_cycle,
            )
