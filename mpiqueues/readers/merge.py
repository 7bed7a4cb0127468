"""Join the readers' partial results into one process.

Queues come from the first of these that there is:
1. a reader that has them all, in the order of the table;
2. one reader's communicators, joined by `context_id` with the operations that a transport's reader found;
3. the vendor's library, which the caller tries.
The tracker's sites and collectives are then joined by a communicator's handle and an operation's request.
A tracked rank's thread level is the tracker's alone. Any other fact comes from the reader of the queues,
else from the first that has it, else from the launcher.
"""

from __future__ import annotations

from typing import Any

from .. import codec
from ..base import log
from ..errors import TRACK_REMEDY
from ..model import QUEUES, Communicator, Operation, Process, Ranges, Wild, columns, ranks
from ..targets.target import Identity
from . import tracker
from .partial import Partial
from .readers import BY_NAME

Partials = dict[str, Partial]  # By the reader's name, in the order of the table.

FACTS = ("pid", "host", "world_rank", "world_size", "job", "mpi", "phase", "thread_level", "transports", "transit")
UNLISTED_CONTEXT = (
    "the transport holds operations of a communicator that has been freed, or is still being made; "
    f"to see them, {TRACK_REMEDY}"
)
CONTEXT_NOT_READ = "the transport's reader did not get as far as this communicator; look again"


def _credited(process: Process, source: str, *others: str) -> Process:
    evidence = process.evidence or BY_NAME[source].evidence
    return codec.replace(process, source=source, evidence=evidence, readers=(source, *others))


def _with_both_peers(queue: tuple[Operation, ...], group: Ranges) -> tuple[Operation, ...]:
    """A transport knows a peer by its rank in the communicator, or by its world rank."""
    if not queue:
        return queue

    def completed(peer: Wild | None, world_peer: Wild | None) -> tuple[Wild | None, Wild | None]:
        if "any" in (peer, world_peer):
            return "any", "any"
        if isinstance(peer, int) and world_peer is None:
            return peer, ranks.member(group, peer)
        if isinstance(world_peer, int) and peer is None:
            return ranks.index_of(group, world_peer), world_peer
        return peer, world_peer

    for peer_field, world_field in (("peer", "world_peer"), ("actual_peer", "actual_world_peer")):
        known = {pair: completed(*pair) for pair in columns.distinct(queue, peer_field, world_field)}
        if all(pair == whole for pair, whole in known.items()):
            continue
        pairs = [known[pair] for pair in zip(columns.values(queue, peer_field), columns.values(queue, world_field))]
        queue = columns.with_values(queue, peer_field, [pair[0] for pair in pairs])
        queue = columns.with_values(queue, world_field, [pair[1] for pair in pairs])
    return queue


def _joined(comm: Communicator, found: Communicator | None) -> Communicator:
    """A queue is whole only if both of its parts are."""
    if found is None:
        found = Communicator(unknown=dict.fromkeys(QUEUES, CONTEXT_NOT_READ))
    group = (comm.remote_group if comm.inter else comm.group) or ()
    queues: dict[str, Any] = {}
    unknown, incomplete = {}, {}
    for name in QUEUES:
        gap = found.unknown.get(name) or found.incomplete.get(name)
        gap = gap or comm.unknown.get(name) or comm.incomplete.get(name)
        queues[name] = columns.joined(comm.queue(name) or (), _with_both_peers(found.queue(name) or (), group))
        if gap and queues[name]:
            incomplete[name] = gap
        elif gap:
            queues[name], unknown[name] = None, gap
    return codec.replace(comm, unknown=unknown, incomplete=incomplete, **queues)


def _join_by_context(owner: Process, transport: Partial) -> Process:
    by_context = dict(transport.by_context or {})
    gap = transport.process.incomplete.get("communicators")
    others = by_context.pop(None, None)
    communicators = []
    for comm in owner.communicators or ():
        found = by_context.pop(comm.context_id, None if gap else others) if comm.context_id is not None else None
        communicators.append(_joined(comm, found))
    if not gap and any(comm.queue(name) for comm in by_context.values() for name in QUEUES):
        gap = UNLISTED_CONTEXT
    return codec.replace(
        owner,
        communicators=tuple(communicators),
        incomplete={"communicators": gap, **owner.incomplete} if gap else owner.incomplete,
        notes=owner.notes + transport.process.notes,
        unknown={**transport.process.unknown, **owner.unknown},
        progress=transport.process.progress,
        evidence=transport.process.evidence,
    )


def queues(partials: Partials, source: str) -> Process | None:
    """The queues that our own readers give, from `source` or "auto"."""
    chosen = {name: partial for name, partial in partials.items() if source in ("auto", name)}
    for name, partial in chosen.items():
        if partial.why_not is None:
            return _credited(partial.process, name)
        log.debug("the %s reader cannot give the queues alone: %s", name, partial.why_not)
    for name, transport in chosen.items():
        for owner, partial in partials.items() if transport.by_context is not None else ():
            if partial.why_not is not None and partial.process.communicators:
                return _credited(_join_by_context(partial.process, transport), name, owner)
    return None


def _also_read_by(process: Process, name: str) -> Process:
    return process if name in process.readers else codec.replace(process, readers=(*process.readers, name))


def _filled(process: Process, other: object) -> dict[str, Any]:
    offered = {name: getattr(other, name, None) for name in FACTS if getattr(process, name) is None}
    return {name: value for name, value in offered.items() if value is not None}


def with_facts(process: Process, partials: Partials, identity: Identity) -> Process:
    for name, partial in partials.items():
        if facts := _filled(process, partial.process):
            process = _also_read_by(codec.replace(process, **facts), name)
    if "tracker" in partials and partials["tracker"].process.tracked:
        # It asked the MPI as that started, and withholds the level where a session may outrank it.
        process = codec.replace(process, thread_level=partials["tracker"].process.thread_level)
    return codec.replace(process, **_filled(process, identity))


def with_tracker(process: Process, partials: Partials) -> Process:
    tracked = partials.get("tracker")
    if tracked is None or not tracked.process.tracked:
        return process
    return _also_read_by(tracker.correct_calls(tracker.merge(process, tracked.process)), "tracker")
