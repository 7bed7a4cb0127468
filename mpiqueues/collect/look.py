"""One look at one process: capture what the readers see, then merge it with what the stacks say."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import codec
from ..errors import TRACK_REMEDY, NoQueues
from ..model import OwnQueues, Process, stacks
from ..proof import waiting
from ..readers import arguments, capture, host, merge
from ..readers.capture import LiveTarget, Walks
from ..readers.merge import Partials
from ..readers.options import Options
from ..readers.readers import BY_NAME
from ..targets.target import Target

if TYPE_CHECKING:  # It needs an optional extension.
    from ..targets.direct import DirectTarget

NOT_MPI = "this is not an MPI program: no MPI library is loaded in it (yet); attach to a rank, not to mpirun"
ABSENT = {
    "openmpi": "this process does not use Open MPI",
    "tracker": f"this process is not being tracked; {TRACK_REMEDY}",
}


def _interpret(walks: Walks, target: Target) -> Partials:
    return {name: BY_NAME[name].interpret(walk, target)._replace(failure=walk.failure) for name, walk in walks.items()}


def _failures(partials: Partials) -> list[str]:
    return [f"the {name} reader failed: {partial.failure}" for name, partial in partials.items() if partial.failure]


def _why_not_the_vendor(walks: Walks, partials: Partials) -> str | None:
    if failures := _failures(partials):  # That reader might have said that the vendor's library would lie.
        return failures[0]
    if "tracker" in partials:
        return partials["tracker"].why_not
    if any(walk.code == host.PARTIAL for walk in walks.values()):  # The queues are in a transport.
        return next((partial.why_not for name, partial in partials.items() if not BY_NAME[name].knows_the_mpi), None)
    return None


def _from_vendor(target: Target, options: Options, walks: Walks, partials: Partials) -> Process:
    """The last resort, when our own readers have given no queues. Raises `NoQueues`."""
    source = options.chosen
    if source in partials:
        raise NoQueues(partials[source].why_not)
    if source in BY_NAME:
        raise NoQueues(ABSENT.get(source, f"the {source} reader does not apply to this process; try --source auto"))
    if source == "auto" and (reason := _why_not_the_vendor(walks, partials)):
        raise NoQueues(reason)
    if not walks and not options.dll and not any(map(target.symbol, ("PMPI_Init", "MPI_Init"))):
        raise NoQueues(NOT_MPI)

    from ..readers import vendor  # Most looks do without it, and gdb waits for each import.

    refusals = [p.why_not for p in partials.values() if source == "auto" and p.why_not and p.by_context is None]
    try:
        process = vendor.read(target, options, walks.get("openmpi"))
    except NoQueues as error:
        reasons = refusals if str(error) in refusals else [*refusals, f"Its own MQS library is no help: {error}"]
        if refusals:
            raise NoQueues(". ".join(reasons)) from None
        raise
    return codec.replace(process, source="vendor", readers=("vendor",), notes=(*refusals, *process.notes))


def _queues(target: Target, options: Options, walks: Walks, partials: Partials) -> Process:
    if not options.list_queues:
        return Process()
    try:
        return merge.queues(partials, options.chosen) or _from_vendor(target, options, walks, partials)
    except NoQueues as error:
        return Process(unknown={"communicators": target.identity.damage or str(error)})


def _own_queues(process: Process, partials: Partials) -> OwnQueues | None:
    """The tracker cannot see the messages of which a call is made, so the MPI's own queues may prove more."""
    own = merge.queues({name: partial for name, partial in partials.items() if name != "tracker"}, "auto")
    if own is None or own.communicators is None:
        return None
    settled = waiting.settle(codec.replace(own, threads=process.threads, call=process.call))
    return OwnQueues(settled.communicators or (), own.meaning, own.incomplete, own.hooks)


def _completed(process: Process, target: Target, partials: Partials) -> Process:
    if process.communicators is not None:
        damage = [target.identity.damage] if target.identity.damage else []
        process = codec.replace(process, notes=(*damage, *process.notes, *_failures(partials)))
    process = merge.with_facts(process, partials, target.identity)
    threads = tuple(codec.replace(thread, call=stacks.call_of(thread.frames)) for thread in target.threads())
    calls = sorted((thread.call for thread in threads if thread.call), key=lambda call: call.function is None)
    process = codec.replace(process, threads=threads, call=calls[0] if calls else None)
    if "tracker" not in partials or not partials["tracker"].process.tracked:
        process = arguments.add_to(process, target)
    if process.source != "tracker" and ("openmpi" in partials or process.source != "vendor"):
        process = waiting.settle(process)
    elif process.source == "tracker":
        process = codec.replace(process, own_queues=_own_queues(process, partials))
    process = merge.with_tracker(process, partials)
    return codec.replace(process, threads=tuple(codec.replace(thread, registers=()) for thread in process.threads))


def look(target: Target, options: Options) -> Process:
    """At a target that is stopped. Where no reader can serve, `communicators` is None and `unknown` says why."""
    with codec.bulk():
        walks = capture.of_stopped(target, options)
        partials = _interpret(walks, target)
        return _completed(_queues(target, options, walks, partials), target, partials)


def look_live(target: LiveTarget, options: Options) -> Process:
    """As `look`, at a running process, which it pauses for as short a time as it can. Raises OSError."""
    with codec.bulk():
        walks = capture.of_live(target, options) if options.list_queues else None
        partials = _interpret(walks or {}, target)
        process = merge.queues(partials, options.chosen)
        if process is None:  # A vendor's library cannot be rehearsed cheaply, and is corrected as it is read.
            with target.paused():
                walks = capture.of_stopped(target, options)
                partials = _interpret(walks, target)
                process = _queues(target, options, walks, partials)
        return _completed(process, target, partials)


def look_at_rank(target: DirectTarget, options: Options) -> Process:
    """A whole look. Raises OSError if the rank cannot be held."""
    target.pause_seconds = 0.0
    process = look_live(target, options)
    if target.paused_copy.has_missed:  # An argument lies off the stack. Later pauses will copy it too.
        process = look_live(target, options)
    return codec.replace(process, pause=round(target.pause_seconds, 6))
