"""When the watchdog may count a job as surely stalled."""

import pytest

from mpiqueues.codec import replace
from mpiqueues.launch.watchdog.judge import Judge
from mpiqueues.model import Snapshot

from simulation import receiving


@pytest.mark.parametrize(("has_window", "seconds"), [(False, 20), (True, 0)])
def test_one_sided_traffic_may_move_no_counter(has_window, seconds):
    judge = Judge()
    for now in (1, 11, 21):
        processes = [replace(process, change=None, hidden_requests=has_window) for process in receiving(1, None)]
        judge.take(Snapshot(processes=tuple(processes)), now, now)
    assert (judge.stalled_for, judge.surely_stalled_for) == (20, seconds)
