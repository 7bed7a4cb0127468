"""Convenience functions, for breakpoint conditions. What is not known is an error, never zero."""

from __future__ import annotations

import gdb

from ..collect.look import look
from ..errors import Error, NoQueues
from ..model import QUEUES, Process, columns
from . import command, settings, target


def _process(list_queues: bool) -> Process:
    options = settings.options()
    options = options._replace(hosting=options.hosting._replace(isolate_ours=False), list_queues=list_queues)
    with target.in_c():
        return look(target.GdbTarget(quick=True), options)


def _outstanding(queue: columns.Operations) -> int:
    groups = columns.grouped(queue, "state", "internal").values()
    return sum(len(group) for group in groups if queue[group[0]].outstanding and not queue[group[0]].internal)


def _known(number: int | None) -> int:
    if number is None:
        raise Error("the process has not called MPI_Init, and no launcher gave it a rank")
    return number


@command.helpful
class MpiRank(gdb.Function):
    """Return this process's rank in MPI_COMM_WORLD.
    Usage: $mpi_rank()"""

    def invoke(self, *arguments: gdb.Value) -> int:
        with command.plain_errors():
            return _known(_process(False).world_rank)


@command.helpful
class MpiSize(gdb.Function):
    """Return the size of MPI_COMM_WORLD.
    Usage: $mpi_size()"""

    def invoke(self, *arguments: gdb.Value) -> int:
        with command.plain_errors():
            return _known(_process(False).world_size)


@command.helpful
class MpiQueueLength(gdb.Function):
    """Return the number of the program's own outstanding operations in a queue.
    Usage: $mpi_queue_length("sends"|"receives"|"unexpected" [, "COMMUNICATOR"])"""

    def invoke(self, *arguments: gdb.Value) -> int:
        with command.plain_errors():
            words = [argument.string() for argument in arguments]
            queue = next((name for name in QUEUES if [name] == words[:1]), None)
            if queue is None or len(words) > 2:
                raise Error('give "sends", "receives" or "unexpected", and perhaps the name of a communicator')
            process = _process(True)
            chosen = [comm for comm in process.communicators or () if words[1:] in ([], [comm.name])]
            gaps = [process.unknown.get("communicators"), process.incomplete.get("communicators")]
            gaps += [comm.unknown.get(queue) or comm.incomplete.get(queue) for comm in chosen]
            if gap := next(filter(None, gaps), None):
                raise NoQueues(f"the length is unknown: {gap}")
            if not chosen:
                raise Error(f"no communicator is named {words[1]!r}; `info mpi-comms` lists them")
            return sum(_outstanding(comm.queue(queue) or ()) for comm in chosen)


def register() -> None:
    MpiRank("mpi_rank")
    MpiSize("mpi_size")
    MpiQueueLength("mpi_queue_length")
