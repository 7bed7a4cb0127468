"""The collector of one node. It answers requests for as long as the command lasts, so counters and symbols last too.

To add a request, write a handler, list it in `HANDLERS`, and send it with `Collectors.ask`. A handler is given the
job and the request's arguments, and yields a single answer, or a series in which all but the last say `more`.
"""

from __future__ import annotations

import json
import math
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import __version__, codec
from ..errors import Error
from ..model import Process, Scope
from ..proof.folding import fingerprints
from ..targets import python_frames
from ..targets.target import Rank
from ..targets.variables import Question
from . import discover, ending
from .cluster import packing, protocol
from .cluster.protocol import Request
from .collector import Collector, with_the_dead
from .discover import LocalJob
from .team import Progress, Task, Team

# What only `top` and `watch` need is imported when they ask for it, since `show` would wait for it.
if TYPE_CHECKING:
    from .sentry import Sentry

BUDGET = 0.75  # Of the time for which the asker waits. The rest is for the reply to be packed and to travel.
GUARD_TICK = 0.05
ALONE = "its MPI takes it for a job of one, so its queues say nothing of the other ranks"


class Answer(NamedTuple):
    processes: Sequence[Process] = ()
    value: Any = None  # Anything that the codec can write.
    problems: Sequence[str] = ()
    more: bool = False
    only_fingerprints: bool = False  # Nothing else of the processes need be sent.
    jobs: Mapping[str, str] = {}

    def packed(self) -> bytes:
        entries = packing.entries(self.processes, self.only_fingerprints)
        return protocol.pack(self.jobs, entries, self.problems, self.value)


class _Looked(NamedTuple):
    process: Process
    was_spared: bool = False


class _Manner(NamedTuple):
    afresh: bool
    may_pause: bool
    brief: bool


def _look(collector: Collector, manner: _Manner) -> _Looked:
    if manner.afresh:
        collector.forget_libraries()
    return _Looked(collector.look(manner.may_pause, manner.brief).processes[0], collector.has_spared)


def _scopes(collector: Collector, asked: tuple[Process, Sequence[Question]]) -> tuple[Scope, ...]:
    return collector.scopes(*asked)


def _unread(job: LocalJob, rank: Rank, reason: Error) -> Process:
    return Process(
        rank.world_rank,
        rank.pid,
        os.uname().nodename,
        unknown={"communicators": str(reason)},
        world_size=rank.world_size,
        condition="uninterruptible" if rank.pid in job.stuck else None,
    )


def _as_launched(process: Process, rank: Rank) -> Process:
    """Under a launcher that does not match its MPI, every rank believes that it is rank 0 of 1."""
    if process.world_size != 1 or (rank.world_size or 1) == 1:
        return process
    place = {"world_rank": rank.world_rank, "world_size": rank.world_size, "job": None}
    queues = {"communicators": None, "own_queues": None, "unknown": {"communicators": ALONE}}
    return codec.replace(process, alone=True, **place, **queues)


