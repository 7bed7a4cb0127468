"""What mpiqueues knows about a job, as plain data. The comment on each field is its entry in the manual.

`None` always means unknown. A queue is a tuple, or `None` with its reason under `unknown`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal, Optional, Union

from ..base.frozen import Frozen, replace
from ..base.roles import Role

SCHEMA = 1

QueueName = Literal["sends", "receives", "unexpected"]
QUEUES: tuple[QueueName, ...] = ("sends", "receives", "unexpected")
Wild = Union[int, Literal["any"]]
State = Literal["pending", "matched", "complete", "inactive", "cancelled"]
Source = Literal["vendor", "openmpi", "ucx", "cm", "mpich", "tracker", "none"]
Phase = Literal["not-initialized", "initializing", "running", "finalizing", "finalized"]
Verdict = Literal["deadlock", "waiting", "running", "unknown", "failed"]
# World ranks in order, as (first, last, stride). A process of another job is (-1, -1, 1).
Ranges = tuple[tuple[int, int, int], ...]
NO_REASONS: Mapping[str, str] = {}


class Frame(Frozen):
    """A place in a program."""

    function: Optional[str] = None  # Demangled.
    file: Optional[str] = None  # The source file, as it was compiled.
    line: Optional[int] = None  # In that file.
    module: Optional[str] = None  # The program or library that holds the code.
    address: Optional[int] = None  # Given for an MPI call's caller, and where no module holds the code.
    role: Optional[Role] = None  # Whose code it is, as told from its module's symbols.
    inline: bool = False  # The compiler put its code into the next frame's.
    # In its module. Given for a frame without a line, so that debug information found later can name it.
    offset: Optional[int] = None
    build_id: Optional[str] = None  # That module's, likewise.


class Unfinished(Frozen):
    """Requests of a blocked call that are alike, as far as their handles could be followed."""

    count: int  # How many there are.
    kind: Optional[str] = None  # Such as "send", "receive" or "collective". With none, they may have finished.
    communicator: Optional[str] = None  # Its name.
    world_peer: Optional[Wild] = None  # The source or destination, as a rank of MPI_COMM_WORLD.
    tag: Optional[Wild] = None  # As the program gave it.


class Arguments(Frozen):
    """What a blocked call was given, as recovered from its caller's frame and code."""

    communicator: Optional[int] = None  # The `handle` of one of the process's communicators.
    source: Optional[Wild] = None  # A rank of that communicator. MPI_PROC_NULL is left out.
    receive_tag: Optional[Wild] = None  # The tag that it asks for.
    destination: Optional[int] = None  # A rank of that communicator.
    send_tag: Optional[int] = None  # The tag that it sends.
    count: Optional[int] = None  # Of elements.
    root: Optional[int] = None  # Of a collective.
    operation: Optional[str] = None  # Of a reduction.
    requests: Optional[tuple[int, ...]] = None  # The handles of the pending ones, as in an operation's `request`.
    hints: tuple[str, ...] = ()  # The fields above that may have changed since the call was made.
    on_world: bool = False  # The communicator is MPI_COMM_WORLD, which can be known where none can be read.
    unfinished: tuple[Unfinished, ...] = ()  # What `requests` stand for, where the queues do not list them.


class Call(Frozen):
    """The MPI function that a thread is in, and where it was called from."""

    function: Optional[str] = None  # In its C spelling, whatever the program's language.
    file: Optional[str] = None  # Where it was called.
    line: Optional[int] = None  # In that file.
    caller: Optional[str] = None  # The function that called it.
    user: Optional[Frame] = None  # The user's own place, if the caller is a library.
    return_address: Optional[int] = None  # Where the thread will run when the call returns.
    arguments: Optional[Arguments] = None  # Those that could be recovered.


