"""Which rank failed first, what the kernel's counters say of it, and what the evidence points at."""

import os
import subprocess

import pytest

from mpiqueues.base import procfs
from mpiqueues.collect.discover import LocalJob
from mpiqueues.collect.sentry import Alarm, News, Sentry
from mpiqueues.diagnosis import diagnose, report_on
from mpiqueues.explain.failures import first_of
from mpiqueues.launch.watchdog import first_failure
from mpiqueues.model import Blame, Change, Failure, Frame, Process, Snapshot, SystemCall, Thread
from mpiqueues.targets import notices
from mpiqueues.targets.target import Rank

import jobs


def gone(rank, time, how):
    failure = Failure("signal", time, signal=how) if isinstance(how, str) else Failure("exit", time, status=how)
    return Process(rank, 100 + rank, "node", world_size=3, condition="dead", failure=failure)


@pytest.mark.parametrize(
    ("ends", "first"),
    [
        ([(0, "SIGKILL"), (0.001, "SIGKILL"), (0.002, "SIGKILL")], [0]),
        ([(0, "SIGKILL"), (0.001, "SIGSEGV"), (0.002, "SIGKILL")], [1]),  # The launcher was quicker than we were.
        ([(0, "SIGKILL"), (0.5, "SIGABRT")], [0]),  # The second only lost its peer.
        ([(0, "SIGSEGV"), (0.3, "SIGSEGV"), (1, "SIGTERM")], [0, 1]),
        ([(0, "SIGTERM"), (0.01, "SIGTERM"), (1, "SIGTERM")], [0, 1]),
        ([(0, 0), (1, "SIGTERM"), (1, "SIGTERM")], [0]),
        ([(0, 0), (1, "SIGSEGV")], [1]),
    ],
)
def test_the_first_is_not_one_that_followed(ends, first):
    assert [each.world_rank for each in first_of(gone(rank, *end) for rank, end in enumerate(ends))] == first


def test_a_lone_sigkill_among_sigterms_came_first():
    ended = [gone(0, 1.0, "SIGTERM"), gone(1, 1.3, "SIGKILL"), gone(2, 1.2, "SIGTERM")]
    assert [each.world_rank for each in first_of(ended)] == [1]


def test_a_sigterm_is_not_called_first_if_another_node_fell_silent():
    news = [News(((0, 1, 1),), (Alarm(gone(0, 1, "SIGTERM"), True),)), News(((2, 2, 1),))]
    assert report_on(first_failure.assemble(news, Snapshot(), Snapshot(), 0, 143)).diagnosis.culprits == ()


def test_no_rank_is_called_first_if_another_was_never_seen():
    news = News(((0, 2, 2),), (Alarm(gone(0, 1, "SIGTERM"), True),))
    diagnosis = report_on(first_failure.assemble([news], Snapshot(), Snapshot(), 0)).diagnosis
    assert diagnosis.culprits == () and "rank 1 may have gone before" in diagnosis.summary


@pytest.mark.parametrize("has_counted", [False, True])
def test_a_kill_for_memory_is_told_by_the_control_group(has_counted, monkeypatch):
    """The process and its end are real. The group's files are stand-ins."""
    files = {
        "../sys/fs/cgroup/job/step/memory.events": b"oom 0\noom_kill 0\n",
        "../sys/fs/cgroup/job/memory.max": b"1048576\n",
    }
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as rank:
        files[f"{rank.pid}/cgroup"], read = b"0::/job/step\n", procfs.read
        monkeypatch.setattr(procfs, "read", lambda path: files.get(path) or read(path))
        sentry = Sentry()
        sentry.follow(LocalJob("job", (Rank(rank.pid, procfs.stat(rank.pid).started, 0, 1),), os.getpid()))
        files["../sys/fs/cgroup/job/step/memory.events"] = b"oom 1\noom_kill %d\n" % has_counted
        rank.kill()
        jobs.eventually(lambda: sentry.news().alarms)
    diagnosis = report_on(first_failure.assemble([sentry.news()], Snapshot(), Snapshot(), 0)).diagnosis
    assert ("killed by the kernel for want of memory" in diagnosis.summary) == has_counted
    assert "their limit is 1 MiB" in diagnosis.clues[-1]
    assert diagnosis.blame.side == ("program" if has_counted else "unknown")


@pytest.mark.parametrize(
    "fields", ["kind=odd time=1 thread=1", "kind=exit time=x thread=1", "kind=exit time=1 thread=1 receive=1", ""]
)
def test_a_damaged_notice_is_no_failure(fields):
    reader, writer = os.pipe()
    os.write(writer, f"{fields} held= ".replace(" ", "\0").encode())
    pipe = notices.Pipe(reader)
    assert pipe.read() and pipe.failure() is None
    os.close(reader), os.close(writer)


def in_write(rank, host, file_system, seconds=60):
    sleep = SystemCall("write", "/scratch/out", file_system=file_system)
    thread = Thread(1, (Frame("main", "a.c", 3, "/a", role="program"),), state="S", sleep=sleep)
    return Process(
        rank, 100 + rank, host, world_size=2, threads=(thread,), change=Change(seconds, False, False, slept=True)
    )


@pytest.mark.parametrize(
    ("systems", "seconds", "side", "nodes"),
    [
        (("lustre on /scratch", None), 60, "system", ("node0",)),
        (("lustre on /scratch", "lustre on /scratch"), 60, "system", ()),
        (("lustre on /scratch", "lustre on /scratch"), 1, "unknown", ()),
        ((None, None), 60, "unknown", ()),
    ],
)
def test_a_node_is_named_only_if_all_the_stuck_ranks_share_it(systems, seconds, side, nodes):
    diagnosis = diagnose([in_write(rank, f"node{rank}", each, seconds) for rank, each in enumerate(systems)])
    assert diagnosis.verdict == "waiting" and diagnosis.blame == Blame(side, diagnosis.blame.reason, nodes)


@pytest.mark.parametrize(("status", "culprits"), [(None, (0,)), (137, (0,)), (7, ())])
def test_ranks_that_the_launcher_killed_for_an_abort_are_not_blamed(status, culprits):
    news = News(((0, 2, 1),), tuple(Alarm(gone(rank, 1 + rank / 1000, "SIGKILL"), True) for rank in range(3)))
    assert report_on(first_failure.assemble([news], Snapshot(), Snapshot(), 0, status)).diagnosis.culprits == culprits
