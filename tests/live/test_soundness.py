"""A short sample of tests/soundness.py."""

import pytest

import jobs
import soundness
from jobs import LIBFABRIC, MPICH, OPENMPI, UCX


@pytest.mark.parametrize(
    ("mpi", "track", "seed"),
    [
        (OPENMPI, False, 1),
        (OPENMPI, True, 2),
        (UCX, False, 3),
        (MPICH, False, 4),
        (MPICH, True, 5),
        (LIBFABRIC, False, 7),
    ],
    ids=str,
)
def test_correct_programs_are_never_deadlocked(mpi, track, seed):
    tally, places = soundness.verdicts(mpi, track, seed, 30)
    assert tally["running"] + tally["waiting"] == 30 and len(places) > 1


def test_the_same_looks_do_find_a_deadlock():
    """The rests between them are short, which must not be what keeps them from a proof."""
    with jobs.scripted(OPENMPI, 3, "* ready; * recv 0 -1 1 4") as job:
        watcher = soundness.Watcher(job.settle())
        assert "deadlock" in [watcher.look().diagnosis.verdict for _ in range(10)]
