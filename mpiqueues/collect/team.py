"""Work on a node's ranks through workers, each with a share of them, within one time budget.

Most of a look is Python's work, which threads would not speed up, so a worker is a process. One that crashes then
ends nothing else, and one that is caught behind a stuck file system can be left there.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import os
import resource
import select
import signal
import stat
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..base import log, procfs
from ..errors import Error
from ..readers.options import Options
from ..targets.target import Rank
from .channel import ENDED, Channel, pair
from .collector import Collector, why_no_direct_reader
from .discover import LocalJob
from .ending import GRACE_SECONDS

RANKS_FOR_A_WORKER = 8  # With fewer, loading the libraries' symbols once more costs more than it saves.
MAX_WORKERS = 8
MAX_GDBS = 16  # Each takes a second or more for a rank, and may take hundreds of megabytes.
TERMINAL_STOPS = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
CRASHED = "the reader crashed on it; please report this, with the output under MPIQUEUES_DEBUG=1"

Progress = Callable[[], None]
Task = Callable[[Collector, Any], Any]  # On the collector of one rank. It is pickled, so it needs a global name.


class Overdue(Error):
    """The time ran out while this very rank was being read."""


def _serve(channel: Channel, job: LocalJob, options: Options, isolate: bool) -> None:
    """Until the channel closes. Each result goes at once, so that a rank that blocks hides none before it."""
    with contextlib.closing(channel), contextlib.suppress(*ENDED), contextlib.ExitStack() as collectors:

        @functools.cache
        def collector_of(rank: Rank) -> Collector:
            alone = job._replace(ranks=(rank,), all_local=False)
            return collectors.enter_context(Collector(alone, options, isolate=isolate))

        while True:
            task, work = channel.receive()
            for rank, argument in work:
                try:
                    result = task(collector_of(rank), argument)
                except Exception as error:
                    result = error
                channel.send(result)
            channel.forget()


def _let_go_of_pipes(kept: Channel) -> None:
    """Whoever reads one of our parent's pipes must not have to wait for us."""
    nothing = os.open(os.devnull, os.O_RDWR)
    needed = {kept.incoming, kept.outgoing, *([2] if log.is_on() else [])}
    for number in set(map(int, os.listdir("/proc/self/fd"))) - needed:
        with contextlib.suppress(OSError):
            if stat.S_IFMT(os.fstat(number).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK):
                os.dup2(nothing, number)


class _Worker:
    def __init__(self, job: LocalJob, options: Options, in_thread: bool, isolate: bool) -> None:
        """With `isolate`, each reader runs in a further process, which is slower."""
        self.channel, theirs = pair()
        self.isolates, self._pid = isolate or in_thread, 0
        self.work: list[tuple[Rank, Any]] = []  # What it has yet to answer for.
        try:
            if in_thread:
                threading.Thread(target=_serve, args=(theirs, job, options, True), daemon=True).start()
                return
            self._pid = os.fork()
        except (OSError, RuntimeError) as error:
            raise Error(f"nothing could be started to read the ranks ({error}); raise `ulimit -u`") from None
        if self._pid == 0:
            try:
                gc.freeze()  # Otherwise its passes would copy every page that is shared with the parent.
                _let_go_of_pipes(theirs)
                _serve(theirs, job, options, isolate)
            finally:
                os._exit(0)
        theirs.close()

    def start(self, task: Task, work: list[tuple[Rank, Any]]) -> None:
        self.work = work
        self.channel.forget()
        with contextlib.suppress(OSError):  # If it has ended, the wait for its answer shows that.
            self.channel.send((task, work))

    def end(self, seconds: float) -> None:
        """It has so long to finish with its rank. The kernel lets go of any that it holds when it is killed."""
        self.channel.close()
        deadline = time.monotonic() + seconds
        with contextlib.suppress(ProcessLookupError, ChildProcessError):  # SIGCHLD may be ignored.
            while self._pid and not os.waitpid(self._pid, os.WNOHANG)[0] and time.monotonic() < deadline + 0.2:
                if time.monotonic() >= deadline:
                    os.kill(self._pid, signal.SIGKILL)
                time.sleep(0.002)


