"""A node's ranks as bytes: a heading, their numbers, and the forms that they share. Each is a zlib stream.

The heading names each form by its hash, so the asker decodes one that many nodes send only once, and unpacks the
third stream only if it has something new.
"""

from __future__ import annotations

import hashlib
import json
import sys
import zlib
from array import array
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ... import codec
from ...model import Process, Ranges
from ...proof import transfers
from ...proof.folding import FoldedRank, fingerprints, patterns
from ...proof.folding.fingerprints import Fingerprint
from ...proof.folding.forms import Pattern, Traits

MOST_UNPACKED = 512 << 20  # Of one node's ranks, were each written out alone.
MOST_IN_HEADING = 32 << 20
MOST_RANKS = 1 << 16  # On one node.
MOST_NUMBERS = 1 << 23
MOST_RANGES = 1 << 26  # In the groups of all memberships, each of which is hashed.
LONGEST_HOST = 256


def name_of(text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=16).hexdigest()


def _place(table: dict[Any, int], value: Any) -> int:
    return table.setdefault(value, len(table))


class Entry(NamedTuple):
    """One rank, ready to be packed."""

    fingerprint: Fingerprint
    traits: bytes
    pattern: bytes | None = None
    row: Sequence[int] = ()
    groups: tuple[Ranges, ...] = ()


def entries(processes: Sequence[Process], only_fingerprints: bool = False) -> list[Entry]:
    """For the ranks of one host. A fingerprint is of a rank as it was read, whatever its peers add to its sends."""
    found = []
    for process, completed in zip(processes, processes if only_fingerprints else transfers.complete_sends(processes)):
        fingerprint = fingerprints.digested(process)
        entry = Entry(fingerprint, codec.dumps(fingerprint.traits).encode())
        if not only_fingerprints:
            pattern, row, groups = patterns.split(completed)
            entry = entry._replace(pattern=codec.dumps(pattern).encode(), row=row, groups=groups)
        found.append(entry)
    return found


def pack(heading: Mapping[str, Any], entries: Sequence[Entry]) -> bytes:
    """For the ranks of one host."""
    traits: dict[bytes, int] = {}
    shared: dict[bytes, int] = {}
    groups: dict[Ranges, int] = {}
    memberships: dict[tuple[int, ...], int] = {}
    marks, rows = array("Q"), array("Q")
    names = ("pid", "world_rank", "pause", "traits", "pattern", "membership")
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for fingerprint, own_traits, pattern, row, own_groups in entries:
        marks.extend(fingerprint.numbers)
        for name in ("pid", "world_rank", "pause"):
            columns[name].append(getattr(fingerprint, name))
        columns["traits"].append(_place(traits, own_traits))
        if pattern is not None:
            rows.extend(row)
            columns["pattern"].append(_place(shared, pattern))
            columns["membership"].append(_place(memberships, tuple(_place(groups, group) for group in own_groups)))
    ranks = {
        "host": entries[0].fingerprint.host if entries else None,
        "columns": columns,
        "traits": list(map(name_of, traits)),
        "patterns": list(map(name_of, shared)),
        "groups": list(groups),
        "memberships": list(memberships),
    }
    numbers = marks + rows
    if sys.byteorder == "big":
        numbers.byteswap()
    streams = (codec.dumps({**heading, "ranks": ranks}).encode(), numbers.tobytes(), b"\n".join([*traits, *shared]))
    return b"".join(map(zlib.compress, streams))


def _inflate(data: bytes, most: int) -> tuple[bytes, bytes]:
    """The first stream, and the others as they are."""
    inflater = zlib.decompressobj()
    text = inflater.decompress(data, most + 1)
    if not inflater.eof or len(text) > most:
        raise ValueError("cut short, or too large")
    return text, inflater.unused_data


def read_heading(data: bytes) -> tuple[Any, bytes]:
    text, rest = _inflate(data, MOST_IN_HEADING)
    return json.loads(text), rest


def _checked_pattern(text: bytes) -> Pattern:
    pattern = codec.decode(Pattern, json.loads(text))
    counts = (pattern.peer_count, pattern.number_count, pattern.group_count)
    if not all(0 <= count <= len(text) for count in counts) or (pattern.peer_count and pattern.process.world_rank != 0):
        raise ValueError("a pattern is impossible")
    # If it can be filled from one row, it can from any of that length.
    patterns.fill(pattern, [0] * (pattern.peer_count + pattern.number_count), [((0, 0, 1),)] * pattern.group_count)
    return pattern


def _column(values: Any, count: int, *kinds: type) -> list[Any]:
    if type(values) is not list or len(values) != count or not set(map(type, values)) <= {*kinds, type(None)}:
        raise ValueError("a column is impossible")
    return values


