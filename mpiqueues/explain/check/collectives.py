"""Compare the collectives that the ranks of one communicator called.

Their digests say whether they differ. The calls themselves say where, as far as the journals had room for them.
"""

from __future__ import annotations

from collections.abc import Iterator

from ... import codec
from ...model import Collective
from ...proof.collectives import signature_of
from .faults import LateMismatch, Mismatch
from .journal import BLOCK_LENGTH, End


def _mismatch_in_block(ends: dict[int, End], first: int) -> Mismatch | None:
    blocks = {rank: end.journal.collectives(end.id, first) for rank, end in ends.items()}
    sample = next(iter(ends.values()))
    for index in range(max(map(len, blocks.values()))):
        made: dict[int, Collective | None] = {}
        sides: dict[object, list[int]] = {}
        for rank, block in blocks.items():
            call = block[index] if index < len(block) else None
            if call or ends[rank].journal.finalized:  # Otherwise its early end is the error.
                made[rank] = call
                sides.setdefault(call and signature_of(call, len(sample.record.groups) > 1), []).append(rank)
        if len(sides) > 1:
            for rank, call in made.items():
                if call and call.site:
                    made[rank] = codec.replace(call, site=ends[rank].journal.place(call.site.address))
            return Mismatch(sample.journal.communicator(sample.record), first + index, made, list(sides.values()))
    return None


def _is_kept(end: End, first: int) -> bool:
    """Whether the journal holds all the calls that the rank made in this block."""
    expected = min(BLOCK_LENGTH, end.record.collective_count - first + 1)
    block = end.journal.blocks.get((end.id, first))
    return expected <= 0 or (block is not None and block.length == expected)


def _sides_by_digest(ends: dict[int, End]) -> list[list[int]]:
    """A rank that ended early is left out, since its digest covers fewer calls."""
    most = max(end.record.collective_count for end in ends.values())
    sides: dict[int, list[int]] = {}
    for rank, end in ends.items():
        if end.journal.finalized or end.record.collective_count == most:
            sides.setdefault(end.record.digest, []).append(rank)
    return list(sides.values())


def mismatches(ends: dict[int, End]) -> Iterator[Mismatch | LateMismatch]:
    """After one difference the numbers no longer pair the calls, so only the first is told."""
    if len({end.record.digest for end in ends.values()}) == 1:
        return
    most = max(end.record.collective_count for end in ends.values())
    first = 1
    while first <= most and all(_is_kept(end, first) for end in ends.values()):
        blocks = (end.journal.blocks.get((end.id, first)) for end in ends.values())
        is_alike = len({block.fingerprint if block else None for block in blocks}) == 1
        if not is_alike and (mismatch := _mismatch_in_block(ends, first)):
            yield mismatch
            return
        first += BLOCK_LENGTH
    sides = _sides_by_digest(ends)
    if first <= most and len(sides) > 1:
        sample = next(iter(ends.values()))
        yield LateMismatch(sample.journal.communicator(sample.record), first, most, sides)
