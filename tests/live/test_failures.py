"""`mpiqueues watch` on jobs whose ranks fail, are killed, or stand still outside MPI."""

import contextlib
import json
import os
import re
import signal
import stat
import time
from pathlib import Path

import crashes
import pytest

from mpiqueues.targets import cores

import jobs
from jobs import MPICH, MPIQUEUES, OPENMPI

WATCH = [*MPIQUEUES, "watch"]
HOST = os.uname().nodename


def at(text, source="fails.c"):
    return f"{source}:{jobs.line_of(source, text)}"


NULL_WRITE = f"got SIGSEGV in crash at {at('the null write')}, writing to address 0"


def command(folder, mpi, program, *options, size=2):
    program = [jobs.build(mpi, "fails.c"), program] if isinstance(program, str) else program
    watch = [*WATCH, "--output", folder / "report.json", *options, "--"]
    return list(map(str, ["env", "-C", folder, *watch, *mpi.launcher(size), *program]))


def finished(folder, mpi, program, *options, size=2):
    return jobs.run(*command(folder, mpi, program, *options, size=size), env=mpi.env)


def started(folder, mpi, program, *options, size=2):
    return jobs.started(command(folder, mpi, program, *options, size=size), size, mpi.env)


def diagnosis_in(folder):
    return json.loads((folder / "report.json").read_text())["diagnosis"]


@pytest.mark.parametrize(
    ("mpi", "way", "status", "deed"),
    [
        (OPENMPI, "thread-overflow", -11, r"got SIGSEGV in recurse at fails.c:\d+, when its stack overflowed"),
        (MPICH, "handler", 42, NULL_WRITE),
        (MPICH, "raise", -11, NULL_WRITE),
    ],
    ids=str,
)
def test_a_fatal_signal_is_explained_and_its_handler_still_runs(tmp_path, mpi, way, status, deed):
    result = finished(tmp_path, mpi, way, "--track")
    assert result.returncode in crashes.statuses(mpi, status)
    assert result.stdout.count("handler ran") == (way != "thread-overflow")
    diagnosis = diagnosis_in(tmp_path)
    assert re.fullmatch(rf"Failed: rank 1 on {HOST} {deed}\.", diagnosis["summary"])
    assert (diagnosis["verdict"], diagnosis["culprits"], diagnosis["blame"]["side"]) == ("failed", [1], "program")


@pytest.mark.parametrize("seed", range(3))
def test_crashes_at_random_moments(seed):
    assert crashes.faults(seed) == []


@pytest.mark.parametrize(
    ("source", "deed", "message"),
    [
        ("fails.cc", f"did not catch mesh::Tangled, thrown in main at {at('throw mesh', 'fails.cc')}", "inside out"),
        ("fails.f90", f"had a Fortran runtime error in main at {at('absent', 'fails.f90')}", "Cannot open file"),
        ("fails.py", f"did not catch KeyError, raised in weight at {at('[name]', 'fails.py')}", "KeyError: 'tin'"),
    ],
)
def test_a_languages_error_has_its_message_and_origin(tmp_path, source, deed, message):
    python = ["/usr/bin/python3", "-m", "mpi4py", jobs.PROGRAMS / source]
    finished(tmp_path, OPENMPI, python if source.endswith(".py") else [jobs.build(OPENMPI, source)], "--track")
    diagnosis = diagnosis_in(tmp_path)
    assert diagnosis["summary"] == f"Failed: rank 1 on {HOST} {deed}."
    assert message in diagnosis["clues"][0]


@pytest.mark.parametrize(("mpi", "status"), [(OPENMPI, 15), (MPICH, 14)], ids=str)  # MPI_ERR_TRUNCATE
def test_a_message_that_is_too_long_has_both_ends_named(tmp_path, mpi, status):
    assert finished(tmp_path, mpi, "truncate", "--track").returncode in crashes.statuses(mpi, status)
    sent = f"rank 0 sent 96 bytes with tag 3 at {at('the long send')}"
    assert f"{sent}, and the receive has room for 80 bytes (10 x MPI_DOUBLE)" in diagnosis_in(tmp_path)["clues"]


def test_ranks_that_fail_alike_are_folded_and_leave_one_core(tmp_path):
    finished(tmp_path, OPENMPI, "alike", "--track", "--cores=cores", size=4)
    diagnosis = diagnosis_in(tmp_path)
    assert sorted(finding["ranks"] for finding in diagnosis["findings"]) == [[1, 2], [3]]
    assert diagnosis["waits"][0]["what"].startswith(f"MPI_Barrier at {at('the last barrier')}")
    saved = sorted((tmp_path / "cores").iterdir())
    assert [path.name for path in saved] in (["core.1", "core.3"], ["core.2", "core.3"])
    assert {stat.S_IMODE(path.stat().st_mode) for path in (*saved, *tmp_path.glob("report.*"))} == {0o600}
    shown = jobs.run(*MPIQUEUES, "show", tmp_path / "report.json")
    assert (shown.returncode, shown.stdout.splitlines()[0]) == (7, diagnosis["summary"])
    assert shown.stdout.splitlines()[-1].startswith("The evidence points at the program")
    in_core = json.loads(jobs.run(*MPIQUEUES, "show", "--json", saved[0]).stdout)["processes"][0]
    assert (in_core["call"], in_core["abnormal"]["name"]) == (None, "SIGSEGV")