class Unpacker:
    """Serves one round, and keeps what its nodes share. Its methods raise `ValueError` or the like on damage."""

    def __init__(self) -> None:
        self._traits: dict[str, Traits] = {}
        self._patterns: dict[str, Pattern] = {}
        self._sizes: dict[Pattern, int] = {}  # Of their texts.
        self._memberships: dict[tuple[Ranges, ...], tuple[Ranges, ...]] = {}

    def _learn(self, ranks: Any, stream: bytes) -> None:
        new_traits = set(ranks["traits"]).difference(self._traits)
        new_patterns = set(ranks["patterns"]).difference(self._patterns)
        if not new_traits and not new_patterns:
            return
        names = [*ranks["traits"], *ranks["patterns"]]
        for name, text in zip(names, _inflate(stream, MOST_UNPACKED)[0].split(b"\n", len(names))):
            if name not in new_traits and name not in new_patterns:
                continue
            if name_of(text) != name:  # Or one node could speak for the others.
                raise ValueError("a form has the wrong hash")
            if name in new_traits:
                self._traits[name] = codec.decode(Traits, json.loads(text))
            else:
                pattern = self._patterns[name] = _checked_pattern(text)
                self._sizes[pattern] = len(text)

    def _groups(self, ranks: Any) -> list[tuple[Ranges, ...]]:
        groups = codec.decode(tuple[Ranges, ...], ranks["groups"])
        memberships = [tuple(map(groups.__getitem__, places)) for places in ranks["memberships"]]
        if sum(len(group) for each in memberships for group in each) > MOST_RANGES:
            raise ValueError("too large")
        return [self._memberships.setdefault(each, each) for each in memberships]

    def unpack(self, ranks: Any, streams: bytes) -> list[Fingerprint]:
        """They are `FoldedRank`s unless the node sent only fingerprints."""
        columns, host = ranks["columns"], ranks["host"]
        count = len(columns["traits"])
        if max(count, len(ranks["traits"]), len(ranks["patterns"]), len(ranks["memberships"])) > MOST_RANKS:
            raise ValueError("too many ranks")
        if host is not None and (type(host) is not str or len(host) > LONGEST_HOST):
            raise ValueError("its host's name is impossible")
        data, forms = _inflate(streams, 8 * MOST_NUMBERS)
        numbers = array("Q", data)
        if sys.byteorder == "big":
            numbers.byteswap()
        self._learn(ranks, forms)
        traits = [self._traits[name] for name in ranks["traits"]]
        lengths = list(map(fingerprints.length, traits))
        world_ranks = _column(columns["world_rank"], count, int)
        if max(map(abs, filter(None, world_ranks)), default=0) >= codec.MAX_RANKS:
            raise ValueError("a rank is impossible")
        pids, pauses = _column(columns["pid"], count, int), _column(columns["pause"], count, float, int)
        kind = FoldedRank if columns["pattern"] else Fingerprint
        found: list[Any] = []
        end = 0
        for pid, world_rank, pause, place in zip(pids, world_ranks, pauses, columns["traits"]):
            start, end = end, end + lengths[place]
            found.append(kind(host, pid, world_rank, pause, traits[place], numbers[start:end]))
        if columns["pattern"]:
            end = self._add_rows(found, ranks, numbers, end)
        if end != len(numbers):
            raise ValueError("its numbers do not fit its patterns")
        return found

    def _add_rows(self, found: list[FoldedRank], ranks: Any, numbers: Sequence[int], end: int) -> int:
        columns = ranks["columns"]
        table, memberships = [self._patterns[name] for name in ranks["patterns"]], self._groups(ranks)
        own_patterns = list(map(table.__getitem__, _column(columns["pattern"], len(found), int)))
        own_groups = map(memberships.__getitem__, _column(columns["membership"], len(found), int))
        if sum(map(self._sizes.__getitem__, own_patterns)) > MOST_UNPACKED:
            raise ValueError("too large")
        for rank, pattern, groups in zip(found, own_patterns, own_groups):
            peer_count = pattern.peer_count
            start, end = end, end + peer_count + pattern.number_count
            row = numbers[start:end]
            if (row[0] if peer_count else pattern.process.world_rank) != rank.world_rank:
                raise ValueError("a rank has two numbers")
            if len(groups) != pattern.group_count or (peer_count and max(row[:peer_count]) >= codec.MAX_RANKS):
                raise ValueError("a rank does not fit its pattern")
            rank.pattern, rank.row, rank.groups = pattern, row, groups
        return end
