"""What each blocked rank's call waits for, as far as that can be seen. rules.py says what follows from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..model import Call, Collective, Frame, Lock, Operation, Process, QueueName, SystemCall, calls, columns
from ..model.calls import Kind
from . import collectives
from .collectives import Collectives, Gathering, Signature
from .doubts import Doubt
from .graph import Node
from .job import Job, Member

# Of a longer queue, one operation stands for all that have its peer and its state.
MAX_EXAMINED = 512
OUTSTANDING = ("pending", "matched", None)


class Awaited(NamedTuple):
    """A send or a receive that a call may be waiting for."""

    member: Member
    queue: QueueName
    operation: Operation

    @property
    def is_certain(self) -> bool:
        """Whether the call was seen to wait for it."""
        return bool(self.operation.waited_on) and not self.operation.inferred


class AwaitedCollective(NamedTuple):
    """A collective that the tracker saw a call wait for."""

    member: Member
    collective: Collective
    gathering: Gathering


class Obstacle(NamedTuple):
    """A step that another rank has yet to take on a window."""

    member: Member  # Of the rank that waits.
    rank: int
    step: Literal["unlock", "post", "complete"]
    is_certain: bool  # Whether MPI forbids the call to return before that.
    target: int | None = None  # Whose part of the window is locked.
    lock: Lock | None = None

    @property
    def is_seen(self) -> bool:
        """False for a lock that was asked for, and may not have been taken."""
        return self.lock is None or self.lock.acquired


@dataclass
class Blockage:
    rank: int
    process: Process
    call: Call
    kind: Kind
    system_call: SystemCall | None = None  # For a rank that waits outside MPI.
    messages: list[Awaited] = field(default_factory=list)  # The program's own.
    steps: list[Awaited] = field(default_factory=list)  # The messages that make up collectives.
    collectives: list[AwaitedCollective] = field(default_factory=list)
    message_count: int = 0  # More than there are in `messages`, if those are only a sample.
    has_unknown_part: bool = False  # It also waits for a collective that not all ranks have counted.
    gathering: Gathering | None = None
    # Each collective that it waits in, and the ranks from which that one's messages are due.
    attended: list[tuple[Gathering, list[int]]] = field(default_factory=list)
    obstacles: list[Obstacle] | None = None  # For a one-sided call whose window is known.

    # The rest is filled in later. A rank can go on once all of its needs can.
    proved: Sequence[Node] = field(default_factory=list)
    doubt: Doubt | None = None  # Why nothing is proved.
    apparent: Sequence[Node] = field(default_factory=list)  # For the explanation; empty if it needs only time.
    is_guess: bool = False  # What the call waits for could not be seen, so `apparent` is what it might need.
    idle_messages: list[Awaited] = field(default_factory=list)  # Those of `messages` with no match on its way.

    @property
    def leader(self) -> Blockage:
        """One that is the same but for its ranks and addresses. Code that goes through all ranks reads this."""
        return self


class Twin(Blockage):
    """Of a rank that takes its leader's results, with its own peers. The details are worked out only if asked for."""

    leader: Blockage = None  # type: ignore[assignment]

    def __init__(
        self,
        rank: int,
        leader: Blockage,
        proved: Sequence[Node],
        apparent: Sequence[Node],
        work_out: Callable[[int], Blockage],
    ) -> None:
        self.proved, self.apparent = proved, apparent
        self.rank, self.leader, self._work_out = rank, leader, work_out
        self.kind, self.gathering, self.message_count = leader.kind, leader.gathering, leader.message_count
        self.has_unknown_part, self.doubt, self.is_guess = leader.has_unknown_part, leader.doubt, leader.is_guess

    def __getattr__(self, name: str) -> Any:
        return getattr(self._work_out(self.rank), name)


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


def _examined(queue: tuple[Operation, ...] | None) -> tuple[Sequence[Operation], int]:
    """The outstanding operations that are not known to be bystanders, and how many those are."""
    if not queue:
        return (), 0
    if len(queue) <= MAX_EXAMINED:
        operations = [op for op in queue if op.waited_on is not False and op.outstanding]
        return operations, len(operations)
    groups = columns.grouped(queue, "waited_on", "state", "world_peer", "internal")
    wanted = [
        indices for (waited_on, state, *_), indices in groups.items() if waited_on is not False and state in OUTSTANDING
    ]
    count = sum(map(len, wanted))
    chosen = sorted(index for indices in wanted for index in (indices if count <= MAX_EXAMINED else indices[:1]))
    return columns.take(queue, chosen), count


