"""What tests/aarch64/run runs in its emulated machine. Everything is slow there, so a job serves many assertions."""

import json
import os
import platform
import resource
import signal
import time
from pathlib import Path

import pytest
from record import step_back

from mpiqueues import codec
from mpiqueues.base import procfs
from mpiqueues.base.architectures import AARCH64
from mpiqueues.collect import discover
from mpiqueues.collect.collector import Collector
from mpiqueues.model import stacks
from mpiqueues.readers.options import Options
from mpiqueues.targets import cores
from mpiqueues.targets.core import CoreTarget
from mpiqueues.targets.direct import DirectTarget
from mpiqueues.targets.target import Rank

import jobs
import mpich_job
from argument_cases import STACKS_ONLY, as_closed, cases, trusted
from jobs import MPICH, MPIQUEUES, OPENMPI, UCX

WRONG_TAG = "* ready; 0 ssend 0 1 1 16; 1 recv 0 0 2 16"
WAYS = {
    "openmpi": (OPENMPI, False),
    "ucx": (UCX, False),
    "mpich": (MPICH, False),
    "tracker": (OPENMPI, True),
    "tracker-mpich": (MPICH, True),
}
ALWAYS_KNOWN = ("constants", "kept", "globals", "heap", "probe", "null", "waitany", "bcast")
TAG = 0x5A << 56  # The processor ignores a pointer's top byte.
FRAMES = "aarch64_frames.c"
# Of each thread of that program: its own functions, innermost first.
STACKS = [
    ["bare_leaf", "start"],
    ["handler", "interrupted", "start"],
    ["leaf", "bare_caller", "start"],
    ["leaf", "start"],
    ["read_clock", "start"],
    ["receive", "main"],
]


@pytest.fixture(autouse=True)
def nice_ranks(monkeypatch):
    monkeypatch.setattr(jobs, "step_back", step_back)


def show(*arguments):
    result = jobs.run(*MPIQUEUES, "show", *arguments, "--json", timeout=600)
    assert result.stdout and "Traceback" not in result.stderr, result.stderr
    snapshot = codec.loads(result.stdout, "show")
    assert result.returncode == {"deadlock": 3, "unknown": 4}.get(snapshot.diagnosis.verdict, 0)
    assert not [note for process in snapshot.processes for note in process.notes if "through gdb" in note]
    return snapshot


def target_of(pid):
    return DirectTarget(Rank(pid, procfs.stat(pid).started, None, None))


def collector_of(job):
    return Collector(discover.under(discover.Table(), job.launcher.pid)[0], Options())


def assert_wrong_tag(snapshot):
    sender, receiver = snapshot.processes
    assert (sender.call.function, receiver.call.function) == ("MPI_Ssend", "MPI_Recv")
    assert sender.call.line == jobs.line_of("script.c", "MPI_Ssend(")
    assert jobs.rows(jobs.communicator(sender).sends, "peer", "tag", "bytes") == [(1, 1, 16)]
    assert jobs.rows(jobs.communicator(receiver).receives, "peer", "tag", "bytes") == [(0, 2, 16)]
    assert snapshot.diagnosis.findings[0].kind == "tag-mismatch"