class SystemCall(Frozen):
    """The system call in which a thread sleeps, as the kernel gave it just before the look."""

    name: str  # Such as "openat" or "futex".
    subject: Optional[str] = None  # The file, pipe, socket or child process that it waits on.
    holder: Optional[int] = None  # The process that holds the lock that it waits for.
    timed: bool = False  # A timer will end it.
    # The address of a lock or condition that only another thread of this process can release.
    private_lock: Optional[int] = None
    fragile: bool = False  # A debugger could make it return with only a part of its bytes moved.
    file_system: Optional[str] = None  # That of its `subject`, such as "lustre on /scratch".
    owner: Optional[int] = None  # If the `private_lock` is a mutex: the thread that holds it.
    on_child: bool = False  # A child process may be working on what it waits for.


class Thread(Frozen):
    """One thread of a process."""

    id: int  # The kernel's.
    frames: tuple[Frame, ...] = ()  # Innermost first.
    call: Optional[Call] = None  # Null outside MPI.
    state: Optional[str] = None  # The kernel's letter, just before the look.
    run_time: Optional[int] = None  # Nanoseconds on a CPU.
    python: tuple[Frame, ...] = ()  # The interpreter's own stack, innermost first.
    # For each frame, its callee-saved registers in the architecture's order, with null for one that is lost. Targets
    # and recordings give them. A look uses them, and leaves them out of its result.
    registers: tuple[tuple[Optional[int], ...], ...] = ()
    sleep: Optional[SystemCall] = None  # The system call in which it is asleep.
    turns: Optional[int] = None  # How often it has been given a CPU.
    # From a hardware counter on its call's return address: whether the call has returned since an earlier look.
    returned: Optional[bool] = None
    polled: Optional[str] = None  # Likewise, on the entries of MPI's polls: one that it has called since.


class Operation(Frozen):
    """A send, a receive, a blocked probe or an unexpected message."""

    peer: Optional[Wild] = None  # A rank of the communicator, or of an intercommunicator's remote group.
    world_peer: Optional[Wild] = None  # The same, as a rank of MPI_COMM_WORLD.
    tag: Optional[Wild] = None  # As the program gave it, or the MPI for its own messages.
    bytes: Optional[int] = None  # The count times the datatype's size.
    # A matched one has its data in transit, a complete one has not been waited for yet, and an inactive one is
    # persistent and not started.
    state: Optional[State] = None
    internal: bool = False  # It is the MPI's own traffic.
    probe: bool = False  # It is a blocked probe, which is listed among the receives.
    waited_on: Optional[bool] = None  # Whether the current call waits for it.
    count: Optional[int] = None  # Of elements.
    datatype: Optional[str] = None  # Its name.
    datatype_size: Optional[int] = None  # In bytes.
    buffer: Optional[int] = None  # The address of its data.
    request: Optional[int] = None  # The request's handle, which in Open MPI is its address.
    persistent: bool = False  # It was made by MPI_Send_init or the like.
    mode: Optional[Literal["standard", "synchronous", "buffered", "ready"]] = None  # Of a send.
    protocol: Optional[Literal["eager", "rendezvous"]] = None  # Of an unexpected message.
    out_of_order: bool = False  # An unexpected message that has overtaken an earlier one.
    sequence: Optional[int] = None  # Its number among its kind.
    transferred: Optional[int] = None  # The bytes moved so far.
    actual_peer: Optional[int] = None  # The sender with which a receive was matched.
    actual_world_peer: Optional[int] = None  # The same, as a world rank.
    actual_tag: Optional[int] = None  # That message's tag.
    actual_bytes: Optional[int] = None  # That message's size.
    collective: Optional[str] = None  # The collective to which an internal one belongs.
    site: Optional[Frame] = None  # From the tracker: where it was posted.
    payload: Optional[str] = None  # With `--payload`: its first elements, as text.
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


class Envelope(Frozen):
    """A message that was sent, or one that a wildcard took. `site` is this process's call."""

    tag: int  # The message's.
    bytes: Optional[int] = None  # Its size.
    site: Optional[Frame] = None  # The call that sent or took it.
    world_peer: Optional[int] = None  # The sender of one that a wildcard took.


class Traffic(Frozen):
    """How many messages went to and came from one peer. Open MPI counts modulo 65,536."""

    peer: int  # A rank of the communicator.
    sent: int = 0  # Messages to that peer.
    received: int = 0  # Messages from it.
    sent_digest: Optional[int] = None  # From the tracker: the sum of a hash of each tag that was sent.
    # Likewise. The difference of the two ends says which tags were never received.
    received_digest: Optional[int] = None
    lowest_tag: Optional[int] = None  # Of those sent.
    highest_tag: Optional[int] = None  # Of those sent.
    recent: tuple[Envelope, ...] = ()  # The last ones sent, oldest first.


