"""What mpiqueues knows about a job, as plain data. docs/json.md describes each field.

`None` always means unknown. A queue is a tuple, or `None` with its reason under `unknown`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Optional, Union

from ..base.roles import Role

SCHEMA = 1

QueueName = Literal["sends", "receives", "unexpected"]
QUEUES: tuple[QueueName, ...] = ("sends", "receives", "unexpected")
Wild = Union[int, Literal["any"]]
State = Literal["pending", "matched", "complete", "inactive", "cancelled"]
Source = Literal["vendor", "openmpi", "ucx", "mpich", "tracker", "none"]
Phase = Literal["not-initialized", "initializing", "running", "finalizing", "finalized"]
Verdict = Literal["deadlock", "waiting", "running", "unknown", "failed"]
# World ranks in order, as (first, last, stride). A process of another job is (-1, -1, 1).
Ranges = tuple[tuple[int, int, int], ...]


@dataclass(frozen=True)
class Frame:
    """A place in a program."""

    function: Optional[str] = None
    file: Optional[str] = None
    line: Optional[int] = None
    module: Optional[str] = None
    address: Optional[int] = None
    role: Optional[Role] = None
    inline: bool = False  # The compiler put its code into the next frame's.
    # Of one without a line, outside the MPI and the C library: what debug information found later can be asked.
    offset: Optional[int] = None
    build_id: Optional[str] = None


@dataclass(frozen=True)
class Arguments:
    """What a blocked call was given, as recovered from its caller's frame and code."""

    communicator: Optional[int] = None  # The `handle` of one of the process's communicators.
    source: Optional[Wild] = None  # Ranks are the communicator's. MPI_PROC_NULL is left out.
    receive_tag: Optional[Wild] = None
    destination: Optional[int] = None
    send_tag: Optional[int] = None
    count: Optional[int] = None
    root: Optional[int] = None
    operation: Optional[str] = None
    requests: Optional[tuple[int, ...]] = None  # Handles, as in an operation's `request`.
    hints: tuple[str, ...] = ()  # The fields above that another thread could have changed since.
    on_world: bool = False  # The communicator is MPI_COMM_WORLD, which can be known where none can be read.


@dataclass(frozen=True)
class Call:
    """The MPI function that a thread is in, and where it was called from."""

    function: Optional[str] = None
    file: Optional[str] = None
    line: Optional[int] = None
    caller: Optional[str] = None
    user: Optional[Frame] = None  # The user's own place, if the caller is a library.
    return_address: Optional[int] = None  # Where the thread will run when the call returns.
    arguments: Optional[Arguments] = None


@dataclass(frozen=True)
class SystemCall:
    """The system call in which a thread sleeps, as the kernel gave it just before the look."""

    name: str
    subject: Optional[str] = None  # The file, pipe, socket or child process that it waits on.
    holder: Optional[int] = None  # The process that holds the lock that it waits for.
    timed: bool = False  # A timer will end it.
    # The address of a lock or condition that only another thread of this process can release.
    private_lock: Optional[int] = None
    fragile: bool = False  # A debugger could make it return with only a part of its bytes moved.
    file_system: Optional[str] = None  # That of its `subject`, such as "lustre on /scratch".
    owner: Optional[int] = None  # If the `private_lock` is a mutex: the thread that holds it.
    on_child: bool = False  # A child process may be working on what it waits for.


@dataclass(frozen=True)
class Thread:
    id: int
    frames: tuple[Frame, ...] = ()  # Innermost first.
    call: Optional[Call] = None
    state: Optional[str] = None  # The kernel's letter, just before the look.
    run_time: Optional[int] = None  # Nanoseconds on a CPU.
    python: tuple[Frame, ...] = ()  # The interpreter's own stack, innermost first.
    # For each frame, its callee-saved registers in the architecture's order; None for one that is lost.
    # Targets and recordings give them. A look uses them, and leaves them out of its result.
    registers: tuple[tuple[Optional[int], ...], ...] = ()
    sleep: Optional[SystemCall] = None
    turns: Optional[int] = None  # How often it has been given a CPU.
    # From a hardware counter on its call's return address: whether the call has returned since an earlier look.
    returned: Optional[bool] = None
    polled: Optional[str] = None  # Likewise, on the entries of MPI's polls: one that it has called since.


