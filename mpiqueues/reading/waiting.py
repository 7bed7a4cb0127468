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
USER_TAGGED = ("MPI_Comm_create_group", "MPI_Intercomm_create")  # Their messages look like the program's own.


def _candidates(comm: Communicator, queue: QueueName) -> list[Operation]:
    """A blocking call's own request is the program's latest on its communicator, or to its peer.

    It need not be the latest of all: non-blocking collectives post theirs while the call waits.
    """
    sent = {traffic.peer: traffic.sent for traffic in comm.traffic or ()}
    undated, ages = [], []
    for op in comm.queue(queue) or ():
        if op.persistent or op.internal:
            continue
        if queue == "sends" and op.sequence is not None and isinstance(op.peer, int) and op.peer in sent:
            ages.append((op.peer, (sent[op.peer] - op.sequence) % (1 << 16), op))
        elif queue == "receives" and op.sequence is not None and comm.posted is not None:
            ages.append((0, (comm.posted - 1 - op.sequence) % (1 << 32), op))
        else:
            undated.append(op)
    least: dict[int, int] = {}
    for stream, age, _ in ages:
        least[stream] = min(age, least.get(stream, age))
    return undated + [op for stream, age, op in ages if age == least[stream]]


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

    candidates = {queue: [op for comm in process.communicators for op in _candidates(comm, queue)] for queue in queues}
    possible = {id(op) for ops in candidates.values() for op in ops}
    sending = any(send.outstanding for send in candidates.get("sends", ()))

    def verdict(queue: QueueName, op: Operation) -> bool | None:
        if queues:
            if id(op) not in possible or (marked and len(queues) == 1):
                return False
            # Either half of MPI_Sendrecv may have no request: the send can finish at once, and the source can be
            # MPI_PROC_NULL. The call waits for the receive only once the send is over.
            only = len(candidates[queue]) == 1 and (len(queues) == 1 or (queue == "receives" and not sending))
            return True if only and polling and process.source == "openmpi" else None
        if function in MARKING_CALLS or function in UNSEEN_CALLS:
            return False if marked and op.collective != "non-blocking collective" else None
        if op.collective == function:
            return True
        return None if (function and op.internal) or function in USER_TAGGED else False

    def settled(queue: QueueName, op: Operation) -> Operation:
        if function == "MPI_Buffer_detach" and process.source == "openmpi":  # To a Wait, these are already complete.
            return codec.replace(op, waited_on=op.mode == "buffered" and op.outstanding)
        return op if op.waited_on is not None else codec.replace(op, waited_on=verdict(queue, op))

    return codec.replace(process, communicators=tuple(c.with_operations(settled) for c in process.communicators))
