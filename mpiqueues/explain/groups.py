"""Fold the blocked ranks into groups that are in the same state, so that a thousand read like one."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from ..model import Ranges, ranks
from ..proof import folding
from ..proof.blockages import Awaited, Blockage, Blocked, Cohort
from ..proof.blocked_calls import Pending
from ..proof.graph import Gate, Node
from ..proof.job import Job
from ..proof.records import rank_named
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
    plain = {node for node in distinct if type(node) is int}
    shared: dict[Gate, Ranges] = {}
    unexplored: list[Node] = [node for node in distinct if type(node) is Gate] if len(plain) < len(distinct) else []
    while unexplored:
        node = unexplored.pop()
        if isinstance(node, int):
            plain.add(node)
        elif node.ranges:
            shared[node] = node.ranges
        else:
            unexplored += node.inputs
    if len(shared) == 1 and not plain:
        return next(iter(shared.values()))
    plain.update(*map(ranks.members, shared.values()))
    return ranks.as_set(plain if min(plain, default=0) >= 0 else (rank for rank in plain if rank >= 0))


def _message_of_near_miss(near_miss: Finding) -> Awaited | None:
    if isinstance(near_miss, (NearMiss, SentToNobody)):
        return near_miss.receive
    return near_miss.awaited if isinstance(near_miss, UnstartedRequest) else None


def _choices(blockage: Blockage) -> Sequence[Pending]:
    """The messages that may explain its wait."""
    if blockage.obstacles or (blockage.instance and blockage.instance.absent):
        return ()
    return blockage.idle or blockage.cohort.blocked.messages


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


class Grouping:
    """It works on the ranks of one sample together, and parts them only where they differ."""

    def __init__(
        self,
        job: Job,
        blocked: Blocked,
        misses: Mapping[int, Finding],
        culprits: Set[int],
        in_cycle: Set[int],
        stuck: Set[int],
    ) -> None:
        self._job, self._blocked, self._misses = job, blocked, misses
        self._culprits, self._in_cycle, self._stuck = culprits, in_cycle, stuck
        # The ranks that may read as one, and the tags that they wait for.
        self._alike: dict[object, tuple[list[int], set[object]]] = defaultdict(lambda: ([], set()))
        self._needs: dict[int, Node | None] = dict.fromkeys(blocked)  # What each one's explaining wait is for.

    def _order(self, rank: int) -> tuple[bool, ...]:
        in_collective = self._blocked.samples[rank].instance is not None  # Such a rank is usually where it should be.
        misses, culprits, in_cycle, stuck = self._misses, self._culprits, self._in_cycle, self._stuck
        return rank not in misses, rank not in culprits, rank not in in_cycle, rank not in stuck, in_collective

    def _message_of(self, rank: int) -> Pending | None:
        """The one that best explains its wait."""
        if of_near_miss := _message_of_near_miss(self._misses[rank]) if rank in self._misses else None:
            blockage = self._blocked[rank]
            return next(message for message in blockage.idle if blockage.awaited(message) == of_near_miss)
        row, choices = self._job.rows[rank], _choices(self._blocked.samples[rank])

        def merit(message: Pending) -> tuple[bool, ...]:
            peer = rank_named(row, message.operation.world_peer)
            return bool(message.operation.waited_on), peer in self._culprits, peer in self._stuck

        return max(choices, key=merit) if len(choices) > 1 else next(iter(choices), None)

    def _add(self, members: list[int]) -> None:
        """They have one sample, one order and one explaining message."""
        first, apparent = members[0], self._blocked.apparent
        blockage, message, near_miss = self._blocked.samples[first], self._message_of(first), self._misses.get(first)
        if message and message.peer is not None:
            needs = self._job.named(members, message.peer)
        else:
            needs = [own[0] if own else None for own in map(apparent.__getitem__, members)]
        self._needs.update(zip(members, needs))
        kind_of_near_miss = (
            (near_miss.difference, near_miss.stray.tag) if isinstance(near_miss, NearMiss) else type(near_miss).__name__
        )
        situation = (self._order(first), blockage.system_call, kind_of_near_miss)
        kinds_of_need = zip(map(self._culprits.__contains__, needs), map(type, needs))
        for (is_for_culprit, kind), part in folding.by_key(kinds_of_need, members).items():
            key = (_likeness(blockage.cohort, message, is_for_culprit), situation, kind is Gate)
            alike, tags = self._alike[key]
            alike += part
            tags.update([message.operation.tag] if message else [])

    def _group(self, members: list[int], needs: list[Node | None], tags_differ: bool) -> Group:
        first, apparent = members[0], map(self._blocked.apparent.__getitem__, members)
        blockage, message = self._blocked[first], self._message_of(first)
        awaited = blockage.awaited(message) if message else None
        peers = peers_of(itertools.chain(needs, itertools.chain.from_iterable(apparent)))
        return Group(
            members, blockage, awaited, tags_differ, needs, peers, self._misses.get(first), first in self._in_cycle
        )

    def _parts(self, blockage: Blockage, members: list[int]) -> Iterable[list[int]]:
        """By all that `_order` and `_message_of` read of a rank. One with a near miss is like no other."""
        choices = _choices(blockage)
        peers = [self._job.named(members, each.peer) for each in choices] if len(choices) > 1 else []
        facts = zip(
            [rank if rank in self._misses else None for rank in members],
            *(map(each.__contains__, members) for each in (self._culprits, self._in_cycle, self._stuck)),
            *(map(each.__contains__, column) for each in (self._culprits, self._stuck) for column in peers),
        )
        return folding.by_key(facts, members).values()

    def groups(self) -> Iterator[Group]:
        """Causes come before victims."""
        for blockage, members in self._blocked.sorts.items():
            for part in self._parts(blockage, members) if len(members) > 1 else [members]:
                self._add(part)
        alike = [(sorted(members), tags) for members, tags in self._alike.values()]
        for members, tags in sorted(alike, key=lambda each: (self._order(each[0][0]), each[0][0])):
            needs = list(map(self._needs.__getitem__, members))
            if len(members) >= FOLD_FROM or len(set(needs)) == 1:
                yield self._group(members, needs, len(tags) > 1)
            else:
                yield from (self._group([rank], [need], False) for rank, need in zip(members, needs))
