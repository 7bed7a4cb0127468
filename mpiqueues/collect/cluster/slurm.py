"""Run a command once on each node of a Slurm job, inside its allocation."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ...errors import Error
from ..discover import Table
from . import commands, hosts
from .reply import Inbox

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
    return commands.ask(command, "Slurm", "squeue", _environment())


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
                    return re.sub(r"\+\d+", "", found[1])  # A heterogeneous step is listed once for each component.
    return None


class Part(NamedTuple):
    """A row of squeue: a job, a task of an array, or a component of a heterogeneous job."""

    id: str
    state: str
    nodes: str
    name: str


def _running_parts(name: str, known_id: bool) -> list[Part]:
    rows = [row.split() for row in _ask("squeue", "--noheader", f"--jobs={name}", "--format=%A %T %N %i").splitlines()]
    running = [Part(*row) for row in rows if len(row) == 4 and row[1] == "RUNNING"]
    if running and all("+" in part.name for part in running):
        return running
    if known_id:  # An array task has an id of its own, which its ranks know. The last task has the array's.
        running = [part for part in running if part.id == name]
    if len(running) > 1:
        raise Error(f"Slurm job {name} has several parts; name one, as squeue shows it ({name}_0)")
    if not running:
        states = [row[1].lower() for row in rows if len(row) > 1 and row[1] != "RUNNING"]
        raise Error(f"Slurm job {name} is {states[0] if states else 'not running'}; look at it while it runs")
    return running


class Slurm:
    def __init__(self, name: str, fanout: int, seconds: float, known_id: bool = False) -> None:
        """`known_id` says that the name is the id that a rank was given, and so never that of a whole array."""
        match = JOB.fullmatch(name)
        if not match:
            raise Error(f"{name!r} is not a Slurm job; write JOBID or JOBID.STEP, as squeue -s shows them")
        parts = _running_parts(match[1], known_id)
        # The ranks of every component of a heterogeneous job know the id of the first.
        self._job = parts[0].name.partition("+")[0] if "+" in parts[0].name else parts[0].id
        self._fanout, self.seconds = max(fanout, 1), seconds
        self.step = f"{self._job}.{match[2]}" if match[2] else self._job
        self._parts: dict[str, Part] = {}  # For each node, the component whose steps can reach it.
        for part in parts:
            for node in _ask("scontrol", "show", "hostnames", part.nodes).split():
                self._parts.setdefault(node, part)
        self.nodes = hosts.checked(self._parts)
        self.new_inbox: Callable[[str], Inbox] = lambda node: Inbox()
        self._failed: set[str] = set()  # Kept apart in later looks, so that they cost one step between them.

    def _within(self, node: str) -> list[str]:
        """The options of srun for the job, or its component, that has this node."""
        component = self._parts[node].name.partition("+")[2]
        return [f"--jobid={self._job}", *([f"--het-group={component}"] if component else [])]

    def _srun(self, command: Sequence[str], inboxes: dict[str, Inbox], progress: Callable[[], None]) -> None:
        nodes = list(inboxes)
        with tempfile.NamedTemporaryFile("w", prefix="mpiqueues-") as node_file:  # A long list outgrows an argument.
            print(*nodes, sep="\n", file=node_file, flush=True)
            where = [*self._within(nodes[0]), f"--nodelist={node_file.name}", f"--nodes={len(nodes)}"]
            words = ["srun", *where, f"--ntasks={len(nodes)}", *BESIDE_THE_JOB, *command]
            commands.collect(words, _environment(), inboxes, self.seconds, progress, AFTERMATH)

    def _steps(self, groups: list[list[str]], command: Sequence[str], progress: Callable[[], None]) -> dict[str, Inbox]:
        """A step for each group of nodes."""
        _steps_taken[self._job] += len(groups)
        steps = [{node: self.new_inbox(node) for node in group} for group in groups]
        if len(steps) == 1:  # In this thread, Ctrl-C ends it at once.
            self._srun(command, steps[0], progress)
        else:
            with ThreadPoolExecutor(self._fanout) as pool:
                list(pool.map(lambda inboxes: self._srun(command, inboxes, progress), steps))
        return {node: inbox for inboxes in steps for node, inbox in inboxes.items()}

    def interactive(self, node: str, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        where = [*self._within(node), f"--nodelist={node}", "--nodes=1", "--ntasks=1"]
        return ["srun", *where, *BESIDE_THE_JOB, "--pty" if os.isatty(0) else "--unbuffered", *command], _environment()

    def run(self, nodes: Sequence[str], command: Sequence[str], progress: Callable[[], None]) -> dict[str, Inbox]:
        sound = [node for node in nodes if node not in self._failed]
        sorted_out: dict[tuple[bool, Part], list[str]] = {}
        for node in nodes:
            sorted_out.setdefault((node in self._failed, self._parts[node]), []).append(node)
        groups = list(sorted_out.values())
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
