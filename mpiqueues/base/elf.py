"""ELF headers, notes and symbol tables, for any processor. DWARF is left to libdw, in csrc/direct.

It needs only the standard library, since `track` and gdb must work on a build without libdw.
"""

from __future__ import annotations

import functools
import itertools
import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF"
CORE = 4  # A file's kind.
LOAD, DYNAMIC, INTERPRETER, NOTE = 1, 2, 3, 4  # A segment's kind.
_NEEDED, _STRINGS, _SONAME, _RPATH, _RUNPATH = 1, 5, 14, 15, 29
_ALL_SYMBOLS, _DYNAMIC_SYMBOLS = 2, 11
_MANY_SEGMENTS = 0xFFFF  # Their number is then in the first section's header.
_MAX_SEGMENTS = 1 << 22
_LONGEST_TEXT = 1 << 16
_LONGEST_NOTE = 256 << 20
_DAMAGE = (struct.error, ValueError, LookupError, OverflowError)


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int  # In the file.


class Linkage(NamedTuple):
    """What a file tells the dynamic loader."""

    interpreter: str | None
    needed: list[str]
    runpath: list[str]
    rpath: list[str]
    soname: str | None = None


class SymbolTable(NamedTuple):
    is_dynamic: bool
    entries: bytes
    names: bytes