@dataclass(frozen=True)
class Operation:
    """A send, a receive, a blocked probe or an unexpected message."""

    peer: Optional[Wild] = None
    world_peer: Optional[Wild] = None
    tag: Optional[Wild] = None
    bytes: Optional[int] = None
    state: Optional[State] = None
    internal: bool = False
    probe: bool = False
    waited_on: Optional[bool] = None
    count: Optional[int] = None
    datatype: Optional[str] = None
    datatype_size: Optional[int] = None
    buffer: Optional[int] = None
    request: Optional[int] = None
    persistent: bool = False
    mode: Optional[Literal["standard", "synchronous", "buffered", "ready"]] = None
    protocol: Optional[Literal["eager", "rendezvous"]] = None
    out_of_order: bool = False
    sequence: Optional[int] = None
    transferred: Optional[int] = None
    actual_peer: Optional[int] = None
    actual_world_peer: Optional[int] = None
    actual_tag: Optional[int] = None
    actual_bytes: Optional[int] = None
    collective: Optional[str] = None
    site: Optional[Frame] = None
    payload: Optional[str] = None
    inferred: bool = False  # `waited_on` rests on elimination, so it explains a wait and proves nothing.
    system_buffer: Optional[bool] = None  # Whether `buffer` is the MPI's own.
    transfer: Optional[int] = None  # The same in a pending send and in its unexpected message at the peer.
    thread: Optional[int] = None  # The thread whose call was seen to name it.
    part_of: Optional[int] = None  # The request of the non-blocking collective that posted it.
    object: Optional[int] = None  # The address of the request's structure, where `request` is only a handle.

    @property
    def outstanding(self) -> bool:
        """Whether it may still be under way."""
        return self.state in ("pending", "matched", None)


@dataclass(frozen=True)
class Envelope:
    """A message that was sent, or one that a wildcard took. `site` is this process's call."""

    tag: int
    bytes: Optional[int] = None
    site: Optional[Frame] = None
    world_peer: Optional[int] = None  # The sender of one that a wildcard took.


@dataclass(frozen=True)
class Traffic:
    """How many messages went to and came from one peer. Open MPI counts modulo 65,536."""

    peer: int
    sent: int = 0
    received: int = 0
    # The tracker's sums of a hash of each tag, whose difference says which tags were never received.
    sent_digest: Optional[int] = None
    received_digest: Optional[int] = None
    lowest_tag: Optional[int] = None
    highest_tag: Optional[int] = None
    recent: tuple[Envelope, ...] = ()  # The last ones sent, oldest first.


@dataclass(frozen=True)
class Collective:
    """A collective call that the tracker saw, the `sequence`-th on its communicator, counted from 1."""

    function: str
    sequence: int
    root: Optional[int] = None
    operation: Optional[str] = None
    bytes: Optional[int] = None
    active: bool = False
    waited_on: bool = False
    request: Optional[int] = None
    site: Optional[Frame] = None


@dataclass(frozen=True)
class Counts:
    """The bytes that a process sends to and expects from each rank, in its `sequence`-th collective.

    Across an intercommunicator, the ranks are those of the remote group.
    """

    sequence: int
    sent: tuple[int, ...] = ()
    received: tuple[int, ...] = ()


@dataclass(frozen=True)
class Lock:
    """A lock on one rank's part of a window, which this process has asked for and not given back."""

    exclusive: bool = False
    accessed: bool = False  # A call that moves data has returned under it.
    acquired: bool = False  # Known to be held. MPI_Win_lock may return before that.
    releasing: bool = False  # The call that unlocks it has begun.
    site: Optional[Frame] = None


