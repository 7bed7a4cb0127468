"""The variables that tell a culprit from the rest, and `mpiqueues gdb`, on real jobs and their cores."""

import re
import shlex
import shutil
import subprocess

import pytest

from mpiqueues import codec

import jobs
from jobs import MPIQUEUES, OPENMPI

SKIPPED = "Deadlock: rank 2 skipped the MPI_Allreduce that ranks 0-1 are in.\n  they parted at "
CELLS = "cells is 0 on rank 2, and 64 on ranks 0-1"


def mpiqueues(*arguments, **options):
    return jobs.run(*MPIQUEUES, *arguments, **options)


def differences(text):
    found = codec.loads(text, "show").diagnosis.differences
    return [(each.name, each.culprits[0].text, each.others[0].text) for each in found]


def follow_hint(report, *commands):
    (hint,) = [line.partition(": mpiqueues ")[2] for line in report.split("\n") if "look closer" in line]
    return mpiqueues(*shlex.split(hint), input="".join(f"{command}\n" for command in commands)).stdout


@pytest.fixture(scope="module")
def job():
    with jobs.running(OPENMPI, 3, [jobs.build(OPENMPI, "differ.cc")]) as running:
        yield running.settle()


def test_every_kind_of_variable_and_no_noise(job, tmp_path):
    saved = mpiqueues("show", job.launcher.pid, "--json").stdout
    found = differences(saved)
    assert found[0] == ("cells", "0", "64")
    assert set(found[1:]) == {
        ("is_idle", "true", "false"),
        ("phase", "DRAINING", "FILLING"),
        ("share", "0.25", "1.5"),
    }
    assert "parity" not in saved

    (tmp_path / "saved.json").write_text(saved)
    again = mpiqueues("show", tmp_path / "saved.json").stdout
    assert again.startswith(
        f"{SKIPPED}differ.cc:{jobs.line_of('differ.cc', 'cells > 0')} | if (cells > 0)\n  {CELLS}\n"
    )
    assert "look closer" not in again
    for target in (tmp_path / "saved.json", job.launcher.pid):
        shared = mpiqueues("show", target, "--no-values", "--json", "--html", tmp_path / "page.html").stdout
        assert '"culprits":[2]' in shared and not differences(shared)
        assert '"scopes"' not in shared and "is 0 on" not in (tmp_path / "page.html").read_text()


def test_gdb_opens_in_the_users_frame(job):
    output = follow_hint(mpiqueues("show", job.launcher.pid).stdout, "print phase", "info mpi-queues")
    assert f"differ.cc:{jobs.line_of('differ.cc', 'MPI_Barrier')}\n" in output
    assert "$1 = DRAINING" in output and f"Rank 2 of 3 (pid {job.pids[2]}" in output
    assert jobs.state(job.pids[2]) in ("R", "S")


def test_gdb_refuses_bad_input(job, tmp_path):
    (tmp_path / "saved.json").write_text("{}")
    for arguments, status, message in (
        (["7", job.launcher.pid], 1, "rank 7 was not found; choose from ranks 0-2"),
        (["core.1"], 2, "'core.1' is not a rank"),
        (["0", tmp_path / "saved.json"], 1, "there is no core among these files"),
        (["0", job.launcher.pid, tmp_path], 2, "not a mixture"),
    ):
        result = mpiqueues("gdb", *arguments)
        assert result.returncode == status and message in result.stderr


def test_optimised_code_in_cores(tmp_path):
    with jobs.running(OPENMPI, 3, [jobs.build(OPENMPI, "differ.c", "-O2")]) as job:
        job.settle()
        for pid in job.pids.values():
            jobs.take_core(pid, tmp_path)
    report = mpiqueues("show", tmp_path).stdout
    assert f"| if (cells > 0)\n  {CELLS}\n" in report
    assert "$1 = 0" in follow_hint(report, "print cells")


def test_fortran():
    with jobs.running(OPENMPI, 3, [jobs.build(OPENMPI, "differ.f90")]) as job:
        report = mpiqueues("show", job.settle().launcher.pid, "--all").stdout
    assert f"| IF (CELLS > 0) THEN\n  {CELLS}\n" in report
    assert report.partition("\nStacks\n")[2].partition("\n\n")[0].count(" main at ") == 1


def test_python_live_and_in_cores(tmp_path):
    with jobs.running(OPENMPI, 3, ["/usr/bin/python3", str(jobs.PROGRAMS / "differ.py")]) as job:
        live = mpiqueues("show", job.settle().launcher.pid).stdout
        for pid in job.pids.values():
            jobs.take_core(pid, tmp_path)
    for report in (live, mpiqueues("show", tmp_path).stdout):
        assert f"| if cells > 0:\n  {CELLS}\n" in report
        assert f"MPI_Barrier at differ.py:{jobs.line_of('differ.py', 'Barrier')}" in report


def test_a_string_is_shown_only_if_the_source_has_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "hunter2")
    with jobs.running(OPENMPI, 3, ["/usr/bin/python3", str(jobs.PROGRAMS / "secret.py")]) as job:
        text = mpiqueues("show", job.settle().launcher.pid, "--all", "--html", tmp_path / "page.html").stdout
        saved = mpiqueues("show", job.launcher.pid, "--json").stdout
    assert 'password is empty on rank 2, and another string on ranks 0-1; mode is "full"' in text
    assert "token differs" in text
    assert "hunter2" not in text + saved + (tmp_path / "page.html").read_text()


def test_lines_are_added_to_a_saved_report_of_a_stripped_program(tmp_path):
    program, whole = tmp_path / "differ", jobs.build(OPENMPI, "differ.cc")
    subprocess.run(["strip", "-o", program, whole], check=True)
    with jobs.running(OPENMPI, 3, [str(program)]) as job:
        (tmp_path / "saved.json").write_text(mpiqueues("show", job.settle().launcher.pid, "--json").stdout)
    assert re.search(r"MPI_Barrier.* differ\+0x[0-9a-f]+", mpiqueues("show", tmp_path / "saved.json").stdout)
    shutil.copy(whole, program)
    assert "| if (cells > 0)\n" in mpiqueues("show", tmp_path / "saved.json").stdout
