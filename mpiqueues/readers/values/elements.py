"""The predefined datatypes whose elements are plain numbers, and the first elements of a message."""

from __future__ import annotations

import struct

from ... import codec
from ...errors import Error
from ...model import Operation, Process, QueueName
from ...targets.target import Abi, Target

MOST_ELEMENTS = 1024
# By `struct` code; "l" and "L" are the target's long, and "2" makes a pair.
_NAMES = {
    "c": "CHAR CHARACTER",
    "x": "BYTE PACKED",
    "?": "C_BOOL CXX_BOOL",
    "b": "SIGNED_CHAR INT8_T INTEGER1",
    "B": "UNSIGNED_CHAR UINT8_T",
    "h": "SHORT INT16_T INTEGER2",
    "H": "UNSIGNED_SHORT UINT16_T",
    "i": "INT INT32_T INTEGER INTEGER4 LOGICAL",
    "I": "UNSIGNED UINT32_T",
    "l": "LONG AINT",
    "L": "UNSIGNED_LONG",
    "q": "LONG_LONG LONG_LONG_INT INT64_T INTEGER8 OFFSET COUNT",
    "Q": "UNSIGNED_LONG_LONG UINT64_T",
    "f": "FLOAT REAL REAL4",
    "d": "DOUBLE DOUBLE_PRECISION REAL8",
    "2f": "COMPLEX COMPLEX8 C_COMPLEX C_FLOAT_COMPLEX CXX_FLOAT_COMPLEX 2REAL",
    "2d": "DOUBLE_COMPLEX COMPLEX16 C_DOUBLE_COMPLEX CXX_DOUBLE_COMPLEX 2DOUBLE_PRECISION",
    "2i": "2INT 2INTEGER",
}
CODES = {f"MPI_{name}": code for code, names in _NAMES.items() for name in names.split()}


def _layout(datatype: str, abi: Abi) -> struct.Struct:
    code = CODES[datatype]
    code = {"l": "q", "L": "Q"}.get(code, code) if abi.long == 8 else code
    return struct.Struct((">" if abi.big_endian else "<") + code)


def size_of(datatype: str, abi: Abi) -> int | None:
    return _layout(datatype, abi).size if datatype in CODES else None


def _spell(data: bytes, datatype: str, abi: Abi) -> str:
    if CODES[datatype] == "x":
        return data.hex(" ")
    if CODES[datatype] == "c":
        return repr(data)[1:]
    digits = 8 if "f" in CODES[datatype] else 16
    elements = (
        [f"{part:.{digits}g}" if isinstance(part, float) else str(part) for part in element]
        for element in _layout(datatype, abi).iter_unpack(data)
    )
    return ", ".join(parts[0] if len(parts) == 1 else f"({', '.join(parts)})" for parts in elements)


def _payload(target: Target, queue: QueueName, op: Operation, count: int, assumed: str) -> str:
    datatype = op.datatype or assumed
    if queue == "unexpected" and op.protocol == "rendezvous":
        return "data is still with the sender"
    if op.mode == "buffered":
        return "data was copied away"
    if op.bytes is None or (op.bytes and op.buffer is None):
        return "data cannot be found"
    size = size_of(datatype, target.abi)
    if size is None or op.datatype_size not in (size, None):  # Its elements may have gaps between them.
        return "data is of a type that cannot be shown"
    length = min(count, (op.bytes or 0) // size) * size
    data = target.read(op.buffer, length) if op.buffer and length else b""
    if data is None or len(data) < length:
        return "data cannot be read"
    return f"data {{{_spell(bytes(data), datatype, target.abi)}{', ...' if length < (op.bytes or 0) else ''}}}"


def with_payloads(process: Process, target: Target, count: int, assumed: str | None) -> Process:
    """What has no datatype, as an unexpected message has none, is shown as bytes or as the one `assumed`."""
    if not 0 < count <= MOST_ELEMENTS:
        raise Error(f"--payload takes a number of elements from 1 to {MOST_ELEMENTS}")
    if assumed and assumed not in CODES:
        raise Error(f"{assumed} is not a datatype that can be shown; name a predefined one, such as MPI_DOUBLE")

    def add(queue: QueueName, op: Operation) -> Operation:
        if queue == "receives" or op.internal or not op.outstanding:
            return op
        return codec.replace(op, payload=_payload(target, queue, op, count, assumed or "MPI_BYTE"))

    if process.communicators is None:
        return process
    return codec.replace(process, communicators=tuple(comm.with_operations(add) for comm in process.communicators))