@dataclass(frozen=True)
class Partner:
    """A process's one-sided dealings with one rank of a window."""

    world_peer: Optional[int] = None  # Left out for all of them, with the lock of MPI_Win_lock_all.
    lock: Optional[Lock] = None
    unflushed: Optional[int] = None  # Bytes of the operations that may not have completed.
    # How many calls of MPI_Win_start, MPI_Win_complete and MPI_Win_post for that rank have begun.
    starts: int = 0
    completes: int = 0
    posts: int = 0


@dataclass(frozen=True)
class Topology:
    kind: Literal["cartesian", "graph", "distributed-graph"]
    dimensions: Optional[tuple[int, ...]] = None
    periods: Optional[tuple[int, ...]] = None
    coordinates: Optional[tuple[int, ...]] = None
    neighbours: Optional[tuple[int, ...]] = None
    sources: Optional[tuple[int, ...]] = None
    destinations: Optional[tuple[int, ...]] = None


@dataclass(frozen=True)
class Transport:
    """How messages travel to one peer."""

    world_peer: Optional[int] = None
    name: Optional[str] = None  # Such as "sysv", "tcp" or "rc_mlx5".
    device: Optional[str] = None
    state: Optional[Literal["connecting", "connected", "failed"]] = None
    queued: Optional[int] = None  # Sends that wait here for room or for the connection.
    unsent_bytes: Optional[int] = None  # Handed to the transport, and not yet acknowledged by the peer's.
    unread_bytes: Optional[int] = None  # Arrived from the peer, and not yet taken from the transport.


@dataclass(frozen=True)
class Transit:
    """What lies in a process's transports. It is given only if every way in and out of it was read."""

    unsent: int  # Zero when all that it has sent has reached its peers' transports.
    unread: int  # Zero when all that has reached its transports has been through matching.
    arrivals: int  # Changes whenever anything reaches its transports, and only then.


@dataclass(frozen=True)
class Communicator:
    name: str = ""
    rank: Optional[int] = None
    size: Optional[int] = None
    sends: Optional[tuple[Operation, ...]] = None
    receives: Optional[tuple[Operation, ...]] = None
    unexpected: Optional[tuple[Operation, ...]] = None
    unknown: Mapping[str, str] = field(default_factory=dict)
    incomplete: Mapping[str, str] = field(default_factory=dict)
    id: Optional[int] = None
    handle: Optional[int] = None
    context: Optional[str] = None  # With its groups, this names it alike on all its ranks.
    group: Optional[Ranges] = None
    inter: bool = False
    remote_group: Optional[Ranges] = None
    topology: Optional[Topology] = None
    freed: bool = False
    posted: Optional[int] = None  # Receives so far; the latest has this sequence less one.
    traffic: Optional[tuple[Traffic, ...]] = None  # Peers that are not listed have had none.
    collective_count: Optional[int] = None
    collectives: tuple[Collective, ...] = ()  # The active ones and the most recent, oldest first.
    kind: Literal["communicator", "window", "file"] = "communicator"
    aliases: tuple[str, ...] = ()  # Its `context` as other readers of this process gave it.
    site: Optional[Frame] = None  # The call that made it.
    context_id: Optional[int] = None  # What its incoming messages carry, where a transport does the matching.
    null_sends: tuple[Envelope, ...] = ()  # The last sends to MPI_PROC_NULL, oldest first.
    partners: Optional[tuple[Partner, ...]] = None  # Of a window. Ranks that are not listed have had no dealings.
    owner: Optional[int] = None  # The `handle` of the communicator for whose collectives the MPI made this one.
    wildcard_matches: tuple[Envelope, ...] = ()  # The last messages that MPI_ANY_SOURCE took, oldest first.
    counts: Optional[Counts] = None  # Of the latest vector collective.

    def queue(self, name: QueueName) -> Optional[tuple[Operation, ...]]:
        return self.sends if name == "sends" else self.receives if name == "receives" else self.unexpected

    def with_operations(self, change: Callable[[QueueName, Operation], Operation]) -> "Communicator":
        """A copy with each operation of each known queue changed."""
        copy = object.__new__(Communicator)
        copy.__dict__.update(self.__dict__)
        for name in QUEUES:
            if operations := self.queue(name):
                copy.__dict__[name] = tuple(change(name, operation) for operation in operations)
        return copy

    @property
    def label(self) -> str:
        is_address = self.id is not None and self.id >= 1 << 24
        return self.name or (f"communicator {self.id:#x}" if is_address else f"communicator {self.id}")


