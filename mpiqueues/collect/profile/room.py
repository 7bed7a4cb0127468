"""Whether sampling can be done in time that the job has no use for: on an idle CPU, or while a rank waits."""

from __future__ import annotations

import contextlib
import math
import os
import random
import time
from collections.abc import Collection

from ...base import procfs
from ...explain.profile import imbalance
from ...explain.profile.imbalance import Share

IDLE_ENOUGH = 0.5  # Of one CPU.
SLACK = 0.2  # A rank has slack if it waits for this much more of its time than the busiest one.
RECENT_SAMPLES = 200
# A wait absorbs a sample only if it lasts longer. Two glances, this many seconds apart, show whether waits do.
LAG = 0.002
# Evidence for long waits is the logarithm of a likelihood ratio.
ENOUGH_EVIDENCE, MOST_EVIDENCE, COST_OF_A_CHANGE = 4.0, 12.0, 2.0
RECHECKED = 0.05  # The share of samples that get a second glance once the evidence is clear.


def _idle_seconds(cpus: Collection[int]) -> float:
    ticks = 0
    for line in procfs.read("stat").splitlines():
        if line[:3] == b"cpu" and line[3:4].isdigit():
            name, *counts = line.split()
            ticks += int(counts[3]) + int(counts[4]) if int(name[3:]) in cpus else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def _cpu_of(pid: int) -> int | None:
    fields = procfs.read(f"{pid}/stat").rpartition(b")")[2].split()
    return int(fields[36]) if len(fields) > 36 else None


class Room:
    """For the ranks of one node, by pid."""

    def __init__(self) -> None:
        self._cpus = os.sched_getaffinity(0)
        self._shares: dict[int, Share] = {}
        self._evidence = 0.0
        self._idle = (time.monotonic(), _idle_seconds(self._cpus))
        self.has_free_cpu = False
        self.with_slack: set[int] = set()

    def count(self, pid: int, is_waiting: bool) -> None:
        hits, samples = self._shares.get(pid, (0, 0))
        if samples >= RECENT_SAMPLES:
            hits, samples = hits // 2, samples // 2
        self._shares[pid] = Share(hits + is_waiting, samples + 1)

    def wants_second_glance(self, pid: int) -> bool:
        hits, samples = self._shares[pid]
        return 0 < hits < samples and (abs(self._evidence) < 2 * ENOUGH_EVIDENCE or random.random() < RECHECKED)

    def count_pair(self, pid: int, was_waiting: bool, is_waiting: bool) -> None:
        """If waits are short, the second glance agrees with the first only by chance."""
        hits, samples = self._shares[pid]
        chance = ((hits if was_waiting else samples - hits) + 1) / (samples + 2)
        self._evidence += -math.log(chance) if is_waiting == was_waiting else -COST_OF_A_CHANGE
        self._evidence = max(-MOST_EVIDENCE, min(self._evidence, MOST_EVIDENCE))

    def _find_slack(self) -> set[int]:
        by_level = imbalance.levels(self._shares)
        if self._evidence < ENOUGH_EVIDENCE or len(by_level) < 2:
            return set()
        least = imbalance.pooled(self._shares[pid] for pid in by_level[0]).value
        return {pid for level in by_level[1:] for pid in level if self._shares[pid].value >= least + SLACK}

    def review(self) -> None:
        """With no idle CPU, move to that of a rank that has slack: another each time, to spread the burden."""
        (then, idle_before), self._idle = self._idle, (time.monotonic(), _idle_seconds(self._cpus))
        self.has_free_cpu = self._idle[1] - idle_before >= IDLE_ENOUGH * (self._idle[0] - then)
        self.with_slack = self._find_slack()
        cpus = self._cpus
        if self.with_slack and not self.has_free_cpu:
            cpu = _cpu_of(random.choice(sorted(self.with_slack)))
            if cpu is not None and cpu in self._cpus:
                cpus, self.has_free_cpu = {cpu}, True
        with contextlib.suppress(OSError):  # Our CPUs may have been taken away since.
            os.sched_setaffinity(0, cpus)