class Collective(Frozen):
    """A collective call that the tracker saw, the `sequence`-th on its communicator, counted from 1."""

    function: str  # In its C spelling.
    sequence: int  # Its number on the communicator.
    root: Optional[int] = None  # A rank of the communicator.
    operation: Optional[str] = None  # Of a reduction.
    bytes: Optional[int] = None  # The size of this rank's data.
    active: bool = False  # It has not finished.
    waited_on: bool = False  # The current call waits for it.
    request: Optional[int] = None  # The handle of a non-blocking one.
    site: Optional[Frame] = None  # Where it was called.


class Counts(Frozen):
    """The bytes that a process sends to and expects from each rank, in its `sequence`-th collective.

    Across an intercommunicator, the ranks are those of the remote group.
    """

    sequence: int  # The collective's number on the communicator.
    sent: tuple[int, ...] = ()  # To each rank, as the call's arguments give it.
    received: tuple[int, ...] = ()  # From each rank, likewise.


class Lock(Frozen):
    """A lock on one rank's part of a window, which this process has asked for and not given back."""

    exclusive: bool = False  # Or else shared.
    accessed: bool = False  # A call that moves data has returned under it.
    acquired: bool = False  # Known to be held. MPI_Win_lock may return before that.
    releasing: bool = False  # The call that unlocks it has begun.
    site: Optional[Frame] = None  # Where it was asked for.


class Partner(Frozen):
    """A process's one-sided dealings with one rank of a window."""

    world_peer: Optional[int] = None  # Left out for all of them, with the lock of MPI_Win_lock_all.
    lock: Optional[Lock] = None  # The one that it has asked for there.
    unflushed: Optional[int] = None  # Bytes of the operations that may not have completed.
    starts: int = 0  # How many calls of MPI_Win_start for that rank have begun.
    completes: int = 0  # Likewise, of MPI_Win_complete.
    posts: int = 0  # Likewise, of MPI_Win_post.


class Topology(Frozen):
    """A communicator's virtual topology."""

    kind: Literal["cartesian", "graph", "distributed-graph"]  # Says which of the other fields are given.
    dimensions: Optional[tuple[int, ...]] = None  # Of a cartesian one.
    periods: Optional[tuple[int, ...]] = None  # Of a cartesian one.
    coordinates: Optional[tuple[int, ...]] = None  # This rank's, in a cartesian one.
    neighbours: Optional[tuple[int, ...]] = None  # This rank's, in a graph.
    sources: Optional[tuple[int, ...]] = None  # This rank's, in a distributed graph.
    destinations: Optional[tuple[int, ...]] = None  # This rank's, in a distributed graph.


class Transport(Frozen):
    """How messages travel to one peer."""

    world_peer: Optional[int] = None  # The peer's world rank.
    name: Optional[str] = None  # Such as "sysv", "tcp" or "rc_mlx5".
    device: Optional[str] = None  # The network interface or port.
    state: Optional[Literal["connecting", "connected", "failed"]] = None  # Of the connection.
    queued: Optional[int] = None  # Sends that wait here for room or for the connection.
    unsent_bytes: Optional[int] = None  # Handed to the transport, and not yet acknowledged by the peer's.
    unread_bytes: Optional[int] = None  # Arrived from the peer, and not yet taken from the transport.
    unacknowledged: Optional[int] = None  # On ud and rc: packets or sends whose acknowledgement is due.
    unconfirmed: Optional[int] = None  # On rc: later sends, about which the card was not asked. They may have arrived.
    hidden: bool = False  # Messages take this way, and it does not show whether they have all arrived.

    @property
    def is_local(self) -> bool:
        """Whether it stays within the node."""
        return self.name in ("self", "vader", "sm") or self.device in ("memory", "memory0", "self")

    @property
    def is_backed_up(self) -> bool:
        return self.state == "connecting" or bool(self.queued or self.unsent_bytes or self.unacknowledged)


