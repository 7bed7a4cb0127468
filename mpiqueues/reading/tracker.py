"""Read the tracker's state, alone or on top of what another source saw."""

from __future__ import annotations

import functools
from typing import Any

from .. import codec, paths, stacks
from ..errors import TRACK_REMEDY, NoQueues
from ..model import QUEUES, Call, Communicator, Frame, Operation, Process, Thread
from . import assemble, host
from .host import Walk
from .options import Options
from .target import Target

STATE_SYMBOL = "mpiqueues_tracker"
NOT_TRACKED = f"this process is not being tracked; {TRACK_REMEDY}"


def walk(target: Target, options: Options) -> Walk | None:
    """None if the tracker is not loaded. The provider gives each call site as a bare return address."""
    if target.symbol(STATE_SYMBOL) is None:
        return None
    result = host.walk(paths.provider("tracker"), target, target.abi, options.hosting)
    place = functools.cache(lambda address: {k: v for k, v in vars(target.place(address)).items() if v is not None})

    def resolve(records: Any) -> None:
        for record in records:
            if "site" in record:
                record["site"] = place(record["site"]["address"])

    resolve(result.process.get("activities", ()))
    for facts, queues in result.communicators:
        resolve(facts.get("collectives", ()))
        for traffic in facts.get("traffic", ()):
            resolve(traffic.get("recent", ()))
        for queue in queues:
            resolve(queue.operations)
    return result


def process(tracked: Walk | None) -> Process:
    if tracked is None:
        raise NoQueues(NOT_TRACKED)
    return codec.replace(assemble.process(tracked), source="tracker")


def _with_sites(operations: tuple[Operation, ...], known: tuple[Operation, ...]) -> tuple[Operation, ...]:
    by_request = {op.request: op for op in known if op.request}
    blocking = [op for op in known if not op.request]

    def enrich(op: Operation) -> Operation:
        if op.internal:
            return op
        twin = by_request.get(op.request or 0) or next(
            (
                k
                for k in blocking
                if (k.peer, k.tag, k.probe) == (op.peer, op.tag, op.probe) and op.waited_on is not False
            ),
            None,
        )
        if twin is None:
            return op
        return codec.replace(op, site=twin.site, waited_on=twin.waited_on if op.outstanding else op.waited_on)

    return tuple(map(enrich, operations))


def _merge_communicator(comm: Communicator, twin: Communicator | None) -> Communicator:
    if twin is None:
        return comm
    queues: dict[str, Any] = {
        name: _with_sites(ops, twin.queue(name) or ()) for name in QUEUES[:2] if (ops := comm.queue(name))
    }
    return codec.replace(comm, collectives=twin.collectives, collective_count=twin.collective_count, **queues)


def merge(base: Process, tracked: Walk) -> Process:
    """Add call sites, collectives and what is waited for. Open MPI's handles are its objects' addresses."""
    try:
        facts = codec.decode(Process, tracked.process)
        both = base.source == "openmpi" and bool(tracked.communicators)
        known = process(tracked).communicators or () if both else ()
    except (codec.Mismatch, NoQueues) as error:
        return codec.replace(base, notes=(*base.notes, f"the tracker's state was left out: {error}"))
    changes: dict[str, Any] = {name: getattr(facts, name) for name in ("tracked", "hooks", "progress", "activities")}
    if both:
        twins = {comm.handle: comm for comm in known if comm.handle}
        merged = [_merge_communicator(c, twins.pop(c.handle or 0, None)) for c in base.communicators or ()]
        # Only the tracker lists windows and files. Its ids could clash with Open MPI's.
        merged += [
            codec.replace(twin, id=None)
            for twin in twins.values()
            if not twin.freed and twin.name.startswith(("window", "file "))
        ]
        changes["communicators"] = tuple(merged)
    return codec.replace(base, **changes)


def _is_in_inner_call(thread: Thread, outer: str) -> bool:
    """Whether a callback or a PMPI tool has made another call, within the one that the tracker follows."""
    above = thread.frames[stacks.mpi_depth(thread.frames) :]
    return thread.call is not None and thread.call.function not in (None, outer) and any(map(stacks.is_mpi, above))


def correct_calls(process: Process) -> Process:
    """The tracker knows the call even where the stack does not unwind."""
    threads = {thread.id: thread for thread in process.threads}
    call = process.call
    for activity in process.activities:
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
    return codec.replace(process, call=call, threads=tuple(threads.values()))
