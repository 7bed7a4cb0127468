"""Say what each blocked rank waits for, with ranks in the same state folded together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from .. import ranks
from ..model import Ranges, Wait
from ..views.style import PLAIN, plural
from . import calls
from .blockages import Awaited, Blockage
from .graph import Gate, Node
from .ledger import UNDER_WAY
from .mismatches import NearMiss

FOLD_FROM = 5


def principal(blockage: Blockage, stuck: set[int], miss: NearMiss | None) -> Awaited:
    """The one of several things awaited that best explains the wait."""
    if miss or len(blockage.awaited) == 1:
        return miss.awaited if miss else blockage.awaited[0]
    return max(
        blockage.awaited,
        key=lambda item: (item.doubt != UNDER_WAY, bool(item.collective), item.need in stuck),
    )


def _peers(nodes: Sequence[Node]) -> Ranges:
    """A shared gate's ranks are already ranges, and are not listed again for each waiter."""
    plain, shared, unexplored = [], {}, list(nodes)
    while unexplored:
        node = unexplored.pop()
        if isinstance(node, int):
            plain += [node] if node >= 0 else []
        elif node.ranges:
            shared[node] = node.ranges
        else:
            unexplored += node.inputs
    if len(shared) == 1 and not plain:
        return next(iter(shared.values()))
    return ranks.as_set([*plain, *(rank for group in shared.values() for rank in ranks.members(group) if rank >= 0)])


def _whom(members: Sequence[int], needs: Sequence[Node], size: int) -> str:
    if isinstance(needs[0], Gate) and needs[0].any:
        return "any rank"
    offsets = {(need - rank) % size if isinstance(need, int) else None for rank, need in zip(members, needs)}
    if len(members) > 1 and len(offsets) == 1 and (offset := offsets.pop()) is not None:
        return "itself" if not offset else f"rank+{offset}" if offset <= size // 2 else f"rank-{size - offset}"
    peers = _peers(needs)
    if not peers:
        return "the MPI library"
    return ("one of " if len(members) > 1 and len(set(needs)) > 1 else "") + ranks.phrase_ranges(peers)


def sentence(blockage: Blockage, item: Awaited, whom: str) -> str:
    op, where = item.op, f" on {item.view.comm.label}" if item.view else ""
    verb = "polls" if calls.kind(blockage.call.function) == "poll" else "waits"
    more = len(blockage.awaited) - 1 if op and not op.internal else 0
    if item.view is None and whom == "any rank":
        text = f"{verb} for something that cannot be seen"
    elif op is None or op.internal:
        inside = item.collective.function if item.collective else op and op.collective
        part = f" in {inside}" if inside and calls.kind(blockage.call.function) in ("all", "any", "poll") else ""
        whom = "the other ranks" if whom == "any rank" else whom
        text = f"{verb} for {whom}{part}{where}"
    elif item.queue == "sends":
        size = "" if op.bytes is None else f" ({op.bytes} bytes)"
        text = f"{verb} for {whom} to receive tag {op.tag}{size}{where}"
    else:
        text = f"{verb} for {'any tag' if op.tag == 'any' else f'tag {op.tag}'} from {whom}{where}"
    if op and not op.internal and op.peer not in (op.world_peer, None) and whom == f"rank {op.world_peer}":
        text += f" (world rank {op.world_peer} is rank {op.peer} there)"
    if op and op.site and op.site.file and op.site.line != blockage.call.line and op.request:
        text += f", posted at {PLAIN.place(op.site)}"
    return f"{PLAIN.call(blockage.call)} {text}" + (f", and {plural(more, 'other operation')}" if more else "")


def fold(
    blockages: Mapping[int, Blockage],
    items: Mapping[int, Awaited],
    misses: Mapping[int, NearMiss],
    in_cycle: set[int],
    order: Callable[[int], int],
    size: int,
) -> Iterator[Wait]:
    groups: dict[object, list[int]] = {}
    for rank in sorted(blockages):
        call, item, miss = blockages[rank].call, items[rank], misses.get(rank)
        op, view = item.op, item.view
        key = (
            order(rank),
            rank in in_cycle,
            call.function,
            call.file,
            call.line,
            call.user,
            item.queue,
            view and view.comm.label,
            miss and (miss.kind, miss.stray.tag),
            isinstance(item.need, int),
            op and not op.internal and (op.tag, op.bytes, op.site and op.site.line),
        )
        groups.setdefault(key, []).append(rank)
    for group in sorted(groups.values(), key=lambda group: order(group[0])):
        alike = len(group) >= FOLD_FROM or len({items[rank].need for rank in group}) == 1
        for members in [group] if alike else [[rank] for rank in group]:
            first = members[0]
            blockage, miss = blockages[first], misses.get(first)
            needs = [items[rank].need for rank in members]
            but = miss and (miss.but if len(members) == 1 else f"for instance at rank {first}, {miss.but}")
            yield Wait(
                ranks.as_set(members),
                _peers([item.need for rank in members for item in blockages[rank].awaited]),
                sentence(blockage, items[first], _whom(members, needs, size)),
                any(isinstance(need, Gate) and need.any for need in blockage.apparent),
                first in in_cycle,
                but,
            )