class Transit(Frozen):
    """What lies in a process's transports. It is given only if every way in and out of it was read, or is `hidden`."""

    unsent: int  # Zero when all that it has sent has reached its peers' transports.
    unread: int  # Zero when all that has reached its transports has been through matching.
    # Changes whenever anything reaches its transports, and only then. Unknown where nothing counts that.
    arrivals: Optional[int] = None
    digest: Optional[int] = None  # In its place, a hash of its latest messages. Nearly every send changes it.
    partial: bool = False  # A network card is open, and the above leave out the transports that are `hidden`.


class NetworkSign(Frozen):
    """Trouble that the kernel shows on a port or a connection that a live rank uses."""

    kind: Literal["port-down", "queue-pair-failed", "errors", "retransmitting"]  # What it shows.
    device: Optional[str] = None  # Such as "mlx5_0:1" or "eth0".
    # The port's state; the counters that rose since the last look, which all its users share; or TCP's peer.
    detail: Optional[str] = None


class Communicator(Frozen):
    """A communicator as one process has it, with its three queues."""

    name: str = ""  # It may be empty.
    rank: Optional[int] = None  # This process's.
    size: Optional[int] = None  # Of its own group.
    sends: Optional[tuple[Operation, ...]] = None  # Those that have been started and not waited for.
    receives: Optional[tuple[Operation, ...]] = None  # In the order of posting, except from a vendor's library.
    unexpected: Optional[tuple[Operation, ...]] = None  # Messages that have arrived, and that no receive has matched.
    unknown: Mapping[str, str] = NO_REASONS  # By queue: why it is null.
    # By queue: why it was read only in part. Infer nothing from what such a list lacks.
    incomplete: Mapping[str, str] = NO_REASONS
    id: Optional[int] = None  # The library's number for it.
    handle: Optional[int] = None  # The program's handle.
    context: Optional[str] = None  # With its groups, this names it alike on all its ranks.
    group: Optional[Ranges] = None  # Its members, in its own order.
    inter: bool = False  # It is an intercommunicator.
    remote_group: Optional[Ranges] = None  # Of an intercommunicator.
    topology: Optional[Topology] = None  # If it has one, and that is read.
    freed: bool = False  # The program has freed it.
    posted: Optional[int] = None  # Receives so far; the latest has this sequence less one.
    traffic: Optional[tuple[Traffic, ...]] = None  # Peers that are not listed have had none.
    collective_count: Optional[int] = None  # From the tracker: how many collectives were called.
    collectives: tuple[Collective, ...] = ()  # The active ones and the most recent, oldest first.
    kind: Literal["communicator", "window", "file"] = "communicator"  # Only the tracker lists windows and files.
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
        changed: dict[str, tuple[Operation, ...]] = {
            name: tuple(change(name, each) for each in queue) for name in QUEUES if (queue := self.queue(name))
        }
        return replace(self, **changed)

    @property
    def label(self) -> str:
        is_address = self.id is not None and self.id >= 1 << 24
        return self.name or (f"communicator {self.id:#x}" if is_address else f"communicator {self.id}")


class Activity(Frozen):
    """What the tracker saw one thread doing: the call that it is in, or the poll that last failed."""

    function: str  # In its C spelling.
    thread: Optional[int] = None  # Its id.
    site: Optional[Frame] = None  # Where it was called.
    polling: bool = False  # It is a poll that found nothing.
    polls: Optional[int] = None  # How many have found nothing.
    untracked: bool = False  # It also waits for a request that the tracker does not follow.
    target: Optional[int] = None  # The world rank that a window call is aimed at.
    targets: Optional[Ranges] = None  # Likewise, where there are several.
    window: Optional[int] = None  # The `handle` of that call's window.


class Change(Frozen):
    """How a process differed from an earlier look at it."""

    seconds: float  # Between the looks. If it stands still, for how long it has.
    progressed: bool  # It has communicated, or is in another call.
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


