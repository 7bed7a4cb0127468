"""The model's one JSON form. Decoding checks every value, since none of its sources is trusted."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
import json
import os
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from . import model
from .base import files
from .base.frozen import Frozen
from .base.frozen import replace as replace
from .errors import BadFile
from .model import columns

T = TypeVar("T")
Decoder = Callable[[Any], Any]

MAX_SNAPSHOT_BYTES = 2 << 30
TAR_MAGIC_AT = 257
MAX_RANKS = 1 << 24
OPERATIONS_IN_A_PIECE = 4096
# These size the diagnosis's work, and go into its ranges.
RANK_FIELDS = ("world_rank", "world_size", "world_peer", "actual_world_peer", "target")
# Written even when they hold the default, because scripts may rely on them. Others are then left out.
ALWAYS: dict[type, tuple[str, ...]] = {
    model.Snapshot: ("schema", "processes"),
    model.Process: ("world_rank", "pid", "host", "source", "call", "communicators", "unknown"),
    model.Call: ("function", "file", "line"),
    model.Communicator: ("name", "rank", "size", "sends", "receives", "unexpected", "unknown"),
    model.Operation: ("peer", "world_peer", "tag", "bytes", "state", "internal", "probe", "waited_on"),
    model.Diagnosis: ("stuck", "findings", "unseen", "culprits"),
}


class Mismatch(ValueError):
    """A value is not of the form that its field takes."""


@contextlib.contextmanager
def bulk() -> Iterator[None]:
    """Pause the cycle collector, whose passes over many new objects make the cost more than linear."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _reject(value: Any) -> Any:
    raise Mismatch(f"has the unexpected value {repr(value)[:40]}")


def _plain_types(kind: Any) -> frozenset[type]:
    """The JSON types that need no further check to be of this kind."""
    members = get_args(kind) if get_origin(kind) is Union else (kind,)
    plain = {member for member in members if member in (int, bool, str, float, type(None))}
    return frozenset(plain | {int} if float in plain else plain)


def _ranges(value: Any) -> model.Ranges:
    total = 0
    for triple in value if type(value) is list else _reject(value):
        if type(triple) is not list or len(triple) != 3 or any(type(n) is not int for n in triple):
            _reject(triple)
        first, last, stride = triple
        if not (-1 <= first < MAX_RANKS and -1 <= last < MAX_RANKS and stride):
            _reject(triple)
        steps, rest = divmod(last - first, stride)
        total += steps + 1
        if steps < 0 or rest or total > MAX_RANKS:
            _reject(triple)
    return tuple(map(tuple, value))


@functools.cache
def _decoder(kind: Any) -> Decoder:
    origin, arguments, plain = get_origin(kind), get_args(kind), _plain_types(kind)
    if kind == model.Ranges:
        return _ranges
    if origin is None and issubclass(kind, Frozen):
        return _record_decoder(kind)
    if origin is Literal:
        return lambda value: value if type(value) is str and value in arguments else _reject(value)
    if origin is tuple:
        item = _decoder(arguments[0])
        return lambda value: tuple(map(item, value)) if type(value) is list else _reject(value)
    if origin is Mapping:
        return lambda value: (
            value if type(value) is dict and all(type(v) is str for v in value.values()) else _reject(value)
        )
    other = next((_decoder(member) for member in arguments if member not in plain), _reject)
    return lambda value: value if type(value) in plain else other(value)


def _bounded(decoder: Decoder) -> Decoder:
    def decode_rank(value: Any) -> Any:
        if type(value) is not int:
            return decoder(value)
        if not -MAX_RANKS < value < MAX_RANKS:
            raise Mismatch(f"has a value past the limit of {MAX_RANKS:,} ranks")
        return value

    return decode_rank


def _record_decoder(cls: Any) -> Decoder:
    kinds: dict[str, Any] = cls.FIELDS
    plain = {name: _plain_types(kind) for name, kind in kinds.items()}
    decoders: dict[str, Decoder] = {}  # Filled as they are needed: a look uses few, and gdb waits for it.
    for name in kinds.keys() & RANK_FIELDS:
        plain[name], decoders[name] = plain[name] - {int}, _bounded(_decoder(kinds[name]))
    required = [name for name in kinds if name in cls.REQUIRED]

    def decode_record(data: Any) -> Any:
        record = object.__new__(cls)  # Fields that are absent fall back on the class's defaults.
        values = record.__dict__
        for key, value in data.items() if type(data) is dict else _reject(data):
            if type(value) in plain.get(key, ()):
                values[key] = value
            elif key in kinds:  # Others come from a later release.
                if key not in decoders:
                    decoders[key] = _decoder(kinds[key])
                try:
                    values[key] = decoders[key](value)
                except Mismatch as error:
                    joint = " " if str(error).startswith(("has ", "lacks ")) else "."
                    raise Mismatch(f"{key}{joint}{error}") from None
        for name in required:
            if name not in values:
                raise Mismatch(f"lacks {name}")
        return record

    return decode_record


def decode(cls: type[T], data: Any) -> T:
    """Raises `Mismatch`."""
    kind: Any = cls
    result: T = _decoder(kind)(data)
    return result


