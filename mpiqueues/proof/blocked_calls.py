"""What a blocked call waits for, as far as its own rank shows. rules.py says what follows from it."""

from __future__ import annotations

from collections.abc import Sequence

from ..model import Call, Collective, Frame, Operation, Process, QueueName, Wild, calls, columns
from ..model.calls import Kind
from .records import Record

# Of a longer queue, one operation stands for all that have its peer and its state.
MAX_EXAMINED = 512
OUTSTANDING = ("pending", "matched", None)


class Pending:
    """A send or a receive that a call may be waiting for, as its rank's record has it."""

    __slots__ = ("operation", "peer", "place", "position", "queue")

    def __init__(self, place: int, queue: QueueName, position: int, operation: Operation) -> None:
        """`place` is its communicator's among those of the rank, and `position` its own in the queue."""
        self.place, self.queue, self.position, self.operation = place, queue, position, operation
        # The name of the rank that can complete it; None if any on its communicator may.
        self.peer = operation.world_peer if isinstance(operation.world_peer, int) else None

    @property
    def is_certain(self) -> bool:
        """Whether the call was seen to wait for it."""
        return bool(self.operation.waited_on) and not self.operation.inferred


def is_in_last_callbacks(process: Process) -> bool:
    """MPI_Finalize starts with the callbacks of attributes, in which a rank is as free as outside MPI."""
    return process.phase == "running" and process.call is not None and process.call.function == "MPI_Finalize"


def _failing_poll(process: Process) -> Call | None:
    """A look often finds a polling rank between two polls."""
    change = process.change
    if change is None:
        return None
    for activity in process.activities:
        if activity.polling and change.polled:
            site = activity.site or Frame()
            return Call(activity.function, site.file, site.line, site.function)
    if process.tracked:
        return None
    return change.poll or (Call("MPI_Iprobe") if change.polled else None)  # Only probes are counted.


def current_call(process: Process) -> Call | None:
    """The call that blocks a rank, or the poll that it keeps failing at."""
    if process.call and calls.kind(process.call.function) is not Kind.LOCAL:
        return None if is_in_last_callbacks(process) else process.call
    return _failing_poll(process)


def _examined(queue: tuple[Operation, ...], bystanders_too: bool) -> tuple[Sequence[int], int]:
    """The positions of the outstanding operations that are not known to be bystanders, and how many those are."""
    if len(queue) <= MAX_EXAMINED:
        positions = [
            position
            for position, op in enumerate(queue)
            if op.outstanding and (bystanders_too or op.waited_on is not False)
        ]
        return positions, len(positions)
    groups = columns.grouped(queue, "waited_on", "state", "world_peer", "internal")
    wanted = [
        indices for (waited_on, state, *_), indices in groups.items() if waited_on is not False and state in OUTSTANDING
    ]
    count = sum(map(len, wanted))
    return sorted(index for indices in wanted for index in (indices if count <= MAX_EXAMINED else indices[:1])), count


def _could_be_the_calls(kind: Kind, queue: QueueName, operation: Operation) -> bool:
    """For an operation of which it is not known whether it is waited for."""
    if kind in calls.COLLECTIVE_KINDS:
        return operation.internal and (kind is not Kind.COLLECTIVE or operation.collective != calls.NON_BLOCKING)
    if kind in (Kind.RECEIVE, Kind.PROBE, Kind.SEND, Kind.EXCHANGE):
        wrong_queue = "receives" if kind is Kind.SEND else None if kind is Kind.EXCHANGE else "sends"
        return not operation.internal and queue != wrong_queue
    return kind in (Kind.ALL, Kind.ANY, Kind.POLL, Kind.BRIDGE, Kind.BUFFER)


def _has_marks(record: Record) -> bool:
    queues = (queue for comm in record.communicators for queue in (comm.sends, comm.receives) if queue)
    return any(columns.where(queue, waited_on=True) for queue in queues)


class BlockedCall:
    def __init__(self, record: Record, call: Call | None) -> None:
        """`call` is None for a rank that waits outside MPI."""
        self.record, self.process, self.call = record, record.process, call or Call()
        self.kind = calls.kind(call.function) if call else Kind.UNKNOWN
        self.tests_requests = (self.call.function or "").startswith("MPI_Test")
        # As between two polls. Any of its requests may then be the one that it polls.
        self._is_unmarked = self.tests_requests and not _has_marks(record)
        self.messages: list[Pending] = []  # The program's own.
        self.steps: list[Pending] = []  # The messages that make up collectives.
        self.message_count = 0  # More than there are in `messages`, if those are only a sample.
        # Those that the tracker saw it wait for, each with the place of its communicator.
        self.collectives: list[tuple[int, Collective]] = []
        for place, comm in enumerate(record.communicators if call and self.kind is not Kind.FINALIZE else ()):
            self._add_operations(place, "receives", comm.receives)
            self._add_operations(place, "sends", comm.sends)
            self.collectives += [(place, each) for each in comm.collectives if each.active and each.waited_on]
        self.is_collective = self.kind in calls.COLLECTIVE_KINDS or self.kind is Kind.INIT
        self.own_place = self._place_of_collective() if self.is_collective else None
        places = {item.place for item in (*self.messages, *self.steps)} | {place for place, _ in self.collectives}
        self.places = sorted(places if self.own_place is None else {*places, self.own_place})

    def _add_operations(self, place: int, name: QueueName, queue: tuple[Operation, ...] | None) -> None:
        if not queue:
            return
        positions, count = _examined(queue, self._is_unmarked)
        self.message_count += count - len(positions)
        for position, operation in zip(positions, columns.take(queue, positions)):
            if not operation.waited_on and not _could_be_the_calls(self.kind, name, operation):
                continue
            if operation.internal:
                self.steps.append(Pending(place, name, position, operation))
            else:
                self.messages.append(Pending(place, name, position, operation))
                self.message_count += 1

    def _place_with_handle(self, handle: int | None) -> int | None:
        for place, comm in enumerate(self.record.communicators if handle is not None else ()):
            if comm.handle == handle and comm.kind == "communicator":
                return place
        return None

    def _place_of_collective(self) -> int | None:
        """Its arguments say which communicator it is on. Its messages may be on one that the MPI made for itself."""
        arguments = self.call.arguments
        handle = arguments.communicator if arguments and "communicator" not in arguments.hints else None
        place = self._place_with_handle(handle)
        if place is not None or not self.steps:
            return place
        step = min(self.steps, key=lambda step: not step.is_certain)
        owner = self._place_with_handle(self.record.communicators[step.place].owner)
        return step.place if owner is None else owner

    @property
    def is_unlisted(self) -> bool:
        """Whether no queue has its operations. libfabric takes no send until it has a connection, and room."""
        is_marked = any(each.operation.waited_on for each in self.messages)
        return self.process.communicators is None or (self.kind is Kind.SEND and not is_marked)

    @property
    def peer_in_arguments(self) -> Wild | None:
        """Whom its arguments name on MPI_COMM_WORLD. That can be known where no queue can be read."""
        arguments = self.call.arguments
        if arguments is None or not arguments.on_world:
            return None
        if self.kind in calls.COLLECTIVE_KINDS:
            return "any"
        return arguments.destination if self.kind is Kind.SEND else arguments.source


def of_record(record: Record) -> BlockedCall | None:
    """None unless the rank is blocked in MPI, and has not moved since the first look."""
    call = current_call(record.process) if is_standing(record.process) else None
    return BlockedCall(record, call) if call else None


def is_standing(process: Process) -> bool:
    return process.condition in (None, "uninterruptible") and not (process.change and process.change.progressed)
