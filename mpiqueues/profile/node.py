"""Sample the ranks of a job that are on this machine."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

from ..errors import Error
from ..job import collect
from ..job.discover import Job
from ..reading.options import Options
from . import pace
from .batch import Batch
from .pace import Pace

# A trend needs several readings of each rank's queues, so the first few come sooner than the budget allows.
OPENING_LOOKS, OPENING_SLOT = 6, 0.1
FIRST_SLOT = 0.02  # The cost of the very first samples is that of loading symbols.
LONGEST_NAP = 0.1


class Node:
    def __init__(self, job: Job, options: Options, rate: float | None = None) -> None:
        """`rate`, in samples a second for each rank, takes the place of the budget."""
        if reason := collect.why_no_direct_reader():
            raise Error(f"top cannot sample through gdb, and {reason}")
        from .probe import Probe

        self._job = job
        self._probes = [Probe(rank, options) for rank in job.ranks]
        count = len(self._probes)
        cpus = os.sched_getaffinity(0).union(*(probe.cpus for probe in self._probes))
        self._cpu_share = pace.share_of_our_cpu_time(count, len(cpus))
        self._probes[0].look()  # It loads the symbols that all ranks share, before the clock starts.
        self._began = time.monotonic()
        part = count / max(job.size, count)  # The other nodes have the rest of the budget.
        stack_budget = float("inf") if rate else pace.STACK_BUDGET * part
        self._stacks = Pace(count, stack_budget, rate or pace.MAX_STACK_RATE, self._began)
        self._queues = Pace(count, pace.QUEUE_BUDGET * part, pace.MAX_QUEUE_RATE, self._began)
        self._paused = 0.0

    @property
    def has_ended(self) -> bool:
        return all(probe.ended for probe in self._probes)

    def _cost(self, action: Callable[[], list[float]]) -> float | None:
        cpu_before = time.process_time()
        pauses = action()
        self._paused += sum(pauses)
        if not pauses:
            return None
        cpu = time.process_time() - cpu_before
        return sum(pauses) + len(pauses) * pace.STOP_AND_WAKE + cpu * self._cpu_share

    def _sample_a_stack(self) -> None:
        cost = self._cost(self._probes[self._stacks.next_rank()].sample)
        longest_slot = FIRST_SLOT if self._stacks.turns < 2 * len(self._probes) else float("inf")
        self._stacks.finish_turn(cost, time.monotonic(), longest_slot)

    def _look_at_queues(self) -> None:
        cost = self._cost(self._probes[self._queues.next_rank()].look)
        is_opening = self._queues.turns < OPENING_LOOKS * len(self._probes)
        self._queues.finish_turn(cost, time.monotonic(), OPENING_SLOT if is_opening else float("inf"))

    def sample(self, seconds: float, is_stopped: Callable[[], bool] = lambda: False) -> Batch:
        """For so long, or until the ranks have ended."""
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end and not self.has_ended and not is_stopped():
            due = min(self._stacks.due, self._queues.due)
            if now < due:
                time.sleep(min(due - now, end - now, LONGEST_NAP))
            elif due == self._stacks.due:
                self._sample_a_stack()
            else:
                self._look_at_queues()
        found = tuple(filter(None, (probe.take() for probe in self._probes)))
        size = max(self._job.size, *(probe.world_size or 0 for probe in self._probes))
        now = time.monotonic()
        batch = Batch(self._job.key, size, now - self._began, found, self._paused)
        self._began, self._paused = now, 0.0
        return batch
