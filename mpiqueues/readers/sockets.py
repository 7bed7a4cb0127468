"""What the kernel holds for a live process's TCP sockets, asked through sock_diag as `ss` does."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

from ..base import netlink

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY = 4, 20
IPV4, IPV6, TCP = 2, 10, 6
INET_DIAG_INFO = 2
TIME_WAIT, LISTEN = 6, 10
STATES = 0xFFFFFFFF & ~(1 << TIME_WAIT)
CLOSED = "one of its connections has been reset or closed"

REQUEST = struct.Struct("=BBBxI48s")  # Family, protocol, wanted attributes, states, and one socket's id.
SOCKET_ID = slice(4, 52)  # In a reply.
REPLY = struct.Struct("=xB54xII4xI")  # State, receive queue, send queue, inode.
TOTALS = struct.Struct("=120xQQ")  # tcp_info's bytes acknowledged and bytes received.


class Queues(NamedTuple):
    unsent: int  # Bytes that the peer's kernel has not acknowledged.
    unread: int  # Bytes that the process has not read, or connections that it has not accepted.
    written: int  # All the bytes that the process has ever written.
    arrived: int  # All the bytes that have ever arrived.


def _listing(family: int) -> list[bytes]:
    """All of the node's sockets, with their backlogs. This locks none of them."""
    try:
        return list(netlink.dump(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, REQUEST.pack(family, TCP, 0, STATES, b"")))
    except FileNotFoundError:
        raise OSError("the kernel has no sock_diag for TCP (the module tcp_diag)") from None


def _in_detail(family: int, listed: bytes) -> bytes:
    request = REQUEST.pack(family, TCP, 1 << (INET_DIAG_INFO - 1), STATES, listed[SOCKET_ID])
    try:
        return next(netlink.dump(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, request, netlink.ONE))
    except FileNotFoundError:
        raise OSError(CLOSED) from None


def _queues(family: int, listed: bytes, with_totals: bool) -> Queues | None:
    state, unread, unsent, _ = REPLY.unpack_from(listed)
    if state == LISTEN:  # Its send queue is the limit of its backlog.
        return Queues(0, unread, 0, unread)
    if not with_totals:
        return Queues(unsent, unread, 0, 0)
    reply = _in_detail(family, listed)
    _, unread, unsent, _ = REPLY.unpack_from(reply)
    totals = dict(netlink.attributes(reply[REPLY.size :])).get(INET_DIAG_INFO, b"")
    if len(totals) < TOTALS.size:
        return None
    acknowledged, arrived = TOTALS.unpack_from(totals)
    return Queues(unsent, unread, acknowledged + unsent, arrived)


def _inode(pid: int, descriptor: int) -> int:
    name = os.readlink(f"/proc/{pid}/fd/{descriptor}")
    if not name.startswith("socket:["):
        raise OSError(f"its file descriptor {descriptor} is no longer a socket")
    return int(name[len("socket:[") : -1])


def queues(pid: int, descriptors: Iterable[int], with_totals: bool = True) -> dict[int, Queues]:
    """By file descriptor. Raises OSError, with the reason, unless the kernel tells of them all.

    For the totals the kernel locks a socket, and that waits for as long as its owner is held up within a send or a
    receive, as by a page that is slow to come. So they are asked only of these sockets, and not of the whole node's.
    """
    has_namespaces = os.path.exists("/proc/self/ns/net")
    if has_namespaces and os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net"):
        raise OSError("it is in another network namespace")
    missing = {_inode(pid, descriptor): descriptor for descriptor in descriptors}
    found = {}
    for family in (IPV4, IPV6):
        for reply in _listing(family) if missing else ():
            inode = REPLY.unpack_from(reply)[-1]
            if inode in missing and (answer := _queues(family, reply, with_totals)):
                found[missing.pop(inode)] = answer
    if missing:
        raise OSError(CLOSED)
    return found
