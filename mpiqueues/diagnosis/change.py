"""Compare two looks at the same ranks."""

from __future__ import annotations

from collections.abc import Sequence

from .. import codec
from ..model import Change, Process
from . import calls

# Nanoseconds: many turns of an MPI's progress loop, and more than being paused and resumed costs.
ENOUGH_CPU = 300_000


def fingerprint(process: Process) -> object:
    """What changes when a rank communicates, and stays the same while it only waits or polls."""
    in_mpi = {
        thread.id: (thread.call.function, thread.call.file, thread.call.line)
        for thread in process.threads
        if thread.call and calls.kind(thread.call.function) not in ("poll", "local")
    }
    communicators = [
        (
            # ob1 counts each MPI_Iprobe as a posted receive.
            comm.id,
            comm.posted if in_mpi else None,
            comm.collective_count,
            [(traffic.peer, traffic.sent, traffic.received) for traffic in comm.traffic or ()],
            [
                (op.request, op.peer, op.tag, op.state, op.sequence, op.transferred)
                for queue in (comm.sends, comm.receives, comm.unexpected)
                for op in queue or ()
            ],
        )
        for comm in process.communicators or ()
    ]
    return process.phase, process.progress, in_mpi, communicators


def _ran(first: Process, second: Process) -> bool:
    if first.condition or second.condition or not second.threads:
        return False
    earlier = {thread.id: thread for thread in first.threads}
    for thread in second.threads:
        before = earlier.get(thread.id)
        if thread.call and not (before and before.state == thread.state == "S"):
            if not before or before.run_time is None or thread.run_time is None:
                return False
            if thread.run_time - before.run_time < ENOUGH_CPU:
                return False
    return True


def compare(first: Sequence[Process], second: Sequence[Process], seconds: float) -> list[Process]:
    """The second looks, each with its `change`. `seconds` passed between the two rounds."""
    earlier = {(p.host, p.pid, p.world_rank): p for p in first if p.threads or p.communicators}
    result = []
    for process in second:
        before = earlier.get((process.host, process.pid, process.world_rank))
        if before and (process.threads or process.communicators):
            progressed = fingerprint(before) != fingerprint(process)
            pause = max(filter(None, (before.pause, process.pause)), default=None)
            polled = [a.polls for a in before.activities] != [a.polls for a in process.activities]
            change = Change(round(seconds, 4), progressed, _ran(before, process), polled)
            process = codec.replace(process, change=change, pause=pause)
        result.append(process)
    return result
