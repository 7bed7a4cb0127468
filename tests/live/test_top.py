"""`mpiqueues top` on jobs whose division of time is known from their arguments."""

import json
import os
import pty
import resource
import select
import signal
import subprocess
import sys
import time

import pytest

from mpiqueues.base import procfs
from mpiqueues.collect import discover, server
from mpiqueues.collect.cluster.engine import Settings
from mpiqueues.collect.collectors import Collectors
from mpiqueues.collect.profile.probe import Probe
from mpiqueues.collect.profiling import Run
from mpiqueues.explain.profile.summary import summarise
from mpiqueues.readers.options import Options

import jobs
import tutorials
from jobs import MPICH, MPIQUEUES, OPENMPI

SOURCE = "top_steps.c"
ORDINARY = [] if os.geteuid() else ["setpriv", "--bounding-set=-perfmon,-sys_admin"]


def steps(mpi, size, *arguments, before=()):
    return jobs.running(mpi, size, [*before, jobs.build(mpi, SOURCE, "-fopenmp"), *map(str, arguments)])


def top(job, *arguments, before=()):
    result = jobs.run(*before, *MPIQUEUES, "top", job.launcher.pid, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def on_kernel(*flags):
    """What to put before a command, so that it finds the kernel that `flags` choose in other_kernel.c."""
    library = jobs.build(OPENMPI, "other_kernel.c", "-shared", "-fPIC", "-Wl,--as-needed", *flags)
    return ["env", f"LD_PRELOAD={os.environ.get('LD_PRELOAD', '')} {library}"]


def warning(report, kind):
    (found,) = [each for each in report["warnings"] if each["kind"] == kind]
    return found


def places(report, rank):
    return [(p["function"], p["line"]) for group in report["groups"] if rank in group["ranks"] for p in group["places"]]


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
        return json.loads(top(job, "--duration=2", "--rate=100", "--json"))

    def test_shares_are_within_five_points(self, report):
        assert [rank["world_rank"] for rank in report["ranks"]] == [0, 1, 2]
        assert [rank["in_mpi"] for rank in report["ranks"]] == pytest.approx([0.75, 0.75, 0], abs=0.05)
        assert min(rank["samples"] for rank in report["ranks"]) > 100

    def test_it_says_what_can_be_gained(self, report):
        figures = report["efficiency"]
        assert (figures["load_balance"], figures["communication"]) == pytest.approx((0.5, 1), abs=0.05)
        assert report["gain"].startswith("balancing rank 2 would save up to ")

    def test_it_names_the_culprit_and_its_line(self, report):
        assert (report["schema"], report["state"], report["culprits"]) == (1, "imbalanced", [2])
        line = jobs.line_of(SOURCE, "the slow work")
        assert report["headline"].startswith("ranks 0-1 spend 7")
        assert report["headline"].endswith(f"for rank 2, which is mostly in compute_forces at {SOURCE}:{line}")

    def test_it_says_where_the_others_wait_and_for_whom(self, report):
        (place,) = [group["places"][0] for group in report["groups"] if group["ranks"] == [0, 1]]
        line = jobs.line_of(SOURCE, "/* all meet */")
        assert (place["call"], place["line"], place["waits_for"]) == ("MPI_Allreduce", line, [2])
        assert (place["function"], place["through"]) == ("main", "my_allreduce")

    def test_a_rank_that_blocks_its_reader_is_left_out_when_the_time_is_up(self, job, monkeypatch):
        def blocking_on_rank_1(probe, rate):
            time.sleep(600 if probe._pid == job.pids[1] else 0)
            start(probe, rate)

        start = Probe.start
        monkeypatch.setattr(Probe, "start", blocking_on_rank_1)
        (found,) = discover.under(discover.Table(), job.launcher.pid)
        with Collectors(found, None, Settings(seconds=1.5 / server.BUDGET), Options()) as collectors:
            run = Run(collectors, 0.3, None)
            while not run.is_over:
                run.advance(lambda: False)
        assert [bool(run.totals.ranks[rank].sites) for rank in range(3)] == [True, False, True]
        assert "rank 1: its node's 1.5 s ran out while it was being read" in summarise(run.totals).notes[0]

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


def test_growing_queues_and_memory_and_a_shared_core():
    core = min(os.sched_getaffinity(0))
    with steps(MPICH, 3, "leak", 0b001, 60, 10, before=["taskset", "-c", str(core)]) as job:
        report = json.loads(top(job, "--duration=3", "--json"))
    assert warning(report, "growing-unexpected")["ranks"] == [0]
    assert "from rank 1 with tag 77" in warning(report, "growing-unexpected")["message"]
    assert warning(report, "growing-requests")["ranks"] == [2]
    assert "from rank 0 with tag 88" in warning(report, "growing-requests")["message"]
    assert 1 in warning(report, "growing-memory")["ranks"] and report["ranks"][1]["memory"]["trend"] == "growing"
    assert f"ranks 0-2 share core {core} of" in warning(report, "shared-core")["message"]


def run_time(pid):
    return sum(procfs.run_time(pid, thread) for thread in procfs.threads(pid)) / 1e9


def samplers(pid):
    """The threads that the workers of `top` have besides their first."""
    workers = jobs.proc(pid, f"task/{pid}/children").split()
    return [thread for worker in workers for thread in procfs.threads(int(worker)) if thread != int(worker)]


def test_a_job_that_ends_gives_what_its_workers_were_doing(tmp_path):
    with steps(MPICH, 1, "hang", 0b1, 0, 0) as job:
        command = [*MPIQUEUES, "top", str(job.settle().launcher.pid), "--duration=1000", "--json"]
        process = subprocess.Popen([*command, f"--speedscope={tmp_path}/stacks"], stdout=subprocess.PIPE, text=True)
        jobs.eventually(lambda: len(samplers(process.pid)) >= 2)
        worker = int(jobs.proc(process.pid, f"task/{process.pid}/children").split()[0])
        limits = [resource.prlimit(pid, resource.RLIMIT_NPROC)[0] for pid in (worker, process.pid)]
        enough = run_time(job.pids[0]) + 0.3
        jobs.eventually(lambda: run_time(job.pids[0]) > enough)
    try:
        report = json.loads(process.communicate(timeout=60)[0])
    finally:
        process.kill()
    assert (process.returncode, report["state"]) == (0, "computing")
    assert [(rank["ended"], rank["in_mpi"]) for rank in report["ranks"]] == [(True, 0)]
    assert ("spin", jobs.line_of(SOURCE, "the worker's loop")) in places(report, 0)
    assert limits[0] < limits[1] or limits[1] == resource.RLIM_INFINITY  # Some threads are left to the job.
    frames = json.loads((tmp_path / "stacks").read_text())["shared"]["frames"]
    assert {"name": "spin_in_a_worker (OpenMP region)"} in frames


class TestOtherKernels:
    """One rank, whose second thread computes for ever."""

    @pytest.fixture(scope="class")
    @staticmethod
    def job():
        with steps(MPICH, 1, "hang", 0b1, 0, 0) as job:
            jobs.step_back(job.pids.values(), niceness=0)  # A thread is sampled only when it has a CPU.
            yield job.settle()

    def test_no_timer_turns_itself_off_where_that_would_freeze_the_machine(self, job):
        report = json.loads(top(job, "--duration=0.6", "--json", before=on_kernel("-DFREEZES")))
        assert "spin" in dict(places(report, 0)) and report["paused"] == 0
        assert report["ranks"][0]["samples"] > 2

    def test_a_lack_of_locked_memory_is_no_reason_to_sample_in_pauses(self, job):
        result = jobs.run(*on_kernel("-DNO_LOCKED_MEMORY"), *MPIQUEUES, "top", job.launcher.pid, "--duration=0.6")
        assert (result.returncode, result.stdout) == (1, "")
        assert "raise `ulimit -l`" in result.stderr

    def test_pauses_are_few_from_the_start(self, job):
        without_perf = jobs.build(OPENMPI, "without_perf.c", "-Wl,--as-needed")
        report = json.loads(top(job, "--duration=0.6", "--json", before=[without_perf]))
        assert report["ranks"][0]["samples"] <= 100 / 8 * report["seconds"] + 8
        assert "perf is forbidden" in report["notes"][0]

    def test_samplers_that_cannot_keep_to_their_threads_cpus_say_what_they_take_elsewhere(self, job):
        command = [sys.executable, jobs.PROGRAMS / "top_cost.py", job.pids[0]]
        result = jobs.run(*on_kernel("-DCPUSET"), *command)
        assert (result.stderr, result.stdout) == ("", "it takes time elsewhere\n")


def test_an_ordinary_user_gets_lines_of_python_in_any_thread_and_in_system_calls():
    mpi, source = jobs.Mpi("openmpi"), "top_thread.py"  # The MPI that Debian's mpi4py is built for.
    with jobs.running(mpi, 3, ["/usr/bin/python3", str(jobs.PROGRAMS / source)]) as job:
        jobs.step_back(job.pids.values(), niceness=0)  # A thread is sampled only when it has a CPU.
        report = json.loads(top(job.settle(), "--duration=0.7", "--json", before=ORDINARY))
    assert places(report, 0)[0] == ("step", jobs.line_of(source, "comm.Barrier()"))
    assert ("relax", jobs.line_of(source, "sum(")) in places(report, 1)
    sees_kernel = int(procfs.read("sys/kernel/perf_event_paranoid")) < 2
    assert ("step" if sees_kernel else "the kernel, near step", jobs.line_of(source, "urandom")) in places(report, 2)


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


def test_the_tutorial_prints_what_it_shows(tmp_path):
    tutorials.follow("slow-job.md", tmp_path)
