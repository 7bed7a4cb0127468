"""Reduce a look at a rank's queues to the little that a profile keeps of it."""

from __future__ import annotations

from collections import Counter

from ...explain.profile.batch import Length, Stream
from ...model import QUEUES, Process, QueueName, Ranges, calls, columns, ranks
from ...model.calls import Kind
from ...proof import blocked_calls
from ...proof.records import Record

MAX_STREAMS = 4
MAX_AWAITED = 32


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


def why_no_lengths(process: Process) -> str | None:
    if process.call and calls.kind(process.call.function) is Kind.FINALIZE:
        return "MPI_Finalize may be taking them apart; `mpiqueues show --all` lists what is left"
    return process.unknown.get("communicators")


def lengths(process: Process) -> tuple[Length, ...]:
    if why_no_lengths(process):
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
