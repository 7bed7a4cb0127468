"""Interpret what the reader of Open MPI over libfabric found."""

from __future__ import annotations

from .. import codec
from ..model import Communicator, Evidence, Operation, Process, Thread, calls, columns, ranks, stacks
from ..targets.target import Target
from . import ucx
from .host import Walk
from .partial import Partial

CONNECTING = "a connection is being made"  # As csrc/readers/libfabric/connections.c starts its reason.


def interpret(walk: Walk, target: Target) -> Partial:
    found = ucx.interpret(walk, target)
    if found.process.progress is not None:  # It comes with the provider's queues, which alone show the matching.
        return found
    return found._replace(process=codec.replace(found.process, evidence=Evidence()))


def _sending_on(communicators: tuple[Communicator, ...], thread: Thread) -> list[Communicator]:
    """Where a blocking collective may be sending: beside its receives, else on the communicator that it was given."""
    receiving = [
        comm
        for comm in communicators
        if any(calls.is_blocking_step(name) for (name,) in columns.distinct(comm.receives or (), "collective"))
    ]
    given = thread.call and thread.call.arguments
    if receiving or not given or given.communicator is None or "communicator" in given.hints:
        return receiving
    return [comm for comm in communicators if given.communicator in (comm.handle, comm.owner)]


def with_refused_send(process: Process) -> Process:
    """List the send that a blocking collective keeps offering to libfabric while its connection is made.

    That send has no request, but a thread offers only one at a time, and the connection names its peer. Once it is
    listed the sends are whole. If the call or the communicator is in any doubt, they stay incomplete.
    """
    peers = [way.world_peer for way in process.transports or () if way.state == "connecting" and way.queued]
    if process.source != "cm" or len(peers) != 1 or not all(map(stacks.is_placed, process.threads)):
        return process
    callers = [thread for thread in process.threads if thread.call]
    function = process.call.function if process.call else None
    if len(callers) != 1 or calls.kind(function) is not calls.Kind.COLLECTIVE or not calls.blocks(function):
        return process
    communicators = process.communicators or ()
    if any(columns.where(comm.sends or (), state=None) for comm in communicators):
        return process  # That one may be the send, which then has a request.
    if any("receives" in comm.unknown or "receives" in comm.incomplete for comm in communicators):
        return process  # What has damaged those may have damaged the sends, which keep only one reason.
    senders = _sending_on(communicators, callers[0])
    if len(senders) != 1 or peers[0] is None:
        return process
    peer = ranks.index_of((senders[0].remote_group if senders[0].inter else senders[0].group) or (), peers[0])
    if peer is None:
        return process
    send = Operation(peer, peers[0], internal=True, collective=function)

    def whole(comm: Communicator) -> Communicator:
        if not (comm.unknown.get("sends") or comm.incomplete.get("sends", "")).startswith(CONNECTING):
            return comm
        unknown = {name: gap for name, gap in comm.unknown.items() if name != "sends"}
        incomplete = {name: gap for name, gap in comm.incomplete.items() if name != "sends"}
        sends = columns.joined(comm.sends or (), (send,) if comm is senders[0] else ())
        return codec.replace(comm, sends=sends, unknown=unknown, incomplete=incomplete)

    return codec.replace(process, communicators=tuple(map(whole, communicators)))
