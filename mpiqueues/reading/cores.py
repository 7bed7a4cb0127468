"""Notice a core file that is cut short, and a library that is not the one that a target ran."""

from __future__ import annotations

import os
import struct

from .target import Memory

PT_LOAD, PT_NOTE, ET_CORE, PN_XNUM = 1, 4, 4, 0xFFFF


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


def truncation(path: str) -> str | None:
    """Says so if the file ends before its last segment does."""
    header = _header(path)
    if header is None:
        return None
    order, wide, head = header
    (start,) = struct.unpack_from(order + ("Q" if wide else "I"), head, 32 if wide else 28)
    (count,) = struct.unpack_from(order + "H", head, 56 if wide else 44)
    entry = struct.Struct(order + ("I4xQ16xQ16x" if wide else "II8xI12x"))
    size = os.path.getsize(path)
    needed = start + count * entry.size
    if needed <= size and count != PN_XNUM:
        with open(path, "rb") as file:
            file.seek(start)
            segments = entry.iter_unpack(file.read(count * entry.size))
        needed = max(
            (offset + length for kind, offset, length in segments if kind in (PT_LOAD, PT_NOTE)), default=0
        )
    if needed <= size:
        return None
    return (
        f"the core file is truncated: it has {size:,} of {needed:,} bytes; raise `ulimit -c` or free some "
        "disk and take it again, or attach to the live rank"
    )


def differs(memory: Memory, address: int, path: str) -> bool:
    """Whether the file at `path` is another build than the one that the target has mapped at `address`.

    Cores keep the first page of each library, which holds its headers and build id.
    """
    mapped = memory.read(address, 1024)
    try:
        with open(path, "rb") as file:
            return mapped is not None and bytes(mapped[:4]) == b"\x7fELF" and bytes(mapped) != file.read(1024)
    except OSError:
        return False


def not_installed(path: str, present: bool) -> str:
    cause = "is another build than the one that it ran" if present else "is not installed here"
    return (
        f"the target's MPI library, {path}, {cause}; use a machine with that same MPI, or copy its files "
        "and point gdb at them with `set sysroot`"
    )
