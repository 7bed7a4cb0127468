"""What a core file's headers say: its program, whether it is cut short, and which libraries it ran."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator

from .target import Memory

PT_LOAD, PT_NOTE, ET_CORE = 1, 4, 4
NT_AUXV, NT_FILE, AT_ENTRY = 6, 0x46494C45, 9
MOST_NOTE_BYTES = 256 << 20


def _header(path: str) -> tuple[str, bool, bytes] | None:
    try:
        with open(path, "rb") as file:
            head = file.read(64)
    except OSError:
        return None
    if len(head) < 64 or head[:4] != b"\x7fELF":
        return None
    return ">" if head[5] == 2 else "<", head[4] == 2, head


def is_core(path: str) -> bool:
    header = _header(path)
    return header is not None and struct.unpack_from(header[0] + "H", header[2], 16)[0] == ET_CORE


def _segments(path: str) -> list[tuple[int, int, int]]:
    """Each segment's kind, offset and length in the file. A table that is itself cut short stands for them."""
    header = _header(path)
    if header is None:
        return []
    order, wide, head = header
    (start,) = struct.unpack_from(order + ("Q" if wide else "I"), head, 32 if wide else 28)
    (count,) = struct.unpack_from(order + "H", head, 56 if wide else 44)
    entry = struct.Struct(order + ("I4xQ16xQ16x" if wide else "II8xI12x"))
    if start + count * entry.size > os.path.getsize(path):
        return [(PT_LOAD, start, count * entry.size)]
    with open(path, "rb") as file:
        file.seek(start)
        return list(entry.iter_unpack(file.read(count * entry.size)))


def _notes(path: str, order: str) -> Iterator[tuple[int, bytes]]:
    for kind, offset, length in _segments(path):
        if kind == PT_NOTE and offset + length <= os.path.getsize(path):
            with open(path, "rb") as file:
                file.seek(offset)
                data, at = file.read(min(length, MOST_NOTE_BYTES)), 0
            while at + 12 <= len(data):
                name_size, size, note = struct.unpack_from(order + "III", data, at)
                at += 12 + (name_size + 3 & ~3)
                yield note, data[at : at + size]
                at += size + 3 & ~3


def _mappings(path: str) -> tuple[int | None, list[tuple[int, int, int, str]]]:
    """Where a core's process started to run, and the start, end, offset and name of each mapped file."""
    header = _header(path)
    if header is None:
        return None, []
    order, word = header[0], "Q" if header[1] else "I"
    notes, size = dict(_notes(path, order)), struct.calcsize(word)
    try:
        entry = dict(struct.iter_unpack(order + 2 * word, notes[NT_AUXV]))[AT_ENTRY]
        (count,) = struct.unpack_from(order + word, notes[NT_FILE])
        end = (2 + 3 * count) * size
        spans = struct.iter_unpack(order + 3 * word, notes[NT_FILE][2 * size : end])
        names = map(os.fsdecode, notes[NT_FILE][end:].split(b"\0"))
        return entry, [(low, high, offset, name) for (low, high, offset), name in zip(spans, names)]
    except (KeyError, struct.error):
        return None, []


def contents(path: str) -> tuple[str | None, list[tuple[int, str]]]:
    """A core's program, and the address at which each file that it has mapped begins."""
    entry, mappings = _mappings(path)
    program = next((name for low, high, _, name in mappings if low <= (entry or 0) < high), None)
    return program, [(low, name) for low, _, offset, name in mappings if offset == 0]


def truncation(path: str) -> str | None:
    """Says so if the file ends before its last segment does."""
    ends = [offset + length for kind, offset, length in _segments(path) if kind in (PT_LOAD, PT_NOTE)]
    needed, size = max(ends, default=0), os.path.getsize(path) if ends else 0
    if needed <= size:
        return None
    return (
        f"the core file is truncated: it has {size:,} of {needed:,} bytes; raise `ulimit -c` or free some "
        "disk and take it again, or attach to the live rank"
    )


def differs(memory: Memory, address: int, path: str) -> bool:
    """Whether the file at `path` is another build than the one that the target has mapped at `address`.

    Cores keep the first page of each library, which holds its headers and build id. Stripping changes only
    the file header, so that is left out.
    """
    mapped = memory.read(address, 1024)
    try:
        with open(path, "rb") as file:
            return mapped is not None and bytes(mapped[:4]) == b"\x7fELF" and bytes(mapped[64:]) != file.read(1024)[64:]
    except OSError:
        return False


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
