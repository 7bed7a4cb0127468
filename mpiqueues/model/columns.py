"""Long queues, kept field by field, and ways to work on any queue without an object for each operation.

Every function here takes a `Queue` or a plain tuple of operations. On a `Queue`, a field that is alike
throughout costs nothing for each operation.
"""

from __future__ import annotations

import itertools
import operator
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from ..base.frozen import replace
from . import Operation

Operations = tuple[Operation, ...]

DEFAULTS = Operation.DEFAULTS
SHORTEST = 32  # A shorter queue is a plain tuple.


class Queue(Sequence[Operation]):
    """Stands in for a tuple of operations. `columns` has the fields that vary, and `common` the others."""

    def __init__(self, length: int, common: Mapping[str, Any], columns: Mapping[str, Sequence[Any]]) -> None:
        self._length = length
        self.common = {name: value for name, value in common.items() if name not in columns}
        self.columns = columns
        self._decoded: Operations | None = None  # From the first iteration on.

    def _operation(self, row: Iterable[Any]) -> Operation:
        operation = object.__new__(Operation)  # Fields that are absent fall back on the class's defaults.
        operation.__dict__.update(self.common)
        operation.__dict__.update(zip(self.columns, row))
        return operation

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Operation]:
        if self._decoded is None:
            rows = zip(*self.columns.values()) if self.columns else itertools.repeat((), self._length)
            self._decoded = tuple(map(self._operation, rows))
        return iter(self._decoded)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            length = len(range(self._length)[index])
            return build(length, self.common, {name: column[index] for name, column in self.columns.items()})
        if not -self._length <= index < self._length:
            raise IndexError("queue index out of range")
        return self._operation(column[index] for column in self.columns.values())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Queue):
            return same(cast(Operations, self), cast(Operations, other))
        return isinstance(other, tuple) and len(other) == self._length and tuple(self) == other

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __add__(self, other: Operations) -> Operations:
        return joined(cast(Operations, self), other)

    def __radd__(self, other: Operations) -> Operations:
        return joined(other, cast(Operations, self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Queue, (self._length, self.common, self.columns)

    def __repr__(self) -> str:
        return repr(tuple(self))


def build(length: int, common: Mapping[str, Any], columns: Mapping[str, Sequence[Any]]) -> Operations:
    queue = Queue(length, common, columns)
    return tuple(queue) if length < SHORTEST else cast(Operations, queue)


def _packed(queue: Sequence[Operation]) -> Queue | None:
    return queue if type(queue) is Queue else None


def _check(fields: Iterable[str]) -> None:
    for field in fields:
        if field not in DEFAULTS:
            raise AttributeError(f"an operation has no field {field!r}")


def may_vary(queue: Operations, field: str) -> bool:
    """False only if the field is alike throughout."""
    packed = _packed(queue)
    return packed is None or field in packed.columns


def _common(queue: Operations, field: str) -> Any:
    return cast(Queue, queue).common.get(field, DEFAULTS[field])


def values(queue: Operations, field: str) -> Sequence[Any]:
    """The field of each operation. The result must not be changed."""
    packed = _packed(queue)
    if packed is None:
        return [getattr(operation, field) for operation in queue]
    if field in packed.columns:
        return packed.columns[field]
    return [_common(queue, field)] * len(queue)


def where(queue: Operations, **wanted: Any) -> Sequence[int]:
    """The indices of the operations that have all of these values."""
    if not queue:
        return ()
    if type(queue) is tuple:
        fields = operator.attrgetter(*wanted)
        sought = fields(replace(queue[0], **wanted))
        return [index for index, operation in enumerate(queue) if fields(operation) == sought]
    indices: Sequence[int] = range(len(queue))
    if any(not may_vary(queue, field) and _common(queue, field) != value for field, value in wanted.items()):
        return ()
    for field, value in wanted.items():
        if may_vary(queue, field):
            column = values(queue, field)
            indices = [index for index in indices if column[index] == value]
    return indices


def grouped(queue: Operations, *fields: str) -> dict[tuple[Any, ...], Sequence[int]]:
    """The indices at which each combination of these fields occurs, in order of first occurrence."""
    varying = [field for field in fields if may_vary(queue, field)]
    if not varying:
        return {tuple(_common(queue, field) for field in fields): range(len(queue))} if queue else {}
    groups: dict[tuple[Any, ...], list[int]] = {}
    for index, key in enumerate(zip(*(values(queue, field) for field in varying))):
        groups.setdefault(key, []).append(index)
    if len(varying) == len(fields):
        return dict(groups)
    firsts = [indices[0] for indices in groups.values()]
    representatives = take(queue, firsts)
    return dict(zip(zip(*(values(representatives, field) for field in fields)), groups.values()))


def distinct(queue: Operations, *fields: str) -> dict[tuple[Any, ...], int]:
    """The first index of each combination of these fields, in order."""
    varying = [reversed(values(queue, field)) for field in fields if may_vary(queue, field)]
    if not varying:
        return {tuple(_common(queue, field) for field in fields): 0} if queue else {}
    # Going backwards, the last index that is stored for a combination is its first.
    firsts = sorted(dict(zip(zip(*varying), reversed(range(len(queue))))).values())
    representatives = take(queue, firsts)
    return dict(zip(zip(*(values(representatives, field) for field in fields)), firsts))


def _picked(column: Sequence[Any], indices: Sequence[int]) -> Sequence[Any]:
    picked = [column[index] for index in indices]
    return array(column.typecode, picked) if isinstance(column, array) else picked


def take(queue: Operations, indices: Sequence[int]) -> Operations:
    packed = _packed(queue)
    if packed is None:
        return tuple(queue[index] for index in indices)
    if indices == range(len(queue)):
        return queue
    columns = {name: _picked(column, indices) for name, column in packed.columns.items()}
    return build(len(indices), packed.common, columns)


def with_values(queue: Operations, field: str, column: Sequence[Any]) -> Operations:
    """A copy in which the field has these values, one for each operation."""
    _check([field])
    if len(column) != len(queue):
        raise ValueError(f"{len(column)} values for {len(queue)} operations")
    packed = _packed(queue)
    if packed is None:
        return tuple(replace(operation, **{field: value}) for operation, value in zip(queue, column))
    if column.count(column[0]) == len(column):
        return updated(queue, None, **{field: column[0]})
    return build(len(queue), packed.common, {**packed.columns, field: column})


def updated(queue: Operations, indices: Iterable[int] | None, **changes: Any) -> Operations:
    """A copy with these changes made at the given indices, or with None throughout."""
    _check(changes)
    packed = _packed(queue)
    if packed is None:
        operations = list(queue)
        for index in range(len(queue)) if indices is None else indices:
            operations[index] = replace(operations[index], **changes)
        return tuple(operations)
    if indices is None or indices == range(len(queue)):
        columns = {name: column for name, column in packed.columns.items() if name not in changes}
        return build(len(queue), {**packed.common, **changes}, columns)
    chosen = list(indices)
    for field, value in changes.items() if chosen else ():
        column = list(values(queue, field))
        for index in chosen:
            column[index] = value
        queue = with_values(queue, field, column)
    return queue


def mapped(queue: Operations, field: str, convert: Callable[[Any], Any], source: str | None = None) -> Operations:
    """A copy whose `field` is `convert` of its `source`, by default itself. It is called once for each value."""
    source = source or field
    if not may_vary(queue, source):
        return updated(queue, None, **{field: convert(_common(queue, source))})
    column = values(queue, source)
    converted = {value: convert(value) for value in set(column)}
    return with_values(queue, field, list(map(converted.__getitem__, column)))


def joined(first: Operations, second: Operations) -> Operations:
    if not first or not second:
        return first or second
    if _packed(first) is None and _packed(second) is None:
        return (*first, *second)
    result = build(len(first) + len(second), {}, {})
    for field in DEFAULTS:
        result = with_values(result, field, [*values(first, field), *values(second, field)])
    return result


def same(first: Operations | None, second: Operations | None, ignore: Iterable[str] = ()) -> bool:
    """Whether two queues are equal, but for the fields in `ignore`. Two unknown ones are."""
    if first is None or second is None or len(first) != len(second):
        return first is second
    ignored = set(ignore)
    _check(ignored)
    if not ignored and _packed(first) is None and _packed(second) is None:
        return first == second
    for field in DEFAULTS.keys() - ignored:
        if may_vary(first, field) or may_vary(second, field):
            left, right = values(first, field), values(second, field)
            is_equal = left == right if type(left) is type(right) else list(left) == list(right)
        else:
            is_equal = _common(first, field) == _common(second, field)
        if not is_equal:
            return False
    return True
