"""What is asked of a process, a core or a recording. Only the C host interprets the bytes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from .. import _host
from ..model import Frame, Thread

# Every target answers these symbols with the stack pointer of the thread at that index in `threads`.
STACK_SYMBOL = re.compile(r"mpiqueues_stack_([0-9]{1,6})")
STATE_SYMBOL = "mpiqueues_tracker"  # The root of the tracker's state.

Found = dict[str, dict[str, int]]  # What each reader's searches gave; see `mq_remember`.


class Rank(NamedTuple):
    """A live process, with what its launcher told it."""

    pid: int
    started: int
    world_rank: int | None
    world_size: int | None


class Abi(NamedTuple):
    short: int
    int_: int
    long: int
    long_long: int
    pointer: int
    big_endian: bool


class Library(NamedTuple):
    path: str
    build_id: str | None

    @property
    def has_standard_abi(self) -> bool:
        """MPI 5's own interface is built from an MPI's usual sources, and may export the same names."""
        return "_abi" in self.path.rpartition("/")[2]


class Identity(NamedTuple):
    pid: int | None = None
    host: str | None = None
    world_rank: int | None = None  # As the launcher told it.
    world_size: int | None = None
    mpi_library: Library | None = None
    runs_as_user: bool = False  # A live process here that could already do whatever the user can.
    damage: str | None = None  # Why reads may fail or mislead, with the remedy.
    is_live: bool = False  # A process that runs on this machine now, so the kernel can be asked about it.


class Memory(Protocol):
    def read(self, address: int, size: int) -> bytes | memoryview | None:
        """All of the bytes, or None."""

    def symbol(self, name: str) -> int | None: ...

    def layout(self, name: str) -> bytes | None:
        """A type as `pack_layout` gives it."""


class Target(Memory, Protocol):
    @property
    def abi(self) -> Abi: ...

    @property
    def identity(self) -> Identity: ...

    def threads(self) -> tuple[Thread, ...]:
        """The main thread first. A look asks for this last, so a paused process may then run on."""

    def place(self, return_address: int) -> Frame:
        """Where the call was made that returns to this address."""


def pack_layout(size: int, fields: Iterable[tuple[str, int]]) -> bytes:
    return (f"{size}\n" + "".join(f"{name} {offset}\n" for name, offset in fields)).encode()


def environment_in_memory(memory: Memory, abi: Abi) -> dict[str, str]:
    entries = _host.strings(memory, abi, "environ", 2) or _host.strings(memory, abi, "__environ", 2)
    return dict(entry.partition("=")[::2] for entry in entries)
