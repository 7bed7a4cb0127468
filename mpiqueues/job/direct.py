"""A live process as a target, read with no debugger."""

from __future__ import annotations

import bisect
import contextlib
import os
import re
import struct
import time
from collections.abc import Iterator

from .. import _direct, codec, stacks
from ..model import Frame, Thread
from ..reading import cores
from ..reading.target import STACK_SYMBOL, Abi, Identity, Library
from . import images, procfs
from .discover import Rank
from .images import Image

STOP_SECONDS = 2.0
CODE_MAPPING = re.compile(rb"\n(\w+)-(\w+) r.x. (\w+) (\S+ \d+) +([^\n]+)")
FRAME = struct.Struct("9Q")  # struct mq_frame
DELETED = " (deleted)"

# For each set of files that some rank has mapped: which of them has a symbol, and at what address.
_resolved: dict[tuple[bytes, ...], dict[str, tuple[int, int] | None]] = {}


class Mapping:
    """One file's code in one process. The file is opened only if it is needed."""

    def __init__(self, pid: int, fields: tuple[bytes, ...]) -> None:
        self._pid, self._fields = pid, fields
        self._loaded: tuple[Image, int] | None = None

    @property
    def path(self) -> str:
        return os.fsdecode(self._fields[4]).removesuffix(DELETED)

    def holds(self, address: int) -> bool:
        return address < int(self._fields[1], 16)

    def _locations(self) -> Iterator[str]:
        """Through the process's own root, which differs from ours in a container."""
        path = os.fsdecode(self._fields[4])
        if path == procfs.link(f"{self._pid}/exe"):
            yield f"/proc/{self._pid}/exe"
        yield f"/proc/{self._pid}/root{path}"
        yield f"/proc/{self._pid}/map_files/{int(self._fields[0], 16):x}-{int(self._fields[1], 16):x}"

    def load(self) -> tuple[Image, int] | None:
        """The image, and what was added to its addresses."""
        if self._loaded is None:
            start, _, offset, file, path = self._fields
            image = images.load((file, path), self.path, self._locations())
            address = image.link_address(int(offset, 16)) if image else None
            if image and address is not None:
                self._loaded = image, int(start, 16) - address
        return self._loaded


class DirectTarget:
    abi = Abi(2, 4, 8, 8, 8, False)

    def __init__(self, rank: Rank) -> None:
        self.pid = rank.pid
        self.pause_seconds = 0.0
        self._pause: _direct.Pause | None = None
        rows = CODE_MAPPING.findall(b"\n" + procfs.read(f"{self.pid}/maps"))
        self._starts = [int(row[0], 16) for row in rows]
        self._rows = rows
        self._mappings: dict[int, Mapping] = {}
        program = os.fsencode(procfs.link(f"{self.pid}/exe") or "")
        # The program comes first: it holds the live copy of each library variable that it uses.
        searched = [i for i, row in enumerate(rows) if row[4] == program]
        searched += sorted((i for i, row in enumerate(rows) if stacks.is_mpi_module(row[4])), key=lambda i: rows[i][4])
        self._searched = [self._mapping(i) for i in searched]
        build = tuple(rows[i][3] for i in searched)
        self._symbols = _resolved.setdefault(build, {})

        self._mpi = next((m for m in self._searched if stacks.is_mpi_library(m.path)), None)
        loaded = self._mpi and self._mpi.load()
        self.identity = Identity(
            self.pid,
            os.uname().nodename,
            rank.world_rank,
            rank.world_size,
            Library(loaded[0].path, loaded[0].build_id) if loaded else None,
            procfs.link(f"{self.pid}/ns/mnt") == procfs.link("self/ns/mnt")
            and os.stat(f"/proc/{self.pid}").st_uid == os.geteuid(),
            cores.not_installed(self._mpi.path, present=False) if self._mpi and not loaded else None,
        )

    def _mapping(self, index: int) -> Mapping:
        if index not in self._mappings:
            self._mappings[index] = Mapping(self.pid, self._rows[index])
        return self._mappings[index]

    def _image_at(self, address: int) -> tuple[Image, int] | None:
        index = bisect.bisect_right(self._starts, address) - 1
        return self._mapping(index).load() if index >= 0 and self._mapping(index).holds(address) else None

    def _frame(self, address: int) -> Frame:
        found = self._image_at(address)
        return found[0].place(address - found[1]) if found else Frame(address=address)

    def prepare(self) -> None:
        """Load a build's symbols and types while its first rank still runs."""
        if not self._symbols:
            self.symbol("")
            if self.symbol("MPIR_dll_name"):
                self.layout("")

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Raises OSError if the process cannot be held."""
        self._paused_at = time.monotonic()
        self._pause = _direct.pause(self.pid, STOP_SECONDS)
        try:
            yield
        finally:
            self._resume()

    def _resume(self) -> None:
        if self._pause:
            _direct.resume(self._pause)
            self._pause, self.pause_seconds = None, time.monotonic() - self._paused_at

    def read(self, address: int, size: int) -> bytes | None:
        return _direct.read(self.pid, address, size)

    def symbol(self, name: str) -> int | None:
        if stack := STACK_SYMBOL.fullmatch(name):
            return _direct.stack_pointer(self._pause, int(stack[1])) if self._pause else None
        if name not in self._symbols:
            holders = ((i, loaded[0]) for i, mapping in enumerate(self._searched) if (loaded := mapping.load()))
            self._symbols[name] = next(
                ((i, image.symbols[name]) for i, image in holders if name in image.symbols), None
            )
        found = self._symbols[name]
        loaded = found and self._searched[found[0]].load()
        return found[1] + loaded[1] if found and loaded else None

    def layout(self, name: str) -> bytes | None:
        holder = self._mpi or next(iter(self._searched), None)
        loaded = holder and holder.load()
        return loaded[0].layout(name) if loaded else None

    def place(self, return_address: int) -> Frame:
        return self._frame(return_address - 1)

    def _thread(self, number: int, unwound: bytes, run_time: int | None) -> Thread:
        rows = list(FRAME.iter_unpack(unwound))
        frames = [self._frame(row[0]) for row in rows]
        registers = tuple(
            tuple(None if row[1] >> i & 1 else value for i, value in enumerate(row[2:])) if row[1] else row[2:]
            for row in rows
        )
        depth = stacks.mpi_depth(frames)
        if 0 < depth < len(frames):
            frames[depth] = codec.replace(frames[depth], address=rows[depth][0] + 1)
        thread = Thread(number, tuple(frames), run_time=run_time, registers=registers)
        return stacks.with_callee(thread, lambda i: self._frame(_direct.callee(self.pid, rows[i][0] + 1)).function)

    def threads(self) -> tuple[Thread, ...]:
        if not self._pause:
            return ()
        found = _direct.stacks(self._pause, lambda a: (at[0].handle, at[1]) if (at := self._image_at(a)) else None)
        times = [procfs.run_time(self.pid, thread) for thread, _ in found]
        self._resume()  # Names and lines can wait.
        return tuple(self._thread(*stack, run_time) for stack, run_time in zip(found, times))