class Signals(Frozen):
    """What a live process does about signals, by their numbers."""

    caught: tuple[int, ...] = ()  # Those that have a handler.
    blocked: tuple[int, ...] = ()  # In its main thread, as by a program that takes them with `sigwait`.
    has_timer: bool = False  # One from `timer_create`. The kernel does not show those of `alarm` and `setitimer`.


class Evidence(Frozen):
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


class Variable(Frozen):
    """A local variable or an expression, and its value."""

    name: str  # As the source spells it.
    value: str  # As text.
    declared: Optional[int] = None  # Given only if it is local, or uses what is. Python's all have the line 1.
    unset: bool = False  # For all that the compiler says, it may hold what was left on the stack.
    named: Optional[int] = None  # Only in saved reports that have no `branch`: the nearest line that names it.
    tested: Optional[int] = None  # Likewise: the nearest condition that does.
    lent: bool = False  # Likewise: the call in progress was given its address.


class Abnormal(Frozen):
    """What has taken a rank off its program's ordinary path."""

    kind: Literal["exception", "signal", "exit"]  # What is under way.
    name: Optional[str] = None  # Such as "KeyError" or "SIGSEGV".
    message: Optional[str] = None  # An exception's.
    origin: Optional[Frame] = None  # The user's line that raised it, faulted, or called `exit`.


class Scope(Frozen):
    """One of the user's frames in the thread that is stuck."""

    frame: Frame  # Its function and line.
    variables: tuple[Variable, ...] = ()  # Those that the diagnosis shows.


class OwnQueues(Frozen):
    """A tracked rank's queues from the other of its two readers: the MPI's own, or else the tracker's."""

    communicators: tuple[Communicator, ...]  # As that reader has them.
    evidence: Evidence  # What they mean.
    incomplete: Mapping[str, str] = NO_REASONS  # As a process's.
    hooks: bool = False  # As a process's.


class MemorySample(Frozen):
    """A rank's memory at one time."""

    seconds: float  # Before the failure.
    resident: int  # Bytes, like the rest.
    job_resident: int  # Of all the job's ranks on the node.
    node_available: Optional[int] = None  # What the node had free.


class Memory(Frozen):
    """The memory of a rank that failed, and of its node."""

    samples: tuple[MemorySample, ...] = ()  # Oldest first.
    node_total: Optional[int] = None  # The node's memory, in bytes.
    limit: Optional[int] = None  # That of the rank's control group, if it is less.


class FailedReceive(Frozen):
    """A receive of the call that had a fatal error."""

    communicator: int  # Its `handle`.
    operation: Operation  # What it asked for.


class Failure(Frozen):
    """How a rank ended, or was about to when it was held."""

    # It is "unknown" where the kernel kept no status.
    kind: Literal["signal", "exit", "mpi-abort", "mpi-error", "unknown"]
    time: float = 0  # Seconds since 1970, by its node's clock.
    thread: Optional[int] = None  # The one that failed, if the rank was held. Its `frames` then start at the failure.
    signal: Optional[str] = None  # Its name. With another kind than "signal", the one whose handler then gave up.
    code: Optional[int] = None  # The signal's si_code.
    address: Optional[int] = None  # That which faulted.
    access: Optional[Literal["read", "write", "execute", "stack"]] = None  # The last is an overflow.
    sender: Optional[str] = None  # The other process that sent the signal.
    status: Optional[int] = None  # What it gave to `exit` or MPI_Abort.
    exception: Optional[str] = None  # Its type, in C++ or Python.
    message: Optional[str] = None  # The runtime's or the MPI's.
    traceback: tuple[Frame, ...] = ()  # Where a Python exception was raised, innermost first.
    receives: tuple[FailedReceive, ...] = ()  # Those of the call that had the error.
    out_of_memory: Optional[bool] = None  # Whether the kernel killed a process for memory just then.
    memory: Optional[Memory] = None  # Its course before the end.
    look_age: Optional[float] = None  # The rank's threads are from a look so many seconds before it failed.
    unguarded: Ranges = ()  # Ranks that were never seen, and so may have gone before it.
    launcher_status: Optional[int] = None  # Given if it is not one that this rank's signal would explain.


