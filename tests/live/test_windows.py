"""Hangs on windows, under the tracker. Pairs of ranks hang in different ways in one job, which saves starts."""

import json

import pytest

from mpiqueues import codec
from mpiqueues.diagnosis import diagnose

import jobs

PROGRAM = "window_hangs.c"
# A pair's rank 0 is the odd world rank.
CASES = ["kept_lock", "crossed_locks", "start_first", "no_complete"]
PROVED = (0, 1, 6, 7)  # Only a lock on a rank's own memory, and MPI_Win_wait, are bound to wait.


def hung(mpi, *cases):
    with jobs.running(mpi, 2 * len(cases), [jobs.build(mpi, PROGRAM), *cases], track=True) as job:
        result = jobs.run(*jobs.MPIQUEUES, "show", job.settle().launcher.pid, "--json", "--interval", 1)
    assert json.loads(result.stdout)["diagnosis"], result.stderr
    return codec.loads(result.stdout, "show")


@pytest.fixture(scope="module", params=[jobs.OPENMPI, jobs.MPICH], ids=str)
def report(request):
    return hung(request.param, *CASES)


def at(text):
    return f"{PROGRAM}:{jobs.line_of(PROGRAM, text)}"


def with_partners(report, rank, change):
    """The ranks, with each of one rank's partners changed."""
    processes = list(report.processes)
    communicators = tuple(
        codec.replace(comm, partners=change(comm.partners)) if comm.kind == "window" else comm
        for comm in processes[rank].communicators
    )
    processes[rank] = codec.replace(processes[rank], communicators=communicators)
    return processes


def with_lock(report, rank, **changes):
    def change(partners):
        return tuple(codec.replace(p, lock=p.lock and codec.replace(p.lock, **changes)) for p in partners)

    return with_partners(report, rank, change)


def test_each_hang_is_named(report):
    diagnosis = report.diagnosis
    causes = {finding.ranks: finding for finding in diagnosis.findings if not finding.symptom}
    assert (diagnosis.verdict, diagnosis.stuck) == ("deadlock", PROVED), diagnosis.limits
    assert {ranks: finding.kind for ranks, finding in causes.items()} == {
        (0, 1): "window-lock",
        (2, 3): "window-lock",
        (4, 5): "window-epoch",
        (6, 7): "window-epoch",
    }
    assert f"rank 1 took an exclusive lock at {at('/* kept */')} on rank 0's part" in causes[0, 1].message
    assert f"the window made at {at('/* the window */')}" in causes[0, 1].message
    assert at("/* own */") in causes[2, 3].message
    assert "MPI_Win_start before MPI_Win_post" in causes[4, 5].message
    assert "rank 6 has not called the MPI_Win_complete for which rank 7 waits" in causes[6, 7].message
    assert diagnosis.culprits == (1, 6)  # The other two hangs are the same on both ranks.
    assert any(f"the communicator made at {at('/* the pair */')}" in wait.what for wait in diagnosis.waits)


def test_locks_and_epochs_are_as_the_program_left_them(report):
    def partners(rank):
        (window,) = [comm for comm in report.processes[rank].communicators if comm.kind == "window"]
        return window.partners

    (holder,), (waiter,) = partners(1), partners(0)
    assert (holder.world_peer, holder.lock.exclusive, holder.lock.acquired, holder.unflushed) == (0, True, True, 0)
    assert (waiter.world_peer, waiter.lock.exclusive, waiter.lock.acquired) == (0, False, False)
    assert [(p.world_peer, p.starts, p.completes, p.posts) for p in partners(6)] == [(7, 2, 1, 0)]
    assert [(p.world_peer, p.starts, p.completes, p.posts) for p in partners(7)] == [(6, 0, 0, 2)]


def test_a_lock_that_may_not_be_held_explains_and_proves_nothing(report):
    diagnosis = diagnose(with_lock(report, 1, acquired=False))
    assert diagnosis.stuck == (6, 7)
    assert "lazy-lock" in [doubt.kind for doubt in diagnosis.doubts]
    assert any("rank 1 asked for an exclusive lock" in finding.message for finding in diagnosis.findings)


@pytest.mark.parametrize("changes", [{"releasing": True}, {"exclusive": False}], ids=str)
def test_a_lock_that_is_not_in_the_way_proves_nothing(report, changes):
    assert diagnose(with_lock(report, 1, **changes)).stuck == (6, 7)


@pytest.mark.parametrize("rank", [1, 6])
def test_a_window_whose_state_is_unknown_proves_nothing(report, rank):
    stuck = diagnose(with_partners(report, rank, lambda partners: None)).stuck
    assert set(PROVED) - set(stuck) == {rank, rank ^ 1}


def test_no_time_that_passes_proves_a_call_that_may_return_by_itself(report):
    watched_long = [codec.replace(p, change=codec.replace(p.change, seconds=1e6)) for p in report.processes]
    diagnosis = diagnose(watched_long)
    assert diagnosis.stuck == PROVED and "may-return" in [doubt.kind for doubt in diagnosis.doubts]