def _yama_wants_us(ranks: Sequence[Rank]) -> bool:
    """Whether only an ancestor may read the ranks, and we are one, as `watch` is. A forked worker would be none."""
    return procfs.ptrace_scope() == 1 and any(os.getpid() in procfs.ancestors(rank.pid) for rank in ranks)


class Team:
    """A rank keeps its worker, and so its counters, from one task to the next."""

    def __init__(self, job: LocalJob, options: Options) -> None:
        self.job, self.options = job, options
        self._uses_gdb, self._in_thread = bool(why_no_direct_reader()), _yama_wants_us(job.ranks)
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Each counter is an open file.
        size, cpus = len(job.ranks), len(os.sched_getaffinity(0))
        if self._uses_gdb:
            count = min(size, cpus, MAX_GDBS)
        else:
            importlib.import_module("mpiqueues.collect.live")  # Once for all the workers.
            count = 1 if self._in_thread else max(min(size // RANKS_FOR_A_WORKER, cpus, MAX_WORKERS), 1)
        self._shares = [list(job.ranks[size * n // count : size * (n + 1) // count]) for n in range(count)]
        self._workers: dict[int, _Worker] = {}  # By share.

    def _start(self, share: int, task: Task, work: list[tuple[Rank, Any]], isolate: bool = False) -> None:
        if share not in self._workers:
            self._workers[share] = _Worker(self.job, self.options, self._in_thread, isolate)
        self._workers[share].start(task, work)

    def _results(self, task: Task, seconds: float) -> Iterator[tuple[Rank, Any]]:
        while seconds > 0 and (busy := {w.channel.incoming: n for n, w in self._workers.items() if w.work}):
            began, pipes = time.monotonic(), select.poll()
            for pipe in busy:
                pipes.register(pipe, select.POLLIN)
            ready = pipes.poll(1e3 * min(seconds, 0.5))
            seconds -= min(time.monotonic() - began, 1)  # No more, since we may have been stopped, as by Ctrl-Z.
            for share in [busy[pipe] for pipe, _ in ready]:
                worker = self._workers[share]
                try:
                    result = worker.channel.receive()
                except ENDED:
                    log.debug("a worker has ended, so its ranks are read with each reader in a process of its own")
                    self._workers.pop(share).end(0)
                    if worker.isolates:
                        yield worker.work.pop(0)[0], Error(CRASHED)
                    self._start(share, task, worker.work, isolate=True)
                else:
                    yield worker.work.pop(0)[0], result

    def run(self, task: Task, work: Mapping[Rank, Any], seconds: float, progress: Progress) -> dict[Rank, Any]:
        """For each rank of `work`, the task's result on its argument, or an `Error` that says why there is none."""
        self.close(only_busy=True)  # After Ctrl-C.
        for number, share in enumerate(self._shares):
            self._start(number, task, [(rank, work[rank]) for rank in share if rank in work])
        results: dict[Rank, Any] = {}
        # Ctrl-Z must not stop us while a thread of ours holds a rank.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, TERMINAL_STOPS if self._in_thread else ())
        try:
            for rank, result in self._results(task, seconds):
                if isinstance(result, Exception) and not isinstance(result, Error):
                    raise result
                results[rank] = result
                progress()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        out_of_time = f"its node's {seconds:.3g} s ran out"
        remedy = "check the file systems that the job uses, or raise --node-timeout"
        for number, worker in self._workers.items():
            if worker.work:
                slow, *rest = (rank for rank, _ in worker.work)
                results[slow] = Overdue(f"{out_of_time} while it was being read; {remedy}")
                results.update(dict.fromkeys(rest, Error(f"{out_of_time} before its turn; {remedy}")))
                self._shares[number].sort(key=slow.__eq__)  # Next time it is last, and hides no other.
        self.close(only_busy=True, is_patient=False)
        return results

    def close(self, only_busy: bool = False, is_patient: bool = True) -> None:
        """A gdb is given time to let its rank go, though it would do so without us."""
        for share, worker in list(self._workers.items()):
            if worker.work or not only_busy:
                self._workers.pop(share).end(GRACE_SECONDS if self._uses_gdb and is_patient else 0)
