"""Ranks in containers, other users' jobs, and refusals to attach. Setting these up takes root."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from test_watch import CYCLE, WATCH, check_cycle, check_ended_cycle, ended_with, scripted, watched

from mpiqueues.base import paths

import jobs
from jobs import MPICH, OPENMPI

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "report.json"


def test_a_core_that_does_not_fit_is_not_passed_off_as_saved(output, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0"; "$@"; status=$?; echo "left: [$(ls -A "$0")]"; exit $status'
    watch = [*WATCH, "--timeout=1", "--output", output, "--cores", small, "--", *scripted(OPENMPI, CYCLE)]
    with jobs.started(["unshare", "--mount", "sh", "-c", script, small, *watch], 2, OPENMPI.env) as job:
        ended_with(job, 3)
    assert "could not save the core" in job.output and "left: []" in job.output


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_ranks_in_containers(output, tmp_path, mpi):
    """Each rank has its own process ids, and a program that exists only under its own root."""
    program, script = jobs.script_command(mpi, CYCLE.replace("* ready; ", ""))
    inside = f"mount -t tmpfs tmpfs {tmp_path}/opt; cp {program} {tmp_path}/opt; {tmp_path}/opt/script {script}; exit"
    (tmp_path / "opt").mkdir()
    container = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", inside]
    # Shared memory is found by process id, so the ranks use TCP on the loopback device.
    tcp = ["env", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"]
    tcp += ["UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo", "MPIR_CVAR_NOLOCAL=1"]
    with watched(
        output,
        mpi,
        [*mpi.launcher(2), *tcp, *container],
        *["--track", "--mpicc", MPICH.tool("mpicc")] * (mpi == MPICH),
        size=0,
    ) as job:
        ended_with(job, 3)
    check_ended_cycle(output)


@pytest.fixture(scope="module")
def public():
    """A folder that anyone can use, with the package and a program that deadlocks."""
    with tempfile.TemporaryDirectory(prefix="mpiqueues-public-") as name:
        folder = Path(name)
        shutil.copytree(paths.PACKAGE, folder / "mpiqueues")
        shutil.copy(jobs.build(OPENMPI, "script.c"), folder)
        (folder / "cycle").write_text(CYCLE.replace(";", "\n") + "\n")
        (folder / "private").write_text(f"* undumpable; {CYCLE}".replace(";", "\n") + "\n")
        jobs.run("chown", "-R", "65534:65534", folder, check=True)
        yield folder


def as_nobody(public, *command):
    return [*NOBODY, "env", "-C", str(public), f"HOME={public}", f"TMPDIR={public}", "PATH=/usr/bin:/bin", *command]


def show_as_nobody(public, pid):
    return jobs.run(*as_nobody(public, "/usr/bin/python3", "-m", "mpiqueues", "show", str(pid)))


def test_an_ordinary_user_diagnoses_a_job_of_their_own(public):
    watch = ["/usr/bin/python3", "-m", "mpiqueues", "watch", "--timeout=1", "--output=own.json", "--"]
    with jobs.started(as_nobody(public, *watch, *OPENMPI.launcher(2), "./script", "cycle"), 2, OPENMPI.env) as job:
        ended_with(job, 3)
    check_cycle(json.loads((public / "own.json").read_text()), job)


def test_another_users_job_is_refused_for_that_reason(public):
    with jobs.scripted(OPENMPI, 2, CYCLE) as job:
        results = [show_as_nobody(public, pid) for pid in (job.launcher.pid, job.pids[0])]
    for result in results:
        assert (result.returncode, result.stdout) == (1, "") and "belongs to another user (uid 0)" in result.stderr


def test_a_refused_attach_names_its_remedy(public):
    with jobs.started(as_nobody(public, *OPENMPI.launcher(2), "./script", "private"), 2, OPENMPI.env) as job:
        result = show_as_nobody(public, job.settle().pids[0])
        assert all(jobs.state(pid) in ("R", "S") for pid in job.pids.values())
    assert (result.returncode, result.stdout) == (1, "") and "track --dump" in result.stderr