class Process(Frozen):
    """One rank."""

    world_rank: Optional[int] = None  # Its rank in MPI_COMM_WORLD.
    pid: Optional[int] = None  # On its host.
    host: Optional[str] = None  # The node's name.
    source: Source = "none"  # The reader that gave the queues.
    call: Optional[Call] = None  # The MPI call that it is in. Null outside MPI.
    # Null where no reader can serve. It never holds MPI_COMM_NULL.
    communicators: Optional[tuple[Communicator, ...]] = None
    # Why something is not known: `communicators`, the kernel's part of `transit`, or whether a `stack` is in MPI.
    unknown: Mapping[str, str] = NO_REASONS
    # Under `communicators`: why that list was read only in part.
    incomplete: Mapping[str, str] = NO_REASONS
    notes: tuple[str, ...] = ()  # What else a reader should know.
    world_size: Optional[int] = None  # The number of ranks in the job.
    job: Optional[str] = None  # The MPI's or the launcher's name for the job.
    mpi: Optional[str] = None  # The library's name and version.
    phase: Optional[Phase] = None  # Between MPI_Init and MPI_Finalize it is "running".
    # The level that the MPI provides.
    thread_level: Optional[Literal["single", "funneled", "serialized", "multiple"]] = None
    hidden_requests: bool = False  # It may hold file, window or generalized requests.
    tracked: bool = False  # The tracker is in it.
    hooks: bool = False  # It uses an MPI extension by which its own code may communicate while a call waits.
    progress: Optional[int] = None  # From the tracker: a count of calls other than failed polls.
    activities: tuple[Activity, ...] = ()  # From the tracker: each thread's call, or its last failed poll.
    threads: tuple[Thread, ...] = ()  # The main thread first.
    # What keeps it from running, or from being read.
    condition: Optional[Literal["stopped", "traced", "uninterruptible", "dead", "forbidden"]] = None
    # The seconds for which a look held its threads. It is 0 unless perf is forbidden or gdb read it.
    pause: Optional[float] = None
    change: Optional[Change] = None  # Against the look before.
    readers: tuple[str, ...] = ()  # Every reader that was used. `source` is the one that gave the queues.
    evidence: Optional[Evidence] = None  # What the queues and counters of `source` mean.
    transports: Optional[tuple[Transport, ...]] = None  # One for each peer that it has a way to.
    transit: Optional[Transit] = None  # What lies in its transports.
    scopes: tuple[Scope, ...] = ()  # Innermost first. A report keeps only the variables of its `differences`.
    core: Optional[str] = None  # The core file that it was read from.
    own_queues: Optional[OwnQueues] = None  # For a tracked rank, the queues from its other reader.
    moving: bool = False  # Its queues kept changing while they were read.
    signals: Optional[Signals] = None  # Given for a live process.
    io_bytes: Optional[int] = None  # All that it has read and written.
    # Where its counters wrap and it uses a network: whether all that it has sent is known to have arrived.
    flushed: Optional[bool] = None
    abnormal: Optional[Abnormal] = None  # An exception, a signal or an exit that is under way.
    failure: Optional[Failure] = None  # How it failed.
    # Its MPI takes it for a job of one, though its launcher started more. `world_rank` and `world_size` are then the
    # launcher's.
    alone: bool = False
    network_signs: tuple[NetworkSign, ...] = ()  # Only a live rank has any, and most take two looks.

    @property
    def meaning(self) -> Evidence:
        return self.evidence or EVIDENCE_BY_SOURCE.get(self.source) or Evidence()

    def operations(self) -> Iterator[tuple[Communicator, QueueName, Operation]]:
        for communicator in self.communicators or ():
            for name in QUEUES:
                for operation in communicator.queue(name) or ():
                    yield communicator, name, operation


class Finding(Frozen):
    """A cause or a symptom."""

    kind: str  # One of those in the manual's list of findings.
    ranks: tuple[int, ...]  # Those that it is about.
    message: str  # For people. Its wording may change.
    symptom: bool = False  # It follows from a fault that another finding names.


