"""Run a command once on each node of a Slurm job, inside its allocation."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import Error
from ..discover import Table
from . import engine, hosts
from .engine import Route

SLUID = r"[sS][0-9A-Za-z]{13}"  # From Slurm 26.05, a job may be named by this too.
JOB = re.compile(rf"(\d+(?:_\d+|\+\d+)?|{SLUID})(?:\.(\d+))?", re.ASCII)
STEP = re.compile(rf"StepId=((?:[\d_+]+|{SLUID})\.\d+)(?:\+\d+)? .*SrunHost:Pid=([^:\s]+):(\d+)")
MOST_LISTED = 1000  # Nodes, in one argument.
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
    return engine.ask(command, "Slurm", "squeue", _environment())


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
                found = STEP.search(line)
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
    def __init__(self, name: str, known_id: bool = False) -> None:
        """`known_id` says that the name is the id that a rank was given, and so never that of a whole array."""
        match = JOB.fullmatch(name)
        if not match:
            raise Error(f"{name!r} is not a Slurm job; write JOBID or JOBID.STEP, as squeue -s shows them")
        parts = _running_parts(match[1], known_id)
        # The ranks of every component of a heterogeneous job know the id of the first.
        self._job = parts[0].name.partition("+")[0] if "+" in parts[0].name else parts[0].id
        self.step = f"{self._job}.{match[2]}" if match[2] else self._job
        self._parts: dict[str, Part] = {}  # For each node, the component whose steps can reach it.
        for part in parts:
            for node in _ask("scontrol", "show", "hostnames", part.nodes).split():
                self._parts.setdefault(node, part)
        self.nodes = hosts.checked(self._parts)

    def _srun(self, nodes: Sequence[str], part: Part) -> list[str]:
        """One task on each of some nodes of the job, or of one of its components."""
        component = part.name.partition("+")[2]
        within = [f"--jobid={self._job}", *([f"--het-group={component}"] if component else [])]
        if len(nodes) > MOST_LISTED:  # In ranges, since a long list outgrows an argument.
            pieces = (",".join(nodes[start : start + MOST_LISTED]) for start in range(0, len(nodes), MOST_LISTED))
            listed = ",".join(_ask("scontrol", "show", "hostlistsorted", piece).strip() for piece in pieces)
        else:
            listed = ",".join(nodes)
        return ["srun", *within, f"--nodelist={listed}", f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}"]

    def routes(self, nodes: Sequence[str], command: Sequence[str], attempt: int) -> list[Route]:
        """One step for all. A node that is down can fail or hold up that one, so then each gets its own."""
        groups: dict[tuple[Part, str], list[str]] = {}
        for node in nodes if attempt < 2 else ():
            groups.setdefault((self._parts[node], node if attempt else ""), []).append(node)
        if groups and _steps_taken[self._job] + len(groups) > _most_steps():
            raise Error("collectors have taken their half of the steps; the rest of MaxStepCount is left to the job")
        _steps_taken[self._job] += len(groups)
        tail = [*BESIDE_THE_JOB, *engine.announcing_its_end(command)]
        return [Route(group, [*self._srun(group, part), *tail], _environment()) for (part, _), group in groups.items()]

    def interactive(self, node: str, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        terminal = "--pty" if os.isatty(0) else "--unbuffered"
        return [*self._srun([node], self._parts[node]), *BESIDE_THE_JOB, terminal, *command], _environment()