def test_the_kernels_own_core_shows_the_fault(tmp_path):
    program = jobs.build(MPICH, "fails.c")
    script = f"ulimit -c unlimited; UCX_HANDLE_ERRORS=none exec {program} null"
    finished(tmp_path, MPICH, ["sh", "-c", script], "--track", f"--mpicc={MPICH.tool('mpicc')}")
    assert diagnosis_in(tmp_path)["culprits"] == [1]
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() == "core":  # Otherwise it has gone elsewhere.
        (core,) = filter(cores.is_core, map(str, tmp_path.iterdir()))
        shown = jobs.run(*jobs.BATCH, program, core, "-ex", "frame", "-ex", "p $_siginfo.si_code").stdout
        assert re.search(rf"#0 .* crash .*{at('the null write')}\n", shown) and "$1 = 1" in shown  # SEGV_MAPERR


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_a_program_that_handles_its_faults_notices_nothing(tmp_path, mpi):
    result = finished(tmp_path, mpi, "survive", "--track")
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, "", [])


def test_errors_return_where_the_mpi_alone_would_return_them(tmp_path):
    result = finished(tmp_path, MPICH, [jobs.build(MPICH, "same_end.c"), "errors"], "--track", size=1)
    assert (result.returncode, result.stdout) == (0, "finished with errors\n")


@pytest.mark.parametrize("way", ["thread", "fork"])
def test_a_rank_that_is_held_dies_whatever_its_other_threads_and_children_do(tmp_path, way):
    program = [jobs.build(MPICH, "same_end.c"), way]
    result = finished(tmp_path, MPICH, program, "--track", "--node-timeout=3600", size=1)  # So no hold runs out.
    assert result.returncode in crashes.statuses(MPICH, -11) and "finished" not in result.stdout
    assert diagnosis_in(tmp_path)["verdict"] == "failed"


def test_an_abort_is_explained_though_its_handler_returns(tmp_path):
    result = finished(tmp_path, MPICH, [jobs.build(MPICH, "same_end.c"), "abort"], "--track", size=1)
    assert result.returncode in crashes.statuses(MPICH, -6) and "raised" in result.stdout
    assert at("abort();", "same_end.c") in diagnosis_in(tmp_path)["summary"]


def test_nothing_is_held_once_watch_is_gone(tmp_path):
    with started(tmp_path, MPICH, "later", "--track") as job:
        job.launcher.kill()
        job.launcher.wait()
        (tmp_path / "go").touch()
        jobs.eventually(lambda: not any(map(jobs.state, job.pids.values())), seconds=15)  # A hold is 20 s or more.


def looked_at(job):
    job.launcher.send_signal(signal.SIGUSR1)
    jobs.eventually(lambda: "mpiqueues: saved" in job.output)


def test_a_rank_that_is_killed_is_named_with_nothing_preloaded(tmp_path):
    number = signal.SIGKILL
    with started(tmp_path, MPICH, "wait") as job:
        looked_at(job)
        os.kill(job.pids[1], number)
        assert job.launcher.wait(60) in crashes.statuses(MPICH, -number)
    diagnosis = diagnosis_in(tmp_path)
    assert diagnosis["summary"] == f"Failed: rank 1 on {HOST} was killed by {number.name}."
    assert (diagnosis["culprits"], diagnosis["blame"]["side"]) == ([1], "unknown")
    assert "it was outside MPI, in await_file at fails.c" in diagnosis["clues"][0]
    assert "scheduler" in diagnosis["clues"][1]


def test_a_fault_that_another_process_sends_is_not_the_programs(tmp_path):
    with started(tmp_path, MPICH, "wait", "--track") as job:
        os.kill(job.pids[1], signal.SIGSEGV)
        job.launcher.wait(60)
    diagnosis = diagnosis_in(tmp_path)
    assert f"sent by process {os.getpid()} (" in diagnosis["summary"] and diagnosis["blame"]["side"] == "unknown"


@pytest.mark.parametrize("to_all", [False, True])
def test_sigterm_leaves_a_report_of_what_the_job_was_doing(tmp_path, to_all):
    with started(tmp_path, MPICH, "wait") as job:
        looked_at(job)
        for pid in job.pids.values() if to_all else ():  # As a scheduler does.
            os.kill(pid, signal.SIGTERM)
        with contextlib.suppress(ProcessLookupError):
            (os.killpg if to_all else os.kill)(job.launcher.pid, signal.SIGTERM)
        job.launcher.wait(60)
        jobs.eventually(lambda: not any(map(jobs.state, job.pids.values())))
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["occasion"]["subject"], report["diagnosis"]["verdict"]) == ("SIGTERM", "waiting")
    assert report["diagnosis"]["summary"].startswith("Waiting: rank 0 waits for rank 1, which is outside MPI")


