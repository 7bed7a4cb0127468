"""The file that the tracker writes on a signal, as a target.

Format 1 is the line "mpiqueues dump 1", then entries. Each is a line "WORD A B C SIZE" of decimal numbers,
followed by SIZE bytes. Entries with other words are skipped.

    process  pid, pointer size, 1 if big-endian          the host's name
    time     wall-clock and monotonic nanoseconds
    thread   id, nanoseconds on a CPU
    memory   address                                     one chunk of the state
    module   start and size of its code, its load bias   its path
    root     address                                     the root of the state; always the last entry
"""

from __future__ import annotations

import bisect
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..base import files
from ..errors import BadFile
from ..model import Frame, Thread
from .target import STATE_SYMBOL, Abi, Identity

FORMAT = 1
MAX_BYTES = 1 << 30
_HEADER = re.compile(rb"mpiqueues dump (\d{1,6})\n")
_ENTRY = re.compile(rb"([a-z]{1,16}) (\d{1,20}) (\d{1,20}) (\d{1,20}) (\d{1,20})\n")


class _Entry(NamedTuple):
    word: str
    a: int
    b: int
    c: int
    content: memoryview


def _entries(data: bytes, place: int) -> Iterator[_Entry]:
    view = memoryview(data)
    while True:
        line = _ENTRY.match(data, place)
        if not line:
            raise ValueError("it is cut short or garbled")
        a, b, c, size = map(int, line.groups()[1:])
        place = line.end() + size
        if place > len(data) or max(a, b, c) >> 64:
            raise ValueError("it is cut short or garbled")
        yield _Entry(line[1].decode(), a, b, c, view[line.end() : place])
        if line[1] == b"root":
            return


class Dump:
    """Raises ValueError for entries that make no sense."""

    def __init__(self, entries: list[_Entry]) -> None:
        def every(*words: str) -> list[_Entry]:
            return sorted((entry for entry in entries if entry.word in words), key=lambda entry: entry.a)

        def only(word: str) -> _Entry:
            if len(found := every(word)) != 1:
                raise ValueError(f"it has {len(found)} {word} entries")
            return found[0]

        _, pid, word, big_endian, host = only("process")
        if word not in (4, 8) or big_endian > 1 or not 0 < pid < 1 << 31:
            raise ValueError("it is of an impossible process")
        self.abi = Abi(2, 4, word, 8, word, bool(big_endian))
        self.identity = Identity(pid, bytes(host).decode(errors="replace") or None)
        self.wall_time = only("time").a / 1e9
        self.monotonic_time = only("time").b / 1e9
        threads = sorted(every("thread"), key=lambda entry: entry.a != pid)
        self._threads = tuple(Thread(entry.a, run_time=entry.b or None) for entry in threads)
        self._root = only("root").a
        self._modules = every("module")
        self._blocks = every("memory", "root")
        self._starts = [block.a for block in self._blocks]

    def read(self, address: int, size: int) -> memoryview | None:
        index = bisect.bisect_right(self._starts, address) - 1
        if index < 0:
            return None
        offset = address - self._starts[index]
        piece = self._blocks[index].content[offset : offset + size]
        return piece if len(piece) == size else None

    def symbol(self, name: str) -> int | None:
        return self._root if name == STATE_SYMBOL else None

    def layout(self, name: str) -> None:
        return None

    def threads(self) -> tuple[Thread, ...]:
        return self._threads

    def place(self, return_address: int) -> Frame:
        """The address is the one in the module's file, which is the same on every rank."""
        for _, start, size, bias, path in self._modules:
            if path and bias <= start <= return_address < start + size:
                return Frame(module=os.fsdecode(bytes(path)), address=return_address - bias)
        return Frame(address=return_address)


def unpack(data: bytes, origin: str) -> Dump:
    header = _HEADER.match(data)
    if not header:
        raise BadFile(f"{origin} is not a dump of the tracker's; make one with `mpiqueues track --dump DIR`")
    if int(header[1]) > FORMAT:
        raise BadFile(f"{origin} was written by a later mpiqueues; upgrade this one to read it")
    try:
        return Dump(list(_entries(data, header.end())))
    except ValueError as error:
        raise BadFile(f"the dump {origin} is damaged ({error}); copy it again, or take another") from None


def load(path: str) -> Dump:
    return unpack(files.read(path, MAX_BYTES, lambda start: bool(_HEADER.match(start))), path)
