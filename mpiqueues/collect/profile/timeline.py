"""From the samples of a rank's threads to what the rank did at each tick."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...explain.profile import imbalance
from ...explain.profile.batch import COMPUTING, IN_CALL, UNSEEN, WAITING, Path, Samples, Site
from ...model import calls

RUNS, SLEEPS, WAITS, RUNS_IN_KERNEL = range(4)  # enum mq_activity


@dataclass(eq=False)
class NamedStack:
    """A stack with its names. There is one for all samples that are alike, so it is compared by identity."""

    site: Site
    path: str
    is_idle: bool = False

    def __post_init__(self) -> None:
        self.state = WAITING if imbalance.is_waiting(self.site) else IN_CALL if self.site.call else COMPUTING
        self.blocking_site = self.site if self.site.call and calls.blocks(self.site.call) else None


Seen = tuple[NamedStack, int]  # With the thread's activity.


def _at_work(main: Seen, others: Sequence[Seen]) -> list[NamedStack]:
    """The threads that the rank's time goes to: those that compute, or else the one that the rest wait for."""
    named, activity = main
    main_waits = named.is_idle or activity == WAITS
    running = [each for each, doing in others if doing == RUNS and not each.is_idle and not each.site.call]
    if named.site.call or (activity == RUNS and not main_waits):
        return [named, *running]
    if running:
        return running if main_waits else [named, *running]
    in_mpi = [each for each, _ in others if each.site.call]
    asleep = [each for each, doing in others if main_waits and doing == SLEEPS and not each.is_idle]
    return in_mpi[:1] or asleep or [named]


class Timeline:
    """A rank is in MPI while its main thread is, or while that sleeps or idles and no other thread computes."""

    def __init__(self, main_thread: int, samples: Iterable[tuple[int, int, Seen]]) -> None:
        """Each sample is a tick, a thread, and what was seen."""
        main: dict[int, Seen] = {}
        others: dict[int, list[Seen]] = defaultdict(list)
        for tick, thread, seen in samples:
            if thread == main_thread:
                main[tick] = seen
            else:
                others[tick].append(seen)
        self.first_tick = min(main, default=0)
        states = [UNSEEN] * (max(main, default=-1) + 1 - self.first_tick)
        self.stacks: list[NamedStack] = []  # The one that stands for the rank, at each tick that was sampled.
        self._all_stacks: list[NamedStack] = []
        for index, (tick, seen) in enumerate(main.items()):
            at_work = _at_work(seen, others[tick]) if tick in others else [seen[0]]
            # Threads that compute side by side share the rank's time, so they take turns to stand for it.
            named = at_work[0 if at_work[0].site.call else index % len(at_work)]
            states[tick - self.first_tick] = named.state
            self.stacks.append(named)
            self._all_stacks += at_work
        self.states = "".join(states)

    def sites(self) -> tuple[Samples, ...]:
        counts: Counter[Site] = Counter()
        for named, count in Counter(self.stacks).items():
            counts[named.site] += count
        return tuple(Samples(site, count) for site, count in counts.items())

    def paths(self) -> tuple[Path, ...]:
        return tuple(Path(path, count) for path, count in Counter(named.path for named in self._all_stacks).items())