@dataclass(frozen=True)
class Activity:
    """What the tracker saw one thread doing: the call that it is in, or the poll that last failed."""

    function: str
    thread: Optional[int] = None
    site: Optional[Frame] = None
    polling: bool = False
    polls: Optional[int] = None
    untracked: bool = False  # It also waits for a request that the tracker does not follow.
    target: Optional[int] = None  # The world rank that a window call is aimed at.
    targets: Optional[Ranges] = None
    window: Optional[int] = None  # The `handle` of that call's window.


@dataclass(frozen=True)
class Change:
    """How a process differed from an earlier look at it."""

    seconds: float
    progressed: bool
    ran: bool  # Its threads in MPI had the CPU in between, or slept by choice.
    polled: bool = False  # It has made more polls that failed.
    same_call: bool = False  # A hardware counter shows that no thread's call has returned.
    seen_waiting: bool = False  # This look found all its calls idle in the progress loop.
    dormant: tuple[int, ...] = ()  # Threads that slept throughout, where only another thread can wake them.
    looks: int = 2  # How many looks have found it as it is.
    slept: bool = False  # None of its threads ran.
    lost_thread: bool = False  # One of the program's threads has ended since the last look.
    poll: Optional[Call] = None  # The poll that an earlier look, since it last progressed, found it in.
    computed: bool = False  # A thread that is outside MPI, and not the MPI's own, has been busy.
    moved_data: bool = False  # It has read or written a file, a pipe or a terminal.


@dataclass(frozen=True)
class Signals:
    """What a live process does about signals, by their numbers."""

    caught: tuple[int, ...] = ()
    blocked: tuple[int, ...] = ()  # In its main thread, as by a program that takes them with `sigwait`.
    has_timer: bool = False  # One from `timer_create`. The kernel does not show those of `alarm` and `setitimer`.


@dataclass(frozen=True)
class Evidence:
    """What a process's queues and counters mean, so that the diagnosis need not know who read them."""

    # When `traffic` counts a message in: as it reaches the matching, or as the program's receive returns.
    counted: Optional[Literal["on-arrival", "on-receipt"]] = None
    modulus: Optional[int] = None  # Where those counters wrap.
    shows_matching: bool = False  # An operation that is "pending" has not been matched or buffered by the MPI.
    counts_calls: bool = False  # `progress` changes with every call that communicates or blocks.


# For what was saved without its evidence.
EVIDENCE_BY_SOURCE = {
    "openmpi": Evidence(counted="on-arrival", modulus=1 << 16, shows_matching=True),
    "tracker": Evidence(counted="on-receipt", counts_calls=True),
}


@dataclass(frozen=True)
class Variable:
    """A local variable or an expression, and its value."""

    name: str
    value: str
    declared: Optional[int] = None  # Given only if it is local, or uses what is. Python's all have the line 1.
    unset: bool = False  # For all that the compiler says, it may hold what was left on the stack.
    # Only in saved reports that have no `branch`: the nearest line that names it, the nearest condition that does,
    # and whether the call in progress was given its address.
    named: Optional[int] = None
    tested: Optional[int] = None
    lent: bool = False


@dataclass(frozen=True)
class Abnormal:
    """What has taken a rank off its program's ordinary path."""

    kind: Literal["exception", "signal", "exit"]
    name: Optional[str] = None  # Such as "KeyError" or "SIGSEGV".
    message: Optional[str] = None
    origin: Optional[Frame] = None  # The user's line that raised it, faulted, or called `exit`.


@dataclass(frozen=True)
class Scope:
    """One of the user's frames in the thread that is stuck."""

    frame: Frame
    variables: tuple[Variable, ...] = ()


