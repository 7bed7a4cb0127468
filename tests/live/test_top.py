"""`mpiqueues top` on jobs whose division of time is known from their arguments."""

import json
import os
import pty
import select
import signal
import subprocess
import time

import pytest

import jobs
from jobs import MPICH, MPIQUEUES, OPENMPI

SOURCE = "top_steps.c"


def steps(mpi, size, *arguments, before=()):
    return jobs.running(mpi, size, [*before, jobs.build(mpi, SOURCE), *map(str, arguments)])


def top(job, *arguments):
    result = jobs.run(*MPIQUEUES, "top", job.launcher.pid, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def warning(report, kind):
    (found,) = [each for each in report["warnings"] if each["kind"] == kind]
    return found


class TestOneSlowRank:
    """Rank 2 works for 500 ms of each step and the others for 125, so they wait for 75% of it."""

    @pytest.fixture(scope="class")
    @staticmethod
    def job():
        with steps(OPENMPI, 3, "leak", 0b100, 500, 125) as job:
            yield job

    @pytest.fixture(scope="class")
    @staticmethod
    def report(job):
        # A whole number of steps, with 50 evenly spread samples in each: chance moves a share by under a point.
        return json.loads(top(job, "--duration=4", "--rate=100", "--json"))

    def test_shares_are_within_five_points(self, report):
        assert [rank["world_rank"] for rank in report["ranks"]] == [0, 1, 2]
        assert [rank["in_mpi"] for rank in report["ranks"]] == pytest.approx([0.75, 0.75, 0], abs=0.05)
        assert min(rank["samples"] for rank in report["ranks"]) > 150

    def test_it_names_the_culprit_and_its_line(self, report):
        assert (report["schema"], report["state"], report["culprits"]) == (1, "imbalanced", [2])
        line = jobs.line_of(SOURCE, "the slow work")
        assert report["headline"].startswith("ranks 0-1 spend 7")
        assert report["headline"].endswith(f"for rank 2, which is mostly in compute_forces at {SOURCE}:{line}")

    def test_it_says_where_the_others_wait_and_for_whom(self, report):
        (place,) = [group["places"][0] for group in report["groups"] if group["ranks"] == [0, 1]]
        line = jobs.line_of(SOURCE, "MPI_Allreduce(")
        assert (place["call"], place["line"], place["waits_for"]) == ("MPI_Allreduce", line, [2])

    def test_ctrl_c_ends_the_live_view_with_a_summary_and_a_page(self, job, tmp_path):
        ours, theirs = pty.openpty()
        command = [*MPIQUEUES, "top", str(job.pids[0]), f"--html={tmp_path}/top.html"]
        env = {**os.environ, "TERM": "xterm", "COLUMNS": "150", "LINES": "40"}
        screen = bytearray()

        def shows(text):
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 1 << 16))
            return text in screen

        with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
            try:
                jobs.eventually(lambda: shows(b"waiting for rank 2"))
                process.send_signal(signal.SIGINT)
                jobs.eventually(lambda: shows(b"\x1b[?1049l") and process.poll() is not None)
            finally:
                process.kill()
        shows(b"")
        os.close(ours)
        os.close(theirs)
        assert process.returncode == 0
        assert b"compute_forces" in screen.rpartition(b"\x1b[?1049l")[2]  # After the live screen has been left.
        assert "compute_forces" in (tmp_path / "top.html").read_text().partition("Flame graphs")[2]
        assert all(jobs.state(pid) in "RS" and "TracerPid:\t0" in jobs.proc(pid, "status") for pid in job.pids.values())


def test_growing_queues_and_a_shared_core():
    core = min(os.sched_getaffinity(0))
    with steps(MPICH, 3, "leak", 0b001, 60, 10, before=["taskset", "-c", str(core)]) as job:
        report = json.loads(top(job, "--duration=3", "--json"))
    assert warning(report, "growing-unexpected")["ranks"] == [0]
    assert "from rank 1 with tag 77" in warning(report, "growing-unexpected")["message"]
    assert warning(report, "growing-requests")["ranks"] == [2]
    assert "from rank 0 with tag 88" in warning(report, "growing-requests")["message"]
    assert f"ranks 0-2 share core {core} of" in warning(report, "shared-core")["message"]


def test_a_job_that_ends_gives_what_was_gathered():
    with steps(MPICH, 2, "hang", 0b11, 0, 0) as job:
        job.settle()
        command = [*MPIQUEUES, "top", str(job.launcher.pid), "--duration=1000", "--rate=100", "--json"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        for _ in range(20):  # It naps between samples, and at no other time.
            jobs.eventually(lambda: "nanosleep" in jobs.proc(process.pid, "wchan"))
            time.sleep(0.02)
    try:
        report = json.loads(process.communicate(timeout=60)[0])
    finally:
        process.kill()
    assert (process.returncode, report["state"]) == (0, "computing")
    assert [(rank["ended"], rank["in_mpi"]) for rank in report["ranks"]] == [(True, 0)] * 2


def test_top_and_show_point_to_each_other_and_cut_no_write_short():
    with steps(OPENMPI, 2, "write", 0b10, 0, 0) as job:
        headline = top(job.settle(), "--duration=1.2").split("\n")[0]
        shown = jobs.run(*MPIQUEUES, "show", job.launcher.pid, "--interval=0.1").stdout
        assert jobs.state(job.pids[1]) == "S"
    assert "which is mostly in write_for_ever" in headline
    assert headline.startswith(
        "nothing has been seen to move for 1 s: rank 0 spends 100% of its time waiting for rank 1"
    )
    assert "`mpiqueues show`" in headline
    assert f"mpiqueues top {job.launcher.pid}\n" in shown


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["core.7"], 2, "not a pid"),
        (["--duration=0"], 2, "try 10"),
        (["--rate=nan"], 2, "try 50"),
        (["--html=/nonexistent/top.html"], 1, "writable folder"),
    ],
)
def test_bad_input_gets_one_message(arguments, status, message):
    result = jobs.run(*MPIQUEUES, "top", *arguments)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr.splitlines()[-1] and "Traceback" not in result.stderr
