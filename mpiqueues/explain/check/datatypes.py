"""Compare the type signatures at the two ends of each message, collective and one-sided call."""

from __future__ import annotations

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...model import ranks
from .faults import TypeMismatch
from .journal import ANY, End, Journal, Signature, Stream, Use

SENT, RECEIVED = 0, 1
REGULAR, VECTOR = -1, -2  # The collectives, in place of a tag. See csrc/tracker/check/streams.h.
MOST_STRETCHES = 1000
# Types of one family and size have one representation. Any other name, as MPI_BYTE, matches everything.
FAMILIES = {
    "integer": re.compile(
        r"(UNSIGNED_)?(SHORT|LONG|LONG_LONG|LONG_LONG_INT)|UNSIGNED|INT|(SIGNED_)?CHAR|CHARACTER|WCHAR|"
        r"INT8_T|U?INT(16|32|64)_T|(INTEGER|LOGICAL)\d*|C(XX)?_BOOL|AINT|OFFSET|COUNT"
    ),
    "real": re.compile(r"FLOAT|(LONG_)?DOUBLE|DOUBLE_PRECISION|REAL\d*"),
}
COMPLEX = re.compile(r"(C_|CXX_)?(FLOAT_|(LONG_)?DOUBLE_)?COMPLEX\d*")
WITH_INDEX = re.compile(r"(FLOAT|DOUBLE|LONG|SHORT|LONG_DOUBLE)_INT")
INT_SIZE = 4


class Stretch(NamedTuple):
    """Bytes of a message that hold numbers of one representation."""

    end: int  # Where in the message.
    representation: tuple[str, int] | None
    name: str


