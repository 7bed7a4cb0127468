"""Look at one job on many nodes, in rounds: a round ends everywhere before the next begins."""

from __future__ import annotations

import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from ... import codec
from ...base import procfs
from ...errors import TRACK_REMEDY, Error, NoProcess
from ...model import Process, Scope, Snapshot
from ...proof import folding
from ...proof.folding import Fingerprints, Folded, FoldedRank
from ...proof.folding.fingerprints import Fingerprint
from ...readers.options import Options
from .. import discover, ending
from ..collector import Collector
from ..discover import Job
from . import batch, flux, hosts, packing, reply
from .packing import Unpacker
from .reply import Inbox, Reply

R = TypeVar("R", bound=Fingerprint)

CORE_SECONDS = 600
MOST_TROUBLES, MOST_NAMES = 20, 8
MOST_ASKED_AGAIN = 64  # After Ctrl-C, when the user will not wait for long.
# Nothing that PALS's mpiexec shows names its job, so `watch` gives it a variable to pass on to its ranks.
MARK = "MPIQUEUES_WATCHED"
NO_SIZE = "neither the launcher nor the MPI says how many ranks the job has, so some may be missing; " + TRACK_REMEDY


class Engine(Protocol):
    nodes: list[str]
    seconds: float
    new_inbox: Callable[[str], Inbox]  # For a node.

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


def _open(inboxes: Mapping[str, Inbox], unpacker: Unpacker) -> tuple[dict[str, Reply], list[str]]:
    replies: dict[str, Reply] = {}
    troubles: dict[str, list[tuple[str, str]]] = {}
    for node, inbox in inboxes.items():
        try:
            replies[node] = inbox.reply(unpacker)
        except Error as error:
            kind = re.sub(r"\d+", "", str(error).replace(node, ""))
            kind = kind if kind in troubles or len(troubles) < MOST_TROUBLES else ""
            troubles.setdefault(kind, []).append((node, str(error)))
    return replies, [_describe(sorted(cases)) for cases in troubles.values()]


def _in_order(found: list[R]) -> list[R]:
    """By rank, and each once: a node may be listed under two names."""
    world_ranks = {each.world_rank for each in found}
    if len(world_ranks) < len(found):
        found = list({(each.host, each.pid, each.world_rank): each for each in found}.values())
    if None in world_ranks:
        return sorted(found, key=lambda each: (each.world_rank is None, each.world_rank))
    return sorted(found, key=operator.attrgetter("world_rank"))


def _folded(found: Iterable[Fingerprint]) -> Folded:
    return Folded(_in_order([each for each in found if isinstance(each, FoldedRank)]))