def _could_be_the_calls(kind: Kind, queue: QueueName, operation: Operation) -> bool:
    """For an operation of which it is not known whether it is waited for."""
    if kind in calls.COLLECTIVE_KINDS:
        return operation.internal and (kind is not Kind.COLLECTIVE or operation.collective != calls.NON_BLOCKING)
    if kind in (Kind.RECEIVE, Kind.PROBE, Kind.SEND, Kind.EXCHANGE):
        wrong_queue = "receives" if kind is Kind.SEND else None if kind is Kind.EXCHANGE else "sends"
        return not operation.internal and queue != wrong_queue
    return kind in (Kind.ALL, Kind.ANY, Kind.POLL, Kind.BRIDGE, Kind.BUFFER)


def _add_operations(blockage: Blockage, member: Member) -> None:
    queues: tuple[QueueName, ...] = ("receives", "sends")
    for queue in queues:
        operations, count = _examined(member.comm.queue(queue))
        blockage.message_count += count - len(operations)
        for operation in operations:
            if not operation.waited_on and not _could_be_the_calls(blockage.kind, queue, operation):
                continue
            if operation.internal:
                blockage.steps.append(Awaited(member, queue, operation))
            else:
                blockage.messages.append(Awaited(member, queue, operation))
                blockage.message_count += 1


def _peers(steps: Iterable[Awaited]) -> list[int]:
    return [step.operation.world_peer for step in steps if isinstance(step.operation.world_peer, int)]


def _gathering_without_tracker(job: Job, found: Collectives, blockage: Blockage) -> Gathering:
    """Its arguments say which communicator the call is on. Its messages may be on one that the MPI made for itself."""
    arguments = blockage.call.arguments
    steps = sorted(blockage.steps, key=lambda step: not step.is_certain)
    handle = arguments.communicator if arguments and "communicator" not in arguments.hints else None
    member = job.member_with_handle(blockage.rank, handle)
    if member is None and steps:
        member = job.member_with_handle(blockage.rank, steps[0].member.comm.owner) or steps[0].member
    gathering = found.gathering(member, found.signature_of_call(member, blockage.call))
    blockage.attended.append((gathering, _peers(steps)))
    return gathering


def _in_mpi(job: Job, found: Collectives, rank: int, process: Process, call: Call) -> Blockage:
    blockage = Blockage(rank, process, call, calls.kind(call.function))
    if blockage.kind is Kind.FINALIZE:
        blockage.gathering = found.gathering(None, Signature("MPI_Finalize"))
        blockage.attended.append((blockage.gathering, []))
        return blockage
    for member in job.members[rank]:
        _add_operations(blockage, member)
        for collective in member.comm.collectives:
            if collective.active and collective.waited_on and not member.joint.is_numbered:
                blockage.has_unknown_part = True
            elif collective.active and collective.waited_on:
                signature = collectives.signature_of(member.comm, collective)
                gathering = found.gathering(member, signature, collective.sequence)
                blockage.attended.append((gathering, _peers(step for step in blockage.steps if step.member is member)))
                blockage.collectives.append(AwaitedCollective(member, collective, gathering))
    if blockage.collectives:
        blockage.gathering = min(blockage.collectives, key=lambda item: item.collective.sequence).gathering
    elif blockage.kind in (*calls.COLLECTIVE_KINDS, Kind.INIT):
        blockage.gathering = _gathering_without_tracker(job, found, blockage)
    return blockage


def _awaited_lock(job: Job, process: Process) -> SystemCall | None:
    """The system call in which a thread waits for a file lock that a rank holds."""
    sleeps = (thread.sleep for thread in process.threads if thread.sleep)
    return next((s for s in sleeps if s.holder and job.rank_of_process(process.host, s.holder) is not None), None)


def of_rank(job: Job, found: Collectives, rank: int) -> Blockage | None:
    """None unless the rank is blocked, and has not moved since the first look."""
    process = job.processes[rank]
    if process.condition not in (None, "uninterruptible") or (process.change and process.change.progressed):
        return None
    if call := current_call(process):
        return _in_mpi(job, found, rank, process, call)
    lock = _awaited_lock(job, process)
    return Blockage(rank, process, Call(), Kind.UNKNOWN, system_call=lock) if lock else None
