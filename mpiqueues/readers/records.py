"""Python's side of csrc/include/fields.h: the records' definition, and queues as the host packs them."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _host, codec
from ..model import Frame, Operation, columns


class Field(NamedTuple):
    kind: str
    choices: tuple[str, ...]


MAX_OPERATIONS = 1_000_000  # MQSX_MAX_OPERATIONS
# For each kind of an operation's field: its type in an `array`, and the values that are not plain numbers.
TYPE_CODES = {"wide": "Q", "caller": "Q", "small": "i", "name": "I", "maybe": "B", "truth": "B", "choice": "B"}
SPECIAL_VALUES: dict[str, dict[int, Any]] = {
    "wide": {(1 << 64) - 1: None},
    "small": {-(1 << 31): None, -(1 << 31) + 1: "any"},
}


@functools.cache
def definition() -> dict[str, dict[str, Field]]:
    """Each record's fields."""
    records: dict[str, dict[str, Field]] = {}
    fields: dict[str, Field] = {}
    for line in _host.definition().splitlines():
        if line.startswith(" "):
            name, kind, *choices = line.split()
            fields[name] = Field(kind, tuple(choices))
        else:
            fields = records[line] = {}
    return records


@functools.cache
def _special_patterns(kind: str) -> list[bytes]:
    return [array(TYPE_CODES[kind], [value]).tobytes() for value in SPECIAL_VALUES[kind]]


def _column(field: Field, data: bytes, names: Sequence[str]) -> Sequence[Any]:
    numbers = array(TYPE_CODES[field.kind], data)
    if field.kind in SPECIAL_VALUES:
        if not any(pattern in data for pattern in _special_patterns(field.kind)):
            return numbers
        return list(map(SPECIAL_VALUES[field.kind].get, numbers, numbers))
    meanings: dict[int, Any]
    if field.kind == "caller":
        meanings = {address: Frame(address=address) for address in set(numbers) if address}
    elif field.kind == "name":
        meanings = {number: names[number] for number in set(numbers) if number}
    elif field.kind == "choice":
        meanings = dict(enumerate(field.choices))
    else:
        meanings = {0: False, 1: True}
    return list(map(meanings.get, numbers))


def unpack_queue(header: dict[str, Any], data: memoryview, names: Sequence[str]) -> tuple[Operation, ...]:
    """A long queue of csrc/host/queue.h. Raises ValueError, TypeError or LookupError for a damaged one."""
    fields = definition()["operation"]
    count, start = header["count"], header["start"]
    if type(count) is not int or not 0 < count <= MAX_OPERATIONS:
        raise ValueError("its length is impossible")
    varying = {}
    for name in header["columns"]:
        end = start + count * array(TYPE_CODES[fields[name].kind]).itemsize
        if start < 0 or end > len(data):
            raise ValueError("its columns are cut short")
        varying[name] = _column(fields[name], bytes(data[start:end]), names)
        start = end
    return columns.build(count, vars(codec.decode(Operation, header["common"])), varying)
