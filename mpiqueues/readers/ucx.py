"""Complete what a reader of UCX found with the part of TCP that the kernel holds.

The kernel is asked after the rank has been released. So `progress` also counts the bytes that the rank has
written and read: if two looks agree on it and on `arrivals`, the sockets stood still during the second pause.
"""

from __future__ import annotations

from collections.abc import Mapping

from .. import codec
from ..base import log
from ..model import Process, Transport
from ..targets.target import Target
from . import partial, sockets
from .host import Walk
from .partial import Partial
from .sockets import Queues

PROGRESS_MODULUS = 1 << 48  # As in csrc/readers/ucx/layer/report.c.
NOT_LIVE = "a core or a recording does not hold them; look at the live rank, on its own machine"


def _ask_kernel(target: Target, descriptors: list[int], with_totals: bool) -> dict[int, Queues]:
    identity = target.identity
    if identity.pid is None or not identity.is_live:
        raise OSError(NOT_LIVE)
    return sockets.queues(identity.pid, descriptors, with_totals)


def _with_socket(transport: Transport, queues: Queues | None) -> Transport:
    if queues is None:  # UCX's own buffers are only a part.
        return codec.replace(transport, unsent_bytes=None, unread_bytes=None)
    unsent = (transport.unsent_bytes or 0) + queues.unsent
    unread = (transport.unread_bytes or 0) + queues.unread
    return codec.replace(transport, unsent_bytes=unsent, unread_bytes=unread)


def _with_totals(process: Process, by_socket: Mapping[int, Queues]) -> Process:
    unsent, unread, written, arrived = map(sum, zip(*by_socket.values()))
    transit = process.transit
    if transit and transit.arrivals is not None:
        sums = {"unsent": transit.unsent + unsent, "unread": transit.unread + unread}
        transit = codec.replace(transit, arrivals=transit.arrivals + arrived, **sums)
    # What was read counts twice, since the reader takes one off for a message that stays unexpected.
    progress = ((process.progress or 0) + written + 2 * (arrived - unread)) % PROGRESS_MODULUS
    return codec.replace(process, transit=transit, progress=progress)


def with_sockets(process: Process, walk: Walk, target: Target) -> Process:
    descriptors = walk.process.get("sockets")
    if not descriptors:
        return process
    by_socket: dict[int, Queues] = {}
    with_totals = not walk.process.get("backlog_only")
    try:
        by_socket = _ask_kernel(target, descriptors, with_totals)
    except OSError as error:
        log.debug("the kernel's TCP queues were not read: %s", error)
        unknown = {**process.unknown, "transit": f"the kernel's TCP queues are unknown: {error}"}
        process = codec.replace(process, transit=None, unknown=unknown)
    else:
        process = _with_totals(process, by_socket) if with_totals else process
    if process.transports is None:
        return process
    transports = tuple(
        _with_socket(transport, by_socket.get(raw["socket"])) if "socket" in raw else transport
        for transport, raw in zip(process.transports, walk.process["transports"])
    )
    return codec.replace(process, transports=transports)


def interpret(walk: Walk, target: Target) -> Partial:
    found = partial.with_contexts(walk, target)
    return found._replace(process=with_sockets(found.process, walk, target))