def test_ranks_that_are_all_blocked_on_a_file_are_stalled(tmp_path):
    assert finished(tmp_path, MPICH, "fifo", "--stall-timeout=1").returncode == 5
    summary = diagnosis_in(tmp_path)["summary"]
    assert summary.startswith(f"Waiting: ranks 0-1 are outside MPI, in main at {at('the open')}, blocked in open")
    assert re.search(rf" on {tmp_path}/table \(\w+ on /\S*\)\.$", summary)


def test_a_rank_that_sleeps_between_writes_is_not_stalled(tmp_path):
    program = ["/usr/bin/python3", "-c", "from mpi4py import MPI; import select; print(1); select.poll().poll(3000)"]
    assert finished(tmp_path, OPENMPI, program, "--stall-timeout=1", size=1).returncode == 0


def test_the_heartbeat_alone_decides_for_a_job_that_communicates(tmp_path):
    """The report of the stall goes into the same folder, and is no sign of life."""
    with started(tmp_path, MPICH, "loop", "--heartbeat=.", "--timeout=1.5", "--stall-timeout=2.5") as job:
        (tmp_path / "deep").mkdir()
        for step in range(15):
            (tmp_path / "deep" / "log").write_text(str(step))
            time.sleep(0.2)
        assert job.launcher.poll() is None
        assert job.launcher.wait(60) == 5
    assert job.output.count("the job goes on") <= 1
    assert json.loads((tmp_path / "report.json").read_text())["occasion"]["kind"] == "heartbeat"


def shown(mpi, program, size=2):
    with jobs.started([*mpi.launcher(size), *program], size, mpi.env) as job:
        job.settle()
        return json.loads(jobs.run(*MPIQUEUES, "show", "--json", job.launcher.pid).stdout)["diagnosis"]


def test_threads_that_hold_each_others_locks():
    diagnosis = shown(MPICH, [jobs.build(MPICH, "fails.c"), "locks"])
    assert "threads of rank 1 hold each other's locks" in diagnosis["summary"]
    place = f"in lock_both at {at('the second lock')}"
    pairs = [
        re.fullmatch(rf"thread (\d+) {place} waits for a mutex that thread (\d+) holds", c)
        for c in diagnosis["clues"][:2]
    ]
    assert pairs[0].groups() == pairs[1].groups()[::-1] and diagnosis["blame"]["side"] == "program"


def test_a_rank_that_has_not_reached_mpi_init():
    diagnosis = shown(MPICH, [jobs.build(MPICH, "fails.c"), "late"])
    assert diagnosis["summary"] == f"Waiting: rank 1 on {HOST} has not reached MPI_Init."


def test_a_launcher_that_does_not_match_the_mpi():
    diagnosis = shown(OPENMPI, [jobs.build(MPICH, "fails.c"), "alone"])
    assert (diagnosis["findings"][0]["kind"], diagnosis["findings"][0]["ranks"]) == ("launcher-mismatch", [0, 1])


def test_a_crash_under_the_wrong_launcher_is_put_down_to_that(tmp_path):
    finished(tmp_path, OPENMPI, [jobs.build(MPICH, "fails.c"), "truncate"], "--track")
    diagnosis = diagnosis_in(tmp_path)
    assert (diagnosis["verdict"], diagnosis["findings"][0]["kind"]) == ("failed", "launcher-mismatch")
    assert diagnosis["blame"]["side"] == "system"


def test_a_wait_for_an_opencl_device():
    diagnosis = shown(MPICH, [jobs.build(MPICH, "device_wait.c", "-lOpenCL")])
    caller = f"called from main at {at('clFinish', 'device_wait.c')}"
    assert diagnosis["summary"] == f"Waiting: ranks 0-1 are waiting for the GPU (OpenCL) in clFinish, {caller}."


def test_waits_in_stand_ins_for_other_gpu_libraries():
    library = jobs.build(MPICH, "device_stand_in.c", "-shared", "-fPIC", "-O2", "-g0", "-s", "-DLIBRARY")
    diagnosis = shown(MPICH, [jobs.build(MPICH, "device_stand_in.c", library)], size=4)
    waits = {
        "cudaStreamSynchronize": "for the GPU (CUDA)",
        "hipDeviceSynchronize": "for the GPU (HIP)",
        "zeEventHostSynchronize": "for the GPU (Level Zero)",
        "ncclGroupEnd": "in NCCL",
    }
    for rank, (function, words) in enumerate(waits.items()):
        caller = f"called from main at {at(f' {function}();', 'device_stand_in.c')}"
        assert diagnosis["clues"][rank] == f"rank {rank} is waiting {words} in {function}, {caller}"
