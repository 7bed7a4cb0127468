"""A node's reply as text, in four parts between commas.

1. A heading: JSON, in base64 of zlib.
2. Columns with a number for each rank: its pid, its world rank, its pause in microseconds, and the places in the
   heading's lists of its traits, its pattern and its groups. A first look has no patterns or groups.
3. The numbers of each rank's fingerprint, and then each rank's row. csrc/proof/wire.c writes these two parts.
4. The forms that the ranks share: lines of JSON, in base64 of zlib.

The heading names each form by its hash, so the asker decodes one that many nodes send only once, and unpacks the
last part only if it has something new.
"""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ... import codec
from ...model import Process, Ranges
from ...proof import _integers, transfers
from ...proof.folding import Table, fingerprints, patterns
from ...proof.folding.fingerprints import Fingerprint
from ...proof.folding.forms import Pattern, Traits

MOST_UNPACKED = 512 << 20  # Of one node's ranks, were each written out alone.
MOST_IN_HEADING = 32 << 20
MOST_RANKS = 1 << 16  # On one node.
MOST_NUMBERS = 1 << 23
MOST_RANGES = 1 << 26  # In the groups of all memberships, each of which is hashed.
LONGEST_HOST = 256
GROUPS = tuple[Ranges, ...]
UNKNOWN = 1 << 63  # In a column.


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
    columns = []
    for (_, pid, world_rank, pause, _, _), own_traits, pattern, _, own_groups in entries:
        own = [pid, world_rank, None if pause is None else round(pause * 1e6), _place(traits, own_traits)]
        if pattern is not None:
            membership = tuple(_place(groups, group) for group in own_groups)
            own += [_place(shared, pattern), _place(memberships, membership)]
        columns.append([UNKNOWN if value is None else value for value in own])
    rows = [entry.fingerprint.numbers for entry in entries] + [entry.row for entry in entries]
    numbers = [b"".join(_integers.encode([*zip(*columns)])), b"".join(_integers.encode(rows))]
    ranks = {
        "host": entries[0].fingerprint.host if entries else None,
        "count": len(entries),
        "checksums": list(map(zlib.crc32, numbers)),
        "traits": list(map(name_of, traits)),
        "patterns": list(map(name_of, shared)),
        "groups": list(groups),
        "memberships": list(memberships),
    }
    first, last = map(_deflate, (codec.dumps({**heading, "ranks": ranks}).encode(), b"\n".join([*traits, *shared])))
    return b",".join([first, *numbers, last]) + b","  # Or its last piece could be "+", which ends a reply.


def _deflate(text: bytes) -> bytes:
    return base64.b64encode(zlib.compress(text))


def _inflate(part: bytes, most: int) -> bytes:
    inflater = zlib.decompressobj()
    text = inflater.decompress(base64.b64decode(part), most + 1)
    if not inflater.eof or len(text) > most:
        raise ValueError("cut short, or too large")
    return text


def read_heading(data: bytes) -> tuple[Any, bytes]:
    """With the other parts as they are."""
    first, _, rest = data.partition(b",")
    return json.loads(_inflate(first, MOST_IN_HEADING)), rest


def _checked_pattern(text: bytes) -> Pattern:
    pattern = codec.decode(Pattern, json.loads(text))
    counts = (pattern.peer_count, pattern.number_count, pattern.group_count)
    has_places_right = pattern.process.world_rank == 0 if pattern.peer_count else not pattern.number_count
    if not all(0 <= count <= len(text) for count in counts) or not has_places_right:
        raise ValueError("a pattern is impossible")
    # If it can be filled from one row, it can from any of that length.
    patterns.fill(pattern, [0] * (pattern.peer_count + pattern.number_count), [((0, 0, 1),)] * pattern.group_count)
    return pattern


def _each(values: Any, places: Sequence[Any]) -> list[Any]:
    return [values[place] for place in places]


def _check_rows(table: Table, peer_counts: list[int]) -> None:
    own = [row[0] if row else pattern.process.world_rank for row, pattern in zip(table.rows, table.patterns)]
    if own != table.world_ranks:
        raise ValueError("a rank has two numbers")
    has_its_groups = list(map(len, table.groups)) == [pattern.group_count for pattern in table.patterns]
    if not has_its_groups or _integers.highest(table.rows, peer_counts) >= codec.MAX_RANKS:
        raise ValueError("a rank does not fit its pattern")


class Unpacker:
    """Serves one round, and keeps what its nodes share. Its methods raise `ValueError` or the like on damage."""

    def __init__(self) -> None:
        self._traits: dict[str, Traits] = {}
        self._patterns: dict[str, Pattern] = {}
        self._sizes: dict[Pattern, int] = {}  # Of their texts.
        self._memberships: dict[tuple[Ranges, ...], tuple[Ranges, ...]] = {}

    def _learn(self, ranks: Any, part: bytes) -> None:
        new_traits = set(ranks["traits"]).difference(self._traits)
        new_patterns = set(ranks["patterns"]).difference(self._patterns)
        if not new_traits and not new_patterns:
            return
        names = [*ranks["traits"], *ranks["patterns"]]
        for name, text in zip(names, _inflate(part, MOST_UNPACKED).split(b"\n", len(names))):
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
        groups = codec.decode(GROUPS, ranks["groups"])
        memberships = [tuple(map(groups.__getitem__, places)) for places in ranks["memberships"]]
        if sum(len(group) for each in memberships for group in each) > MOST_RANGES:
            raise ValueError("too large")
        return [self._memberships.setdefault(each, each) for each in memberships]

    def unpack(self, ranks: Any, parts: bytes) -> Table:
        count, host = ranks["count"], ranks["host"]
        if max(count, len(ranks["traits"]), len(ranks["patterns"]), len(ranks["memberships"])) > MOST_RANKS:
            raise ValueError("too many ranks")
        if host is not None and (type(host) is not str or len(host) > LONGEST_HOST):
            raise ValueError("its host's name is impossible")
        columns_text, _, rest = parts.partition(b",")
        rows_text, _, forms = rest.partition(b",")
        if [zlib.crc32(columns_text), zlib.crc32(rows_text)] != ranks["checksums"]:
            raise ValueError("cut short, or altered")
        self._learn(ranks, forms)
        whole = count if ranks["patterns"] else 0  # Or else the node sent only fingerprints.
        columns = _integers.decode(columns_text, [count] * 4 + [whole] * 2)
        pids, world_ranks, microseconds, of_traits, of_patterns, of_groups = map(_integers.column, columns)
        if max(map(abs, filter(None, world_ranks)), default=0) >= codec.MAX_RANKS:
            raise ValueError("a rank is impossible")
        traits = [self._traits[name] for name in ranks["traits"]]
        shared = [self._patterns[name] for name in ranks["patterns"]]
        lengths = _each(list(map(fingerprints.length, traits)), of_traits)
        lengths += _each([pattern.peer_count + pattern.number_count for pattern in shared], of_patterns)
        if sum(lengths) > MOST_NUMBERS or sum(_each(_each(self._sizes, shared), of_patterns)) > MOST_UNPACKED:
            raise ValueError("too large")
        rows = _integers.decode(rows_text, lengths)
        pauses = [None if pause is None else pause / 1e6 for pause in microseconds]
        fingerprinted = ([host] * count, pids, world_ranks, pauses, _each(traits, of_traits), rows[:count])
        groups = _each(self._groups(ranks), of_groups) if whole else []
        table = Table(*fingerprinted, _each(shared, of_patterns), rows[count:], groups)
        if whole:
            _check_rows(table, _each([pattern.peer_count for pattern in shared], of_patterns))
        return table
