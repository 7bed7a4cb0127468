"""Pretty-printers and the commands for single values, against what MPI itself says."""

import re

import pytest

from mpiqueues.readers.values import constants, status

import jobs
from jobs import MPICH, OPENMPI, gdb

IN_MAIN = "frame function main"


@pytest.fixture(scope="module", params=[(OPENMPI, False), (MPICH, True)], ids=["openmpi", "tracked-mpich"])
def job(request):
    mpi, track = request.param
    with jobs.running(mpi, 1, [jobs.build(mpi, "values.c")], track=track) as job:
        jobs.eventually(lambda: jobs.look(job.pids[0]).call is not None)
        yield job


def printed(job, *commands):
    return gdb(job.pids[0], IN_MAIN, r"echo ===\n", *commands).stdout.split("===\n")[1].splitlines()


def test_locals_read_like_mpi(job):
    local = dict(line.split(" = ", 1) for line in printed(job, "info locals"))
    assert local["world"] == "MPI_COMM_WORLD (rank 0 of 1)"
    assert local["solver"] == r"sol\x1bver (rank 0 of 1)"
    assert (local["null"], local["no_type"], local["empty"]) == (
        "MPI_COMM_NULL",
        "MPI_DATATYPE_NULL",
        "MPI_GROUP_EMPTY",
    )
    assert "freed" in local["freed"] and "never set" in local["wild"]
    assert (local["basic"], local["triple"]) == ("MPI_DOUBLE (8 bytes)", "derived (24 bytes)")
    assert local["group"] == "group of 1: world rank 0"
    assert re.fullmatch(
        r"\{\{receive from any source on sol\\x1bver, tag 3, .*pending, waited on\}, "
        r"\{send to rank 0 on MPI_COMM_WORLD, tag 4, 6 x MPI_DOUBLE, pending, waited on, synchronous\}, "
        r"MPI_REQUEST_NULL\}",
        local["requests"],
    )
    assert "tag 299, " in local["many"]


def test_printers_can_be_switched_off(job):
    lines = printed(job, "disable pretty-printer global mpi;MPI_Comm", "print world", "print basic")
    assert "rank 0" not in lines[-2] and lines[-1].endswith("MPI_DOUBLE (8 bytes)")


def test_statuses_agree_with_mpis_own_functions(job):
    truths = [line.split()[2:] for line in job.output.splitlines() if line.startswith("truth")]
    lines = printed(job, "info mpi-status statuses[0], triple", "info mpi-status &statuses[1], MPI_DOUBLE")
    assert len(truths) == len(lines) == 2
    for (source, tag, cancelled, size, count), line in zip(truths, lines):
        assert (
            line.replace("MPI_ANY_SOURCE", "-1").replace("MPI_ANY_TAG", "-1").startswith(f"source {source}, tag {tag},")
        )
        assert f", {'' if int(cancelled) else 'not '}cancelled, {size} bytes, count {count} of" in line


def test_fortran_statuses_from_c2f_with_either_integer(job):
    lines = printed(
        job, *(f"info mpi-status {name}, MPI_INT" for name in ("statuses[2]", "fortran", "wide", "&wide[0]"))
    )
    expected = "source 0, tag 17, error MPI_ERR_TRUNCATE, not cancelled, 5000000000 bytes, count 1250000000 of MPI_INT"
    assert lines == [expected] * 4


def test_an_error_field_that_holds_no_class_is_not_presented_as_an_error():
    unset = status.Status("openmpi", source=0, tag=20, error=32767, cancelled=False, bytes=12)
    assert "error 32767 (no predefined class; MPI_Recv and MPI_Wait leave it unset)" in unset.describe()


