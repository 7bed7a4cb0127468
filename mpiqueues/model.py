"""What mpiqueues knows about a job, as plain data. docs/json.md describes each field.

`None` always means unknown. A queue is a tuple, or `None` with its reason under `unknown`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Optional, Union

SCHEMA = 1

QueueName = Literal["sends", "receives", "unexpected"]
QUEUES: tuple[QueueName, ...] = ("sends", "receives", "unexpected")
Wild = Union[int, Literal["any"]]
State = Literal["pending", "matched", "complete", "inactive", "cancelled"]
Source = Literal["vendor", "openmpi", "tracker", "none"]
Phase = Literal["not-initialized", "initializing", "running", "finalizing", "finalized"]
Verdict = Literal["deadlock", "waiting", "running", "unknown"]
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


@dataclass(frozen=True)
class Call:
    """The MPI function that a thread is in, and where it was called from."""

    function: Optional[str] = None
    file: Optional[str] = None
    line: Optional[int] = None
    caller: Optional[str] = None
    user: Optional[Frame] = None  # The user's own place, if the caller is a library.


@dataclass(frozen=True)
class Thread:
    id: int
    frames: tuple[Frame, ...] = ()  # Innermost first.
    call: Optional[Call] = None
    state: Optional[str] = None  # The kernel's letter, just before the look.
    run_time: Optional[int] = None  # Nanoseconds on a CPU.
    python: tuple[Frame, ...] = ()  # The interpreter's own stack, innermost first.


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

    @property
    def outstanding(self) -> bool:
        """Whether it may still be under way."""
        return self.state in ("pending", "matched", None)


@dataclass(frozen=True)
class Envelope:
    """A message that was sent."""

    tag: int
    bytes: Optional[int] = None
    site: Optional[Frame] = None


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
class Topology:
    kind: Literal["cartesian", "graph", "distributed-graph"]
    dimensions: Optional[tuple[int, ...]] = None
    periods: Optional[tuple[int, ...]] = None
    coordinates: Optional[tuple[int, ...]] = None
    neighbours: Optional[tuple[int, ...]] = None
    sources: Optional[tuple[int, ...]] = None
    destinations: Optional[tuple[int, ...]] = None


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


@dataclass(frozen=True)
class Change:
    """How a process differed from an earlier look at it."""

    seconds: float
    progressed: bool
    ran: bool  # Its threads in MPI had the CPU in between, or slept by choice.
    polled: bool = False  # The tracker counted more polls that failed.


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
class Diagnosis:
    verdict: Verdict
    stuck: tuple[int, ...] = ()
    findings: tuple[Finding, ...] = ()  # Root causes first.
    unseen: tuple[int, ...] = ()
    summary: str = ""
    limits: tuple[str, ...] = ()  # What stood in the way of a proof.
    waits: tuple[Wait, ...] = ()


@dataclass(frozen=True)
class Snapshot:
    schema: int = SCHEMA
    processes: tuple[Process, ...] = ()
    diagnosis: Optional[Diagnosis] = None
    problems: tuple[str, ...] = ()  # Hosts or files that could not be read.
