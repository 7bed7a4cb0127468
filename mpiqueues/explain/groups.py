"""Fold the blocked ranks into groups that are in the same state, so that a thousand read like one."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from ..model import Ranges, ranks
from ..proof.blockages import Awaited, Blockage
from ..proof.graph import Gate, Node
from ..proof.job import Job
from .findings import Finding, NearMiss, SentToNobody, UnstartedRequest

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


def peers_of(nodes: Iterable[Node | None]) -> Ranges:
    """A shared gate's ranks are already ranges, and are not listed again for each waiter."""
    distinct = set(nodes)
    plain = [node for node in distinct if type(node) is int]
    shared: dict[Gate, Ranges] = {}
    unexplored: list[Node] = [node for node in distinct if type(node) is Gate] if len(plain) < len(distinct) else []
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
    for group in shared.values():
        plain += ranks.members(group)
    return ranks.as_set(plain if min(plain, default=0) >= 0 else (rank for rank in plain if rank >= 0))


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


class _Alike(NamedTuple):
    """Ranks that may read as one."""

    ranks: list[int]
    needs: list[Node | None]
    tags: set[object]


def _likeness(
    blockage: Blockage, message: Awaited | None, slip: Finding | None, is_for_gate: bool, is_for_culprit: bool
) -> tuple[object, ...]:
    call = blockage.call
    key: list[object] = [call.function, call.file, call.line, call.caller, call.user]
    key += [blockage.gathering, blockage.system_call, is_for_gate, type(slip)]
    key += [(slip.difference, slip.stray.tag)] if isinstance(slip, NearMiss) else []
    if message:
        operation = message.operation
        key += [message.queue, message.member.joint, bool(operation.waited_on)]
        # A culprit's victims read as one, whatever they asked it for.
        key += [] if is_for_culprit else [operation.tag, operation.bytes, operation.site]
    elif blockage.process.communicators is None and call.arguments:
        key += [call.arguments.receive_tag, call.arguments.send_tag, call.arguments.on_world]
    return tuple(key)


def fold(
    job: Job,
    blocked: Mapping[int, Blockage],
    slips: Mapping[int, Finding],
    culprits: Set[int],
    in_cycle: Collection[int],
    stuck: set[int],
) -> Iterator[Group]:
    """Causes come before victims."""

    def order(rank: int) -> tuple[bool, ...]:
        in_collective = blocked[rank].gathering is not None  # Such a rank is usually where it should be.
        return rank not in slips, rank not in culprits, rank not in in_cycle, rank not in stuck, in_collective

    def message_of(rank: int) -> Awaited | None:
        return _explaining_message(blocked[rank], slips.get(rank), culprits, stuck)

    alike: dict[object, _Alike] = {}

    def add(rank: int) -> tuple[_Alike, Node | None]:
        """Returns its group, and the peer of its explaining message."""
        blockage, message = blocked[rank], message_of(rank)
        peer = message.operation.world_peer if message and isinstance(message.operation.world_peer, int) else None
        need = next(iter(blockage.apparent), None) if peer is None else peer
        key = _likeness(blockage, message, slips.get(rank), isinstance(need, Gate), need in culprits)
        group = alike.setdefault((order(rank), key), _Alike([], [], set()))
        group.ranks.append(rank)
        group.needs.append(need)
        group.tags.update([message.operation.tag] if message else [])
        return group, peer

    # Twins go where the first one went that is placed as they are among the culprits and the stuck.
    examples: dict[object, tuple[_Alike, int | None]] = {}
    unusual = {*culprits, *itertools.filterfalse(stuck.__contains__, range(job.size))}
    for rank in sorted(blocked):
        named = job.named(rank) if rank not in slips else ()
        if not named:
            add(rank)
            continue
        blockage = blocked[rank]
        first_need = blockage.apparent[0] if blockage.apparent else None
        standings = None if unusual.isdisjoint(named) else tuple([(peer in culprits, peer in stuck) for peer in named])
        situation = (blockage.leader.rank, rank in in_cycle, standings, type(first_need), first_need in culprits)
        if situation in examples:
            group, place = examples[situation]
            group.ranks.append(rank)
            group.needs.append(first_need if place is None else named[place])
            continue
        group, peer = add(rank)
        if peer is None or peer in named:
            examples[situation] = group, None if peer is None else named.index(peer)
    for group in sorted(alike.values(), key=lambda group: order(group.ranks[0])):
        folds = len(group.ranks) >= FOLD_FROM or len(set(group.needs)) == 1
        parts = [group] if folds else [_Alike([rank], [need], set()) for rank, need in zip(group.ranks, group.needs)]
        for members, needs, tags in parts:
            first = members[0]
            peers = peers_of(itertools.chain(needs, *[blocked[rank].apparent for rank in members]))
            message, slip = message_of(first), slips.get(first)
            yield Group(members, blocked[first], message, len(tags) > 1, needs, peers, slip, first in in_cycle)
