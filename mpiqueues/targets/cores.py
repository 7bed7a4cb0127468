"""What a core file's headers say: its program, whether it is cut short, and which libraries it ran."""

from __future__ import annotations

import bisect
import functools
import os
import struct

from ..base import elf
from ..base.elf import Elf
from .target import Memory

NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, NT_FILE = 1, 3, 6, 0x46494C45
AT_ENTRY, AT_SYSINFO_EHDR = 9, 33
PID_IN_PRPSINFO, PID_IN_PRSTATUS = 24, 32  # Offsets, on 64-bit machines.
COMPARED_BYTES = 1024
MAX_VDSO_BYTES = 1 << 20


class Core:
    def __init__(self, file: Elf) -> None:
        self.file = file
        self._word = "Q" if file.wide else "I"
        self._notes: dict[int, list[bytes]] = {}
        for kind, contents in file.notes():
            self._notes.setdefault(kind, []).append(contents)
        # The address, offset and size of each stretch of memory that it holds, in order.
        self.memory = sorted((s.address, s.offset, s.size) for s in file.segments if s.kind == elf.LOAD and s.size)

    def _note(self, kind: int) -> bytes:
        return self._notes.get(kind, [b""])[0]

    def _words(self, data: bytes) -> tuple[int, ...]:
        count = len(data) // struct.calcsize(self._word)
        return struct.unpack_from(f"{self.file.order}{count}{self._word}", data)

    def _pid_at(self, note: bytes, offset: int) -> int:
        return int.from_bytes(note[offset : offset + 4], "little" if self.file.order == "<" else "big", signed=True)

    def _auxiliary(self, key: int) -> int:
        words = self._words(self._note(NT_AUXV))
        return dict(zip(words[::2], words[1::2])).get(key, 0)

    @functools.cached_property
    def _mappings(self) -> list[tuple[int, int, int, str]]:
        """The start, end, offset and name of each mapping of a file."""
        note, size = self._note(NT_FILE), struct.calcsize(self._word)
        count = sum(self._words(note[:size]))
        end = (2 + 3 * count) * size
        words = self._words(note[2 * size : end])
        names = os.fsdecode(note[end:]).replace(" (deleted)\0", "\0").split("\0")
        return list(zip(words[::3], words[1::3], words[2::3], names))

    @functools.cached_property
    def program(self) -> str | None:
        entry = self._auxiliary(AT_ENTRY)
        return next((name for start, end, _, name in self._mappings if start <= entry < end), None)

    @property
    def files(self) -> list[tuple[int, str]]:
        """The address at which each mapped file begins. Where a file is also mapped as data, that of its code."""
        starts: dict[str, int] = {}
        loaded: dict[str, int] = {}
        previous = None
        for start, _, offset, name in self._mappings:
            if name != previous and offset == 0:
                starts[name] = start
            elif name in starts:  # The loader maps a file in several parts.
                loaded.setdefault(name, starts[name])
            previous = name
        return [(start, name) for name, start in {**starts, **loaded}.items()]

    @property
    def pid(self) -> int | None:
        pid = self._pid_at(self._note(NT_PRPSINFO), PID_IN_PRPSINFO)
        return pid if pid > 0 else None

    @property
    def thread_statuses(self) -> list[bytes]:
        """The main thread's first."""
        pid = self.pid
        return sorted(self._notes.get(NT_PRSTATUS, []), key=lambda note: self._pid_at(note, PID_IN_PRSTATUS) != pid)

    @property
    def vdso(self) -> tuple[int, bytes] | None:
        address = self._auxiliary(AT_SYSINFO_EHDR)
        contents = self.read(address, MAX_VDSO_BYTES)
        return (address, contents) if contents else None

    @functools.cached_property
    def truncation(self) -> str | None:
        """Says so if the file ends before its last segment does."""
        needed = max((s.offset + s.size for s in self.file.segments if s.kind in (elf.LOAD, elf.NOTE)), default=0)
        if needed <= self.file.size:
            return None
        return (
            f"the core file is truncated: it has {self.file.size:,} of {needed:,} bytes; raise `ulimit -c` or free "
            "some disk and take it again, or attach to the live rank"
        )

    def read(self, address: int, size: int) -> bytes:
        """As many of the bytes as the segment at that address has."""
        index = bisect.bisect_left(self.memory, (address + 1,)) - 1
        if index < 0:
            return b""
        start, offset, length = self.memory[index]
        skipped = address - start
        return self.file.read(offset + skipped, max(min(size, length - skipped), 0))


def load(path: str) -> Core | None:
    file = elf.load(path)
    return Core(file) if file and file.kind == elf.CORE else None


def is_core(path: str) -> bool:
    file = elf.load(path)
    return file is not None and file.kind == elf.CORE


def contents(path: str) -> tuple[str | None, list[tuple[int, str]]]:
    """A core's program, and the address at which each file that it has mapped begins."""
    core = load(path)
    return (core.program, core.files) if core else (None, [])


def truncation(path: str) -> str | None:
    core = load(path)
    return core.truncation if core else None


def is_other_build(mapped: bytes, in_file: bytes) -> bool:
    """Compares the first bytes of a library, which cores keep, and which hold its headers and build id.

    Stripping changes only the file header, so that is left out.
    """
    return len(mapped) == COMPARED_BYTES and mapped.startswith(elf.MAGIC) and mapped[64:] != in_file[64:]


def differs(memory: Memory, address: int, path: str) -> bool:
    """Whether the file at `path` is another build than the one that the target has mapped at `address`."""
    try:
        with open(path, "rb") as file:
            return is_other_build(bytes(memory.read(address, COMPARED_BYTES) or b""), file.read(COMPARED_BYTES))
    except OSError:
        return False


def other_library(path: str) -> str:
    return (
        f"{path} is another build than the one that the target ran, so stacks end where they reach it; "
        "use a machine with that same library"
    )


def other_program(path: str) -> str:
    return (
        f"{path} is not the build of the program that made this core, so its libraries and source lines may be "
        "missing or wrong; give that very build (to `mpiqueues show` with --program)"
    )


def not_installed(path: str, present: bool) -> str:
    cause = "is another build than the one that it ran" if present else "is not installed here"
    return (
        f"the target's MPI library, {path}, {cause}; use a machine with that same MPI, or copy its files "
        "and, in gdb, point at them with `set sysroot`"
    )
