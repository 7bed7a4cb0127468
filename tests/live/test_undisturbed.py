"""A look ends no system call early, and still gives whole stacks."""

import subprocess
import time

import pytest

from mpiqueues import codec
from mpiqueues.model import stacks

import disturbance
import jobs
from jobs import MPICH, MPIQUEUES, OPENMPI

RING = "* ready; 0 recv 0 1 7 4; 1 recv 0 0 7 4"
SLEEPER = jobs.PROGRAMS / "sleeper.c"


def without_perf():
    return jobs.build(OPENMPI, "without_perf.c", "-Wl,--as-needed")


def test_show_top_and_watch_end_no_call_early():
    with disturbance.fragile_job(*MPIQUEUES, "watch", "--timeout=0", "--") as fragile:
        disturbance.top(fragile.job, 50)
        disturbance.show(fragile.job, 6)
    assert fragile.early == 0 and fragile.made > 100


def test_a_stop_does_end_those_calls_early():
    with disturbance.fragile_job() as fragile:
        jobs.run(*jobs.BATCH, "-p", fragile.job.pids[0], check=True)
        jobs.run(*jobs.BATCH, "-p", fragile.job.pids[1], check=True)
    assert fragile.early > 0


def test_without_perf_watch_pauses_no_job_that_gets_on():
    with disturbance.fragile_job(without_perf(), *MPIQUEUES, "watch", "--timeout=0", "--") as fragile:
        time.sleep(4)
    assert fragile.early == 0


def test_without_perf_a_deadlock_is_still_proved_and_ended(tmp_path):
    command = [*OPENMPI.launcher(2), *jobs.script_command(OPENMPI, RING)]
    watch = [without_perf(), *MPIQUEUES, "watch", "--timeout=1", "--output", tmp_path / "report.json", "--"]
    assert jobs.run(*watch, *command, env=OPENMPI.env, **jobs.OWN_SHARE).returncode == 3
    assert all(process.pause for process in codec.load(str(tmp_path / "report.json")).processes)


@pytest.mark.parametrize("flags", [("-O0",), ("-O2",), ("-O2", "-fno-omit-frame-pointer")], ids=" ".join)
def test_a_sleeping_threads_stack_is_whole_without_its_registers(flags):
    """One of its frames has an array of a variable size, in which an earlier call has left its return address."""
    with subprocess.Popen([jobs.build(OPENMPI, SLEEPER, *flags, "-Wl,--as-needed")], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            jobs.eventually(lambda: jobs.state(child.pid) == "S")
            turns = jobs.proc(child.pid, "schedstat")
            (thread,) = jobs.look_directly(child.pid).threads
            assert jobs.proc(child.pid, "schedstat") == turns
        finally:
            child.kill()
    own = [frame.function for frame in thread.frames if not stacks.is_system(frame)]
    assert own == ["rest", "with_array", "through_pointer", "main", "_start"]


def test_a_rank_that_sleeps_in_a_sanitizers_wrapper_is_seen_to_be_in_mpi():
    """That wrapper has a frame pointer, is reached by a jump, and has other instructions within its prologue."""
    script = jobs.script_command(MPICH, "* ready; 0 recv 0 1 5 8")[1]
    command = [jobs.build(MPICH, "script.c", "-fsanitize=address"), script]
    with jobs.running(MPICH, 2, command) as job:
        jobs.eventually(lambda: jobs.state(job.settle().pids[1]) == "S")
        assert jobs.look_directly(job.pids[1]).call.function == "MPI_Finalize"


def test_a_job_whose_stacks_cannot_be_unwound_is_not_called_running():
    program = jobs.build(OPENMPI, "generated_code.c")
    with jobs.running(OPENMPI, 2, [program]) as job:
        result = jobs.run(*MPIQUEUES, "show", job.settle().launcher.pid, "--interval=0.1")
    assert result.returncode == 4 and "could not be unwound" in result.stdout


def test_a_child_is_named_without_its_arguments():
    with subprocess.Popen(["sh", "-c", "sh -c 'read line' hunter2; :"], stdin=subprocess.PIPE) as parent:
        (child,) = jobs.eventually(lambda: jobs.proc(parent.pid, f"task/{parent.pid}/children").split())
        jobs.eventually(lambda: "hunter2" in jobs.command_line(child) and jobs.state(parent.pid) == "S")
        (thread,) = jobs.look_directly(parent.pid).threads
    assert thread.sleep.subject == f"process {child} (sh)"
