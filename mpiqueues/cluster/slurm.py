"""Run a command once on each node of a Slurm job, inside its allocation."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from ..errors import Error
from ..job.discover import Table
from . import hosts, reply
from .reply import Inbox, Lines

JOB = re.compile(r"(\d+(?:_\d+|\+\d+)?)(?:\.(\d+))?", re.ASCII)
# What srun adds after the line that gives the cause.
AFTERMATH = re.compile(rb"srun: .*(task \d+: |Application launch failed|step aborted|Timed out waiting for job step)")
# One task a node that claims nothing of the job's, and whose failure or slowness does not end the others.
BESIDE_THE_JOB = (
    "--overlap", "--ntasks-per-node=1", "--mpi=none", "--cpu-bind=none", "--mem=0", "--gres=none", "--wait=0",
    "--kill-on-bad-exit=0", "--chdir=/", "--job-name=mpiqueues", "--quiet",
)  # fmt: skip
# By job. A watchdog makes a new engine for each srun of its command.
_steps_taken: Counter[str] = Counter()


def _environment() -> dict[str, str]:
    """Inside a job, Slurm's variables would give the collectors the job's own shape."""
    ours = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTER_NAME", "SLURM_CLUSTERS", "SLURM_JWT")
    return {k: v for k, v in os.environ.items() if k in ours or not k.startswith(("SLURM_", "SRUN_", "SQUEUE_", "PMI"))}


def _ask(*command: str) -> str:
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=60,
            env=_environment(), check=False,
        )  # fmt: skip
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Error(
            f"cannot run {command[0]} ({error}); run this where Slurm's commands work, or use --hosts"
        ) from None
    if result.returncode:
        raise Error(
            f"{command[0]} failed: {' '.join((result.stderr or result.stdout).split())}; check the job with squeue"
        )
    return result.stdout


@functools.cache
def _most_steps() -> int:
    """A job that has used up MaxStepCount can start no srun of its own, so half is left to it."""
    found = re.search(r"^MaxStepCount *= *(\d+)", _ask("scontrol", "show", "config"), re.MULTILINE)
    return (int(found[1]) if found else 40_000) // 2


def step_under(table: Table, pid: int) -> str | None:
    """The step that an srun at or under this process runs. Its ranks are slurmstepd's children, not its own."""
    sruns = {str(p) for p, stat in table.stats.items() if stat.name == "srun" and pid in table.lineage(p)}
    here = os.uname().nodename.partition(".")[0]
    # A whole cluster's steps are a burden on its controller, so the allocation that we are in comes first.
    allocation = table.environment(pid).get("SLURM_JOB_ID", "")
    scopes = [[allocation], []] if JOB.fullmatch(allocation) else [[]]
    for scope in scopes if sruns else ():
        with contextlib.suppress(Error) if scope else contextlib.nullcontext():
            for line in _ask("scontrol", "--oneliner", "show", "steps", *scope).splitlines():
                found = re.search(r"StepId=([\d_+]+\.\d+)(?:\+\d+)? .*SrunHost:Pid=([^:\s]+):(\d+)", line)
                if found and found[3] in sruns and found[2].partition(".")[0] == here:
                    return found[1]
    return None


