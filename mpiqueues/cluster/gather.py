"""Look at one job on many nodes, in rounds: a round ends everywhere before the next begins."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from ..errors import Error, NoProcess
from ..job import discover, ending, procfs
from ..job.collect import Collector
from ..job.discover import Job
from ..model import Process, Scope, Snapshot
from ..reading.options import Options
from . import hosts
from .reply import Inbox, Reply

CORE_SECONDS = 600
MOST_TROUBLES, MOST_NAMES = 20, 8


class Engine(Protocol):
    nodes: list[str]
    seconds: float

    def run(self, nodes: Sequence[str], command: Sequence[str], progress: Callable[[], None]) -> dict[str, Inbox]: ...

    def interactive(self, node: str, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """What runs a command on one node with our terminal, and the environment for it."""


class Settings(NamedTuple):
    fanout: int = 64
    seconds: float = 30
    remote_command: str | None = None
    source: str = "auto"


def _own_command() -> list[str]:
    """Clusters share their software, so the nodes most likely have it where we do."""
    if os.path.basename(sys.argv[0]) == "mpiqueues" and os.access(sys.argv[0], os.X_OK):
        return [os.path.abspath(sys.argv[0])]
    return [sys.executable, "-m", "mpiqueues"]


def _describe(cases: Sequence[tuple[str, str]]) -> str:
    """Nodes with the same kind of trouble, in the words of the first."""
    (first, trouble), others = cases[0], [node for node, _ in cases[1:]]
    more = f" and {len(others) - MOST_NAMES} more" if others[MOST_NAMES:] else ""
    return f"{first} could not be read: {trouble}" + (
        f"; likewise {', '.join(others[:MOST_NAMES])}{more}" * bool(others)
    )


class Gatherer:
    def __init__(self, engine: Engine, settings: Settings, key: str | None, step: str | None = None) -> None:
        self.engine, self._key, self._step = engine, key, step
        self._program = [settings.remote_command] if settings.remote_command else _own_command()
        self._command = [
            *self._program,
            "collect",
            f"--source={settings.source}",
            *([f"--step={step}"] if step else []),
        ]
        self.progress: Callable[[], None] = lambda: None
        self._options = Options(settings.source)
        self.local: Job | None = None  # Read without the engine, since a node cannot always ssh to itself.
        self.isolate = False  # As for the collector of those ranks.
        self._busy: list[str] = []  # The nodes on which `look` has found ranks.
        self.node_of: dict[int | None, str] = {}  # By world rank, as far as rounds have found them.

    def _ask(self, nodes: Sequence[str], *flags: str) -> tuple[dict[str, Reply], list[str]]:
        """The replies, and a line for each kind of trouble."""
        command = [*self._command, *([f"--job={self._key}"] if self._key else []), *flags]
        replies: dict[str, Reply] = {}
        troubles: dict[str, list[tuple[str, str]]] = {}
        for node, inbox in self.engine.run(nodes, command, self.progress).items() if nodes else ():
            try:
                replies[node] = inbox.reply()
            except Error as error:
                kind = re.sub(r"\d+", "", str(error).replace(node, ""))
                kind = kind if kind in troubles or len(troubles) < MOST_TROUBLES else ""
                troubles.setdefault(kind, []).append((node, str(error)))
        return replies, [_describe(sorted(cases)) for cases in troubles.values()]

    def _round(self, nodes: Sequence[str]) -> tuple[Snapshot, list[str]]:
        replies, problems = self._ask(nodes)
        jobs = {key: text for reply in replies.values() for key, text in reply.jobs.items()}
        if len(jobs) > 1:
            listing = "\n".join(f"  {key}  {text}" for key, text in jobs.items())
            raise NoProcess(f"there are {len(jobs)} MPI jobs on those nodes; choose one with --job KEY:\n{listing}")
        self._key = self._key or next(iter(jobs), None)
        found = [process for reply in replies.values() for process in reply.processes]
        if self.local:
            with Collector(self.local, self._options, isolate=self.isolate) as collector:
                found += collector.once()
        # A node may be listed under two names.
        unique = {(process.host, process.pid, process.world_rank): process for process in found}
        self.node_of.update((p.world_rank, node) for node, reply in replies.items() for p in reply.processes)
        busy = [node for node, reply in replies.items() if reply.processes]
        return Snapshot(processes=tuple(unique.values()), problems=tuple(problems)), busy

    def once(self) -> Snapshot:
        return self._round(self.engine.nodes)[0]

    def scopes(self, processes: Sequence[Process]) -> dict[int, tuple[Scope, ...]]:
        """The variables of some ranks that a round has found. Only their own nodes are asked."""
        wanted = [process.world_rank for process in processes]
        nodes = sorted({self.node_of[rank] for rank in wanted if rank in self.node_of})
        replies, _ = self._ask(nodes, *(f"--values={rank}" for rank in wanted))
        found = [process for reply in replies.values() for process in reply.processes]
        if self.local:
            with Collector(self.local.only(wanted), self._options, isolate=self.isolate) as collector:
                found += collector.with_scopes()
        return {process.world_rank or 0: process.scopes for process in found if process.world_rank in wanted}

    def debugger(self, rank: int) -> tuple[list[str], dict[str, str]]:
        """The command and environment that open gdb on a rank that a round has found on another node."""
        return self.engine.interactive(self.node_of[rank], [*self._program, "gdb", str(rank), f"--job={self._key}"])

    def save_cores(self, folder: str) -> None:
        if self.local:
            ending.save_cores(self.local, folder)
        self.engine.seconds += CORE_SECONDS
        try:
            problems = self._ask(self.engine.nodes, f"--cores={folder}")[1]
        finally:
            self.engine.seconds -= CORE_SECONDS
        if problems:
            raise Error(f"some cores were not saved: {problems[0]}")

    def end(self) -> list[str]:
        """Kill the ranks that outlived their launcher, and return what went wrong."""
        problems = self._ask(self.engine.nodes, "--end")[1] if self._key else []
        # An allocation that ended with its srun takes no more steps, and Slurm has then cleared the nodes.
        return [] if self._step else [f"ranks may be left, since {problem}" for problem in problems]

    def look(self) -> Snapshot:
        """One of several rounds at a job that is running. Those after the first ask only the nodes that have it."""
        snapshot, busy = self._round(self._busy or self.engine.nodes)
        if not self._busy and not snapshot.processes and not snapshot.problems:
            raise NoProcess("you have no such MPI job on those nodes; check that it is running, and that it is yours")
        self._busy = self._busy or busy
        return snapshot


def through_slurm(name: str, settings: Settings, key: str | None = None, known_id: bool = False) -> Gatherer:
    from .slurm import Slurm

    engine = Slurm(name, settings.fanout, settings.seconds, known_id)
    return Gatherer(engine, settings, key, engine.step)


def through_ssh(nodes: Sequence[str], settings: Settings, key: str | None) -> Gatherer:
    from .ssh import Ssh

    return Gatherer(Ssh(nodes, settings.fanout, settings.seconds), settings, key)


def for_launcher(launcher: int, job: Job | None, settings: Settings) -> Gatherer | None:
    """For the ranks that a launcher has on other nodes, if it shows where. `job` is its part here, if any."""
    from . import slurm

    key = job.key if job else discover.key_of_launcher(launcher)
    if job is None and procfs.command(launcher)[0].endswith("srun"):
        step = slurm.step_under(discover.Table(), launcher)  # None while it waits for its nodes.
        return through_slurm(step, settings, None, step.partition(".")[0].isdigit()) if step else None
    if not key:  # Without it, another job on those nodes could be taken for this one.
        return None
    if step := job.slurm_step if job else procfs.environment(launcher).get("SLURM_JOB_ID"):
        # The ranks that mpirun starts on its own node belong to no step.
        return through_slurm(step if key.startswith("slurm-") else step.partition(".")[0], settings, key, True)
    here = os.uname().nodename
    nodes = [node for node in hosts.of_launcher(launcher) if node not in (here, here.partition(".")[0], "localhost")]
    if not nodes:
        return None
    gatherer = through_ssh(nodes, settings, key)
    gatherer.local = job
    return gatherer
