"""Sample the ranks of a job that are on this machine."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...errors import Error
from ...explain.profile.batch import Batch
from ...readers.options import Options
from .. import collector
from ..discover import LocalJob
from . import room
from .pace import Pace
from .room import Room

if TYPE_CHECKING:
    from .probe import Probe

# Shares of the job's time. In a tightly coupled job a pause of any rank holds up all, so all pauses are added up.
STACK_BUDGET, QUEUE_BUDGET = 0.006, 0.002
# CPU time that the job has no use for still counts a little, which keeps us to 8% of one CPU.
FREE_CPU_WEIGHT = 0.1
STOP_AND_WAKE = 20e-6  # What a pause costs a thread beyond the time for which we see it stopped.
MAX_STACK_RATE, MAX_QUEUE_RATE = 100.0, 2.0  # A second, for each rank.
# A run opens at a fixed pace, to learn what samples cost, and to get the few looks that a trend needs.
OPENING_SAMPLES, OPENING_SAMPLE_SLOT = 64, 0.01
OPENING_LOOKS, MAX_OPENING_LOOKS, OPENING_LOOK_SLOT = 6, 128, 0.1
REVIEW_SECONDS = 0.5
LONGEST_NAP = 0.1


class Node:
    def __init__(self, job: LocalJob, options: Options, rate: float | None = None) -> None:
        """`rate`, in samples a second for each rank, takes the place of the budget."""
        if reason := collector.why_no_direct_reader():
            raise Error(f"top cannot sample through gdb, and {reason}")
        from .probe import Probe

        self._job, self._has_fixed_rate = job, rate is not None
        self._probes = [Probe(rank, options) for rank in job.ranks]
        self._probes[0].look()  # It loads the symbols that all ranks share, before the clock starts.
        self._room = Room()
        self._began = self._reviewed = time.monotonic()
        count = len(self._probes)
        part = count / max(job.size, count)  # The other nodes have the rest of the budget.
        self._stacks = Pace(count, math.inf if rate else STACK_BUDGET * part, rate or MAX_STACK_RATE, self._began)
        self._queues = Pace(count, QUEUE_BUDGET * part, MAX_QUEUE_RATE, self._began)
        self._part = part
        self._opening_looks = min(OPENING_LOOKS * count, MAX_OPENING_LOOKS)
        self._cpu_time = time.process_time()
        self._paused = 0.0

    @property
    def has_ended(self) -> bool:
        return all(probe.ended for probe in self._probes)

    @property
    def is_opening(self) -> bool:
        return self._stacks.turns < OPENING_SAMPLES or self._queues.turns < self._opening_looks

    def _cost(self, probe: Probe) -> float | None:
        """The seconds that the job may have lost by a turn, and by all that we did since the one before."""
        cpu_before, self._cpu_time = self._cpu_time, time.process_time()
        pauses, probe.pauses = probe.pauses, []
        if not pauses:
            return None
        self._paused += sum(pauses)
        held = 0.0 if probe.pid in self._room.with_slack else sum(pauses) + len(pauses) * STOP_AND_WAKE
        weight = FREE_CPU_WEIGHT * self._part if self._room.has_free_cpu else 1.0
        return held + weight * (self._cpu_time - cpu_before)

    def _sample_a_stack(self) -> None:
        probe = self._probes[self._stacks.next_rank()]
        was_waiting = probe.sample()
        if was_waiting is not None:
            self._room.count(probe.pid, was_waiting)
            if not self._has_fixed_rate and self._room.wants_second_glance(probe.pid):
                time.sleep(room.LAG)
                if (is_waiting := probe.sample(is_counted=False)) is not None:
                    self._room.count_pair(probe.pid, was_waiting, is_waiting)
        longest_slot = OPENING_SAMPLE_SLOT if self._stacks.turns < OPENING_SAMPLES else math.inf
        self._stacks.finish_turn(self._cost(probe), time.monotonic(), longest_slot)

    def _look_at_queues(self) -> None:
        probe = self._probes[self._queues.next_rank()]
        probe.look()
        # Its peers may have come to wait for it meanwhile. Let them catch up before they are sampled.
        self._stacks.due = max(self._stacks.due, time.monotonic() + min(sum(probe.pauses), LONGEST_NAP))
        longest_slot = OPENING_LOOK_SLOT if self._queues.turns < self._opening_looks else math.inf
        self._queues.finish_turn(self._cost(probe), time.monotonic(), longest_slot)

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
        if now - self._reviewed >= REVIEW_SECONDS:
            self._room.review()
            self._reviewed = now
        batch = Batch(size, now - self._began, found, self._paused)
        self._began, self._paused = now, 0.0
        return batch
