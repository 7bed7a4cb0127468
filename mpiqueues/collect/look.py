"""One look at one process: capture what the readers see, then merge it with what the stacks say."""

from __future__ import annotations

import functools

from .. import codec
from ..errors import TRACK_REMEDY, NoQueues
from ..model import OwnQueues, Process, stacks
from ..proof import waiting
from ..readers import arguments, capture, cm, host, merge, tracker
from ..readers.capture import Walks
from ..readers.merge import Partials
from ..readers.options import Options
from ..readers.readers import BY_NAME
from ..targets.target import Target

NOT_MPI = "this is not an MPI program: no MPI library is loaded in it (yet); attach to a rank, not to mpirun"
NOT_UNWOUND = (
    "a stack could not be unwound far enough to tell whether it is in MPI; check that the job's program and "
    f"libraries can be read here and have their unwind tables, or {TRACK_REMEDY}"
)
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


def _queues(target: Target, options: Options, walks: Walks, partials: Partials, ours: Process | None) -> Process:
    if not options.list_queues:
        return Process()
    try:
        return ours or _from_vendor(target, options, walks, partials)
    except NoQueues as error:
        return Process(unknown={"communicators": target.identity.damage or str(error)})


def _own_queues(process: Process, partials: Partials) -> OwnQueues | None:
    """The tracker cannot see the messages of which a call is made, so the MPI's own queues may prove more."""
    own = merge.queues({name: partial for name, partial in partials.items() if name != "tracker"}, "auto")
    if own is None or own.communicators is None:
        return None
    settled = waiting.settle(codec.replace(own, threads=process.threads, call=process.call))
    return OwnQueues(settled.communicators or (), own.meaning, own.incomplete, own.hooks)


class Reading:
    """One pass of the readers over a target. It is interpreted only when that is asked for."""

    def __init__(self, target: Target, options: Options) -> None:
        self.reports = capture.run_readers(target, options)
        self._target, self._options = target, options

    def says_the_same(self, other: Reading) -> bool:
        return all(report.says_the_same(other.reports[name]) for name, report in self.reports.items())

    def again(self) -> Reading:
        """Another pass. It is this one, already interpreted, if nothing can have made a difference."""
        later = Reading(self._target, self._options)
        if not later.says_the_same(self) or any(walk.process.get("sockets") for walk in self._walks.values()):
            return later  # The kernel, which holds the sockets' queues, is asked in the interpretation.
        return self if self._ours else later  # So is a vendor's library.

    @functools.cached_property
    def _walks(self) -> Walks:
        return capture.parse(self.reports)

    @functools.cached_property
    def partials(self) -> Partials:
        return _interpret(self._walks, self._target)

    @functools.cached_property
    def _ours(self) -> Process | None:
        """The queues, if our own readers give them."""
        return merge.queues(self.partials, self._options.chosen)

    @functools.cached_property
    def process(self) -> Process:
        """With no threads yet. Where no reader of ours gives the queues, a vendor's library is run now."""
        target = self._target
        process = _queues(target, self._options, self._walks, self.partials, self._ours)
        if process.communicators is not None:
            damage = [target.identity.damage] if target.identity.damage else []
            process = codec.replace(process, notes=(*damage, *process.notes, *_failures(self.partials)))
        return merge.with_facts(process, self.partials, target.identity)


def _with_waits(process: Process, target: Target, partials: Partials) -> Process:
    if "tracker" not in partials or not partials["tracker"].process.tracked:
        process = arguments.add_to(process, target)
    process = cm.with_refused_send(process)
    if process.source != "tracker" and ("openmpi" in partials or process.source != "vendor"):
        process = waiting.settle(process)
    elif process.source == "tracker":
        process = codec.replace(process, own_queues=_own_queues(process, partials))
        process = tracker.with_finished_sends(process)
    return merge.with_tracker(process, partials)


def completed(process: Process, target: Target, partials: Partials, brief: bool = False) -> Process:
    """With its threads, their calls, and what those wait for. If `brief`, only its fingerprint need be right."""
    threads = tuple(codec.replace(thread, call=stacks.call_of(thread.frames)) for thread in target.threads())
    calls = sorted((thread.call for thread in threads if thread.call), key=lambda call: call.function is None)
    process = codec.replace(process, threads=threads, call=calls[0] if calls else None)
    if not brief or "tracker" in partials or waiting.may_add_to_queues(process):
        process = _with_waits(process, target, partials)
    if process.threads and not process.tracked and not all(map(stacks.is_placed, process.threads)):
        process = codec.replace(process, unknown={**process.unknown, "stack": NOT_UNWOUND})
    return codec.replace(process, threads=tuple(codec.replace(thread, registers=()) for thread in process.threads))


def look(target: Target, options: Options) -> Process:
    """At a target that is stopped. Where no reader can serve, `communicators` is None and `unknown` says why."""
    with codec.bulk():
        reading = Reading(target, options)
        return completed(reading.process, target, reading.partials)