def test_ignore_constants_fortran_handles_and_functions(job):
    assert printed(
        job,
        "info mpi-status ignored",
        "info mpi-handle comm fortran_comm",
        "info mpi-handle request fortran_request",
        'printf "%d %d %d\\n", $mpi_rank(), $mpi_queue_length("receives"), '
        '$mpi_queue_length("sends", "MPI_COMM_WORLD")',
    ) == [
        "MPI_STATUS_IGNORE: the program asked for no status",
        r"sol\x1bver (rank 0 of 1)",
        "send to rank 0 on MPI_COMM_WORLD, tag 4, 6 x MPI_DOUBLE, pending, waited on, synchronous",
        "0 501 1",
    ]
    result = gdb(job.pids[0], IN_MAIN, "info mpi-status argc")
    assert result.returncode and "is not an MPI status" in result.stderr


def test_payload_and_communicator_list(job):
    text = "\n".join(printed(job, "info mpi-queues --payload 3", "info mpi-comms"))
    assert "data {1.5, -2, 30000000000, ...}" in text
    assert re.search(r"^0 +MPI_COMM_WORLD +0 +1 +0$", text, re.MULTILINE)


def test_an_unexpected_payload_is_bytes_unless_a_type_is_given():
    with jobs.running(OPENMPI, 2, [jobs.build(OPENMPI, jobs.ROOT / "examples" / "wrong_tag.c")]) as job:

        def payload(flags):
            return [op.payload for op in jobs.communicator(jobs.look(job.pids[1], flags)).unexpected]

        job.settle()
        assert payload("--payload 5") == ["data {0a 00 00 00 14, ...}"]
        assert payload("--datatype MPI_INT") == ["data {10, 20, 30, 40}"]


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_fortran_variables(mpi):
    with jobs.running(mpi, 1, [jobs.build(mpi, "values.f90")]) as job:
        commands = ["frame function old_style", "info mpi-status status, MPI_REAL", "info mpi-status statuses"]
        commands += [
            "info mpi-status ignored",
            "info mpi-handle comm comm",
            "frame function handles",
            "print status",
            "print comm",
        ]
        text = gdb(job.pids[0], *commands).stdout
    assert re.search(
        r"^source 0, tag 21, .*, 20 bytes, count 5 of MPI_REAL\n\[1\] .* 20 bytes\n\[2\] ", text, re.MULTILINE
    )
    assert "\nMPI_STATUS_IGNORE: " in text and "\nMPI_COMM_WORLD" in text
    assert "= {source 0, tag 20, error MPI_SUCCESS, not cancelled, 12 bytes}" in text and "= MPI_COMM_SELF" in text


@pytest.mark.parametrize(("mpi", "family"), [(OPENMPI, "openmpi"), (MPICH, "mpich")], ids=str)
def test_constants_are_those_of_mpi_h(mpi, family, tmp_path):
    facts = {name: number for number, name in constants.ERRORS[family].items()}
    facts.update(MPI_ANY_SOURCE=constants.ANY_SOURCE[family], MPI_PROC_NULL=constants.PROC_NULL[family])
    checks = [f'#ifdef {name}\n_Static_assert({name} == {number}, "{name}");\n#endif' for name, number in facts.items()]
    if family == "mpich":
        handles = {
            **constants.MPICH_COMMUNICATORS,
            **constants.MPICH_PAIRS,
            constants.MPICH_GROUP_EMPTY: "MPI_GROUP_EMPTY",
        }
        handles.update({number: f"{kind.upper()}_NULL" for kind, number in constants.MPICH_NULL.items()})
        checks += [f'_Static_assert((unsigned){name} == {number}u, "{name}");' for number, name in handles.items()]
        checks += [f'_Static_assert(({name} & 255) == {n}, "{name}");' for n, name in constants.MPICH_DATATYPES.items()]
    (tmp_path / "check.c").write_text("\n".join(["#include <mpi.h>", *checks, ""]))
    result = jobs.run(mpi.tool("mpicc"), "-fsyntax-only", tmp_path / "check.c", env=mpi.env)
    assert result.returncode == 0, result.stderr