@functools.cache
def _defaults(cls: Any) -> tuple[tuple[str, Any], ...]:
    """Each field, with the value at which it is left out."""
    written, never = cls.REQUIRED.union(ALWAYS.get(cls, ())), object()
    return tuple((name, never if name in written else cls.DEFAULTS[name]) for name in cls.FIELDS)


def _fields(record: Any) -> dict[str, Any]:
    kind: Any = type(record)
    return {name: value for name, default in _defaults(kind) if (value := getattr(record, name)) != default}


def _text(value: Any, default: Callable[[Any], Any] = _fields, indent: int | None = None) -> str:
    separators = (",", ":") if indent is None else None
    text = json.dumps(value, default=default, indent=indent, separators=separators, check_circular=False)
    return text.replace("\x7f", "\\u007f")


@functools.lru_cache(maxsize=1024, typed=True)
def _member(name: str, value: Any) -> str:
    """One field of an operation, after a comma, or nothing if it is left out."""
    if name not in ALWAYS[model.Operation] and value == columns.DEFAULTS[name]:
        return ""
    return f',"{name}":{value if type(value) is int else _text(value)}'


def _queue_pieces(queue: columns.Queue) -> Iterator[str]:
    """Fills one template with each operation's varying fields."""
    template = ""
    arguments: list[Any] = []
    for name, default in columns.DEFAULTS.items():
        column = queue.columns.get(name)
        if column is None:
            template += _member(name, queue.common.get(name, default)).replace("%", "%%")
        elif isinstance(column, array):
            template += f',"{name}":%d'
            arguments.append(column)
        else:
            texts = {value: _member(name, value) for value in set(column)}
            if not template:
                texts = {value: text[1:] for value, text in texts.items()}
            template += "%s"
            arguments.append(map(texts.__getitem__, column))
    template = "{" + template.removeprefix(",") + "}"
    rows = zip(*arguments) if arguments else itertools.repeat((), len(queue))
    opening = "["
    while operations := list(map(template.__mod__, itertools.islice(rows, OPERATIONS_IN_A_PIECE))):
        yield opening + ",".join(operations)
        opening = ","
    yield "]"


def _list_pieces(records: Sequence[Any]) -> Iterator[str]:
    yield "["
    for index, record in enumerate(records):
        yield "," * bool(index) + dumps(record)
    yield "]"


def pieces(record: Any) -> Iterator[str]:
    """What `dumps` gives, in pieces, so that the text of a long queue or a large job is never in memory at once."""
    queues: list[Sequence[Any]] = []
    mark = os.urandom(16).hex()  # Stands for a queue, or for folded processes. No text from a target can hold it.

    def fields_or_mark(value: Any) -> Any:
        if isinstance(value, Frozen):
            return _fields(value)
        queues.append(value)
        return mark

    first, *rest = _text(record, fields_or_mark).split(f'"{mark}"')
    yield first
    for queue, following in zip(queues, rest):
        yield from _queue_pieces(queue) if type(queue) is columns.Queue else _list_pieces(queue)
        yield following


def dumps(record: Any, indent: int | None = None) -> str:
    """Any part of the model as JSON, in ASCII, so that it is safe on a terminal too."""
    if indent is None:
        return "".join(pieces(record))
    return _text(record, lambda value: _fields(value) if isinstance(value, Frozen) else list(value), indent)


def loads(text: str | bytes, origin: str) -> model.Snapshot:
    """Read a snapshot. `origin` names the text in the message of a `BadFile`."""
    try:
        with bulk():
            data = json.loads(text)
            if type(data) is dict and {"ranks", "culprits"} <= data.keys() and "processes" not in data:
                raise BadFile(f"{origin} is the output of `top`, which has no queues; give a file of `show --json`")
            if type(data) is not dict or type(data.get("schema")) is not int or "processes" not in data:
                raise Mismatch("it has no schema and processes")
            if data["schema"] > model.SCHEMA:
                raise BadFile(f"{origin} was written by a later mpiqueues; upgrade this one to read it")
            return decode(model.Snapshot, data)
    except (ValueError, RecursionError) as error:
        raise BadFile(f"{origin} is not a whole mpiqueues snapshot ({error}); save it again with --json") from None
    except MemoryError:
        raise BadFile(f"{origin} does not fit in memory; raise `ulimit -v`, or use a larger machine") from None


def may_be_json(start: bytes) -> bool:
    """In any of the encodings that JSON allows. /dev/zero is in none."""
    return start[:256].decode(json.detect_encoding(start), "ignore").lstrip()[:1] in ("{", "")


def load(path: str) -> model.Snapshot:
    data = files.read(path, MAX_SNAPSHOT_BYTES, may_be_json)
    if not may_be_json(data[:256]):
        if data.startswith(b"ustar", TAR_MAGIC_AT):
            raise BadFile(f"{path} is a tar archive; unpack it, and give the files or their folder")
        raise BadFile(f"{path} is not an mpiqueues snapshot; give a file that --json wrote")
    return loads(data, path)
