"""When to sample which rank, so that the job is slowed by less than 1% and no sample depends on another."""

from __future__ import annotations

import random
from collections import deque

RECENT_COSTS = 32
OUTLIER = 5  # Times the median cost.
LONGEST_DELAY = 0.05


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
        """A turn that was far dearer than the others loaded symbols, which will not happen again."""
        if not self._costs:
            return 0.0
        limit = OUTLIER * sorted(self._costs)[len(self._costs) // 2]
        return sum(min(cost, limit) for cost in self._costs) / len(self._costs)

    def finish_turn(self, cost: float | None, now: float, longest_slot: float = float("inf")) -> None:
        """`cost` is None for a turn that found no rank to sample."""
        self.turns += 1
        if cost is not None:
            self._costs.append(cost)
        slot = max(min(self._typical_cost() / self._budget, longest_slot), self._shortest_slot)
        # Short delays are made up for, or the phases of a step in which CPUs are busy would get fewer samples.
        start = max(self._slot_end, now - LONGEST_DELAY)
        self.due, self._slot_end = start + random.uniform(0, slot), start + slot
