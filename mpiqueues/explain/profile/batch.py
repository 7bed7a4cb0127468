"""What one node has sampled since its last reply. It travels between nodes as the model does, through the codec."""

from typing import Optional

from ...base.frozen import Frozen
from ...model import QueueName, Ranges

# What a rank did at a tick: it was not sampled, ran its own code, worked in an MPI call, or waited in one.
UNSEEN, COMPUTING, IN_CALL, WAITING = ".", "c", "m", "w"
STATES = UNSEEN + COMPUTING + IN_CALL + WAITING
SEPARATOR = "\0"  # Between the functions of a path. No name can hold it.


class Site(Frozen):
    """Where a rank was: in an MPI call, or else in its own code."""

    call: Optional[str] = None
    function: Optional[str] = None  # The program's own; in a call, the one that made it.
    file: Optional[str] = None
    line: Optional[int] = None
    through: Optional[str] = None  # The wrapper or library function that the line calls, if not MPI itself.


class Samples(Frozen):
    """Samples that found a rank at the same site."""

    site: Site
    count: int


class Path(Frozen):
    """Samples that found a thread in the same functions."""

    functions: str  # Outermost first, and as far as the MPI call.
    count: int


class Stream(Frozen):
    """The operations in a queue that have one peer and one tag."""

    peer: str
    tag: str
    count: int


class Length(Frozen):
    queue: QueueName
    length: int
    streams: tuple[Stream, ...] = ()  # The largest few.


class Look(Frozen):
    """One reading of a rank's queues."""

    age: float  # Seconds before the end of its batch.
    lengths: tuple[Length, ...] = ()  # A queue that could not be read is left out.
    site: Optional[Site] = None
    # For each thing that its call was seen to wait for, the ranks that it could come from.
    awaited: tuple[Ranges, ...] = ()


class RankBatch(Frozen):
    world_rank: int
    host: str
    pid: int
    sites: tuple[Samples, ...] = ()  # One sample for each tick.
    paths: tuple[Path, ...] = ()  # One sample for each thread that worked at a tick.
    first_tick: int = 0  # All ranks number the ticks alike.
    states: str = ""  # One of `STATES` for each tick from that one on.
    looks: tuple[Look, ...] = ()
    moved: bool = False  # It was seen to enter or leave a blocking call, or its queues changed.
    cpus: Ranges = ()  # Those on which it may run.
    running: float = 0  # Seconds that its main thread had a CPU,
    runnable: float = 0  # and that it waited for one.
    paused: float = 0  # Seconds for which its threads were held.
    memory: Optional[int] = None  # Resident bytes.
    ended: bool = False
    trouble: Optional[str] = None  # Why it could not be sampled, or does not run.
    caveat: Optional[str] = None  # Why its samples are worse than they could be.
    no_queues: Optional[str] = None  # Why its queues could not be read.


class Batch(Frozen):
    world_size: int
    seconds: float
    ranks: tuple[RankBatch, ...]
