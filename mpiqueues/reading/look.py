"""One look at one process: the best source that is valid for it, and what its stacks say."""

from __future__ import annotations

import contextlib

from .. import codec, paths, stacks
from ..errors import NoQueues
from ..model import Process
from . import assemble, host, layouts, tracker, vendor, waiting
from .host import Walk
from .options import Options
from .target import Memory, Target

NOT_MPI = "this is not an MPI program: no MPI library is loaded in it (yet); attach to a rank, not to mpirun"


def _walk_open_mpi(target: Target, options: Options, list_queues: bool) -> Walk:
    def run(memory: Memory) -> Walk:
        return host.walk(paths.provider("openmpi"), memory, target.abi, options.hosting, list_queues=list_queues)

    walk = run(target)
    if walk.code == host.LAYOUT:  # The class descriptors were not enough; the headers may be.
        with contextlib.suppress(NoQueues):
            walk = run(layouts.supplement(target, options))
    return walk


def _queues(target: Target, options: Options, source: str, ours: Walk, tracked: Walk | None) -> Process:
    if source == "openmpi" or (source == "auto" and ours.communicators):
        return codec.replace(assemble.process(ours), source="openmpi")
    if source == "tracker" or (source == "auto" and tracked and tracked.code != host.ABSENT):
        return tracker.process(tracked)
    if ours.code == host.ABSENT and not options.dll and not any(map(target.symbol, ("PMPI_Init", "MPI_Init"))):
        raise NoQueues(NOT_MPI)
    try:
        process = codec.replace(vendor.read(target, options, ours), source="vendor")
    except NoQueues as error:
        if source == "auto" and ours.code != host.ABSENT and str(error) != ours.why_not:
            raise NoQueues(f"{ours.why_not}. Its own MQS library is no help: {error}") from None
        raise
    if source == "auto" and ours.code != host.ABSENT:
        return codec.replace(process, notes=(ours.why_not, *process.notes))
    return process


def look(target: Target, options: Options) -> Process:
    """Where no source can serve, `communicators` is None and `unknown` says why."""
    identity = target.identity
    source = "vendor" if options.dll else options.source
    with codec.bulk():
        ours = _walk_open_mpi(target, options, list_queues=options.list_queues and source in ("auto", "openmpi"))
        tracked = tracker.walk(target, options) if source in ("auto", "tracker") else None
        try:
            process = _queues(target, options, source, ours, tracked) if options.list_queues else Process()
        except NoQueues as error:
            process = Process(unknown={"communicators": identity.damage or str(error)})
        else:
            if identity.damage:
                process = codec.replace(process, notes=(identity.damage, *process.notes))

        # What the MPI says of itself counts for more than what the launcher told it.
        known = identity._asdict()
        for walk in filter(None, (tracked, ours)):
            with contextlib.suppress(codec.Mismatch):
                known.update(vars(codec.decode(Process, walk.process)))
        missing = {
            name: known.get(name)
            for name in ("pid", "host", "world_rank", "world_size", "job", "mpi", "phase", "thread_level")
            if getattr(process, name) is None
        }
        threads = tuple(codec.replace(thread, call=stacks.call_of(thread.frames)) for thread in target.threads())
        calls = sorted((thread.call for thread in threads if thread.call), key=lambda call: call.function is None)
        process = codec.replace(process, threads=threads, call=calls[0] if calls else None, **missing)
        if process.source != "tracker" and ours.code != host.ABSENT:
            process = waiting.settle(process)
        if tracked and tracked.code != host.ABSENT:
            process = tracker.correct_calls(tracker.merge(process, tracked))
        return process
