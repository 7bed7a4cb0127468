"""The little that `track` needs from an ELF file, read without running it. Every rank pays for this."""

from __future__ import annotations

import mmap
import os
import struct

_LOAD, _DYNAMIC, _INTERPRETER = 1, 2, 3
_NEEDED, _STRINGS, _RPATH, _RUNPATH = 1, 5, 15, 29
_SYMBOL_TABLES = (2, 11)
_LONGEST_TEXT = 1 << 16
_DAMAGE = (struct.error, ValueError, LookupError, OverflowError)


class Elf:
    def __init__(self, path: str, data: mmap.mmap) -> None:
        self.path, self._data = path, data
        self._wide, self._order = data[4] == 2, "<" if data[5] == 1 else ">"
        self.machine = data[4:6] + data[18:20]  # Equal for files that can be in one process.
        header = self._unpack("QQ6xHHHH" if self._wide else "II6xHHHH", 32 if self._wide else 28)
        segments_at, self._sections_at, size, count, self._section_size, self._section_count = header
        # Type, offset, address and size.
        form = "I4xQQ8xQ" if self._wide else "III4xI"
        self._segments = [self._unpack(form, segments_at + i * size) for i in range(count)]
        self.interpreter = next((self._text(s[1]) for s in self._segments if s[0] == _INTERPRETER), None)
        entries = self._dynamic_entries()
        strings = self._offset(dict(entries)[_STRINGS]) if entries else 0
        self.needed = [self._text(strings + value) for tag, value in entries if tag == _NEEDED]
        folders = {tag: self._text(strings + value) for tag, value in entries if tag in (_RPATH, _RUNPATH)}
        self.runpath = self._folders(folders.get(_RUNPATH))
        self.rpath = [] if self.runpath else self._folders(folders.get(_RPATH))

    def _unpack(self, form: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from(self._order + form, self._data, offset)

    def _text(self, offset: int) -> str:
        return os.fsdecode(self._data[offset : max(self._data.find(b"\0", offset, offset + _LONGEST_TEXT), 0)])

    def _offset(self, address: int) -> int:
        for kind, offset, start, size in self._segments:
            if kind == _LOAD and start <= address < start + size:
                return address - start + offset
        raise ValueError(address)

    def _dynamic_entries(self) -> list[tuple[int, int]]:
        entries: list[tuple[int, int]] = []
        for kind, offset, _, size in self._segments:
            for place in range(offset, offset + size, 16 if self._wide else 8) if kind == _DYNAMIC else ():
                tag, value = self._unpack("QQ" if self._wide else "II", place)
                if not tag:
                    return entries
                entries.append((tag, value))
        return entries

    def _folders(self, text: str | None) -> list[str]:
        origin = os.path.dirname(os.path.realpath(self.path)) if text else ""
        return text.replace("${ORIGIN}", origin).replace("$ORIGIN", origin).split(":") if text else []

    def _section(self, index: int) -> tuple[int, ...]:
        """Type, offset, size and link."""
        return self._unpack("4xI16xQQI" if self._wide else "4xI8xIII", self._sections_at + index * self._section_size)

    def _defined_in(self, table: bytes, name_offset: int) -> bool:
        size, section_at = (24, 6) if self._wide else (16, 14)
        key = struct.pack(self._order + "I", name_offset)
        place = table.find(key)
        while place >= 0 and (place % size or table[place + section_at : place + section_at + 2] == b"\0\0"):
            place = table.find(key, place + 1)
        return place >= 0

    def defines(self, name: str) -> bool:
        """Searches the bytes of the symbol tables, since a loop over their entries is slow."""
        wanted = name.encode() + b"\0"
        try:
            for kind, offset, size, link in map(self._section, range(self._section_count)):
                if kind not in _SYMBOL_TABLES:
                    continue
                _, start, length, _ = self._section(link)
                place = self._data.find(wanted, start, start + length)
                while place >= 0:
                    if self._defined_in(self._data[offset : offset + size], place - start):
                        return True
                    place = self._data.find(wanted, place + 1, start + length)
        except _DAMAGE:
            pass
        return False


def load(path: str) -> Elf | None:
    """None for anything but a sound ELF file."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            if file.read(4) != b"\x7fELF":
                return None
            return Elf(path, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (OSError, *_DAMAGE):
        return None
