"""Hangs inside a library are told in the user's own calls. The stacks are as petsc4py and h5py have them."""

from mpiqueues import codec
from mpiqueues.diagnosis import diagnose
from mpiqueues.model import Change, Frame, Process, Thread, stacks

import jobs

PYTHON, PETSC = "/usr/bin/python3.11", "/usr/lib/libpetsc.so"
LOOP = Frame("_PyEval_EvalFrameDefault", module=PYTHON, role="program")
START = (Frame("Py_RunMain", module=PYTHON, role="program"),)


def in_petsc(*functions):
    return tuple(Frame(function, module=PETSC, role="program") for function in functions)


def process(rank, function, native, python=()):
    frames = (Frame(function, module="/usr/lib/libmpi.so", role="mpi"), *native, *START)
    call = stacks.call_of(frames)
    if python:
        call = codec.replace(call, file=python[0].file, line=python[0].line, caller=python[0].function)
    threads = (Thread(1, frames, call, python=python),)
    return Process(rank, rank + 1, "node", call=call, world_size=4, threads=threads, change=Change(1, False, True))


def test_the_odd_rank_is_found_by_the_users_line_and_not_by_the_mpi_call():
    script = (Frame("build", "/home/u/a.py", 12),)
    diagnosis = diagnose(
        [
            process(0, "MPI_Allreduce", (*in_petsc("MatAssemblyEnd"), LOOP), script),
            process(1, "MPI_Allgather", (*in_petsc("PetscLayoutSetUp", "MatAssemblyEnd"), LOOP), script),
            process(2, "MPI_Allreduce", (*in_petsc("MatAssemblyEnd"), LOOP), script),
            process(3, "MPI_Allreduce", in_petsc("PetscGarbageCleanup", "PetscFinalize")),
        ]
    )
    assert diagnosis.culprits == (3,)
    cause = "rank 3 has left the script and gone on to PetscFinalize, while ranks 0-2 are in MatAssemblyEnd"
    assert cause in diagnosis.summary
    assert diagnosis.waits[0].what.startswith("MPI_Allreduce in PetscFinalize ")


def test_a_callback_stands_between_the_native_frames():
    glue = Frame("PyObject_Call", module=PYTHON)
    native = (*in_petsc("VecNorm"), glue, LOOP, glue, *in_petsc("SNESSolve"), glue, LOOP, *START)
    python = (Frame("norm", "a.py", 3, inline=True), Frame("residual", "a.py", 6), Frame("<module>", "a.py", 9))
    merged = [frame.function for frame in stacks.interleaved(native, python)]
    assert merged == ["VecNorm", "norm", "residual", "SNESSolve", "<module>"]
    # Without word of which frames entered the interpreter, nothing is put at a guessed place.
    unmarked = [codec.replace(frame, inline=False) for frame in python]
    assert [f.function for f in stacks.interleaved(native, unmarked)] == ["VecNorm", "norm", "residual", "<module>"]


def test_a_librarys_own_messages_are_not_taken_for_misses():
    """Recorded from a driver of LAMMPS, whose rank 2 skips the command at line 20."""
    diagnosis = diagnose(codec.load(str(jobs.ROOT / "tests" / "recordings" / "skipped-command.json.gz")).processes)
    assert (diagnosis.verdict, diagnosis.culprits) == ("deadlock", (2,))
    assert not any(wait.but for wait in diagnosis.waits)
    assert diagnosis.waits[1].what == "lammps_command at driver.cc:20 waits for rank 2, in MPI_Send or MPI_Wait"
