"""The collectors of one job, on this node or on many. A round of replies ends everywhere before the next begins."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .. import codec
from ..base import procfs
from ..errors import TRACK_REMEDY, Error, NoProcess
from ..model import Process, Scope, Snapshot
from ..proof import folding
from ..proof.folding import Fingerprints, Folded
from ..readers.options import Options
from ..targets.variables import Question
from .cluster import protocol
from .cluster.engine import Settings
from .cluster.packing import Unpacker
from .cluster.protocol import Reply, Request
from .discover import LocalJob, Wanted
from .server import Answer, Server

if TYPE_CHECKING:
    from .cluster.reach import Elsewhere
    from .sentry import Sentry

Decoder = Callable[[Any], Any]

HERE = ""  # Stands for this node among the others' names.
CORE_SECONDS = 600
MOST_TROUBLES, MOST_NAMES = 20, 8
NO_JOB = "you have no such MPI job on those nodes; check that it is running, and that it is yours"
NO_SIZE = "neither the launcher nor the MPI says how many ranks the job has, so some may be missing; " + TRACK_REMEDY


def _own_command() -> list[str]:
    """Clusters share their software, so the nodes most likely have it where we do."""
    if os.path.basename(sys.argv[0]) == "mpiqueues" and os.access(sys.argv[0], os.X_OK):
        return [os.path.abspath(sys.argv[0])]
    return [sys.executable, "-m", "mpiqueues"]


def _grouped(troubles: Mapping[str, str]) -> list[str]:
    """A line for each kind of trouble, in the words of the first node that has it."""
    kinds: dict[str, list[str]] = {}
    for node, trouble in sorted(troubles.items()):
        kind = re.sub(r"\d+", "", trouble.replace(node, ""))
        kinds.setdefault(kind if kind in kinds or len(kinds) < MOST_TROUBLES else "", []).append(node)
    lines = []
    for first, *others in kinds.values():
        more = f" and {len(others) - MOST_NAMES} more" if others[MOST_NAMES:] else ""
        likewise = f"; likewise {', '.join(others[:MOST_NAMES])}{more}" if others else ""
        lines.append(f"{first} could not be read: {troubles[first]}{likewise}" if first != HERE else troubles[first])
    return lines


def _as_processes(value: Any) -> Any:
    return codec.decode(tuple[Process, ...], value)


class Collectors:
    """They last until `close`. This node's collector runs within our own process, which Yama may require."""

    def __init__(
        self,
        local: LocalJob | None,
        elsewhere: Elsewhere | None,
        settings: Settings,
        options: Options,
        why_not_elsewhere: str | None = None,
    ) -> None:
        """`local` is the job's part on this node. `why_not_elsewhere` is told if that turns out not to be all."""
        self.here = Server(local) if local else None
        self._elsewhere, self._why_not_elsewhere = elsewhere, why_not_elsewhere
        self._program = [settings.remote_command] if settings.remote_command else _own_command()
        self._links = elsewhere.connect([*self._program, "collect"], settings.fanout) if elsewhere else None
        self.node_count = len(elsewhere.engine.nodes) if elsewhere else 0  # Besides this one.
        self.steps = self.node_count + (len(local.ranks) if local else 0)
        self.progress: Callable[[], None] = lambda: None  # Called so many times in a look.
        self._request = Request("", {}, elsewhere.wanted if elsewhere else Wanted(), options, settings.seconds)
        self._jobs: dict[str, str] = {}
        self._names = {procfs.machine(): HERE} if local else {}  # Each machine's first.
        # Of the latest request:
        self._decode: Decoder = lambda value: None
        self._unpacker = Unpacker()
        self._own_answers: Iterator[Answer] | None = None
        self._own_processes: Sequence[Process] = ()
        self._replies: dict[str, Reply] = {}
        self._troubles: dict[str, str] = {}

    def __enter__(self) -> Collectors:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        if self.here:
            self.here.close()
        if self._links:
            self._links.close()

    def send(self, kind: str, decode: Decoder = lambda value: None, extra_seconds: float = 0, **arguments: Any) -> None:
        """Then `receive` for as long as `is_waiting`. `decode` checks a reply's value, and may raise ValueError."""
        self._request = self._request._replace(kind=kind, arguments=arguments)
        request = self._request._replace(seconds=self._request.seconds + extra_seconds)
        self._decode, self._unpacker, self._own_processes = decode, Unpacker(), ()
        self._jobs, self._replies, self._troubles = {}, {}, {}
        if self._links:
            self._links.send(request, is_urgent=kind in ("cores", "end"))
        self._own_answers = self.here.answer(request) if self.here else None

    @property
    def is_waiting(self) -> bool:
        return bool(self._own_answers or (self._links and (self._links.awaited or self._links.replies)))

    def _own_reply(self, answers: Iterator[Answer]) -> bytes:
        assert self.here
        self.here.progress, self._own_answers = self.progress, None
        answer = next(answers)
        self._own_answers = answers if answer.more else None
        if not self._links:  # With no others to join, long queues are spared being packed and unpacked.
            self._own_processes, answer = answer.processes, answer._replace(processes=())
        return answer.packed()

    def receive(self) -> list[tuple[str, Reply]]:
        """The replies that come in the next moment. Raises `NoProcess` if they are of several jobs."""
        packed = [(HERE, self._own_reply(self._own_answers))] if self._own_answers else []
        if self._links:
            self._links.poll(wait=not packed)
            packed, self._links.replies = packed + self._links.replies, []
        replies = []
        for node, data in packed:
            try:
                with codec.bulk():
                    reply = protocol.unpack(data, self._unpacker, self._decode)
            except Error as error:
                self._troubles[node] = str(error)
                continue
            if self._links and self._names.setdefault(reply.machine, node) != node:
                self._links.drop(node)  # It is listed under two names.
                continue
            self._replies[node] = reply
            self._jobs.update(reply.jobs)
            if reply.problems:
                self._troubles[node] = "; ".join(reply.problems)
            if node != HERE:
                self.progress()
            replies.append((node, reply))
        if len(self._jobs) > 1 and (not self.is_waiting or self._request.kind == "sample"):
            listing = "\n".join(f"  {key}  {text}" for key, text in self._jobs.items())
            raise NoProcess(f"there are several MPI jobs on those nodes; choose one with --job KEY:\n{listing}")
        return replies

    def ask(self, kind: str, decode: Decoder = lambda value: None, **arguments: Any) -> list[Any]:
        """A whole round, in which each node replies once. Returns their values."""
        self.send(kind, decode, **arguments)
        while self.is_waiting:
            self.receive()
        for key in self._jobs:  # From now on, no other job that starts on those nodes is taken for it.
            self._request = self._request._replace(wanted=self._request.wanted._replace(key=key))
        return [reply.value for reply in self._replies.values() if reply.value is not None]

    def problems(self, world_size: int | None = None) -> list[str]:
        """Those of the latest request. `world_size` is what the ranks' MPI has said, where their launcher does not."""
        problems = _grouped({**(self._links.troubles if self._links else {}), **self._troubles})
        is_whole = self.here and self.here.job and self.here.job.is_whole_by(world_size)
        return [*problems, self._why_not_elsewhere] if self._why_not_elsewhere and not is_whole else problems

    def _snapshot(self) -> Snapshot:
        processes = self._own_processes
        with codec.bulk():
            tables = [reply.ranks for reply in self._replies.values() if reply.ranks.pids]
            if tables and self._request.kind == "first look":
                processes = Fingerprints(folding.joined(tables))
            elif tables := [table for table in tables if table.patterns]:
                processes = Folded(folding.joined(tables))
            world_size = max(filter(None, folding.world_sizes(processes)), default=0)
        problems = self.problems(world_size)
        if self._links and processes and not world_size:
            problems.append(NO_SIZE)
        return Snapshot(processes=folding.as_processes(processes), problems=tuple(problems))

    def _round(self, kind: str, **arguments: Any) -> Snapshot:
        if self._links and not self._request.kind:  # So that no look waits for a start, or is taken twice at a node.
            progress, self.progress = self.progress, lambda: None
            self.ask("find")
            self.progress = progress
        self.ask(kind, **arguments)
        return self._snapshot()

    def keep_watch(self, own_sentry: Sentry) -> None:
        """From the next request on, each node has a sentry. This node's outlasts us."""
        self._request = self._request._replace(is_watched=True)
        if self.here:
            self.here.sentry = own_sentry

    def read_from(self, source: str) -> None:
        """For the looks from now on."""
        self._request = self._request._replace(options=self._request.options._replace(source=source))

    def first_look(self) -> Snapshot:
        """It may hold only the fingerprints with which the next look is compared. Raises `NoProcess`."""
        snapshot = self._round("first look")
        if not self._jobs and not snapshot.problems:
            raise NoProcess(NO_JOB)
        return snapshot

    def look(self, afresh: bool = False, only: Sequence[int] = ()) -> Snapshot:
        """The arguments are those of `Server.look`."""
        return self._round("look", afresh=afresh, only=only)

    def arrived(self) -> Snapshot:
        """After an interruption: a look at the other nodes that had answered."""
        assert self._links
        for node in list(self._links.awaited):
            self._links.drop(node, "it had not answered yet")
        return self.look()

    def scopes(self, processes: Sequence[Process], questions: Sequence[Question]) -> dict[int, tuple[Scope, ...]]:
        """The variables of some ranks of the latest look."""
        ranks = [process.world_rank for process in processes]
        values = self.ask("variables", _as_processes, ranks=ranks, questions=questions)
        return {each.world_rank: each.scopes for value in values for each in value if each.world_rank in ranks}

    def values(self, expression: str) -> Snapshot:
        """Each rank has the value in its `scopes`, or the reason under `unknown`. Raises `NoProcess`."""
        values = self.ask("values", _as_processes, expression=expression)
        if not self._jobs and not self.problems():
            raise NoProcess(NO_JOB)
        processes = tuple(each for value in values for each in value)
        world_size = max((process.world_size or 0 for process in processes), default=0)
        return Snapshot(processes=processes, problems=tuple(self.problems(world_size)))

    def debugger(self, rank: int) -> tuple[list[str], dict[str, str]] | None:
        """The command and environment that open gdb on a rank, if the latest look found it on another node."""
        for node, reply in self._replies.items():
            if self._elsewhere and node != HERE and rank in reply.ranks.world_ranks:
                command = [*self._program, "gdb", str(rank), f"--job={self._request.wanted.key}"]
                return self._elsewhere.engine.interactive(node, command)
        return None

    def save_cores(self, folder: str, only: Sequence[int] = ()) -> None:
        self.ask("cores", extra_seconds=CORE_SECONDS, folder=os.path.abspath(folder), only=only)
        if problems := self.problems():
            raise Error(f"some cores were not saved: {problems[0]}")

    def end(self) -> list[str]:
        """Kill the ranks that outlived their launcher on other nodes, and return what went wrong."""
        if not self._elsewhere or not self._request.wanted.key:
            return []
        self.ask("end")
        # An allocation that ended with its srun takes no more steps, and Slurm has then cleared the nodes.
        return [] if self._request.wanted.step else [f"ranks may be left, since {each}" for each in self.problems()]
