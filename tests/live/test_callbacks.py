"""A rank may still communicate from code of its own that the MPI runs within a call."""

import os
import signal

import pytest
from test_show import report
from test_track_state import take_dump

from mpiqueues.model import Activity, Call, Frame, Process, Thread, stacks
from mpiqueues.readers import tracker

import jobs
from jobs import MPICH, OPENMPI

CASES = [(OPENMPI, "self"), (OPENMPI, "free"), (MPICH, "self"), (MPICH, "world"), (MPICH, "free"), (MPICH, "request")]


@pytest.mark.parametrize(("mpi", "name"), CASES, ids=str)
def test_a_job_that_goes_on_to_finish_is_no_deadlock(mpi, name, tmp_path):
    program = jobs.build(mpi, "callbacks.c", *["-DEXTENDED"] * (name == "request"))
    with jobs.running(mpi, 2, ["--dump", str(tmp_path), program, name], track=True) as job:
        jobs.eventually(lambda: jobs.look_directly(job.pids[1]).activities)
        for pid in job.pids.values():
            take_dump(pid, tmp_path, 1)
        live = report(job.launcher.pid).diagnosis  # It also lets enough time pass for a proof.
        for pid in job.pids.values():
            take_dump(pid, tmp_path, 2)
        without_stacks = report(tmp_path).diagnosis
        os.kill(job.pids[0], signal.SIGUSR1)
        assert job.launcher.wait(60) == 0
    for diagnosis in (live, without_stacks):
        assert diagnosis.verdict == "waiting", diagnosis
        assert "peer-finalized" not in [finding.kind for finding in diagnosis.findings]


@pytest.mark.parametrize(("module", "call"), [("libpetsc.so.3", None), ("libibverbs.so.1", "MPI_Comm_free")])
def test_a_library_that_uses_mpi_is_not_part_of_the_call(module, call):
    frames = [
        Frame("work", module=f"/usr/lib/{module}"),
        Frame("PMPI_Comm_free", module="/usr/lib/libmpi.so.40"),
        Frame("main", module="/home/a/app"),
    ]
    assert getattr(stacks.call_of(frames), "function", None) == call


def test_a_call_from_a_callback_keeps_its_name_on_the_stack():
    mpi, app = "/usr/lib/libmpi.so.12", "/home/a/app"
    frames = (Frame("PMPI_Wtime", module=mpi), Frame("poll", module=app), Frame("PMPI_Waitall", module=mpi))
    thread = Thread(1, frames, call=Call("MPI_Wtime"))
    process = Process(call=thread.call, threads=(thread,), activities=(Activity("MPI_Waitall", 1),))
    process = tracker.correct_calls(process)
    assert (process.call.function, process.threads[0].call.function) == ("MPI_Waitall", "MPI_Wtime")
