"""When to sample which rank, so that the job is slowed by less than 1% and no sample depends on another."""

from __future__ import annotations

import random
from collections import deque

# Shares of the job's time. In a tightly coupled job a pause of any rank holds up all, so all pauses are added up.
STACK_BUDGET, QUEUE_BUDGET = 0.006, 0.002
MAX_STACK_RATE, MAX_QUEUE_RATE = 100.0, 2.0  # A second, for each rank.
STOP_AND_WAKE = 20e-6  # What a pause costs a thread beyond the time for which we see it stopped.
RECENT_COSTS = 64


class Pace:
    """Turns for the ranks of one node, at a rate that follows their measured cost.

    Time is cut into slots, and each turn falls at a random moment of its slot. Each round of slots has every rank
    once, in a new order. So turns cannot lock on to a time step, and they do not come in bursts, in which a rank
    would be found waiting for the one that was paused just before it.
    """

    def __init__(self, count: int, budget: float, max_rate: float, start: float) -> None:
        """`count` ranks share `budget` seconds of each second."""
        self._count, self._budget = count, budget
        self._shortest_slot = 1 / (max_rate * count)
        self._costs: deque[float] = deque(maxlen=RECENT_COSTS)
        self._round: list[int] = []
        self._slot_end = self.due = start
        self.turns = 0

    def next_rank(self) -> int:
        if not self._round:
            self._round = random.sample(range(self._count), self._count)
        return self._round.pop()

    def _typical_cost(self) -> float:
        """Rare long turns are cut short: they loaded symbols, or the rank was waiting for a CPU in any case."""
        if not self._costs:
            return 0.0
        limit = 3 * sorted(self._costs)[len(self._costs) // 4]
        return sum(min(cost, limit) for cost in self._costs) / len(self._costs)

    def finish_turn(self, cost: float | None, now: float, longest_slot: float = float("inf")) -> None:
        """`cost` is None for a turn that found no rank to sample."""
        self.turns += 1
        if cost is not None:
            self._costs.append(cost)
        slot = max(min(self._typical_cost() / self._budget, longest_slot), self._shortest_slot)
        start = max(self._slot_end, now)  # Turns that were missed are not made up for.
        self.due, self._slot_end = start + random.uniform(0, slot), start + slot


def share_of_our_cpu_time(ranks: int, cpus: int) -> float:
    """How much of the CPU time that sampling takes is lost to the job."""
    if ranks < cpus:
        return 0.0
    # With more ranks than CPUs, the kernel spreads the loss.
    return 1.0 if ranks == cpus else 1 / cpus
