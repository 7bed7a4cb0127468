"""What the kernel holds for a live process's TCP sockets, asked through sock_diag as `ss` does."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..base import netlink

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY = 4, 20
IPV4, IPV6, TCP = 2, 10, 6
INET_DIAG_INFO = 2
TIME_WAIT, LISTEN = 6, 10
STATES = 0xFFFFFFFF & ~(1 << TIME_WAIT)
FEW = 16
CLOSED = "one of its connections has been reset or closed"

REQUEST = struct.Struct("=BBBxI48s")  # Family, protocol, wanted attributes, states, and one socket's id.
FAMILY, SOCKET_ID = 0, slice(4, 52)  # In a reply.
REPLY = struct.Struct("=xB54xII4xI")  # State, receive queue, send queue, inode.
TOTALS = struct.Struct("=120xQQ")  # tcp_info's bytes acknowledged and bytes received.


class Queues(NamedTuple):
    unsent: int  # Bytes that the peer's kernel has not acknowledged.
    unread: int  # Bytes that the process has not read, or connections that it has not accepted.
    written: int  # All the bytes that the process has ever written.
    arrived: int  # All the bytes that have ever arrived.


# By inode, each socket of the latest listing, which is of the whole node and so serves all of its ranks.
_listed: dict[int, bytes] = {}


def _listing(family: int) -> list[bytes]:
    """All of the node's sockets, with their backlogs. This locks none of them."""
    try:
        return list(netlink.dump(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, REQUEST.pack(family, TCP, 0, STATES, b"")))
    except FileNotFoundError:
        raise OSError("the kernel has no sock_diag for TCP (the module tcp_diag)") from None


def _again(listed: bytes, attributes: int) -> bytes:
    """One socket as it is now. Its id has a cookie, so the kernel takes no later socket for it."""
    request = REQUEST.pack(listed[FAMILY], TCP, attributes, STATES, listed[SOCKET_ID])
    try:
        return next(netlink.dump(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, request, netlink.ONE))
    except FileNotFoundError:
        raise OSError(CLOSED) from None


def _current(inodes: Collection[int]) -> list[bytes]:
    """Asking for a few sockets that were listed before is much faster than another listing."""
    with contextlib.suppress(OSError, KeyError):
        replies = [_again(_listed[inode], 0) for inode in inodes] if len(inodes) <= FEW else []
        if [REPLY.unpack_from(reply)[-1] for reply in replies] == list(inodes):
            return replies
    _listed.clear()
    for family in (IPV4, IPV6):
        _listed.update((REPLY.unpack_from(reply)[-1], reply) for reply in _listing(family))
        if all(inode in _listed for inode in inodes):
            return [_listed[inode] for inode in inodes]
    raise OSError(CLOSED)


def _queues(listed: bytes, with_totals: bool) -> Queues:
    state, unread, unsent, _ = REPLY.unpack_from(listed)
    if state == LISTEN:  # Its send queue is the limit of its backlog.
        return Queues(0, unread, 0, unread)
    if not with_totals:
        return Queues(unsent, unread, 0, 0)
    reply = _again(listed, 1 << (INET_DIAG_INFO - 1))
    _, unread, unsent, _ = REPLY.unpack_from(reply)
    totals = dict(netlink.attributes(reply[REPLY.size :])).get(INET_DIAG_INFO, b"")
    if len(totals) < TOTALS.size:
        raise OSError(CLOSED)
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
    by_inode = {_inode(pid, descriptor): descriptor for descriptor in descriptors}
    return {number: _queues(reply, with_totals) for number, reply in zip(by_inode.values(), _current(by_inode))}