class Server:
    def __init__(self, job: LocalJob | None = None) -> None:
        """Without a job, it seeks the one that each request wants."""
        self.job = job
        self.progress: Progress = lambda: None  # Called for each rank that is read.
        self.is_interrupted: Callable[[], bool] = lambda: False  # Cuts a batch of samples short.
        self._request, self._deadline = Request(), 0.0
        self._team: Team | None = None
        self._latest: dict[Rank, Process] = {}
        self._marks: object = None  # Of the last look that spared a thread.
        self.sentry: Sentry | None = None  # Only a watchdog has one.

    def answer(self, request: Request) -> Iterator[Answer]:
        self._request, self._deadline = request, time.monotonic() + BUDGET * request.seconds
        if request.is_watched and self.sentry is None:
            from .sentry import Sentry

            self.sentry = Sentry()
        if request.kind in WITHOUT_JOB:
            yield from WITHOUT_JOB[request.kind](self, **request.arguments)
            return
        table = None if self.job else discover.Table()
        jobs = request.wanted.among(table) if table else [self.job] if self.job else []
        described = {job.key: job.describe() for job in jobs}
        if len(jobs) != 1:
            yield Answer(jobs=described, problems=table.problems() if table else ())
            return
        if self.sentry:
            self.sentry.follow(jobs[0])
        try:
            for answer in HANDLERS[request.kind](self, jobs[0], **request.arguments):
                yield answer._replace(jobs=described)
        except (Error, OSError) as error:
            yield Answer(jobs=described, problems=[str(error)])

    def close(self) -> None:
        if self._team:
            self._team.close()
        self._team, self._latest = None, {}

    def _on_ranks(self, job: LocalJob, task: Task, work: Mapping[Rank, Any]) -> dict[Rank, Any]:
        """As `Team.run`, in what is left of the budget."""
        if self._team is None or (self._team.job.ranks, self._team.options) != (job.ranks, self._request.options):
            self.close()
            self._team = Team(job, self._request.options)
        stuck = {rank: Error(discover.why_stuck(rank.pid)) for rank in work if rank.pid in job.stuck}
        work = {rank: argument for rank, argument in work.items() if rank not in stuck}
        return {**self._team.run(task, work, self._deadline - time.monotonic(), self.progress), **stuck}

    def _looks(self, job: LocalJob, ranks: Sequence[Rank], manner: _Manner) -> dict[Rank, _Looked]:
        results = self._on_ranks(job, _look, dict.fromkeys(ranks, manner))
        return {r: _Looked(_unread(job, r, results[r])) if isinstance(results[r], Error) else results[r] for r in ranks}

    def _processes(
        self, job: LocalJob, ranks: Sequence[Rank], afresh: bool = False, brief: bool = False
    ) -> list[Process]:
        looks = self._looks(job, ranks, _Manner(afresh, not self._request.options.spare_progress, brief))
        # Where perf is forbidden, threads are paused only once no rank of the node has communicated or moved data.
        if spared := [rank for rank, look in looks.items() if look.was_spared]:
            seen = [look.process for look in looks.values()]
            before, self._marks = self._marks, [(fingerprints.communication(p), p.io_bytes) for p in seen]
            if before == self._marks and not any(process.moving for process in seen):
                looks.update(self._looks(job, spared, _Manner(afresh=False, may_pause=True, brief=brief)))
        processes = [_as_launched(look.process, rank) for rank, look in looks.items()]
        if self.sentry:
            processes = list(map(self.sentry.with_failure, processes))
        if brief:
            return processes
        processes = python_frames.add_to_all(processes, self._deadline)
        self._latest.update((rank, codec.replace(p, communicators=None)) for rank, p in zip(ranks, processes))
        return processes

    def find(self, job: LocalJob) -> Iterator[Answer]:
        yield Answer()

    def first_look(self, job: LocalJob) -> Iterator[Answer]:
        """Only what the next look is compared with."""
        yield Answer(with_the_dead(job, self._processes(job, job.ranks, brief=True)), only_fingerprints=True)

    def look(self, job: LocalJob, afresh: bool = False, only: Sequence[int] = ()) -> Iterator[Answer]:
        """`afresh` is for a look that comes so long after the last that the ranks may have loaded more libraries."""
        part = job.only(only) if only else job
        yield Answer(with_the_dead(part, self._processes(job, part.ranks, afresh)))

    def variables(self, job: LocalJob, ranks: Sequence[int], questions: Sequence[Sequence[Any]]) -> Iterator[Answer]:
        """Of the threads that the latest look found stuck. Another look would take what the counters have seen."""
        if unseen := [rank for rank in job.only(ranks).ranks if rank not in self._latest]:
            self._processes(job, unseen)
        asked = [Question(*question) for question in questions]
        work = {rank: (process, asked) for rank, process in self._latest.items() if process.world_rank in ranks}
        found = {rank: each for rank, each in self._on_ranks(job, _scopes, work).items() if not isinstance(each, Error)}
        yield Answer(value=[Process(work[rank][0].world_rank, scopes=scopes) for rank, scopes in found.items()])

    def values(self, job: LocalJob, expression: str) -> Iterator[Answer]:
        results = self._on_ranks(job, Collector.value, dict.fromkeys(job.ranks, expression))
        found = [_unread(job, rank, each) if isinstance(each, Error) else each for rank, each in results.items()]
        yield Answer(value=with_the_dead(job, found))

    def sample(
        self, job: LocalJob, batch_seconds: float, duration: float | None, rate: float | None
    ) -> Iterator[Answer]:
        """Batches, until the duration is over or the ranks have ended. Each round of work has a budget of its own."""
        from .profile.node import Node, longest_silence

        budget = BUDGET * (self._request.seconds - longest_silence(batch_seconds))

        def on_ranks(task: Task, work: Mapping[Rank, Any]) -> dict[Rank, Any]:
            self._deadline = time.monotonic() + budget
            return self._on_ranks(job, task, work)

        yield Answer(more=True)
        try:
            node = Node(job, on_ranks, rate)
            for batch in node.batches(batch_seconds, duration or math.inf, lambda: self.is_interrupted()):
                yield Answer(value=batch, more=True)
        finally:
            self.close()  # The samplers end with their workers.
        yield Answer()

    def guard(self) -> Iterator[Answer]:
        """Until the next request: all the alarms, whenever there are more, and now and then to show that we live."""
        sentry = self.sentry
        if self.job or sentry is None:  # An asker that is in this process has the sentry at hand.
            yield Answer()
            return
        has_news = threading.Event()
        sentry.on_alarm, searched, told = has_news.set, -math.inf, -math.inf
        while not self.is_interrupted():
            if time.monotonic() - told > self._request.seconds / 3 or has_news.wait(GUARD_TICK):
                has_news.clear()
                told = time.monotonic()
                yield Answer(value=sentry.news(), more=True)
            elif time.monotonic() - searched >= sentry.search_period():
                jobs, searched = self._request.wanted.among(discover.Table()), time.monotonic()
                if len(jobs) == 1:
                    sentry.follow(jobs[0])

    def release(self, only: Sequence[int] = ()) -> Iterator[Answer]:
        if self.sentry:
            self.sentry.release(only)
        yield Answer()

    def cores(self, job: LocalJob, folder: str, only: Sequence[int] = ()) -> Iterator[Answer]:
        from . import through_gdb

        through_gdb.save_cores(job.only(only) if only else job, folder)
        yield Answer()

    def send_signal(self, job: LocalJob, number: int) -> Iterator[Answer]:
        ending.send(((rank.pid, rank.started) for rank in job.ranks), signal.Signals(number))
        yield Answer()

    def end(self, job: LocalJob) -> Iterator[Answer]:
        left = ending.kill(ending.descendants(discover.Table(), (rank.pid for rank in job.ranks)))
        yield Answer(problems=[f"process {pid} would not end" for pid, _ in left])


