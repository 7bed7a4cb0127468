"""Lay what the tracker saw over the queues that another reader gave, and over the stacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import codec
from ..model import QUEUES, Activity, Call, Communicator, Frame, Operation, Process, Thread, calls, columns, stacks
from ..model.calls import Kind

# Readers whose handles are the program's own, and so the tracker's.
SHARE_HANDLES = ("openmpi",)
# But in MPI 5's standard interface, the program has constants for the two predefined communicators. By their ids:
STANDARD_HANDLES = {0: 0x101, 1: 0x102}


def _with_sites(queue: tuple[Operation, ...], known: tuple[Operation, ...]) -> tuple[Operation, ...]:
    """The tracker's record of an operation has the same request or, in a blocking call, the same envelope."""
    by_request = {request: index for index, request in enumerate(columns.values(known, "request")) if request}
    by_envelope: dict[tuple[Any, ...], int] = {}
    for index in columns.where(known, request=None):
        blocking = known[index]
        by_envelope.setdefault((blocking.peer, blocking.tag, blocking.probe), index)

    known_sites, known_waits = columns.values(known, "site"), columns.values(known, "waited_on")
    sites, waits = list(columns.values(queue, "site")), list(columns.values(queue, "waited_on"))
    inferred, threads = list(columns.values(queue, "inferred")), list(columns.values(queue, "thread"))
    known_threads = columns.values(known, "thread")
    rows = zip(*(columns.values(queue, field) for field in ("internal", "request", "state", "peer", "tag", "probe")))
    for index, (internal, request, state, peer, tag, probe) in enumerate(rows):
        counterpart = by_request.get(request)
        if counterpart is None and waits[index] is not False:
            counterpart = by_envelope.get((peer, tag, probe))
        if counterpart is None or internal:
            continue
        sites[index] = known_sites[counterpart]
        if state in ("pending", "matched", None):
            waits[index], inferred[index] = known_waits[counterpart], False
            threads[index] = known_threads[counterpart] or threads[index]
    queue = columns.with_values(queue, "site", sites)
    queue = columns.with_values(queue, "waited_on", waits)
    queue = columns.with_values(queue, "thread", threads)
    return columns.with_values(queue, "inferred", inferred)


def _merge_communicator(comm: Communicator, counterpart: Communicator | None) -> Communicator:
    if counterpart is None:
        return comm
    queues: dict[str, Any] = {
        name: _with_sites(ops, counterpart.queue(name) or ()) for name in QUEUES[:2] if (ops := comm.queue(name))
    }
    aliases = (counterpart.context,) if counterpart.context else ()
    return codec.replace(
        comm,
        collectives=counterpart.collectives,
        collective_count=counterpart.collective_count,
        aliases=aliases,
        site=counterpart.site,
        null_sends=counterpart.null_sends,
        wildcard_matches=counterpart.wildcard_matches,
        counts=counterpart.counts,
        **queues,
    )


def _take_counterpart(counterparts: dict[int, Communicator], comm: Communicator) -> Communicator | None:
    counterpart = counterparts.pop(comm.handle or 0, None)
    if counterpart is None and comm.id in STANDARD_HANDLES:
        return counterparts.pop(STANDARD_HANDLES[comm.id], None)
    return counterpart


def _awaited_count(communicators: Sequence[Communicator]) -> int:
    """Of the program's own operations."""
    queues = (queue for comm in communicators for queue in (comm.sends, comm.receives) if queue)
    return sum(len(columns.where(queue, waited_on=True, internal=False)) for queue in queues)


def merge(base: Process, tracked: Process) -> Process:
    """Add call sites, collectives and what is waited for."""
    changes: dict[str, Any] = {name: getattr(tracked, name) for name in ("tracked", "hooks", "progress", "activities")}
    if base.source in SHARE_HANDLES and tracked.communicators:
        counterparts = {comm.handle: comm for comm in tracked.communicators if comm.handle}
        merged = [_merge_communicator(comm, _take_counterpart(counterparts, comm)) for comm in base.communicators or ()]
        if _awaited_count(merged) < _awaited_count(tracked.communicators):  # Such as the halves of MPI_Isendrecv.
            changes["activities"] = tuple(codec.replace(each, untracked=True) for each in tracked.activities)
        # Only the tracker lists windows and files. Its ids could clash with Open MPI's.
        others = [
            counterpart
            for counterpart in counterparts.values()
            if counterpart.kind != "communicator" and not counterpart.freed
        ]
        changes["communicators"] = (*merged, *(codec.replace(counterpart, id=None) for counterpart in others))
    return codec.replace(base, **changes)


