"""What one reader knows of a process, before the merge."""

from __future__ import annotations

from typing import NamedTuple

from .. import codec
from ..base import log
from ..errors import NoQueues
from ..model import Communicator, Process
from ..targets.target import Target
from . import assemble, host
from .host import Walk


class Partial(NamedTuple):
    process: Process  # Its facts, transports and transit, and its communicators if it lists any.
    why_not: str | None = None  # Why it cannot give the queues alone. Its communicators then lack some operations.
    # Operations that another reader's communicators lack, by `context_id`. None stands for every other context.
    by_context: dict[int | None, Communicator] | None = None
    failure: str | None = None  # It crashed, or ran out of time.


def _facts(walk: Walk) -> Process:
    try:
        return codec.decode(Process, walk.process)
    except codec.Mismatch as error:
        log.debug("a reader's facts about the process were left out: %s", error)
        return Process()


def with_communicators(walk: Walk, target: Target) -> Partial:
    """For a reader that knows the communicators."""
    try:
        process = assemble.process(walk)
    except NoQueues as error:
        partial = Partial(_facts(walk), str(error))
    else:
        partial = Partial(process, walk.why_not if walk.code == host.PARTIAL else None)
    if partial.process.tracked:
        return partial._replace(process=assemble.with_places(partial.process, walk, target))
    return partial


def with_contexts(walk: Walk, target: Target) -> Partial:
    """For a transport's reader, which lists a bare communicator for each context that it met."""
    process, why_not = with_communicators(walk, target)[:2]
    if process.communicators is None:
        return Partial(process, why_not)
    by_context = {comm.context_id: comm for comm in process.communicators}
    why_not = "the transport's queues were read, but not the MPI's communicators; try --source auto"
    return Partial(codec.replace(process, communicators=None), why_not, by_context)
