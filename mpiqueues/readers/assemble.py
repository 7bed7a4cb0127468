"""Turn a walk's events into communicators, with every gap marked as one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import codec
from ..errors import NoQueues
from ..model import QUEUES, Communicator, Frame, Operation, Partner, Process, QueueName, columns
from ..targets.target import Target
from . import host
from .host import Facts, Queue, Walk

# Gives the model's facts for an operation's raw ones, or None to leave it out.
Translator = Callable[[Facts, QueueName], "Facts | None"]

NOT_REPORTED = {
    "sends": "this MPI's debugger library does not report sends",
    "receives": "this MPI's debugger library does not report receives",
    "unexpected": "this MPI's debugger library does not report unexpected messages",
}


def _fault(facts: Facts | None, walk: Walk) -> str | None:
    """Our providers account for their own failed reads; other libraries carry on with zeros."""
    if not facts or "fault" not in facts or walk.library.get("extended"):
        return None
    return f"the MQS library could not read memory at {facts['fault']:#x}: it is corrupt, or missing from the core"


def _gap(queue: Queue, walk: Walk) -> str | None:
    if queue.end is None:
        return walk.failure or walk.why_not
    if queue.end.get("code") != host.END_OF_LIST:
        return f"the MQS library failed: {queue.end.get('error') or queue.end.get('code')}"
    return _fault(queue.end, walk)


def communicator(facts: Facts, queues: list[Queue], walk: Walk, translate: Translator | None) -> Communicator:
    result = codec.decode(Communicator, facts)
    unknown, incomplete = dict(result.unknown), dict(result.incomplete)
    lists: dict[str, object] = {}
    for index, name in enumerate(QUEUES):
        queue = queues[index] if index < len(queues) else Queue()
        is_empty = not queue.operations and not queue.packed
        if is_empty and queue.end and queue.end.get("code") == host.NO_INFORMATION:
            unknown.setdefault(name, NOT_REPORTED[name])
            continue
        gap = incomplete.pop(name, None) or _gap(queue, walk)
        if gap and is_empty:
            unknown[name] = gap
            continue
        if gap:
            incomplete[name] = gap
        rows = [translate(raw, name) for raw in queue.operations] if translate else queue.operations
        lists[name] = queue.packed or tuple(codec.decode(Operation, row) for row in rows if row is not None)
    return codec.replace(result, unknown=unknown, incomplete=incomplete, **lists)


def process(walk: Walk, translate: Translator | None = None) -> Process:
    """Raises `NoQueues` if the library got nowhere."""
    if not walk.communicators:
        if walk.refusal or walk.failure:
            raise NoQueues(walk.why_not)
        raise NoQueues(
            walk.process.get("incomplete", {}).get("communicators")
            or _fault(walk.listing, walk)
            or "the MQS library lists no communicators: MPI_Init has not finished, or MPI_Finalize has"
        )
    try:
        result = codec.decode(Process, walk.process)
        communicators = tuple(communicator(*entry, walk, translate) for entry in walk.communicators)
    except (ValueError, TypeError, LookupError) as error:
        raise NoQueues(f"the MQS library's answer makes no sense ({error}); try another --source") from None
    incomplete = dict(result.incomplete)
    gap = _fault(walk.listing, walk)
    if walk.code == host.PARTIAL:
        gap = walk.failure
    elif walk.refusal or not walk.done:
        gap = walk.why_not
    if gap:
        incomplete["communicators"] = gap
    return codec.replace(result, communicators=communicators, incomplete=incomplete)


def with_places(process: Process, walk: Walk, target: Target) -> Process:
    """A reader gives each call site as a bare address: a return address, or one that stands for a line of Python."""
    python_sites = {
        site["address"]: Frame(site["function"], site["file"], site["line"])
        for site in walk.process.get("python_sites", ())
    }
    place_of = functools.cache(target.place)  # For this look.

    def place(site: Frame | None) -> Frame | None:
        if not site or not site.address:
            return site
        return python_sites.get(site.address) or place_of(site.address)

    def placed(records: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(codec.replace(record, site=place(record.site)) for record in records)

    def placed_partner(partner: Partner) -> Partner:
        lock = partner.lock
        return codec.replace(partner, lock=codec.replace(lock, site=place(lock.site))) if lock else partner

    def placed_communicator(comm: Communicator) -> Communicator:
        queues: dict[str, Any] = {
            name: columns.mapped(queue, "site", place) for name in QUEUES if (queue := comm.queue(name))
        }
        traffic = comm.traffic and tuple(codec.replace(peer, recent=placed(peer.recent)) for peer in comm.traffic)
        return codec.replace(
            comm,
            site=place(comm.site),
            collectives=placed(comm.collectives),
            traffic=traffic,
            null_sends=placed(comm.null_sends),
            wildcard_matches=placed(comm.wildcard_matches),
            partners=comm.partners and tuple(map(placed_partner, comm.partners)),
            **queues,
        )

    communicators = process.communicators and tuple(map(placed_communicator, process.communicators))
    return codec.replace(process, activities=placed(process.activities), communicators=communicators)