HANDLERS: dict[str, Callable[..., Iterator[Answer]]] = {
    "find": Server.find,
    "first look": Server.first_look,
    "look": Server.look,
    "variables": Server.variables,
    "values": Server.values,
    "sample": Server.sample,
    "cores": Server.cores,
    "signal": Server.send_signal,
    "end": Server.end,
}
# These are answered before the job's ranks have started, and after they have gone.
WITHOUT_JOB: dict[str, Callable[..., Iterator[Answer]]] = {"guard": Server.guard, "release": Server.release}


class _Input:
    """Of several requests that have piled up, only the newest is still awaited."""

    def __init__(self, node: str) -> None:
        self._name, self._lines = protocol.short_name(node), protocol.Lines()
        self.newest: Any = None
        self.has_ended = False

    def has_news(self, wait: bool = False) -> bool:
        while not self.has_ended and select.select([0], [], [], None if wait and not self.newest else 0)[0]:
            data = os.read(0, protocol.LONGEST_LINE)
            self.has_ended = not data
            for message in map(json.loads, self._lines.feed(data) if data else ()):
                self.has_ended |= self._name in message.get("dismissed", ())
                self.newest = message if "request" in message else self.newest
        return self.has_ended or bool(self.newest)


def serve() -> None:
    """Answer the requests on standard input, until it ends."""
    node = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
    requests, server = _Input(node), Server()
    server.is_interrupted = requests.has_news
    try:
        while requests.has_news(wait=True) and not requests.has_ended:
            message, requests.newest = requests.newest, None
            if message["version"] == __version__:
                answers = server.answer(protocol.rebuilt(Request(), message["request"]))
            else:  # The reply bears our version.
                answers = iter([Answer()])
            for answer in answers:
                ending_piece = protocol.MORE if answer.more else protocol.LAST
                for line in protocol.lines(node, message["number"], answer.packed(), ending_piece):
                    os.write(1, line)  # A line at a time, so that no other output can come in the middle of one.
                if requests.has_news():
                    break
    finally:
        server.close()