class Gatherer:
    def __init__(self, engine: Engine, settings: Settings, key: str | None, scope: Sequence[str] = ()) -> None:
        """`scope` holds the collector's flags that leave out other jobs."""
        self.engine, self._key = engine, key
        self._program = [settings.remote_command] if settings.remote_command else _own_command()
        self._command = [*self._program, "collect", f"--source={settings.source}", *scope]
        self.clears_nodes = False  # Whether the batch system kills the ranks once their launcher has ended.
        self.progress: Callable[[], None] = lambda: None
        self._options = Options(settings.source)
        self.local: Job | None = None  # Read without the engine, since a node cannot always ssh to itself.
        self.isolate = False  # As for the collector of those ranks.
        self._busy: list[str] = []  # The nodes on which `look` has found ranks.
        self._ranks_on: dict[str, list[int | None]] = {}  # By node, as far as rounds have found them.
        self._inboxes: dict[str, Inbox] = {}  # Of the round that is under way.
        engine.new_inbox = self._new_inbox

    def _new_inbox(self, node: str) -> Inbox:
        inbox = self._inboxes[node] = Inbox()
        return inbox

    def node_of(self, rank: int | None) -> str | None:
        return next((node for node, ranks in self._ranks_on.items() if rank in ranks), None)

    def command(self, *flags: str) -> list[str]:
        """What runs the collector for this job on a node."""
        return [*self._command, *([f"--job={self._key}"] if self._key else []), *flags]

    def _ask(self, nodes: Sequence[str], *flags: str) -> tuple[dict[str, Reply], list[str]]:
        """The replies, and a line for each kind of trouble."""
        inboxes = self.engine.run(nodes, self.command(*flags), self.progress) if nodes else {}
        with codec.bulk():
            opened = _open(inboxes, Unpacker())
        self._inboxes = {}
        return opened

    def _round(
        self, replies: Mapping[str, Reply], problems: list[str], only_fingerprints: bool = False
    ) -> tuple[Snapshot, list[str]]:
        jobs = {key: text for answer in replies.values() for key, text in answer.jobs.items()}
        if len(jobs) > 1:
            listing = "\n".join(f"  {key}  {text}" for key, text in jobs.items())
            raise NoProcess(f"there are {len(jobs)} MPI jobs on those nodes; choose one with --job KEY:\n{listing}")
        self._key = next(iter(jobs), self._key)
        found = [rank for answer in replies.values() for rank in answer.ranks]
        if self.local:
            with Collector(self.local, self._options, isolate=self.isolate) as collector:
                entries = [packing.entry(process, only_fingerprints) for process in collector.once()]
            found += reply.unpack(reply.pack({}, entries), Unpacker()).ranks
        busy = [node for node, answer in replies.items() if answer.ranks]
        self._ranks_on.update((node, [rank.world_rank for rank in replies[node].ranks]) for node in busy)
        with codec.bulk():
            processes = Fingerprints(found) if only_fingerprints else _folded(found)
            if processes and not any(sample.world_size for sample in folding.samples(processes)):
                problems.append(NO_SIZE)
        return Snapshot(processes=folding.as_processes(processes), problems=tuple(problems)), busy

    def once(self) -> Snapshot:
        return self._round(*self._ask(self.engine.nodes))[0]

    def arrived(self) -> Snapshot:
        """What had come in when a round was interrupted.

        Fingerprints are nothing to show, so if there is no more, some nodes that have answered are asked for a look.
        """
        answered = {node: inbox for node, inbox in self._inboxes.items() if inbox.complete}
        silent = [node for node in self._inboxes if node not in answered]
        with codec.bulk():
            replies, problems = _open(answered, Unpacker())
        ranks = [rank for answer in replies.values() for rank in answer.ranks]
        if not any(isinstance(rank, FoldedRank) for rank in ranks):
            nodes = [node for node, answer in replies.items() if answer.ranks] or self._busy
            replies, further_problems = self._ask(nodes[:MOST_ASKED_AGAIN])
            problems += further_problems
            silent = [node for node in silent if node not in replies]
            if passed_over := [node for node in nodes[MOST_ASKED_AGAIN:] if node not in silent]:
                problems.append(_describe([(node, "it had sent only fingerprints so far") for node in passed_over]))
        if silent:
            problems.append(_describe([(node, "it had not answered yet") for node in silent]))
        return self._round(replies, problems)[0]

    def scopes(self, processes: Sequence[Process]) -> dict[int, tuple[Scope, ...]]:
        """The variables of some ranks that a round has found. Only their own nodes are asked."""
        wanted = [process.world_rank for process in processes]
        nodes = [node for node, ranks in self._ranks_on.items() if not set(wanted).isdisjoint(ranks)]
        replies, _ = self._ask(sorted(nodes), *(f"--values={rank}" for rank in wanted))
        found = list(_folded(rank for answer in replies.values() for rank in answer.ranks))
        if self.local:
            with Collector(self.local.only(wanted), self._options, isolate=self.isolate) as collector:
                found += collector.with_scopes()
        return {process.world_rank or 0: process.scopes for process in found if process.world_rank in wanted}

    def debugger(self, node: str, rank: int) -> tuple[list[str], dict[str, str]]:
        """The command and environment that open gdb on a rank that a round has found on another node."""
        return self.engine.interactive(node, [*self._program, "gdb", str(rank), f"--job={self._key}"])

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
        return [] if self.clears_nodes else [f"ranks may be left, since {problem}" for problem in problems]

    def first_look(self) -> Snapshot:
        """Only the fingerprints with which the next look is compared."""
        return self.look(only_fingerprints=True)

    def look(self, only_fingerprints: bool = False) -> Snapshot:
        """One of several rounds at a job that is running. Those after the first ask only the nodes that have it."""
        flags = ["--fingerprints"] if only_fingerprints else []
        snapshot, busy = self._round(*self._ask(self._busy or self.engine.nodes, *flags), only_fingerprints)
        if not (self._busy or busy or self.local or snapshot.problems):
            raise NoProcess("you have no such MPI job on those nodes; check that it is running, and that it is yours")
        self._busy = self._busy or busy
        return snapshot


