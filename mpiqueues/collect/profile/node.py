"""Sample the ranks of a job that are on this machine.

Threads in C take the samples. Now and then those are gathered into a batch, and one rank's queues are read.
"""

from __future__ import annotations

import contextlib
import math
import os
import random
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...base import procfs
from ...errors import Error
from ...explain.profile.batch import Batch, RankBatch
from ...targets.target import Rank
from .. import collector
from ..discover import LocalJob
from ..team import Overdue, Task

with contextlib.suppress(ImportError):  # It takes libdw, which is optional: see `why_no_direct_reader`.
    from . import probe

# The share of the job's time for reading queues. In a tightly coupled job, time taken from one rank is lost by all.
LOOK_BUDGET = 0.001
IDLE_CPU_BUDGET = 0.03  # Of a CPU that the job has no use for.
IDLE_ENOUGH = 0.5  # Of one CPU.
LOOK_OVERHEAD = 0.0005  # Seconds, to send the task and take its result.
MAX_LOOK_RATE = 2.0  # A second, for each rank.
# A run opens at a fixed pace, to get the few looks that a trend needs.
OPENING_LOOKS, MAX_OPENING_LOOKS, OPENING_SLOT = 6, 128, 0.1
LONGEST_BATCH = 4.0  # Batches grow with the run, since each has a cost. Where a CPU is idle they need not.
SLOW_ROUND = 1.0
RETRY_SECONDS = 120.0  # For a rank that has used up the node's time.
LONGEST_NAP = 0.2

OnRanks = Callable[[Task, Mapping[Rank, Any]], dict[Rank, Any]]


def longest_silence(batch_seconds: float) -> float:
    """For how long a node may send nothing, besides the time that one round of work takes."""
    return max(batch_seconds, LONGEST_BATCH) + SLOW_ROUND


def _idle_seconds() -> float:
    """Of the CPUs that we may use."""
    ticks, cpus = 0, os.sched_getaffinity(0)
    for line in procfs.read("stat").splitlines():
        if line[:3] == b"cpu" and line[3:4].isdigit():
            name, *counts = line.split()
            ticks += int(counts[3]) + int(counts[4]) if int(name[3:]) in cpus else 0
    return ticks / os.sysconf("SC_CLK_TCK")


class Node:
    def __init__(self, job: LocalJob, on_ranks: OnRanks, rate: float | None = None) -> None:
        """`on_ranks` works as `Team.run`. `rate`, in samples a second for each rank, takes the place of the budget."""
        if reason := collector.why_no_direct_reader():
            raise Error(f"top cannot sample through gdb, and {reason}")
        self._job, self._on_ranks, self._rate = job, on_ranks, rate
        self._size = max(job.size, len(job.ranks))
        self._left_out: dict[Rank, tuple[Error, float]] = {}  # Why, and until when.
        self._round: list[Rank] = []
        self._costs: deque[float] = deque(maxlen=16)
        self._opening_looks = min(OPENING_LOOKS * len(job.ranks), MAX_OPENING_LOOKS)
        self._has_idle_cpu = False
        self._began, self._idle = time.monotonic(), _idle_seconds()

    def _run(self, task: Task, ranks: Sequence[Rank], argument: Any) -> dict[Rank, Any]:
        """A rank that blocks would use up the time of every round, so it is left out for a while."""
        now = time.monotonic()
        self._left_out = {rank: (why, until) for rank, (why, until) in self._left_out.items() if now < until}
        results = self._on_ranks(task, {rank: argument for rank in ranks if rank not in self._left_out})
        for rank, result in results.items():
            if isinstance(result, Overdue):
                self._left_out[rank] = result, time.monotonic() + RETRY_SECONDS
        return {rank: results[rank] if rank in results else self._left_out[rank][0] for rank in ranks}

    def _look(self) -> float:
        """At the next rank of a round in random order. Returns the seconds until the next look."""
        count = len(self._job.ranks)
        self._round = self._round or random.sample(self._job.ranks, count)
        (cost,) = self._run(probe.look, [self._round.pop()], None).values()
        self._costs.append(LOOK_OVERHEAD + (0.0 if isinstance(cost, Error) else cost))
        self._opening_looks -= 1
        budget = IDLE_CPU_BUDGET if self._has_idle_cpu else LOOK_BUDGET * count / self._size
        slot = statistics.median(self._costs) / budget  # A look that was far dearer than most loaded symbols.
        slot = max(min(slot, OPENING_SLOT if self._opening_looks > 0 else math.inf), 1 / (MAX_LOOK_RATE * count))
        return slot * random.uniform(0.5, 1.5)  # So as not to lock on to a time step.

    def _take(self) -> tuple[Batch, bool]:
        """The batch, and whether all ranks have ended."""
        now, idle = time.monotonic(), _idle_seconds()
        found = []
        for rank, result in self._run(probe.take, self._job.ranks, self._rate).items():
            if not isinstance(result, Error):
                found.append(result[0])
                self._size = max(self._size, result[1])
            elif rank.world_rank is not None:
                found.append(RankBatch(rank.world_rank, os.uname().nodename, rank.pid, trouble=str(result)))
        seconds = now - self._began
        self._has_idle_cpu = idle - self._idle >= IDLE_ENOUGH * seconds
        self._began, self._idle = now, idle
        has_ended = all(each.ended or each.trouble for each in found if each)  # As the batch has it.
        has_ended = has_ended and not any(procfs.is_alive(rank.pid, rank.started) for rank in self._job.ranks)
        return Batch(self._size, seconds, tuple(filter(None, found))), has_ended

    def _has_ranks(self) -> bool:
        return any(os.path.isdir(f"/proc/{rank.pid}") for rank in self._job.ranks)

    def batches(self, shortest: float, duration: float, is_stopped: Callable[[], bool]) -> Iterator[Batch | None]:
        """None only shows that we live, after a round of work that took long."""
        self._look()  # It loads the symbols that all ranks share, before the clock starts.
        for _ in range(2):  # A rank that blocks takes the samplers of its worker with it.
            yield None
            self._run(probe.start, self._job.ranks, self._rate)
        yield None
        start = look_at = self._began = time.monotonic()
        self._idle, has_ended = _idle_seconds(), False
        while not has_ended and (elapsed := self._began - start) < duration:
            seconds = max(min(elapsed / 4, 1 if self._has_idle_cpu else LONGEST_BATCH), shortest)
            end = min(self._began + seconds, start + duration)
            while (now := time.monotonic()) < end and not is_stopped() and self._has_ranks():
                if now < look_at:
                    time.sleep(min(look_at - now, end - now, LONGEST_NAP))
                    continue
                look_at = now + self._look()
                if time.monotonic() - now > SLOW_ROUND:
                    yield None
            batch, has_ended = self._take()
            yield batch
