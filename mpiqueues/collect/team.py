"""Look at a job through worker processes, each with a share of its ranks.

Most of a look is Python's work, which threads would not speed up. A worker that crashes also ends nothing else.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import pickle
import signal
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NoReturn

from .. import codec
from ..base import log
from ..model import Process, Scope, Snapshot
from ..readers.options import Options
from .collector import Collector, Progress, why_no_direct_reader, with_the_dead
from .discover import Job

RANKS_FOR_A_WORKER = 8  # With fewer, loading the libraries' symbols once more costs more than it saves.
MAX_WORKERS = 8


def _serve(share: Job, options: Options, requests: BinaryIO, answers: BinaryIO) -> NoReturn:
    """However this ends, it is silent: the asking side then reads the share itself, and meets any error again."""
    try:
        gc.freeze()  # Otherwise its passes would copy every page that is shared with the parent.
        collector = Collector(share, options)
        while True:
            method, arguments = pickle.load(requests)
            pickle.dump(getattr(collector, method)(*arguments), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    finally:
        os._exit(0)


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    reading, writing = os.pipe()
    return open(reading, "rb"), open(writing, "wb")


class _Worker:
    """A `Collector` in a process of its own. It ends when its pipes close."""

    def __init__(self, share: Job, options: Options, others: Sequence[_Worker]) -> None:
        self.share = share
        self._is_busy = False
        their_requests, self._requests = _pipe()
        self._answers, their_answers = _pipe()
        with their_requests, their_answers:
            try:
                self._pid = os.fork()
            except OSError as error:  # The user's limit on processes.
                log.debug("no worker could be started: %s", error)
                self._pid = -1
            if self._pid == 0:
                for worker in (self, *others):
                    worker.hang_up()
                _serve(share, options, their_requests, their_answers)
        # Where no worker could be started, no process for a reader could be either.
        self._stand_in = Collector(share, options, isolate=self._pid > 0)

    def hang_up(self) -> None:
        self._answers.close()
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()

    def close(self) -> None:
        self._stand_in.close()
        if self._pid > 0:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):  # SIGCHLD may be ignored.
                if self._is_busy:  # After Ctrl-C. The kernel lets go of any rank that it holds.
                    os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)

    def ask(self, method: str, arguments: tuple[Any, ...]) -> None:
        self._asked, self._is_busy = (method, arguments), True
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(self._asked, self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()

    def answer(self) -> Any:
        try:
            with codec.bulk():
                answer = pickle.load(self._answers)
            self._is_busy = False
            return answer
        except (EOFError, pickle.UnpicklingError):
            self._is_busy = False
            log.debug("a worker has ended, so its ranks are read with each reader in a process of its own")
            method, arguments = self._asked
            return getattr(self._stand_in, method)(*arguments)


class Team:
    """Does what a `Collector` does. Workers are not the ranks' ancestors, which Yama may ask of whoever reads them."""

    def __init__(self, job: Job, workers: Sequence[_Worker], progress: Progress) -> None:
        self._job, self._workers, self._progress = job, workers, progress

    def _from_each(self, method: str) -> Iterator[Any]:
        for worker in self._workers:
            worker.ask(method, ())
        for worker in self._workers:
            yield worker.answer()
            for _ in worker.share.ranks:
                self._progress()

    def look(self) -> Snapshot:
        processes = [process for snapshot in self._from_each("look") for process in snapshot.processes]
        return Snapshot(processes=tuple(with_the_dead(self._job, processes)))

    def once(self) -> list[Process]:
        return with_the_dead(self._job, [process for share in self._from_each("once") for process in share])

    def scopes(self, processes: Sequence[Process]) -> dict[int, tuple[Scope, ...]]:
        for worker in self._workers:
            pids = {rank.pid for rank in worker.share.ranks}
            worker.ask("scopes", ([codec.replace(p, communicators=None) for p in processes if p.pid in pids],))
        return {rank: scopes for worker in self._workers for rank, scopes in worker.answer().items()}


def _shares(job: Job) -> list[Job]:
    size = len(job.ranks)
    count = max(min(size // RANKS_FOR_A_WORKER, len(os.sched_getaffinity(0)), MAX_WORKERS), 1)
    bounds = [size * number // count for number in range(count + 1)]
    return [job._replace(ranks=job.ranks[start:end], all_local=False) for start, end in zip(bounds, bounds[1:])]


@contextlib.contextmanager
def team_for(job: Job, options: Options, progress: Progress = lambda: None) -> Iterator[Team | Collector]:
    """Where ranks are read through gdb, a collector runs several gdbs itself."""
    if why_no_direct_reader():
        with Collector(job, options, progress) as collector:
            yield collector
        return
    importlib.import_module("mpiqueues.targets.direct")  # Once for all the workers.
    workers: list[_Worker] = []
    try:
        for share in _shares(job):
            workers.append(_Worker(share, options, workers))
        yield Team(job, workers, progress)
    finally:
        for worker in workers:
            worker.hang_up()
        for worker in workers:
            worker.close()
