"""Lay what the tracker saw over the queues that another reader gave, and over the stacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import codec
from ..model import QUEUES, Activity, Call, Communicator, Frame, Operation, Process, Thread, columns, stacks

# Readers whose handles are the program's own, and so the tracker's.
SHARE_HANDLES = ("openmpi",)
# But in MPI 5's standard interface, the program has constants for the two predefined communicators. By their ids:
STANDARD_HANDLES = {0: 0x101, 1: 0x102}


def _with_sites(queue: tuple[Operation, ...], known: tuple[Operation, ...]) -> tuple[Operation, ...]:
    """An operation's twin has the same request or, in a blocking call, the same envelope."""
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
        twin = by_request.get(request)
        if twin is None and waits[index] is not False:
            twin = by_envelope.get((peer, tag, probe))
        if twin is None or internal:
            continue
        sites[index] = known_sites[twin]
        if state in ("pending", "matched", None):
            waits[index], inferred[index] = known_waits[twin], False
            threads[index] = known_threads[twin] or threads[index]
    queue = columns.with_values(queue, "site", sites)
    queue = columns.with_values(queue, "waited_on", waits)
    queue = columns.with_values(queue, "thread", threads)
    return columns.with_values(queue, "inferred", inferred)


def _merge_communicator(comm: Communicator, twin: Communicator | None) -> Communicator:
    if twin is None:
        return comm
    queues: dict[str, Any] = {
        name: _with_sites(ops, twin.queue(name) or ()) for name in QUEUES[:2] if (ops := comm.queue(name))
    }
    aliases = (twin.context,) if twin.context else ()
    return codec.replace(
        comm,
        collectives=twin.collectives,
        collective_count=twin.collective_count,
        aliases=aliases,
        site=twin.site,
        null_sends=twin.null_sends,
        **queues,
    )


def _take_twin(twins: dict[int, Communicator], comm: Communicator) -> Communicator | None:
    twin = twins.pop(comm.handle or 0, None)
    if twin is None and comm.id in STANDARD_HANDLES:
        return twins.pop(STANDARD_HANDLES[comm.id], None)
    return twin


def _awaited_count(communicators: Sequence[Communicator]) -> int:
    """Of the program's own operations."""
    queues = (queue for comm in communicators for queue in (comm.sends, comm.receives) if queue)
    return sum(len(columns.where(queue, waited_on=True, internal=False)) for queue in queues)


def merge(base: Process, tracked: Process) -> Process:
    """Add call sites, collectives and what is waited for."""
    changes: dict[str, Any] = {name: getattr(tracked, name) for name in ("tracked", "hooks", "progress", "activities")}
    if base.source in SHARE_HANDLES and tracked.communicators:
        twins = {comm.handle: comm for comm in tracked.communicators if comm.handle}
        merged = [_merge_communicator(comm, _take_twin(twins, comm)) for comm in base.communicators or ()]
        if _awaited_count(merged) < _awaited_count(tracked.communicators):  # Such as the halves of MPI_Isendrecv.
            changes["activities"] = tuple(codec.replace(each, untracked=True) for each in tracked.activities)
        # Only the tracker lists windows and files. Its ids could clash with Open MPI's.
        others = [twin for twin in twins.values() if twin.kind != "communicator" and not twin.freed]
        changes["communicators"] = (*merged, *(codec.replace(twin, id=None) for twin in others))
    return codec.replace(base, **changes)


def _is_in_inner_call(thread: Thread, outer: str) -> bool:
    """Whether a callback or a PMPI tool has made another call, within the one that the tracker follows."""
    above = thread.frames[stacks.mpi_depth(thread.frames) :]
    return thread.call is not None and thread.call.function not in (None, outer) and any(map(stacks.is_mpi, above))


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
        if activity.polling or (
            thread and thread.call and thread.call.function == activity.function and thread.call.line
        ):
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
