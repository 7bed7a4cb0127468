"""Follow the handles that a call was given, where the queues do not list its requests. This proves nothing."""

from __future__ import annotations

from collections import Counter

from ... import codec
from ...model import Arguments, Process, Unfinished, columns
from ...targets.target import Target
from .. import capture, host

READERS = {"Open": "openmpi", "MPICH": "mpich", "MVAPICH": "mpich"}  # By the first word of the MPI's name.
MAX_FOLLOWED = 1024
FINISHED = ("complete", "inactive", "cancelled")


def _unlisted(handles: tuple[int, ...], process: Process) -> list[int]:
    """Where the queues are whole, they have every send and receive that is unfinished."""
    queues = [(comm, name) for comm in process.communicators or () for name in ("sends", "receives")]
    if queues and not any(name in comm.unknown or name in comm.incomplete for comm, name in queues):
        return []
    found = (queue for comm in process.communicators or () for queue in (comm.sends, comm.receives) if queue)
    listed = {handle for queue in found for handle in columns.values(queue, "request")}
    return [handle for handle in handles if handle not in listed]


def followed(arguments: Arguments, process: Process, target: Target) -> Arguments:
    handles = _unlisted(arguments.requests, process) if arguments.requests else []
    answers: list[host.Facts] = []
    if handles and (reader := READERS.get((process.mpi or "").partition(" ")[0])):
        questions = [("MPI_Request", handle, 0) for handle in handles[:MAX_FOLLOWED]]
        found = capture.found_in(target).get(reader)
        answers = host.ask(reader, target, target.abi, host.Hosting(isolate_ours=False), questions, found)
    alike = Counter(
        tuple(map(answer.get, ("kind", "communicator", "world_peer", "tag")))
        for answer in answers + [{}] * (len(handles) - len(answers))
        if answer.get("state") not in FINISHED and "handle_state" not in answer
    )
    return codec.replace(arguments, unfinished=tuple(Unfinished(count, *facts) for facts, count in alike.items()))
