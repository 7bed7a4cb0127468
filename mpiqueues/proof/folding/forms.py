"""What alike ranks share. These travel between nodes as the model does, through the codec."""

from typing import Optional

from ...base.frozen import Frozen
from ...model import Call, Process


class ThreadTraits(Frozen):
    in_mpi: bool = False
    blocked: bool = False  # Its call is one in which it may stay.
    idle: bool = False
    mpis_own: bool = False
    state_is_sleep: bool = False
    state_is_running: bool = False
    in_system_call: bool = False
    on_private_lock: bool = False
    has_run_time: bool = False
    has_turns: bool = False
    returned: Optional[bool] = None
    polled: Optional[str] = None


class Traits(Frozen, eq=False):
    """The part of a fingerprint that is not numbers."""

    threads: tuple[ThreadTraits, ...] = ()
    was_read: bool = False
    is_held: bool = False  # It is stopped, or could not be read.
    is_moving: bool = False
    counts_polls: bool = False
    poll: Optional[Call] = None  # The poll that it was found in.


class Pattern(Frozen, eq=False):
    """A process in which each number that is the rank's own is replaced by its place in a row of numbers."""

    process: Process
    peer_count: int = 0  # The row starts with this many world ranks, its own first. With none, nothing is replaced.
    number_count: int = 0  # The rest of the row.
    group_count: int = 0
    is_by_peer: bool = False  # Traffic and transports are to be put back in the order of their peers.
