"""The arguments of blocked calls, against the values that the programs print."""

from dataclasses import astuple, replace
from unittest import mock

import pytest
from test_show import report, show

from mpiqueues.collect import saved
from mpiqueues.diagnosis import diagnose
from mpiqueues.readers import arguments
from mpiqueues.readers.options import Options

import jobs
import mpich_job
from argument_cases import STACKS_ONLY, as_closed, cases, trusted
from jobs import MPICH, OPENMPI, UCX

# The cases in which another thread, or the call itself, has changed the variable that held this argument.
CHANGED = {"threaded": "receive_tag", "overwritten": "send_tag"}


def unknown_fields(case, call):
    """Checks all that is given as certain."""
    assert call.function == case.function
    found = trusted(call)
    assert found == {field: case.truth.get(field) for field in found}, case.name
    if "communicator" in found:
        assert call.arguments.on_world == case.on_world, case.name
    return set(case.truth) - set(found)


def both_sides(case):
    """The call as it is seen on a closed MPI, and on an open one."""
    look = jobs.direct_reader(case.pid, STACKS_ONLY)
    with as_closed():
        from_caller = look().call
    return from_caller, look().call


def test_unoptimised_code_has_every_argument_and_a_changed_one_is_a_hint():
    for case in cases(MPICH, "arguments.c", "-O0"):
        from_caller, from_both = both_sides(case)
        changed = CHANGED.get(case.name)
        assert unknown_fields(case, from_caller) == {changed} - {None}, case.name
        if changed:
            assert from_caller.arguments.hints == (changed,)
            assert getattr(from_caller.arguments, changed) == 5
        assert not unknown_fields(case, from_both), case.name


@pytest.mark.parametrize(
    ("mpi", "source", "flags"), [(MPICH, "arguments.c", ("-fno-pie", "-no-pie")), (UCX, "arguments.cc", ())], ids=str
)
def test_optimised_code(mpi, source, flags):
    for case in cases(mpi, source, "-O2", *flags):
        from_caller, from_both = both_sides(case)
        lost_by_caller, lost = unknown_fields(case, from_caller), unknown_fields(case, from_both)
        if case.name == "tail":  # The frame above called another function, with other arguments.
            assert from_caller.arguments is None
        elif case.name in ("constants", "kept", "globals", "heap", "caught", "probe", "waitany", "bcast"):
            assert not lost_by_caller, case.name
        elif case.name in ("ring", "branch", "table", "cold"):
            assert "receive_tag" not in lost_by_caller, case.name
        # Open MPI keeps only the bits that it gives UCX.
        assert lost <= ({"source", "receive_tag"} & lost_by_caller if mpi is UCX else set()), case.name


@pytest.mark.parametrize(
    ("mpi", "flags"), [(MPICH, ("-O2", "-DF08")), (MPICH, ("-O0", "-DMPIF")), (OPENMPI, ("-O2",))], ids=str
)
def test_fortran(mpi, flags):
    for case in cases(mpi, "arguments.F90", *flags):
        from_caller, from_both = both_sides(case)
        # Open MPI's Fortran handles mean nothing without its own tables.
        assert unknown_fields(case, from_caller) <= (set() if mpi is MPICH else {"communicator", "requests"}), case.name
        assert not unknown_fields(case, from_both), case.name


@pytest.mark.parametrize("mpi", [OPENMPI, UCX, MPICH], ids=str)
def test_a_wait_for_any_of_two_hopeless_receives_is_proved(mpi):
    script = "0 sleeper; 0 irecv 0 1 1 4; 0 irecv 0 2 2 4; * ready; 0 waitany; 1 probe 0 0 3; 2 recv 0 0 4 4"
    with jobs.scripted(mpi, 3, script) as job:
        diagnosis = report(job.settle().launcher.pid).diagnosis
    assert (diagnosis.verdict, diagnosis.stuck) == ("deadlock", (0, 1, 2))


def test_a_wait_for_any_is_not_proved_while_one_sender_is_free():
    script = "0 irecv 0 1 1 4; 0 irecv 0 2 2 4; * ready; 0 waitany; 1 probe 0 0 3; 2 compute"
    with jobs.scripted(MPICH, 3, script) as job:
        assert report(job.settle().launcher.pid).diagnosis.stuck == ()


