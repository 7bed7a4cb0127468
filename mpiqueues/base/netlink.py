"""Ask the kernel for a table through netlink, as `ss` and `rdma` do."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator

ONE, ALL = 0x1, 0x301  # The flags of a request.
ERROR, DONE = 2, 3
SECONDS = 2.0
HEADER = struct.Struct("=IHHII")
ATTRIBUTE = struct.Struct("=HH")
ATTRIBUTE_KIND = 0x3FFF  # The other bits are flags.


def _aligned(length: int) -> int:
    return (length + 3) & ~3


def dump(protocol: int, kind: int, request: bytes, extent: int = ALL) -> Iterator[bytes]:
    """The body of each reply. Raises OSError."""
    import socket  # Slow to import, and every start of gdb would pay for it.

    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol) as kernel:
        kernel.settimeout(SECONDS)
        kernel.send(HEADER.pack(HEADER.size + len(request), kind, extent, 0, 0) + request)
        while True:
            data, offset = kernel.recv(1 << 16), 0
            while offset < len(data):
                length, reply_kind, *_ = HEADER.unpack_from(data, offset)
                body = data[offset + HEADER.size : offset + length]
                if reply_kind == DONE:
                    return
                if reply_kind == ERROR:
                    code = -struct.unpack_from("=i", body)[0]
                    raise OSError(code, os.strerror(code))
                yield body
                if extent == ONE:
                    return
                offset += _aligned(length)


def attributes(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each one's kind and value."""
    offset = 0
    while offset < len(data):
        length, kind = ATTRIBUTE.unpack_from(data, offset)
        yield kind & ATTRIBUTE_KIND, data[offset + ATTRIBUTE.size : offset + length]
        offset += _aligned(length)
