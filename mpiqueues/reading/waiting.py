"""Which operations the current call waits for, where Open MPI has not marked them itself."""

from __future__ import annotations

from .. import codec
from ..model import Communicator, Operation, Process, QueueName

MARKING_CALLS = ("MPI_Waitall", "MPI_Waitany", "MPI_Waitsome")
BLOCKING_QUEUES: dict[str, tuple[QueueName, ...]] = {
    "MPI_Recv": ("receives",),
    **dict.fromkeys(("MPI_Send", "MPI_Ssend", "MPI_Rsend"), ("sends",)),
    **dict.fromkeys(("MPI_Sendrecv", "MPI_Sendrecv_replace"), ("sends", "receives")),
}
POLLING = ("opal_progress", "sched_yield")  # The former ends by jumping to the latter.
UNSEEN_CALLS = (None, "MPI_Wait", "MPI_Mrecv", "MPI_Bsend", "MPI_Buffer_detach")


def _could_be_the_calls(comm: Communicator, queue: QueueName, op: Operation, sent: dict[int, int]) -> bool:
    """A blocking call's own request is the latest that was posted on its communicator, or to its peer."""
    if op.persistent or op.internal:
        return False
    if queue == "sends":
        return comm.traffic is None or not isinstance(op.peer, int) or op.sequence == sent.get(op.peer)
    return comm.posted is None or op.sequence is None or (op.sequence + 1) % (1 << 32) == comm.posted


def settle(process: Process) -> Process:
    """Fill in `waited_on` as far as the call and the sequence numbers prove it."""
    calls = [thread.call for thread in process.threads if thread.call]
    if len(calls) > 1 or not process.communicators or not any(thread.frames for thread in process.threads):
        return process
    function = calls[0].function if calls else ""
    queues = BLOCKING_QUEUES.get(function or "", ())
    marked = any(op.waited_on for _, _, op in process.operations())
    # Until it polls, a call may not have posted its request yet, and the latest is then an earlier call's.
    polling = any(
        (frame.function or "").endswith(POLLING) for thread in process.threads if thread.call for frame in thread.frames
    )

    candidates: dict[QueueName, list[Operation]] = {queue: [] for queue in queues}
    for comm in process.communicators if queues else ():
        sent = {traffic.peer: traffic.sent for traffic in comm.traffic or ()}
        for queue in queues:
            candidates[queue] += [op for op in comm.queue(queue) or () if _could_be_the_calls(comm, queue, op, sent)]
    possible = {id(op) for ops in candidates.values() for op in ops}

    def verdict(queue: QueueName, op: Operation) -> bool | None:
        if queues:
            if id(op) not in possible or (marked and len(queues) == 1):
                return False
            # MPI_Sendrecv's send may have finished at once, leaving no request.
            only = len(candidates[queue]) == 1 and (len(queues) == 1 or queue == "receives")
            return True if only and polling and process.source == "openmpi" else None
        if function in MARKING_CALLS or function in UNSEEN_CALLS:
            return False if marked and op.collective != "non-blocking collective" else None
        if op.collective == function:
            return True
        return None if function and op.internal else False

    def settled(queue: QueueName, op: Operation) -> Operation:
        return op if op.waited_on is not None else codec.replace(op, waited_on=verdict(queue, op))

    return codec.replace(process, communicators=tuple(c.with_operations(settled) for c in process.communicators))
