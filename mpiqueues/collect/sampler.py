"""Timed rounds of looks at a job, wherever its ranks are. A round ends everywhere before the next begins."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable

from .. import codec
from ..explain import network
from ..explain.analysis import Analysis, analyse
from ..model import Process, Snapshot, calls
from ..proof import folding
from ..proof.doubts import DoubtKind
from ..proof.series import Series

USUAL_INTERVAL = 0.5  # Long enough for most jobs that are running to show it.
# The rests before further rounds, which are taken only while they could settle a doubt.
FURTHER_RESTS = (0.02, 0.02, 0.05, 0.05, 0.1, 0.1, 0.2, 0.4)
PASSING_DOUBTS = (DoubtKind.NOT_RUN, DoubtKind.MAY_BE_WORKING)
# On a crowded node a rank may wait for seconds for its turn on a CPU. These rests follow only for that.
RESTS_FOR_A_TURN = (0.8, 1.6)


def _may_learn_more(analysis: Analysis, rounds: int) -> bool:
    """Whether another look could supply evidence that the last ones happened to miss."""
    job = analysis.job
    is_only_for_a_turn = rounds >= 2 + len(FURTHER_RESTS)
    doubts = (DoubtKind.NOT_RUN,) if is_only_for_a_turn else PASSING_DOUBTS
    if any(analysis.likely.intersection(analysis.doubts.get(doubt, ())) for doubt in doubts):
        return True
    # A message that has not moved between two looks in quick succession may be lost, or merely on its way.
    is_brief = any(p.change and p.change.seconds < network.SLOW_TRANSFER_SECONDS for p in job.distinct)
    if is_brief and not is_only_for_a_turn and not analysis.stuck and network.stalled(job, analysis.blocked, 0):
        return True
    if rounds > 2 or analysis.verdict == "deadlock":
        return False
    # Hardware counters are set at the first look, so it takes two more to see that nothing has moved them.
    if not analysis.likely.isdisjoint(job.ranks_where(lambda p: any(t.returned is False for t in p.threads))):
        return True
    # A rank that polls may be caught between two polls, and then seems to be merely busy.
    return any(rank not in analysis.blocked for rank in job.ranks_where(_may_poll))


def _are_all_blocked(look: Snapshot) -> bool:
    if isinstance(look.processes, folding.Fingerprints):
        traits = set(look.processes.table.traits)
        return all(any(thread.blocked for thread in each.threads) for each in traits)
    return all(process.call and calls.blocks(process.call.function) for process in folding.samples(look.processes))


def _may_poll(process: Process) -> bool:
    if process.tracked or not process.change or process.change.progressed or process.change.slept:
        return False
    is_sleeping = bool(process.threads and process.threads[0].sleep and process.threads[0].sleep.timed)
    return is_sleeping or any(comm.sends or comm.receives for comm in process.communicators or ())


class Sampler:
    def __init__(self, look: Callable[[], Snapshot], first_look: Callable[[], Snapshot] | None = None) -> None:
        """`first_look` need give only fingerprints, since `settle` reports nothing else of its first round."""
        self._look, self._first_look = look, first_look or look
        self.series = Series()

    def _round(self, look: Callable[[], Snapshot]) -> Snapshot:
        began = time.monotonic()
        snapshot = look()
        return self.series.add(snapshot, began, time.monotonic())

    def round(self) -> Snapshot:
        return self._round(self._look)

    def _converge(self, interval: float) -> tuple[Snapshot, Analysis]:
        """One more round, and a few more if they could complete a proof."""
        time.sleep(interval)
        snapshot = self.round()
        analysis = analyse(snapshot.processes)
        for rounds, rest in enumerate(FURTHER_RESTS + RESTS_FOR_A_TURN, 2):
            if not _may_learn_more(analysis, rounds):
                break
            if isinstance(snapshot.processes, folding.Folded):  # Its analysis may hold a gigabyte, in cycles.
                del analysis
                gc.collect()
            time.sleep(rest)
            snapshot = self.round()
            analysis = analyse(snapshot.processes)
        return snapshot, analysis

    def settle(self, interval: float | None = None) -> tuple[Snapshot, Analysis]:
        """Rounds with `interval` between the first two. Without one, a job that is wholly stuck is not waited for."""
        first = self._round(self._first_look)
        end = time.monotonic() + (USUAL_INTERVAL if interval is None else interval)
        is_early = interval is None and _are_all_blocked(first)
        snapshot, analysis = self._converge(FURTHER_RESTS[0] if is_early else max(end - time.monotonic(), 0))
        if is_early and len(analysis.stuck) < analysis.job.size and time.monotonic() < end:
            snapshot, analysis = self._converge(max(end - time.monotonic(), USUAL_INTERVAL / 2))
        problems = tuple(dict.fromkeys(first.problems + snapshot.problems))
        return codec.replace(snapshot, problems=problems), analysis
