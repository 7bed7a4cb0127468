"""Which frames are the MPI's, what a function is called, and where the user's own place is."""

import pytest

from mpiqueues.base import demangle
from mpiqueues.model import Frame, Thread, stacks

LIBC = "/usr/lib/libc.so.6"
THREAD_START = (Frame("start_thread", module=LIBC), Frame("clone3", module=LIBC))
MAIN = Frame("main", "app.c", 9, "/home/a/app", role="program")
RECV = Frame("PMPI_Recv", module="/opt/cray/libanything.so.12", role="mpi")
PLUGIN = Frame("poll_queue", module="/opt/net/libplugin.so", role="other")
PROGRESS = Frame("progress_engine", module="/opt/x/libpmix.so.2", role="runtime")


def static(function, line=None, role="static"):
    return Frame(function, line=line, module="/home/a/app", role=role)


@pytest.mark.parametrize(
    ("frames", "depth"),
    [
        ((PLUGIN, RECV, MAIN), 2),
        ((PLUGIN, MAIN), 0),
        ((PLUGIN, MAIN, RECV, MAIN), 0),  # A callback in the program, and what it called.
        ((PLUGIN, RECV, MAIN, PLUGIN, MAIN), 0),  # A callback in a library that is also above the call.
        ((RECV, MAIN, RECV, MAIN), 1),
        ((static("poll"), static("PMPI_Recv", role="mpi"), static("main", 9)), 2),
        ((static("reduce", 4), static("PMPI_Reduce", role="mpi"), static("main", 9)), 0),
        ((static("unsure"), static("PMPI_Reduce", role="mpi"), static("main")), 0),
    ],
)
def test_what_the_mpi_called_is_the_mpis_but_for_callbacks(frames, depth):
    frames = stacks.with_called(frames)
    assert stacks.mpi_depth(frames) == depth
    assert all(map(stacks.is_mpi, frames[:depth])) and not stacks.is_mpi(frames[depth])


def test_a_role_counts_for_more_than_a_name():
    frame = Frame("solve", module="/home/a/libfabric.so", role="program")
    assert stacks.is_users(frame) and stacks.call_of([frame, MAIN]) is None


def test_a_call_with_no_name_is_still_a_call():
    call = stacks.call_of([PROGRESS, MAIN])
    assert (call.function, call.line) == (None, 9)


@pytest.mark.parametrize(
    ("frames", "is_own"),
    [
        ((PLUGIN, PROGRESS, *THREAD_START), True),
        ((PROGRESS,), False),
        ((PROGRESS, THREAD_START[0]), False),
        ((PROGRESS, PLUGIN, *THREAD_START), False),
        ((MAIN, PROGRESS, *THREAD_START), False),
        ((RECV, *THREAD_START), False),
        ((Frame(address=1), PROGRESS, *THREAD_START), False),
        (THREAD_START, False),
    ],
)
def test_a_thread_is_the_mpis_own_only_if_its_whole_stack_says_so(frames, is_own):
    assert stacks.is_mpis_own(Thread(1, stacks.with_called(frames))) == is_own


@pytest.mark.parametrize(
    ("symbol", "file", "name"),
    [
        ("__solver_MOD_relax", None, "solver::relax"),
        ("solver_mp_relax_", None, "solver::relax"),
        ("_QMsolverPrelax", None, "solver::relax"),
        ("MAIN__", None, "main"),
        ("MAIN__._omp_fn.0", None, "main (OpenMP region)"),
        ("__solver_MOD_relax._omp_fn.12", None, "solver::relax (OpenMP region)"),
        ("relax::__solver_MOD_relax._omp_fn.0", None, "solver::relax (OpenMP region)"),
        ("sweep.constprop.0.isra.0", "a.c", "sweep"),
        ("sweep_", "a.F90", "sweep"),
        ("sweep_", "a.c", "sweep_"),
    ],
)
def test_names_are_as_they_were_written(symbol, file, name):
    assert demangle.readable(symbol, file) == name


def test_the_users_place_has_a_name_and_is_not_the_standard_librarys():
    assert stacks.users_place([Frame(module="/home/a/app", role="program"), MAIN]) == MAIN
    script = Frame("run", "/home/a/job.py", 3)
    assert stacks.users_python_place([Frame("wait", "/usr/lib/python3.11/subprocess.py", 1), script]) == script


@pytest.mark.parametrize(
    ("function", "is_own"),
    [
        ("solve(int, std::vector<double, std::allocator<double> >&)", True),
        ("std::vector<int> gather<int>(int)", True),
        ("void boost::mpi::all_reduce<double>(boost::mpi::communicator const&, double const&)", False),
    ],
)
def test_a_library_is_told_by_a_functions_own_namespace(function, is_own):
    assert stacks.is_own(Frame(function, module="/home/a/app", role="program")) == is_own