class FileBytes:
    """A file that can be sliced. It is not mapped, since a core may be larger than we may map."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._size = os.fstat(descriptor).st_size

    def __del__(self) -> None:
        os.close(self._descriptor)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(self._size)
        try:
            return os.pread(self._descriptor, max(end - start, 0), start)
        except OSError:
            return b""


class Elf:
    """Made by `load` or `parse`. A part that is damaged reads as absent."""

    def __init__(self, path: str, data: FileBytes | memoryview) -> None:
        self.path, self.size, self._data = path, len(data), data
        self.wide = self.read(4, 1) == b"\2"
        self.order = "<" if self.read(5, 1) == b"\1" else ">"
        self.kind, self.processor = self._unpack("HH", 16)
        self.machine = self.wide, self.order, self.processor  # Equal for files that can be in one process.
        header = self._unpack("QQ6xHHHH", 32) if self.wide else self._unpack("II6xHHHH", 28)
        self._segments_at, self._sections_at, _, self._segment_count, self._section_size, self._section_count = header

    def _unpack(self, form: str, offset: int) -> tuple[int, ...]:
        return struct.unpack(self.order + form, self.read(offset, struct.calcsize(self.order + form)))

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self._data[offset : offset + size])

    def _text(self, offset: int) -> str:
        return os.fsdecode(self.read(offset, _LONGEST_TEXT).partition(b"\0")[0])

    def _section(self, index: int) -> tuple[int, ...]:
        """Type, offset, size, link and info."""
        return self._unpack("4xI16xQQII" if self.wide else "4xI8xIIII", self._sections_at + index * self._section_size)

    @functools.cached_property
    def segments(self) -> list[Segment]:
        """A table that is itself cut short is given as one segment, which ends past the file."""
        entry = struct.Struct(self.order + ("I4xQQ8xQ16x" if self.wide else "III4xI12x"))
        count = self._segment_count
        if count == _MANY_SEGMENTS and self._sections_at + 64 <= self.size:
            count = self._section(0)[4]
        if count > _MAX_SEGMENTS or self._segments_at + count * entry.size > self.size:
            return [Segment(LOAD, self._segments_at, 0, count * entry.size)]
        return list(map(Segment._make, entry.iter_unpack(self.read(self._segments_at, count * entry.size))))

    def notes(self) -> Iterator[tuple[int, bytes]]:
        """Each note's type and contents."""
        for segment in self.segments:
            place, end = segment.offset, segment.offset + segment.size
            while segment.kind == NOTE and place + 12 <= end <= self.size:
                name_size, size, kind = self._unpack("III", place)
                if not name_size or size > _LONGEST_NOTE:  # Zeros where a core was never written, or damage.
                    break
                place += 12 + _padded(name_size)
                yield kind, self.read(place, size)
                place += _padded(size)

    def _offset(self, address: int) -> int:
        for segment in self.segments:
            if segment.kind == LOAD and segment.address <= address < segment.address + segment.size:
                return address - segment.address + segment.offset
        raise ValueError(address)

    def _dynamic_entries(self) -> list[tuple[int, int]]:
        entries: list[tuple[int, int]] = []
        for segment in self.segments:
            if segment.kind != DYNAMIC:
                continue
            for place in range(segment.offset, segment.offset + segment.size, 16 if self.wide else 8):
                tag, value = self._unpack("QQ" if self.wide else "II", place)
                if not tag:
                    return entries
                entries.append((tag, value))
        return entries

    def _folders(self, text: str | None) -> list[str]:
        if not text:
            return []
        origin = os.path.dirname(os.path.realpath(self.path))
        return text.replace("${ORIGIN}", origin).replace("$ORIGIN", origin).split(":")

    @functools.cached_property
    def linkage(self) -> Linkage:
        interpreter = next((self._text(s.offset) for s in self.segments if s.kind == INTERPRETER), None)
        try:
            entries = self._dynamic_entries()
            strings = self._offset(dict(entries)[_STRINGS])
            needed = [self._text(strings + value) for tag, value in entries if tag == _NEEDED]
            texts = {tag: self._text(strings + value) for tag, value in entries if tag in (_SONAME, _RPATH, _RUNPATH)}
        except _DAMAGE:
            return Linkage(interpreter, [], [], [])
        runpath = self._folders(texts.get(_RUNPATH))
        rpath = [] if runpath else self._folders(texts.get(_RPATH))
        return Linkage(interpreter, needed, runpath, rpath, texts.get(_SONAME))

    @functools.cached_property
    def _symbol_tables(self) -> list[SymbolTable]:
        tables = {}
        try:
            for kind, offset, size, link, _ in map(self._section, range(self._section_count)):
                if kind in (_ALL_SYMBOLS, _DYNAMIC_SYMBOLS) and kind not in tables:
                    _, start, length, _, _ = self._section(link)
                    names = self.read(start, length)
                    tables[kind] = SymbolTable(kind == _DYNAMIC_SYMBOLS, self.read(offset, size), names)
        except _DAMAGE:
            pass
        return list(tables.values())

    def _has_symbol(self, table: SymbolTable, name_offset: int, defined: bool) -> bool:
        """Searches the table's bytes, since a loop over its entries is slow."""
        size, section_at = (24, 6) if self.wide else (16, 14)
        key = struct.pack(self.order + "I", name_offset)
        place = table.entries.find(key)
        while place >= 0:
            section = table.entries[place + section_at : place + section_at + 2]
            if place % size == 0 and (section != b"\0\0") == defined:
                return True
            place = table.entries.find(key, place + 1)
        return False

    def defines(self, name: str) -> bool:
        """Whether it exports the symbol or not."""
        wanted = name.encode(errors="replace") + b"\0"
        for table in self._symbol_tables:
            place = table.names.find(wanted)
            while place >= 0:
                if self._has_symbol(table, place, defined=True):
                    return True
                place = table.names.find(wanted, place + 1)
        return False

    def functions(self) -> Iterator[tuple[str, str, int, int]]:
        """Each one's name, its source file if it is local to that, and its start and end."""
        function, source_file, source = 2, 4, ""
        entry = struct.Struct(self.order + ("IB3xQQ" if self.wide else "IIIB3x"))
        for table in self._symbol_tables:
            for fields in entry.iter_unpack(table.entries[: len(table.entries) // entry.size * entry.size]):
                name_at, info, start, size = fields if self.wide else (fields[0], fields[3], *fields[1:3])
                name = os.fsdecode(table.names[name_at : table.names.find(b"\0", name_at)])
                source = name if info == source_file else source
                if info & 0xF == function and size:
                    yield name, source if info == function else "", start, start + size

    def _has_dynamic(self, pattern: bytes, defined: bool) -> bool:
        # Most patterns need not be compiled. The last plain character is left off, since it may be optional.
        start = bytes(itertools.takewhile(lambda byte: byte not in b"\\.([?*+{", pattern))[:-1]
        for table in self._symbol_tables:
            matches = re.finditer(pattern + b"\0", table.names) if table.is_dynamic and start in table.names else ()
            if any(self._has_symbol(table, match.start(), defined) for match in matches):
                return True
        return False

    def exports(self, pattern: bytes) -> bool:
        """Whether it offers other modules a symbol whose whole name matches."""
        return self._has_dynamic(pattern, defined=True)

    def imports(self, pattern: bytes) -> bool:
        return self._has_dynamic(pattern, defined=False)


def _padded(size: int) -> int:
    return (size + 3) // 4 * 4


def parse(path: str, data: FileBytes | memoryview) -> Elf | None:
    try:
        return Elf(path, data) if data[:4] == MAGIC else None
    except _DAMAGE:
        return None


def load(path: str) -> Elf | None:
    """None for anything but an ELF file."""
    try:
        if not os.path.isfile(path):
            return None
        return parse(path, FileBytes(os.open(path, os.O_RDONLY)))
    except (OSError, ValueError):
        return None