def through_slurm(name: str, settings: Settings, key: str | None = None, known_id: bool = False) -> Gatherer:
    from .slurm import Slurm

    engine = Slurm(name, settings.fanout, settings.seconds, known_id)
    gatherer = Gatherer(engine, settings, key, [f"--step={engine.step}"])
    gatherer.clears_nodes = True
    return gatherer


def through_flux(name: str, settings: Settings, key: str | None = None, uri: str | None = None) -> Gatherer:
    return Gatherer(flux.Flux(name, settings.seconds, uri), settings, key, ["--flux"])


def through_ssh(nodes: Sequence[str], settings: Settings, key: str | None, scope: Sequence[str] = ()) -> Gatherer:
    from .ssh import Ssh

    return Gatherer(Ssh(nodes, settings.fanout, settings.seconds), settings, key, scope)


def through_allocation(allocation: batch.Allocation, settings: Settings, key: str | None) -> Gatherer:
    scope = [f"--batch={name}={value}" for name, value in allocation.variables.items()]
    return through_ssh(allocation.nodes, settings, key, scope)


def _own_environment(pid: int) -> dict[str, str]:
    """Another user's variables must not choose what root connects to."""
    return procfs.environment(pid) if procfs.owner(pid) == os.geteuid() else {}


def _elsewhere(nodes: Sequence[str]) -> list[str]:
    here = (os.uname().nodename.partition(".")[0], "localhost")
    return [node for node in nodes if node.partition(".")[0] not in here]


def _over_ssh(launcher: int, job: Job, settings: Settings) -> Gatherer | None:
    """For the rest of a job that has ranks here."""
    nodes = hosts.of_launcher(launcher)
    if not nodes and (allocation := batch.around(_own_environment(job.ranks[0].pid))):
        nodes = allocation.nodes
    nodes = _elsewhere(nodes)
    if not nodes:
        return None
    gatherer = through_ssh(nodes, settings, job.key)
    gatherer.local = job
    return gatherer


def _for_job(launcher: int, job: Job, settings: Settings) -> Gatherer | None:
    if job.kind.reached_by == "flux":
        environment = _own_environment(job.ranks[0].pid)
        name = environment.get("FLUX_JOB_ID")
        return through_flux(name, settings, job.key, environment.get("FLUX_URI")) if name else None
    if job.slurm_step:  # The ranks that mpirun starts on its own node belong to no step.
        step = job.slurm_step if job.kind.reached_by == "srun" else job.slurm_step.partition(".")[0]
        return through_slurm(step, settings, job.key, known_id=True)
    return _over_ssh(launcher, job, settings)


def for_launcher(launcher: int, job: Job | None, settings: Settings) -> Gatherer | None:
    """For the ranks that a launcher has on other nodes, if it shows where. `job` is its part here, if any."""
    from . import slurm

    if job:
        return _for_job(launcher, job, settings)
    if procfs.command(launcher)[0].endswith("srun"):
        step = slurm.step_under(discover.Table(), launcher)  # None while it waits for its nodes.
        return through_slurm(step, settings, None, step.partition(".")[0].isdigit()) if step else None
    environment = _own_environment(launcher)
    if name := flux.attached_job(launcher):
        return through_flux(name, settings, None, environment.get("FLUX_URI"))
    key = discover.key_of_launcher(launcher)
    if key and (allocation := environment.get("SLURM_JOB_ID")):
        return through_slurm(allocation, settings, key, known_id=True)
    if not key and MARK not in environment:  # Another job on those nodes could be taken for this one.
        return None
    nodes = hosts.of_launcher(launcher)
    if key:
        return through_ssh(_elsewhere(nodes), settings, key) if _elsewhere(nodes) else None
    # PALS's ranks are its daemon's children, so some may be here all the same.
    return through_ssh(nodes, settings, None, [f"--having={MARK}={environment[MARK]}"]) if nodes else None


def marked(environment: Mapping[str, str]) -> Mapping[str, str]:
    """The variables for a command that is to be watched. PALS runs under PBS; elsewhere nothing is added."""
    return {**environment, MARK: os.urandom(8).hex()} if "PBS_JOBID" in environment else environment
