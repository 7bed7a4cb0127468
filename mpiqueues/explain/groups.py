"""Fold the blocked ranks into groups that are in the same state, so that a thousand read like one."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from ..model import Ranges, ranks
from ..proof.blockages import Awaited, Blockage, Cohort
from ..proof.blocked_calls import Pending
from ..proof.graph import Gate, Node
from ..proof.job import Job
from ..proof.records import Row, rank_named
from .findings import Finding, NearMiss, SentToNobody, UnstartedRequest

FOLD_FROM = 5  # Fewer ranks than this fold only if they wait for the same ranks.


class Group(NamedTuple):
    ranks: list[int]
    blockage: Blockage  # The first rank's.
    message: Awaited | None  # The one that best explains its wait.
    tags_differ: bool
    needs: list[Node | None]  # What each rank's explaining wait is for.
    peers: Ranges
    near_miss: Finding | None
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


def _message_of_near_miss(near_miss: Finding) -> Awaited | None:
    if isinstance(near_miss, (NearMiss, SentToNobody)):
        return near_miss.receive
    return near_miss.awaited if isinstance(near_miss, UnstartedRequest) else None


def _explaining_message(blockage: Blockage, row: Row, culprits: Set[int], stuck: Set[int]) -> Pending | None:
    messages = blockage.cohort.blocked.messages
    if not messages or blockage.obstacles or (blockage.instance and blockage.instance.absent):
        return None
    choices = blockage.idle or messages
    best, best_merit = choices[0], (False, False, False)
    for message in choices if len(choices) > 1 else ():
        peer = rank_named(row, message.operation.world_peer)
        merit = (bool(message.operation.waited_on), peer in culprits, peer in stuck)
        if merit > best_merit:
            best, best_merit = message, merit
    return best


class _Alike(NamedTuple):
    """Ranks that may read as one."""

    ranks: list[int]
    needs: list[Node | None]
    tags: set[object]


def _likeness(cohort: Cohort, message: Pending | None, is_for_culprit: bool) -> tuple[object, ...]:
    call = cohort.blocked.call
    key: list[object] = [call.function, call.file, call.line, call.caller, call.user, cohort.instance]
    if message:
        operation = message.operation
        key += [message.queue, cohort.sides[message.place].communicator, bool(operation.waited_on)]
        # A culprit's victims read as one, whatever they asked it for.
        key += [] if is_for_culprit else [operation.tag, operation.bytes, operation.site]
    elif cohort.blocked.is_unlisted and call.arguments:
        key += [call.arguments.receive_tag, call.arguments.send_tag, call.arguments.on_world]
    for each in call.arguments.unfinished if call.arguments else ():
        key += [each.count, each.kind, each.communicator, each.tag, each.world_peer is None]
    return tuple(key)


def fold(
    job: Job,
    blocked: Mapping[int, Blockage],
    misses: Mapping[int, Finding],
    culprits: Set[int],
    in_cycle: Collection[int],
    stuck: set[int],
) -> Iterator[Group]:
    """Causes come before victims."""

    def order(rank: int) -> tuple[bool, ...]:
        in_collective = blocked[rank].instance is not None  # Such a rank is usually where it should be.
        return rank not in misses, rank not in culprits, rank not in in_cycle, rank not in stuck, in_collective

    def message_of(rank: int) -> Pending | None:
        of_near_miss = _message_of_near_miss(misses[rank]) if rank in misses else None
        if of_near_miss:
            return next(message for message in blocked[rank].idle if blocked[rank].awaited(message) == of_near_miss)
        return _explaining_message(blocked[rank], job.rows[rank], culprits, stuck)

    alike: dict[object, _Alike] = {}

    @functools.cache
    def group_for(cohort: Cohort, message: Pending | None, is_for_culprit: bool, *situation: object) -> _Alike:
        key = (_likeness(cohort, message, is_for_culprit), situation)
        group = alike.setdefault(key, _Alike([], [], set()))
        group.tags.update([message.operation.tag] if message else [])
        return group

    for rank in sorted(blocked):
        blockage, message, near_miss = blocked[rank], message_of(rank), misses.get(rank)
        if message and message.peer is not None:
            need = rank_named(job.rows[rank], message.peer)
        else:
            need = blockage.apparent[0] if blockage.apparent else None
        kind_of_near_miss = (
            (near_miss.difference, near_miss.stray.tag) if isinstance(near_miss, NearMiss) else type(near_miss).__name__
        )
        group = group_for(
            blockage.cohort,
            message,
            need in culprits,
            order(rank),
            blockage.system_call,
            type(need) is Gate,
            kind_of_near_miss,
        )
        group.ranks.append(rank)
        group.needs.append(need)
    for group in sorted(alike.values(), key=lambda group: order(group.ranks[0])):
        folds = len(group.ranks) >= FOLD_FROM or len(set(group.needs)) == 1
        parts = [group] if folds else [_Alike([rank], [need], set()) for rank, need in zip(group.ranks, group.needs)]
        for members, needs, tags in parts:
            first = members[0]
            peers = peers_of(itertools.chain(needs, *[blocked[rank].apparent for rank in members]))
            message, near_miss = message_of(first), misses.get(first)
            awaited = blocked[first].awaited(message) if message else None
            yield Group(members, blocked[first], awaited, len(tags) > 1, needs, peers, near_miss, first in in_cycle)