class Slurm:
    def __init__(self, name: str, fanout: int, seconds: float, known_id: bool = False) -> None:
        """`known_id` says that the name is the id that a rank was given, and so never that of a whole array."""
        match = JOB.fullmatch(name)
        if not match:
            raise Error(f"{name!r} is not a Slurm job; write JOBID or JOBID.STEP, as squeue -s shows them")
        # An array task has an id of its own, which is the one that its ranks know.
        rows = _ask("squeue", "--noheader", f"--jobs={match[1]}", "--format=%A %T %N %i").splitlines()
        running = [row for row in rows if " RUNNING " in row]
        # The last task of an array has the array's own id.
        running = [row for row in running if row.split()[0] == match[1]] if known_id else running
        if len(running) > 1 and "+" in running[0].split()[-1]:
            raise Error(f"Slurm job {match[1]} is heterogeneous, which --slurm cannot read whole; use --hosts")
        if len(running) > 1:
            raise Error(f"Slurm job {match[1]} has several parts; name one, as squeue shows it ({match[1]}_0)")
        fields = (running or rows or [""])[0].split()
        if len(fields) < 4 or fields[1] != "RUNNING":
            state = fields[1].lower() if fields[1:] else "not running"
            raise Error(f"Slurm job {match[1]} is {state}; look at it while it runs")
        self._job, self._fanout, self.seconds = fields[0], max(fanout, 1), seconds
        self.step = f"{self._job}.{match[2]}" if match[2] else self._job
        self.nodes = hosts.checked(_ask("scontrol", "show", "hostnames", fields[2]).split())
        self._failed: set[str] = set()  # Kept apart in later looks, so that they cost one step between them.

    def _srun(self, command: Sequence[str], inboxes: dict[str, Inbox], progress: Callable[[], None]) -> None:
        nodes = list(inboxes)
        with tempfile.NamedTemporaryFile("w", prefix="mpiqueues-") as node_file:  # A long list outgrows an argument.
            print(*nodes, sep="\n", file=node_file, flush=True)
            where = [f"--jobid={self._job}", f"--nodelist={node_file.name}", f"--nodes={len(nodes)}"]
            srun = subprocess.Popen(
                ["srun", *where, f"--ntasks={len(nodes)}", *BESIDE_THE_JOB, *command],
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=_environment(),
                bufsize=0,
            )  # fmt: skip
            try:
                self._listen(srun, inboxes, progress)
            finally:
                _end(srun)

    def _listen(self, srun: subprocess.Popen[bytes], inboxes: dict[str, Inbox], progress: Callable[[], None]) -> None:
        assert srun.stdout
        deadline, lines = time.monotonic() + self.seconds, Lines()
        # A line without our mark could be any node's, unless there is only one.
        nameless = next(iter(inboxes.values())) if len(inboxes) == 1 else Inbox()
        while (left := deadline - time.monotonic()) > 0 and select.select([srun.stdout], [], [], left)[0]:
            data = srun.stdout.read(reply.LONGEST_LINE)
            unclaimed = len(data)
            for line in lines.feed(data):
                found = reply.split(line)
                if found and found[0] in inboxes and inboxes[found[0]].count(len(line)):
                    unclaimed -= len(line)
                    inboxes[found[0]].take(found[1])
                    if found[1] == reply.END:
                        progress()
                elif not found and not AFTERMATH.search(line):
                    nameless.complain(line)
            if not data or not nameless.count(unclaimed):
                return
        for inbox in inboxes.values():
            inbox.give_up(self.seconds)

    def _steps(self, groups: list[list[str]], command: Sequence[str], progress: Callable[[], None]) -> dict[str, Inbox]:
        """A step for each group of nodes."""
        _steps_taken[self._job] += len(groups)
        steps = [{node: Inbox() for node in group} for group in groups]
        if len(steps) == 1:  # In this thread, Ctrl-C ends it at once.
            self._srun(command, steps[0], progress)
        else:
            with ThreadPoolExecutor(self._fanout) as pool:
                list(pool.map(lambda inboxes: self._srun(command, inboxes, progress), steps))
        return {node: inbox for inboxes in steps for node, inbox in inboxes.items()}

    def interactive(self, node: str, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        where = [f"--jobid={self._job}", f"--nodelist={node}", "--nodes=1", "--ntasks=1"]
        return ["srun", *where, *BESIDE_THE_JOB, "--pty" if os.isatty(0) else "--unbuffered", *command], _environment()

    def run(self, nodes: Sequence[str], command: Sequence[str], progress: Callable[[], None]) -> dict[str, Inbox]:
        sound = [node for node in nodes if node not in self._failed]
        failed = [node for node in nodes if node in self._failed]
        groups = [group for group in (sound, failed) if group]
        spare = _most_steps() - _steps_taken[self._job] - len(groups)
        if spare < 0:
            raise Error(
                f"looks have taken {_steps_taken[self._job]:,} of the job's steps, and the other half of Slurm's "
                "MaxStepCount is left to the job; a longer --timeout makes fewer looks"
            )
        inboxes = self._steps(groups, command, progress)
        # One node that is down can fail or hold up the whole step. The others then get a step each.
        again = [[node] for node in sound if not inboxes[node].complete] if len(sound) > 1 else []
        inboxes.update(self._steps(again[: spare // 2], command, progress))
        self._failed = self._failed.difference(nodes) | {node for node in nodes if not inboxes[node].complete}
        return inboxes


def _end(srun: subprocess.Popen[bytes]) -> None:
    """SIGTERM makes srun end its step."""
    with srun:
        for number, seconds in ((signal.SIGTERM, 0.2), (signal.SIGKILL, 2)):
            with contextlib.suppress(subprocess.TimeoutExpired):
                srun.wait(seconds)
            srun.send_signal(number)  # It does nothing once srun has ended.
