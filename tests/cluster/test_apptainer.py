"""Hydra's ranks in real, rootless Apptainer containers, whose root is FUSE and in which each rank has pid 1."""

import json
import os
import shutil
import signal

import pytest
from test_watch import CYCLE, check_cycle, check_ended_cycle, ended_with, watched

from mpiqueues.collect import discover
from mpiqueues.launch import tracking

import jobs
import testbed
from jobs import MPICH, MPIQUEUES

PREFIX = os.environ.get("MPIQUEUES_TEST_APPTAINER", str(jobs.ROOT / ".envs" / "apptainer"))
# Shared memory is found by process id, so the ranks use TCP on the loopback device.
OVER_TCP = ["UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo", "MPIR_CVAR_NOLOCAL=1"]


@pytest.fixture(scope="module")
def contained(tmp_path_factory):
    """The command of a rank. The image holds only the program, and borrows the rest from this machine."""
    folder = tmp_path_factory.mktemp("apptainer")
    root, variables = folder / "root", ["env", f"PATH={PREFIX}/bin:{os.environ['PATH']}", f"HOME={folder}"]
    for name in ("app", "usr", "etc", "proc", "sys", "dev", "tmp", "var/tmp", "root"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    program, script = jobs.script_command(MPICH, CYCLE.replace("* ready; ", ""))  # Their pids would mislead us.
    shutil.copy(program, root / "app" / "script")
    shutil.copy(script, root / "app" / "cycle")
    jobs.run(*variables, "mksquashfs", root, folder / "image", "-quiet", check=True)
    options = ["--userns", "--underlay", "--pid", "--no-init", "--bind", "/usr,/etc/alternatives,/etc/ld.so.cache"]
    apptainer = [*variables, *OVER_TCP, "apptainer", "--silent", "exec", *options]
    return lambda *more: [*apptainer, *more, str(folder / "image"), "/app/script", "/app/cycle"]


def test_watch_ends_a_deadlock(contained, tmp_path):
    output = tmp_path / "report.json"
    with watched(output, MPICH, [*MPICH.launcher(2), *contained()], size=0) as job:
        ended_with(job, 3)
    check_ended_cycle(output)


def test_each_rank_has_its_own_dumps(contained, tmp_path):
    def blocked_ranks():
        found = discover.under(discover.Table(), job.launcher.pid)
        ranks = [rank.pid for each in found for rank in each.ranks if jobs.command_line(rank.pid).startswith("/app")]
        is_armed = [int(jobs.proc(pid, "status").split("SigCgt:")[1].split()[0], 16) >> 11 & 1 for pid in ranks]
        return is_armed == [1, 1] and ranks

    tracked = tracking.environment(None, False, MPICH.tool("mpicc"))
    library = tracked["LD_PRELOAD"].partition(":")[0]
    variables = [f"--env={name}={value}" for name, value in {**tracked, "MPIQUEUES_DUMP": tmp_path}.items()]
    command = contained(*variables, "--bind", f"{tmp_path},{os.path.dirname(library)}")
    with jobs.started([*MPICH.launcher(2), *command], 0, MPICH.env) as job:
        ranks = jobs.eventually(blocked_ranks)
        for number in (1, 2):
            jobs.settle(ranks)
            testbed.send(ranks, signal.SIGUSR2)
            jobs.eventually(lambda n=number: len(list(tmp_path.glob(f"*.{n}.mqdump"))) == 2, 20)
    report = json.loads(jobs.run(*MPIQUEUES, "show", "--json", tmp_path).stdout)
    assert [(process["world_rank"], process["pid"]) for process in report["processes"]] == [(0, 1), (1, 1)]
    check_cycle(report)