def _parts(name: str, size: int) -> list[tuple[tuple[str, int] | None, int]]:
    """The representation and the bytes of each part of a predefined type."""
    name = name.removeprefix("MPI_")
    if name.startswith("2"):
        return 2 * _parts(name[1:], size // 2) if name[1:2].isalpha() else [(None, size)]
    if COMPLEX.fullmatch(name):
        return [(("real", size // 2), size)]
    if pair := WITH_INDEX.fullmatch(name):
        return _parts(pair[1], size - INT_SIZE) + _parts("INT", INT_SIZE)
    family = next((family for family, pattern in FAMILIES.items() if pattern.fullmatch(name)), None)
    return [((family, size) if family else None, size)]


def _stretches(signature: Signature, length: int) -> Iterator[Stretch]:
    end = 0
    for name, size, count in signature.fields if signature.is_cut else itertools.cycle(signature.fields):
        parts = _parts(name, size)
        if len(set(parts)) == 1:
            is_all = len(signature.fields) == 1 and not signature.is_cut
            parts, count = [(parts[0][0], length if is_all else size * count)], 1
        for _ in range(count):
            for representation, part in parts:
                end += part
                yield Stretch(end, representation, name)


@functools.lru_cache(maxsize=1 << 16)
def _difference(sent: Signature, received: Signature, length: int) -> tuple[str, str, int] | None:
    """The two types at the first byte whose meaning differs, and its offset."""
    outs, ins = _stretches(sent, length), _stretches(received, length)
    out, into, offset = next(outs, None), next(ins, None), 0
    for _ in range(MOST_STRETCHES):
        if not out or not into or offset >= length:
            break
        if out.representation and into.representation and out.representation != into.representation:
            return out.name, into.name, offset
        offset = min(out.end, into.end)
        out, into = next(outs, None) if out.end == offset else out, next(ins, None) if into.end == offset else into
    return None


def _compare(sender: Journal, out: Use, receiver: Journal, into: Use) -> TypeMismatch | None:
    difference = _difference(out.signature, into.signature, min(out.bytes, into.bytes))
    if not difference:
        return None
    send, receive = sender.call_site(out.function, out.site), receiver.call_site(into.function, into.site)
    return TypeMismatch(send, receive, *difference)


def _block_at(stream: Stream, starts: list[int], number: int) -> int:
    """0 where the journal has none."""
    index = bisect.bisect_right(starts, number) - 1
    repeats, block = stream[starts[index]] if index >= 0 else (0, 0)
    return block if repeats and number < starts[index] + repeats else 0


def _matched(streams: list[tuple[Journal, Stream]]) -> Iterator[tuple[Use | None, ...]]:
    """The uses that have the same place in all the streams. What a loop repeats is given once."""
    starts = [sorted(stream) for _, stream in streams]
    together = {
        tuple(_block_at(stream, own, number) for (_, stream), own in zip(streams, starts)): None
        for number in sorted(set(itertools.chain(*starts)))
    }
    rows: dict[tuple[int | None, ...], None] = {}
    for blocks in together:
        uses = [journal.type_blocks.get(block, ()) for (journal, _), block in zip(streams, blocks)]
        rows.update(dict.fromkeys(itertools.zip_longest(*uses)))
    return (tuple(journal.uses.get(use or 0) for (journal, _), use in zip(streams, row)) for row in rows)


def _distinct(ends: Iterable[End], uses: Iterable[Use | None]) -> list[tuple[End, Use]]:
    """One rank for each way in which the ranks of a group take part."""
    parts = {(end.record.groups[0], use.signature, use.bytes): (end, use) for end, use in zip(ends, uses) if use}
    return list(parts.values())


def _in_collectives(ends: list[End]) -> Iterator[TypeMismatch]:
    sides = [(end, side) for side in (SENT, RECEIVED) for end in ends]
    for row in _matched([(end.journal, end.record.streams.get((ANY, REGULAR, side), {})) for end, side in sides]):
        senders, receivers = _distinct(ends, row[: len(ends)]), _distinct(ends, row[len(ends) :])
        for (sender, out), (receiver, into) in itertools.product(senders, receivers):
            is_pair = sender.record.groups[-1] == receiver.record.groups[0] and out.function == into.function
            if is_pair and (mismatch := _compare(sender.journal, out, receiver.journal, into)):
                yield mismatch
                break


def _length(journal: Journal, stream: Stream) -> tuple[int, int]:
    repeats, block = stream[max(stream)]
    return max(stream) + repeats, len(journal.type_blocks.get(block, ()))


def _in_channels(sender: End, ends: dict[int, End]) -> Iterator[TypeMismatch]:
    source = ranks.index_of(sender.record.groups[0], sender.journal.rank)
    for (peer, tag, side), sent in sender.record.streams.items():
        destination = ranks.member(sender.record.groups[-1], peer) if side == SENT else None
        if source is None or destination is None or destination not in ends:
            continue
        receiver = ends[destination]
        received = receiver.record.streams.get((source, tag, RECEIVED))
        # If a vector collective had data at only one end, the later ones are out of step.
        if not received or (tag == VECTOR and _length(sender.journal, sent) != _length(receiver.journal, received)):
            continue
        for out, into in _matched([(sender.journal, sent), (receiver.journal, received)]):
            if out and into and (mismatch := _compare(sender.journal, out, receiver.journal, into)):
                yield mismatch._replace(tag=None if tag == VECTOR else tag)


def mismatches(ends: dict[int, End]) -> Iterator[TypeMismatch]:
    """On one communicator."""
    ends = {rank: end for rank, end in ends.items() if end.record.is_ordered}
    found = itertools.chain(_in_collectives(list(ends.values())), *(_in_channels(end, ends) for end in ends.values()))
    for mismatch in dict.fromkeys(found):
        journal, _, record = ends[mismatch.sender.rank]
        yield mismatch._replace(comm=journal.communicator(record))


def one_sided(journal: Journal) -> Iterator[TypeMismatch]:
    for numbers in journal.pairs:
        out, into = map(journal.uses.get, numbers)
        if out and into and (mismatch := _compare(journal, out, journal, into)):
            yield mismatch
