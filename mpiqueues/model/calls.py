"""How each MPI call waits. The table itself is calls.def, which the tracker's C code reads too."""

from __future__ import annotations

import enum
import fnmatch
import functools
import os
import re
from typing import NamedTuple


class Kind(enum.IntEnum):
    LOCAL = enum.auto()  # Returns by itself.
    RECEIVE = enum.auto()
    PROBE = enum.auto()
    SEND = enum.auto()
    EXCHANGE = enum.auto()  # A send and a receive at once.
    BUFFER = enum.auto()  # Waits for the buffered sends.
    ALL = enum.auto()  # Waits for all of its requests.
    ANY = enum.auto()  # Waits for one of its requests.
    POLL = enum.auto()  # Returns by itself, but is called in a loop.
    COLLECTIVE = enum.auto()
    NEIGHBOURS = enum.auto()  # A collective among the neighbours in a topology.
    SETUP = enum.auto()  # A collective that an MPI makes out of other ones: a constructor, or file I/O.
    BRIDGE = enum.auto()  # A constructor whose ranks are not those of one communicator.
    LAUNCHER = enum.auto()  # Waits on the launcher or on another job, which no queue shows.
    WINDOW = enum.auto()  # Waits on the target of a one-sided call.
    FILE = enum.auto()  # Waits on the file system.
    INIT = enum.auto()
    FINALIZE = enum.auto()
    UNKNOWN = enum.auto()  # May block, for all that we know.


class Trait(enum.IntFlag):
    NONE = 0
    NEEDS_ALL = enum.auto()  # Each rank's result depends on every other rank.
    TO_ROOT = enum.auto()  # The root's result does.
    FROM_ROOT = enum.auto()  # Each rank's result depends on the root.
    UNEVEN = enum.auto()  # Ranks pass different counts, and a rank with none may not be needed.
    NO_DATA = enum.auto()  # It moves none of the program's data.
    WORKS = enum.auto()  # It does work of its own that has no known size, such as I/O.
    CALLBACKS = enum.auto()  # It runs the callbacks of attributes, which are the program's own code.


class Behaviour(NamedTuple):
    kind: Kind
    traits: Trait = Trait.NONE


# The kinds in which the members of one communicator all take part.
COLLECTIVE_KINDS = (Kind.COLLECTIVE, Kind.NEIGHBOURS, Kind.SETUP)
# An operation's `collective`, where the messages do not say which one they belong to.
NON_BLOCKING = "non-blocking collective"


@functools.cache
def _table() -> tuple[dict[str, Behaviour], list[str]]:
    with open(os.path.join(os.path.dirname(__file__), "calls.def"), encoding="ascii") as file:
        text = file.read()
    rows = {}
    for name, kind_name, trait_names in re.findall(r"^MPI_CALL\((\w+), (\w+), (.*)\)$", text, re.MULTILINE):
        traits = Trait.NONE
        for trait in re.findall(r"[A-Z_]+", trait_names):
            traits |= Trait[trait]
        rows[name] = Behaviour(Kind[kind_name], traits)
    return rows, re.findall(r'MPI_LOCAL\("(.*?)"\)', text)


def _collective_behind(name: str) -> str | None:
    """The row of the collective of which `name` is the non-blocking or the persistent form."""
    plain = name.removesuffix("_init") if name.endswith("_init") else name.removeprefix("I").capitalize()
    row = _table()[0].get(plain)
    return plain if plain != name and row and row.kind in (Kind.COLLECTIVE, Kind.NEIGHBOURS) else None


@functools.lru_cache(maxsize=1024)
def behaviour(function: str | None) -> Behaviour:
    rows, local_patterns = _table()
    name = (function or "").removeprefix("MPI_").removesuffix("_c")
    if name in rows:
        return rows[name]
    if plain := _collective_behind(name):
        if name.endswith("_init"):  # Making a persistent collective may wait for every rank, but need not.
            return Behaviour(Kind.SETUP, Trait.NO_DATA | Trait.WORKS)
        return Behaviour(Kind.LOCAL, rows[plain].traits)
    is_local = any(fnmatch.fnmatchcase(name, pattern) for pattern in local_patterns)
    return Behaviour(Kind.LOCAL if is_local else Kind.UNKNOWN)


@functools.lru_cache(maxsize=1024)
def kind(function: str | None) -> Kind:
    return behaviour(function).kind


@functools.lru_cache(maxsize=4096)
def has(function: str | None, trait: Trait) -> bool:
    return bool(behaviour(function).traits & trait)


@functools.lru_cache(maxsize=1024)
def blocking_form(function: str) -> str:
    """MPI_Bcast for MPI_Ibcast and MPI_Bcast_c."""
    name = function.removeprefix("MPI_").removesuffix("_c")
    is_started = kind(function) is Kind.LOCAL
    return f"MPI_{(_collective_behind(name) if is_started else None) or name}"


def is_blocking_step(collective: str | None) -> bool:
    """Whether a message with this `collective` exists only while a thread is in a blocking one."""
    return collective in ("blocking collective", "neighbourhood collective") or kind(collective) in COLLECTIVE_KINDS


def blocks(function: str | None) -> bool:
    """Whether a thread may stay in this call."""
    return kind(function) not in (Kind.LOCAL, Kind.POLL)