class Wait(Frozen):
    """Ranks that wait for others: an edge of the wait-for graph, between sets of ranks."""

    ranks: Ranges  # Those that wait.
    peers: Ranges  # Those that they wait for.
    what: str  # The wait, in words.
    any: bool = False  # One of the peers would do.
    in_cycle: bool = False  # The peers wait for these ranks too, directly or not.
    but: Optional[str] = None  # What nearly satisfies the wait.


class Doubt(Frozen):
    """A part of the proof that is missing for some ranks."""

    kind: str  # One of those that the manual's page on the proof lists.
    ranks: Ranges  # Those that it is missing for.


class Value(Frozen):
    """A value, and the ranks that have it."""

    text: str  # As the report shows it.
    ranks: Ranges  # Those that have it.


class Difference(Frozen):
    """A variable that tells the culprits from the other ranks that were read."""

    name: str  # As the condition or the source spells it.
    place: Frame  # Its function, with the line of the condition that names it, if one does.
    culprits: tuple[Value, ...]  # Its values on the culprits.
    others: tuple[Value, ...]  # Its values on the others.


class Branch(Frozen):
    """The condition at which some ranks parted from the others."""

    # What `ranks` did. They took or skipped a branch, split into another arm, left or stayed in a loop, jumped by a
    # `return` or `continue`, or went on past one. It is "loops" for a loop that never ends, and "faulted" for the line
    # of a failure.
    kind: Literal["took", "skipped", "split", "left", "stayed", "jumped", "went-on", "loops", "faulted"]
    place: Frame  # The condition's line.
    text: str  # Its source.
    ranks: Ranges  # Those that went this way.
    others: Ranges = ()  # Those that were seen to have gone the other way.
    certain: bool = False  # No other condition fits what was seen as well.
    values: tuple[Difference, ...] = ()  # All that it names and that could be read, whether or not they differ.


class Blame(Frozen):
    """What the evidence points at."""

    side: Literal["program", "system", "unknown"]  # Whose fault it seems to be.
    reason: str = ""  # In words.
    nodes: tuple[str, ...] = ()  # For the system: those that a next run should avoid.


class Occasion(Frozen):
    """What made `watch` report, where the ranks cannot show it."""

    kind: Literal["heartbeat", "signal"]  # A heartbeat was missing, or a signal came.
    seconds: float  # For which the heartbeat had been missing, or the job had run.
    subject: str  # The heartbeat's path, or the signal's name.
    look_age: Optional[float] = None  # The look came so many seconds before the signal.


class Diagnosis(Frozen):
    """The verdict on a job, and its explanation."""

    verdict: Verdict  # "failed" comes only from `watch`.
    stuck: tuple[int, ...] = ()  # The ranks for which a deadlock is proved.
    findings: tuple[Finding, ...] = ()  # Root causes first.
    unseen: tuple[int, ...] = ()  # The ranks that could not be read.
    summary: str = ""  # The report's first line.
    limits: tuple[str, ...] = ()  # What stood in the way of a proof.
    waits: tuple[Wait, ...] = ()  # The edges of the wait-for graph.
    # The ranks to look at first: those that went another way, that hold what others need, or that failed first. Empty
    # where none stands out.
    culprits: tuple[int, ...] = ()
    clues: tuple[str, ...] = ()  # What explains the summary, such as where the ranks parted.
    places: tuple[Frame, ...] = ()  # The source lines that the explanation names, most telling first.
    doubts: tuple[Doubt, ...] = ()  # The `limits`, for scripts.
    differences: tuple[Difference, ...] = ()  # Most telling first.
    branch: Optional[Branch] = None  # Where the culprits parted from the others.
    blame: Optional[Blame] = None  # Left out for a job that nothing is known to be wrong with.


class Snapshot(Frozen):
    """A job at one moment. This is the top of the JSON."""

    schema: int = SCHEMA  # The version of this format.
    processes: tuple[Process, ...] = ()  # In order of rank.
    diagnosis: Optional[Diagnosis] = None  # From `show`, `watch` and `info mpi-diagnosis`.
    problems: tuple[str, ...] = ()  # Hosts or files that could not be read.
    checked: bool = False  # It is the report of `watch --check`. The job has ended, so the verdict is "unknown".
    occasion: Optional[Occasion] = None  # What made `watch` report, where the ranks cannot show it.
