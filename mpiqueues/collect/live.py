"""One look at a live rank, which runs on undisturbed.

Its queues are read, its stacks are sampled, and its queues are read again. If the two readings agree, the queues
were so when the stacks were taken, as if the rank had been stopped. For a rank that was blocked, the last reading
of one look serves as the first of the next.
"""

from __future__ import annotations

from .. import codec
from ..model import QUEUES, OwnQueues, Process, Transport, calls
from ..proof import progress_loop
from ..proof.folding import fingerprints
from ..readers.options import Options
from ..targets import activity
from ..targets.direct import DirectTarget
from .look import Reading, completed
from .values import with_abnormal_flow

ATTEMPTS = 3  # To find two readings that agree.
FURTHER_SAMPLES = 8  # To find a thread idle. One that waits spends much of its time deeper in the progress loop.
SAMPLES_FOR_A_POLL = 4  # A loop that polls spends much of its time between the polls.
MOVING = "the rank kept communicating while it was read, so its queues may mix several moments; look again"


def _has_receives(reading: Reading) -> bool:
    found = (partial.process.communicators or () for partial in reading.partials.values())
    return any(comm.receives for communicators in found for comm in communicators)


def _take_stacks(target: DirectTarget, reading: Reading) -> None:
    """A thread that spins in a call is sampled until it is found idle, or elsewhere."""
    target.take_stacks()
    for index, sample in enumerate(target.samples):
        if not target.was_running(sample):
            continue
        thread = target.named(sample)
        may_poll = not index and not thread.call and _has_receives(reading)
        for _ in range(SAMPLES_FOR_A_POLL if may_poll else 0):
            thread = thread if thread.call else target.named(target.take_again(index))
        for _ in range(FURTHER_SAMPLES if thread.call and calls.blocks(thread.call.function) else 0):
            if not thread.call or progress_loop.is_idle(thread):
                break
            thread = target.named(target.take_again(index))


def _agree(before: Reading, after: Reading) -> bool:
    """A rank that polls changes its counters of polls, and nothing else."""
    if after is before or after.says_the_same(before):
        return True
    return fingerprints.communication(before.process) == fingerprints.communication(after.process)


def _as_moving(process: Process) -> Process:
    """A list that changed under the reader looks damaged to it, but is not."""
    if process.communicators is None:
        return codec.replace(process, moving=True)
    communicators = tuple(
        codec.replace(comm, incomplete=dict.fromkeys(comm.incomplete.keys() & QUEUES, MOVING))
        for comm in process.communicators
    )
    return codec.replace(process, moving=True, communicators=communicators, incomplete={"communicators": MOVING})


def _with_flushed(process: Process, reading: Reading, pid: int) -> Process:
    """Counters that wrap also agree while a whole turn of them is under way, so the network must be seen empty."""
    transports = (Transport(),) if process.transports is None else process.transports
    ways = {way.name for way in transports if not way.is_local}
    if not process.meaning.modulus or not ways:
        return process
    process = codec.replace(process, flushed=ways == {"tcp"} and activity.has_flushed_sockets(pid))
    tracked = reading.partials["tracker"].process if process.tracked else None
    if tracked and tracked.communicators and not process.flushed:  # The tracker's counters do not wrap.
        evidence = codec.replace(tracked, source="tracker").meaning
        return codec.replace(process, own_queues=OwnQueues(tracked.communicators, evidence, tracked.incomplete))
    return process


def _look(target: DirectTarget, options: Options, earlier: Reading | None, brief: bool) -> tuple[Process, Reading]:
    after = earlier or Reading(target, options)
    for _ in range(ATTEMPTS + bool(earlier)):
        before = after
        _take_stacks(target, before)
        after = before.again()
        is_steady = _agree(before, after)
        if is_steady and after.process.source == "vendor":  # Its library ran only just now.
            before, after = after, Reading(target, options)
            is_steady = fingerprints.communication(before.process) == fingerprints.communication(after.process)
        if is_steady:
            break
    process = completed(after.process, target, after.partials, brief)
    process = process if brief else with_abnormal_flow(target, process)
    if target.why_no_stack and "stack" in process.unknown:
        process = codec.replace(process, unknown={**process.unknown, "stack": target.why_no_stack})
    return _with_flushed(process, after, target.pid) if is_steady else _as_moving(process), after


class LiveRank:
    """Serves a series of looks at one rank."""

    def __init__(self, target: DirectTarget, options: Options) -> None:
        self.target, self._options = target, options
        self._reading: Reading | None = None  # The latest, if the rank was blocked then.

    def look(self, brief: bool = False) -> Process:
        """A `brief` one is good only for its fingerprint. Raises OSError if the rank has ended, or may not be read."""
        target, earlier, self._reading = self.target, self._reading, None
        target.pause_seconds, target.was_spared = 0.0, False
        with codec.bulk():
            process, reading = _look(target, self._options, earlier, brief)
            if target.memory_copy.has_missed and not process.moving:  # An argument lies off the stack.
                process, reading = _look(target, self._options, reading, brief)
        is_blocked = process.call is not None and calls.blocks(process.call.function) and not process.moving
        if is_blocked and process.source != "vendor":  # A vendor's library leaves no report to compare.
            self._reading = reading
        return codec.replace(activity.add_to(process, target.pid), pause=round(target.pause_seconds, 6))