def _may_be(own: Operation, tracked: Operation) -> bool:
    """The MPI may keep no peer or tag for an operation."""
    return own.outstanding and own.world_peer in (None, tracked.world_peer) and own.tag in (None, tracked.tag)


def _has_finished(send: Operation, receive: Operation, own: Sequence[Communicator]) -> bool:
    """Whether the MPI has the receive of an exchange, and nothing that could be its send."""
    has_receive = any(_may_be(each, receive) for comm in own for each in comm.receives or ())
    return has_receive and not any(_may_be(each, send) for comm in own for each in comm.sends or ())


def _with_finished_send(comm: Communicator, own: Sequence[Communicator]) -> Communicator:
    if not comm.sends or not comm.receives:
        return comm
    sends, receives = (columns.where(queue, waited_on=True, request=None) for queue in (comm.sends, comm.receives))
    if len(sends) != 1 or len(receives) != 1:
        return comm
    if not _has_finished(comm.sends[sends[0]], comm.receives[receives[0]], own):
        return comm
    return codec.replace(comm, sends=columns.updated(comm.sends, sends, state="complete", waited_on=False))


def with_finished_sends(process: Process) -> Process:
    """The tracker sees both halves of MPI_Sendrecv as pending until it returns. The MPI's own queues know more."""
    own = process.own_queues
    if own is None or not process.communicators or "communicators" in own.incomplete:
        return process
    if not any(calls.kind(activity.function) is Kind.EXCHANGE for activity in process.activities):
        return process
    if any(comm.sends is None or "sends" in comm.incomplete for comm in own.communicators):
        return process
    corrected = tuple(_with_finished_send(comm, own.communicators) for comm in process.communicators)
    return codec.replace(process, communicators=corrected)


def _is_nested(thread: Thread) -> bool:
    """Whether its call was made by a callback or a PMPI layer, within another call."""
    return any(map(stacks.is_mpi, thread.frames[stacks.mpi_depth(thread.frames) :]))


def _is_in_inner_call(thread: Thread, outer: str) -> bool:
    """Whether it has made another call, within the one that the tracker follows."""
    return thread.call is not None and thread.call.function not in (None, outer) and _is_nested(thread)


def _stack_has_the_line(thread: Thread, activity: Activity) -> bool:
    """Beneath a PMPI layer, the stack's line is the layer's, and the tracker's is the program's."""
    if thread.call is None or thread.call.function != activity.function or not thread.call.line:
        return False
    site = activity.site
    return not (site and site.line and site.line != thread.call.line and _is_nested(thread))


def _was_left(activity: Activity, thread: Thread | None) -> bool:
    """An error handler that throws or jumps leaves its call on the tracker's record, but not on the stack."""
    if activity.polling or thread is None or any(map(stacks.is_mpi, thread.frames)):
        return False
    return any(frame.module and stacks.is_users(frame) for frame in thread.frames)


def correct_calls(process: Process) -> Process:
    """The tracker knows the call even where the stack does not unwind."""
    threads = {thread.id: thread for thread in process.threads}
    call = process.call
    activities = tuple(each for each in process.activities if not _was_left(each, threads.get(each.thread or 0)))
    for activity in activities:
        thread = threads.get(activity.thread or 0)
        if activity.polling or (thread and _stack_has_the_line(thread, activity)):
            continue
        if thread and thread.frames and not thread.call and any(map(stacks.is_mpi, thread.frames)):
            continue  # In a callback of the user's.
        site = activity.site or Frame()
        exact = Call(
            activity.function,
            site.file,
            site.line,
            site.function,
            thread.call.user if thread and thread.call else None,
        )
        if call is None or (thread and call is thread.call):
            call = exact
        if thread and not _is_in_inner_call(thread, activity.function):
            threads[thread.id] = codec.replace(thread, call=exact)
    return codec.replace(process, call=call, threads=tuple(threads.values()), activities=activities)