def kernel_core(pid, folder):
    """Ends the process."""
    Path("/proc/sys/kernel/core_pattern").write_text(f"{folder}/core.%p")
    resource.prlimit(pid, resource.RLIMIT_CORE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    os.kill(pid, signal.SIGQUIT)
    os.kill(pid, signal.SIGCONT)
    jobs.eventually(lambda: not jobs.state(pid), 300)
    return f"{folder}/core.{pid}"


def test_the_machine_is_the_one_that_was_asked_for():
    assert (platform.machine(), f"{resource.getpagesize() // 1024}k") == ("aarch64", os.environ["KERNEL"])
    assert " paca " in Path("/proc/cpuinfo").read_text()  # Return addresses are signed.


@pytest.mark.parametrize("way", WAYS)
def test_a_wrong_tag_is_proved(way):
    mpi, track = WAYS[way]
    with jobs.scripted(mpi, 2, WRONG_TAG, track=track) as job:
        snapshot = show(job.settle().launcher.pid)
        assert all(jobs.state(pid) in ("R", "S") for pid in job.pids.values())
    assert_wrong_tag(snapshot)
    assert {process.tracked for process in snapshot.processes} == {track}
    assert track or {process.source for process in snapshot.processes} == {way}
    assert (snapshot.diagnosis.verdict, snapshot.diagnosis.stuck) == ("deadlock", (0, 1)), snapshot.diagnosis


@pytest.mark.parametrize("way", ["openmpi", "mpich", "tracker"])
def test_a_correct_job_is_running(way):
    mpi, track = WAYS[way]
    with jobs.running(mpi, 2, [jobs.build(mpi, "healthy.c"), "token", "0"], track=track) as job:
        assert show(job.launcher.pid).diagnosis.verdict == "running"
        os.kill(job.pids[0], signal.SIGWINCH)
        assert job.launcher.wait(300) == 0


def test_a_job_that_waits_for_a_busy_rank_is_no_deadlock():
    with jobs.scripted(OPENMPI, 3, "* ready; 2 compute; * barrier 0") as job:
        snapshot = show(job.settle().launcher.pid)
        profile = json.loads(jobs.run(*MPIQUEUES, "top", job.launcher.pid, "--duration=2", "--json").stdout)
    assert [rank["in_mpi"] for rank in profile["ranks"]] == [1, 1, 0]
    assert (snapshot.diagnosis.verdict, snapshot.diagnosis.culprits) == ("waiting", (2,))
    assert snapshot.processes[2].threads[0].sleep.name == "sleep"


def test_all_of_mpichs_queues():
    with jobs.scripted(MPICH, mpich_job.SIZE, mpich_job.SCRIPT) as job, collector_of(job.settle()) as collector:
        mpich_job.assert_truth(collector.once())


def test_a_hardware_counter_sees_a_call_return():
    from mpiqueues import _counter

    with jobs.scripted(OPENMPI, 2, "* ready; 1 stop; 1 send 0 0 1 4; 0 recv 0 1 1 4; * compute") as job:
        pid = job.settle().pids[0]
        counter = _counter.arm(pid, jobs.look_directly(pid).call.return_address)
        job.settle()
        assert not any(os.read(counter, 8))
        os.kill(job.pids[1], signal.SIGCONT)
        jobs.eventually(lambda: jobs.state(pid) == "S")
        assert any(os.read(counter, 8))
        os.close(counter)


@pytest.mark.parametrize(
    ("mpi", "flags"), [(MPICH, "-O0"), (OPENMPI, "-O2 -fno-pie -no-pie --param=case-values-threshold=2")], ids=str
)
def test_arguments(mpi, flags):
    """Whatever is given as certain is what the program passed. The last flag gives a small `switch` a table."""
    for case in cases(mpi, "arguments.c", *flags.split()):
        look = jobs.direct_reader(case.pid, STACKS_ONLY)
        with as_closed():
            from_caller = trusted(look().call)
        from_both = trusted(look().call)
        for found in (from_caller, from_both):
            assert found == {field: case.truth.get(field) for field in found}, case.name
        if case.name == "table" and flags != "-O0":
            assert not from_caller
        elif case.name in ALWAYS_KNOWN or (flags == "-O0" and case.name not in ("threaded", "overwritten")):
            assert from_caller == case.truth, case.name
        assert "communicator" in from_both or "requests" in from_both, case.name


def test_a_wait_for_any_and_a_probe_are_proved():
    script = "0 irecv 0 1 1 4; 0 irecv 0 1 2 4; * ready; 0 waitany; 1 probe 0 0 3"
    with jobs.scripted(OPENMPI, 2, script) as job:
        diagnosis = show(job.settle().launcher.pid).diagnosis
    assert (diagnosis.verdict, diagnosis.stuck) == ("deadlock", (0, 1))


def test_dumps(tmp_path):
    command = [*MPIQUEUES, "track", "--dump", str(tmp_path), *jobs.script_command(OPENMPI, WRONG_TAG)]
    with jobs.running(OPENMPI, 2, command) as job:
        for number in (1, 2):
            job.settle()
            for pid in job.pids.values():
                os.kill(pid, signal.SIGUSR2)
                jobs.eventually((tmp_path / f"node.{pid}.{number}.mqdump").exists)
    assert_wrong_tag(show(tmp_path))


def test_the_tracker_finds_the_site_behind_a_binding():
    with jobs.running(OPENMPI, 1, [jobs.build(OPENMPI, "aarch64_binding.c")], track=True) as job:
        process = jobs.look_directly(job.settle().pids[0])
    (receive,) = jobs.communicator(process).receives
    assert receive.site.line == jobs.line_of("aarch64_binding.c", "/* stays */")


def own_stacks(threads):
    names = {name for stack in STACKS for name in stack}
    own = ([frame.function for frame in thread.frames if frame.function in names] for thread in threads)
    return sorted(filter(None, own))


def assert_frames(target, threads):
    assert own_stacks(threads) == STACKS
    main = threads[0]
    assert stacks.call_of(main.frames).function == "MPI_Recv"
    assert main.registers[stacks.mpi_depth(main.frames)][AARCH64.registers.index("x27")] == 0x1234ABCD
    innermost = target.scopes(main.id)[0]
    assert ("kept", str(0x1234ABCD)) in [(variable.name, variable.value) for variable in innermost.variables]
    stack_pointer = main.registers[0][-1]
    assert target.read(stack_pointer | TAG, 8) == target.read(stack_pointer, 8) is not None


def test_stacks_live_and_in_a_core(tmp_path):
    with jobs.running(OPENMPI, 2, [jobs.build(OPENMPI, FRAMES, "-O2")]) as job:
        pid = job.settle().pids[0]
        assert jobs.look_directly(job.pids[1]).call.function == "MPI_Finalize"
        target = target_of(pid)
        jobs.eventually(lambda: ["handler", "interrupted", "start"] in own_stacks(jobs.sampled_threads(target)))
        target.take_stacks()
        assert_frames(target, target.threads())
        (clock,) = [thread.id for thread in target.threads() if own_stacks([thread]) == [["read_clock", "start"]]]
        modules = set()
        for _ in range(300):
            thread = target.named(target.sample(clock))
            assert own_stacks([thread]) == [["read_clock", "start"]], thread.frames
            modules.add(os.path.basename(thread.frames[0].module))
            time.sleep(0.01)
        assert modules == {"aarch64_frames", "libc.so.6", "[vdso]"}
        path = kernel_core(pid, tmp_path)
    core = cores.load(path)
    target = CoreTarget(core, core.program)
    assert_frames(target, target.threads())
    (process,) = show(path).processes
    assert jobs.rows(jobs.communicator(process).receives, "peer", "tag") == [(1, 7)]


def test_gdb_and_its_cores(tmp_path):
    with jobs.scripted(OPENMPI, 2, WRONG_TAG) as job:
        for pid in job.settle().pids.values():
            os.kill(pid, signal.SIGSTOP)
        in_gdb = [jobs.look(pid, "", f"gcore {tmp_path}/core.{pid}") for _, pid in sorted(job.pids.items())]
    snapshot = show(tmp_path)
    assert_wrong_tag(snapshot)
    for ours, gdbs in zip(snapshot.processes, in_gdb):
        assert (ours.call.return_address, ours.communicators) == (gdbs.call.return_address, gdbs.communicators)
