"""Turn a walk's events into communicators, with every gap marked as one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import codec
from ..errors import NoQueues
from ..model import QUEUES, Communicator, Frame, Partner, Process, QueueName, columns
from ..targets.target import Target
from . import host, records
from .host import Facts, Walk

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


def _gap(end: Facts | None, walk: Walk) -> str | None:
    if end is None:
        return walk.failure or walk.why_not
    if end.get("code") != host.END_OF_LIST:
        return f"the MQS library failed: {end.get('error') or end.get('code')}"
    return _fault(end, walk)


def _with_gaps(comm: Communicator, ends: Facts, walk: Walk) -> Communicator:
    unknown, incomplete = dict(comm.unknown), dict(comm.incomplete)
    for name in QUEUES:
        end = ends.get(name)
        if not comm.queue(name) and end and end.get("code") == host.NO_INFORMATION:
            unknown.setdefault(name, NOT_REPORTED[name])
        elif gap := incomplete.pop(name, None) or _gap(end, walk):
            (incomplete if comm.queue(name) else unknown)[name] = gap
    unlisted: Facts = {name: None for name in QUEUES if name in unknown}
    return codec.replace(comm, unknown=unknown, incomplete=incomplete, **unlisted)


def communicator(facts: Facts, walk: Walk, translate: Translator | None = None) -> Communicator:
    """Raises ValueError, TypeError, LookupError or AttributeError if the facts are damaged."""
    facts = dict(facts)
    built: Facts = {}
    for name in QUEUES:
        if type(facts[name]) is dict:
            built[name] = records.unpack_queue(facts.pop(name), walk.columns, walk.names["texts"])
        elif type(facts[name]) in (tuple, columns.Queue):  # A correction has built it already.
            built[name] = facts.pop(name)
        elif translate:
            facts[name] = [row for raw in facts[name] if (row := translate(raw, name)) is not None]
    comm = codec.decode(Communicator, facts)
    comm = codec.replace(comm, **built) if built else comm
    return _with_gaps(comm, facts["ends"], walk) if "ends" in facts else comm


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
        communicators = tuple(communicator(facts, walk, translate) for facts in walk.communicators)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise NoQueues(f"the MQS library's answer makes no sense ({error}); try another --source") from None
    gap = _fault(walk.listing, walk)
    if walk.code == host.PARTIAL:
        gap = walk.failure
    elif walk.refusal or not walk.done:
        gap = walk.why_not
    incomplete = {**result.incomplete, "communicators": gap} if gap else result.incomplete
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

    def placed(sited: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(codec.replace(record, site=place(record.site)) for record in sited)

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