def test_with_no_queues_and_from_gdb_cores_and_recordings(tmp_path):
    with jobs.scripted(MPICH, 2, "* ready; 0 probe 0 1 7; 1 recv 0 0 2 4") as job:
        assert (
            "waits for tag 2 from rank 0 on MPI_COMM_WORLD"
            in show(job.settle().launcher.pid, "--source", "vendor").stdout
        )
        recording = tmp_path / "rank.mqrec"
        in_gdb = jobs.look(job.pids[0], "", f"mpi-record {recording}")
        _, core = jobs.take_core(job.pids[0], tmp_path)
        with mock.patch.object(arguments, "is_available", lambda: False):
            without_capstone = jobs.look_directly(job.pids[0])
    assert without_capstone.call.arguments is None and "libcapstone-dev" in without_capstone.notes[-1]
    from_files = saved.load([core, str(recording)], None, Options(), lambda: None).processes
    assert len(from_files) == 2
    for process in (in_gdb, *from_files):
        assert trusted(process.call) == {"communicator": 0x44000000, "source": 1, "receive_tag": 7}


def test_different_roots_are_named():
    with jobs.scripted(UCX, 2, "* ready; 0 bcast 0 1; 1 bcast 0 0") as job:
        diagnosis = report(job.settle().launcher.pid).diagnosis
    assert diagnosis.verdict == "deadlock"
    assert "root 0" in diagnosis.summary and "root 1" in diagnosis.summary


def test_an_unknown_reduction_is_not_another_one():
    with jobs.scripted(MPICH, 3, "* ready; 2 compute; * allreduce 0") as job:
        first, *others = report(job.settle().launcher.pid).processes
    assert first.call.arguments.operation == "MPI_SUM"
    call = replace(first.call, arguments=replace(first.call.arguments, operation=None))
    diagnosis = diagnose((replace(first, call=call), *others))
    assert [wait.peers for wait in diagnosis.waits] == [((2, 2, 1),)]


REQUESTS = """* dup 1 0; * name 1 halo; 0 irecv 0 1 5 4; 0 irecv 0 1 5 4; 0 isend 0 2 1 1; 0 issend 1 2 7 4
    1 irecv 0 0 8 4; 2 ibarrier 1; * ready; * waitall"""


def unfinished(snapshot):
    return [list(map(astuple, process.call.arguments.unfinished)) for process in snapshot.processes]


def test_with_no_queues_requests_are_followed_to_their_peers():
    """Message logging wraps ob1 in a PML that is not read."""
    with jobs.scripted(OPENMPI, 3, REQUESTS, env={"OMPI_MCA_vprotocol": "pessimist"}) as job:
        snapshot = report(job.settle().launcher.pid)
    assert [process.communicators for process in snapshot.processes] == [None] * 3
    assert unfinished(snapshot) == [
        [(2, "receive", "MPI_COMM_WORLD", 1, 5), (1, "send", "halo", 2, 7)],
        [(1, "receive", "MPI_COMM_WORLD", 0, 8)],
        [(1, "collective", "halo", None, None)],
    ]
    waits = {wait.ranks[0][0]: wait.what.partition(" waits ")[2] for wait in snapshot.diagnosis.waits}
    assert waits[1].startswith("for rank 0, with 1 receive with tag 8 on MPI_COMM_WORLD unfinished")
    assert waits[2].startswith("for 1 collective request on halo")
    assert snapshot.diagnosis.verdict == "waiting"


def test_any_pmls_requests_give_their_communicator():
    """With `--source tracker` and no tracker, nothing reads UCX's queues."""
    with jobs.scripted(UCX, 3, REQUESTS) as job:
        snapshot = report(job.settle().launcher.pid, "--source=tracker")
    assert unfinished(snapshot)[0] == [
        (2, "point-to-point", "MPI_COMM_WORLD", None, None),
        (1, "point-to-point", "halo", None, None),
    ]


def test_a_closed_mpis_requests_are_only_counted(tmp_path):
    script = "* irecv 0 0 1 4; * irecv 0 0 2 4; * ready; * waitall"
    with jobs.scripted(MPICH, 1, script, env=mpich_job.closed_mpi(tmp_path)) as job:
        snapshot = report(job.settle().launcher.pid)
    assert unfinished(snapshot) == [[(2, None, None, None, None)]]
    assert "waits for up to 2 requests, whose contents cannot be read" in snapshot.diagnosis.waits[0].what