@dataclass(frozen=True)
class OwnQueues:
    """A tracked rank's queues from the other of its two readers: the MPI's own, or else the tracker's."""

    communicators: tuple[Communicator, ...]
    evidence: Evidence
    incomplete: Mapping[str, str] = field(default_factory=dict)
    hooks: bool = False


@dataclass(frozen=True)
class MemorySample:
    seconds: float  # Before the failure.
    resident: int  # Bytes, like the rest.
    job_resident: int  # Of all the job's ranks on the node.
    node_available: Optional[int] = None


@dataclass(frozen=True)
class Memory:
    samples: tuple[MemorySample, ...] = ()  # Oldest first.
    node_total: Optional[int] = None
    limit: Optional[int] = None  # That of the rank's control group, if it is less.


@dataclass(frozen=True)
class FailedReceive:
    communicator: int  # Its `handle`.
    operation: Operation


@dataclass(frozen=True)
class Failure:
    """How a rank ended, or was about to when it was held."""

    kind: Literal["signal", "exit", "mpi-abort", "mpi-error", "unknown"]
    time: float = 0  # Seconds since 1970, by its node's clock.
    thread: Optional[int] = None  # The one that failed, if the rank was held.
    # With another kind than "signal", the one whose handler then gave up.
    signal: Optional[str] = None
    code: Optional[int] = None  # The signal's si_code.
    address: Optional[int] = None
    access: Optional[Literal["read", "write", "execute", "stack"]] = None  # The last is an overflow.
    sender: Optional[str] = None  # The other process that sent the signal.
    status: Optional[int] = None  # What it gave to `exit` or MPI_Abort.
    exception: Optional[str] = None  # Its type, in C++ or Python.
    message: Optional[str] = None
    traceback: tuple[Frame, ...] = ()  # Where a Python exception was raised, innermost first.
    receives: tuple[FailedReceive, ...] = ()  # Those of the call that had the error.
    out_of_memory: Optional[bool] = None  # Whether the kernel killed a process for memory just then.
    memory: Optional[Memory] = None
    look_age: Optional[float] = None  # The rank's threads are from a look so many seconds before it failed.
    unguarded: Ranges = ()  # Ranks that were never seen, and so may have gone before it.
    launcher_status: Optional[int] = None  # Given if it is not one that this rank's signal would explain.


@dataclass(frozen=True)
class Process:
    world_rank: Optional[int] = None
    pid: Optional[int] = None
    host: Optional[str] = None
    source: Source = "none"
    call: Optional[Call] = None
    communicators: Optional[tuple[Communicator, ...]] = None
    unknown: Mapping[str, str] = field(default_factory=dict)
    incomplete: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    world_size: Optional[int] = None
    job: Optional[str] = None
    mpi: Optional[str] = None
    phase: Optional[Phase] = None
    thread_level: Optional[Literal["single", "funneled", "serialized", "multiple"]] = None
    hidden_requests: bool = False  # It may hold file, window or generalized requests.
    tracked: bool = False
    hooks: bool = False  # Code of its own may communicate while a call waits.
    progress: Optional[int] = None
    activities: tuple[Activity, ...] = ()
    threads: tuple[Thread, ...] = ()
    condition: Optional[Literal["stopped", "traced", "uninterruptible", "dead", "forbidden"]] = None
    pause: Optional[float] = None
    change: Optional[Change] = None
    readers: tuple[str, ...] = ()  # Every reader that was used. `source` is the one that gave the queues.
    evidence: Optional[Evidence] = None
    transports: Optional[tuple[Transport, ...]] = None
    transit: Optional[Transit] = None
    scopes: tuple[Scope, ...] = ()  # Innermost first. A report keeps only the variables of its `differences`.
    core: Optional[str] = None  # The core file that it was read from.
    own_queues: Optional[OwnQueues] = None
    moving: bool = False  # Its queues kept changing while they were read.
    signals: Optional[Signals] = None
    io_bytes: Optional[int] = None  # All that it has read and written.
    # Where its counters wrap and it uses a network: whether all that it has sent is known to have arrived.
    flushed: Optional[bool] = None
    abnormal: Optional[Abnormal] = None
    failure: Optional[Failure] = None
    alone: bool = False  # Its MPI takes it for a job of one, though its launcher started more.

    @property
    def meaning(self) -> Evidence:
        return self.evidence or EVIDENCE_BY_SOURCE.get(self.source) or Evidence()

    def operations(self) -> Iterator[tuple[Communicator, QueueName, Operation]]:
        for communicator in self.communicators or ():
            for name in QUEUES:
                for operation in communicator.queue(name) or ():
                    yield communicator, name, operation


