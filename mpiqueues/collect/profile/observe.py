"""Reduce a stack, or a look at a rank's queues, to the little that a profile keeps of it."""

from __future__ import annotations

import os
from collections import Counter

from ...explain.profile.batch import Length, Site, Stream
from ...model import QUEUES, Call, Frame, Process, QueueName, Ranges, Thread, calls, columns, ranks, stacks
from ...model.calls import Kind
from ...proof import blocked_calls
from ...proof.records import Record

MAX_STREAMS = 4
MAX_AWAITED = 32
MAX_DEPTH = 40
MAX_NAME = 200


def site_of_call(call: Call) -> Site:
    name = call.function or "an MPI call"
    if call.user and (call.user.file or not call.caller):  # With no line, a library's function says more.
        return Site(name, call.user.function, call.user.file, call.user.line)
    return Site(name, call.caller, call.file, call.line)


def _name(frame: Frame) -> str:
    return (frame.function or f"[{os.path.basename(frame.module or 'unknown')}]")[:MAX_NAME]


def site_of(thread: Thread) -> Site:
    if thread.call:
        return site_of_call(thread.call)
    place = stacks.users_place(thread.frames)
    if place is None or not place.file:
        outside = [frame for frame in thread.frames if not stacks.is_system(frame)]
        place = next((frame for frame in outside if frame.function), outside[0] if outside else None)
    if place and place.function in stacks.INTERPRETER_LOOPS:
        return Site(None, "Python code")
    return Site(None, _name(place), place.file, place.line) if place else Site()


def path_of(thread: Thread) -> tuple[str, ...]:
    """Outermost first, without the C library's start and without the MPI's internals."""
    frames = list(thread.frames[stacks.mpi_depth(thread.frames) if thread.call else 0 :])
    while len(frames) > 1 and (stacks.is_system(frames[-1]) or frames[-1].function == "_start"):
        frames.pop()
    names = [_name(frame) for frame in reversed(frames)][:MAX_DEPTH]
    if thread.call:
        names.append(thread.call.function or "an MPI call")
    return tuple(names)


def _length(process: Process, name: QueueName) -> Length | None:
    queues = [comm.queue(name) for comm in process.communicators or ()]
    if all(queue is None for queue in queues):
        return None
    streams: Counter[tuple[str, str]] = Counter()
    for queue in filter(None, queues):
        for (internal, peer, tag), indices in columns.grouped(queue, "internal", "world_peer", "tag").items():
            if internal and name != "unexpected":  # These are not the program's requests.
                continue
            tag_text = "of a collective" if internal else "unknown" if tag is None else str(tag)
            streams["unknown" if peer is None else str(peer), tag_text] += len(indices)
    return Length(name, sum(streams.values()), _largest(streams))


def _largest(streams: Counter[tuple[str, str]]) -> tuple[Stream, ...]:
    """A program that counts its tags up has a stream for each message, so those are joined by peer."""
    tags_by_peer = Counter(peer for peer, _ in streams)
    joined: Counter[tuple[str, str]] = Counter()
    for (peer, tag), count in streams.items():
        joined[peer, "various" if tags_by_peer[peer] > MAX_STREAMS else tag] += count
    return tuple(Stream(peer, tag, count) for (peer, tag), count in joined.most_common(MAX_STREAMS))


def lengths(process: Process) -> tuple[Length, ...]:
    if process.call and calls.kind(process.call.function) is Kind.FINALIZE:  # The MPI is taking its queues apart.
        return ()
    return tuple(length for name in QUEUES if (length := _length(process, name)))


def awaited(process: Process) -> tuple[Ranges, ...]:
    """Ranks are looked at one at a time, so a collective or a wildcard gives all the ranks that it could need."""
    record = Record(process)
    blocked = blocked_calls.of_record(record)
    if blocked is None or process.world_rank is None:
        return ()
    world: Ranges = ((0, max(process.world_size or 0, process.world_rank + 1) - 1, 1),)
    own_place = blocked.collectives[0][0] if blocked.collectives else blocked.own_place
    found: list[Ranges | None] = [world] if blocked.kind is Kind.FINALIZE else []
    for place in [step.place for step in blocked.steps] if own_place is None else [own_place]:
        found += [record.communicators[place].group, record.communicators[place].remote_group]
    marked = [message for message in blocked.messages if message.operation.waited_on]
    for message in marked or blocked.messages:
        comm = record.communicators[message.place]
        if message.operation.world_peer == "any":
            found.append(comm.remote_group if comm.inter else comm.group)
        elif message.peer is not None and message.peer >= 0:
            found.append(ranks.compress([message.peer]))
    if not any(found) and (peer := blocked.peer_in_arguments) is not None:
        found.append(ranks.compress([peer]) if isinstance(peer, int) else world)
    return tuple(dict.fromkeys(filter(None, found)))[:MAX_AWAITED]