@dataclass(frozen=True)
class Finding:
    kind: str
    ranks: tuple[int, ...]
    message: str
    symptom: bool = False  # It follows from a fault that another finding names.


@dataclass(frozen=True)
class Wait:
    """Ranks that wait for others: an edge of the wait-for graph, between sets of ranks."""

    ranks: Ranges
    peers: Ranges
    what: str
    any: bool = False  # One of the peers would do.
    in_cycle: bool = False
    but: Optional[str] = None  # What nearly satisfies the wait.


@dataclass(frozen=True)
class Doubt:
    """A part of the proof that is missing for some ranks. docs/diagnosis.md lists the kinds."""

    kind: str
    ranks: Ranges


@dataclass(frozen=True)
class Value:
    text: str
    ranks: Ranges


@dataclass(frozen=True)
class Difference:
    """A variable that tells the culprits from the other ranks that were read."""

    name: str
    place: Frame  # Its function, with the line of the condition that names it, if one does.
    culprits: tuple[Value, ...]
    others: tuple[Value, ...]


@dataclass(frozen=True)
class Branch:
    """The condition at which some ranks parted from the others. docs/json.md describes the kinds."""

    kind: Literal["took", "skipped", "split", "left", "stayed", "jumped", "went-on", "loops", "faulted"]
    place: Frame
    text: str
    ranks: Ranges
    others: Ranges = ()  # Those that were seen to have gone the other way.
    certain: bool = False  # No other condition fits what was seen as well.
    values: tuple[Difference, ...] = ()  # All that it names and that could be read, whether or not they differ.


@dataclass(frozen=True)
class Blame:
    """What the evidence points at."""

    side: Literal["program", "system", "unknown"]
    reason: str = ""
    nodes: tuple[str, ...] = ()  # For the system: those that a next run should avoid.


@dataclass(frozen=True)
class Occasion:
    """What made `watch` report, where the ranks cannot show it."""

    kind: Literal["heartbeat", "signal"]
    seconds: float  # For which the heartbeat had been missing, or the job had run.
    subject: str  # The heartbeat's path, or the signal's name.
    look_age: Optional[float] = None  # The look came so many seconds before the signal.


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    stuck: tuple[int, ...] = ()
    findings: tuple[Finding, ...] = ()  # Root causes first.
    unseen: tuple[int, ...] = ()
    summary: str = ""
    limits: tuple[str, ...] = ()  # What stood in the way of a proof.
    waits: tuple[Wait, ...] = ()
    culprits: tuple[int, ...] = ()  # The ranks to look at first.
    clues: tuple[str, ...] = ()  # What explains the summary, such as where the ranks parted.
    places: tuple[Frame, ...] = ()  # The source lines that the explanation names, most telling first.
    doubts: tuple[Doubt, ...] = ()  # The `limits`, for scripts.
    differences: tuple[Difference, ...] = ()  # Most telling first.
    branch: Optional[Branch] = None
    blame: Optional[Blame] = None  # Left out for a job that nothing is known to be wrong with.


@dataclass(frozen=True)
class Snapshot:
    schema: int = SCHEMA
    processes: tuple[Process, ...] = ()
    diagnosis: Optional[Diagnosis] = None
    problems: tuple[str, ...] = ()  # Hosts or files that could not be read.
    checked: bool = False  # It is the report of `watch --check` on a job that has ended.
    occasion: Optional[Occasion] = None
