"""Look at every rank of a job on this machine."""

from __future__ import annotations

import errno
import importlib.util
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import codec
from ..base import procfs
from ..errors import Error
from ..model import Process, Scope, Snapshot
from ..proof.counters import Counters
from ..readers.options import Options
from ..targets import activity, kernel
from ..targets.network import Network
from ..targets.target import Rank
from ..targets.variables import Question
from .discover import LocalJob

if TYPE_CHECKING:
    from .live import LiveRank


def why_no_direct_reader() -> str | None:
    if os.environ.get("MPIQUEUES_USE_GDB"):
        return "MPIQUEUES_USE_GDB is set"
    if importlib.util.find_spec("mpiqueues._direct") is None:
        return (
            "mpiqueues was built without libdw, or for neither x86-64 nor aarch64; install libdw-dev and reinstall it"
        )
    try:
        importlib.import_module("mpiqueues._direct")
    except ImportError as error:
        return f"libdw cannot be loaded ({error}); install elfutils"
    return None


def _unread(rank: Rank, condition: Any, reason: str) -> Process:
    return Process(
        rank.world_rank,
        rank.pid or None,
        os.uname().nodename,
        unknown={"communicators": reason},
        world_size=rank.world_size,
        condition=condition,
    )


def explain(rank: Rank, error: OSError) -> Process:
    if not procfs.is_alive(rank.pid, rank.started):
        return _unread(rank, "dead", "its process has ended")
    if error.errno == errno.EAGAIN:
        return _unread(rank, None, "no thread could be started to read it; raise `ulimit -u`, or end some processes")
    if tracer := procfs.tracer(rank.pid):
        name = stat.name if (stat := procfs.stat(tracer)) else "a debugger"
        return _unread(rank, "traced", f"it is held by {name} (pid {tracer}); detach, or use `info mpi-queues` there")
    return _unread(rank, "forbidden", procfs.why_forbidden(rank.pid))


def with_the_dead(job: LocalJob, processes: list[Process]) -> list[Process]:
    size, seen = job.size, {process.world_rank for process in processes}
    gone = [rank for rank in range(size) if rank not in seen] if job.all_local and None not in seen else []
    return processes + [_unread(Rank(0, 0, rank, size), "dead", "it has no process") for rank in gone]


def _look_through_gdb(rank: Rank, options: Options, reason: str) -> Process:
    """gdb stops every thread, so a rank that is seen to be in the middle of a transfer is left alone."""
    states = kernel.thread_states(rank.pid)
    if refusal := kernel.why_not_attach(states):
        return codec.replace(_unread(rank, None, refusal), threads=kernel.bare_threads(states))
    if procfs.tracer(rank.pid):
        raise PermissionError
    from . import through_gdb  # Slow to import, and seldom needed.

    started = time.monotonic()
    process = through_gdb.look_at_process(rank.pid, options)
    notes = (*process.notes, f"ranks were read through gdb, which is slower, because {reason}")
    pause, threads = round(time.monotonic() - started, 6), kernel.with_states(process.threads, states)
    return activity.add_to(codec.replace(process, notes=notes, pause=pause, threads=threads), rank.pid)


class Collector:
    """Serves a series of looks at one job, until `close`. It reads the list of a rank's libraries once."""

    def __init__(self, job: LocalJob, options: Options, isolate: bool = False) -> None:
        """With `isolate`, even our own readers run in a process of their own, where a crash ends nothing else."""
        self._job = job
        self._options = options._replace(hosting=options.hosting._replace(isolate_ours=isolate))
        self._live: dict[int, LiveRank] = {}  # By pid.
        self._counters, self._network = Counters(), Network()
        self._fallback = why_no_direct_reader()

    @property
    def subject(self) -> tuple[LocalJob, Options]:
        """What it reads, and how."""
        return self._job, self._options

    def __enter__(self) -> Collector:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        self._counters.close()

    def forget_libraries(self) -> None:
        """Before a look that comes long after the last."""
        self._live.clear()

    def _read(self, rank: Rank, may_pause: bool, brief: bool = False) -> Process:
        if self._fallback:
            return _look_through_gdb(rank, self._options, self._fallback)
        from ..targets.direct import DirectTarget, OtherProcessor  # These need an optional extension.
        from .live import LiveRank

        if rank.pid not in self._live:
            try:
                self._live[rank.pid] = LiveRank(DirectTarget(rank), self._options)
            except OtherProcessor as error:
                return _look_through_gdb(rank, self._options, str(error))
        self._live[rank.pid].target.may_pause = may_pause
        return self._live[rank.pid].look(brief)

    def _look(self, rank: Rank, may_pause: bool, brief: bool = False) -> Process:
        try:
            if not procfs.is_alive(rank.pid, rank.started):
                raise ProcessLookupError
            return self._network.add_to(self._read(rank, may_pause, brief), rank.pid)
        except OSError as error:
            return explain(rank, error)
        except Error as error:
            return _unread(rank, None, str(error))

    @property
    def has_spared(self) -> bool:
        """Whether the latest look left a thread without a stack, since it was not to be paused."""
        return any(live.target.was_spared for live in self._live.values())

    def _with_counters(self, process: Process) -> Process:
        live = self._live.get(process.pid or 0)
        return self._counters.add_to(process, live.target.symbol if live else lambda name: None)

    def look(self, may_pause: bool = True, brief: bool = False) -> Snapshot:
        """One round, without Python's frames. A thread need be paused only where perf is forbidden.

        A `brief` one is good only for its fingerprints.
        """
        processes = [self._look(rank, may_pause, brief) for rank in self._job.ranks]
        if not self.has_spared:  # Such a look may be thrown away, and with it whatever the counters had seen.
            processes = list(map(self._with_counters, processes))
        return Snapshot(processes=tuple(with_the_dead(self._job, processes)))

    def scopes(self, process: Process, questions: Sequence[Question]) -> tuple[Scope, ...]:
        """In the stuck thread of a rank that a look has found. They are left out where they cannot be read."""
        live = self._live.get(process.pid or 0)
        if live is None or not process.threads:
            return ()
        from .values import scopes  # It needs an optional extension.

        try:
            live.target.take_stacks()
        except OSError:
            return ()
        return scopes(live.target, process, questions)

    def value(self, expression: str) -> Process:
        """Of the job's only rank, with the value in its `scopes`, or the reason under `unknown`."""
        (rank,) = self._job.ranks
        process = (
            self._look(rank, True) if rank.world_rank is None else Process(rank.world_rank, world_size=rank.world_size)
        )
        try:
            if self._fallback:
                raise Error(f"values cannot be read, because {self._fallback}")
            from ..targets.direct import DirectTarget
            from .values import with_value

            target = self._live[rank.pid].target if rank.pid in self._live else DirectTarget(rank)
            target.take_stacks()
            return with_value(target, process, expression)
        except OSError as error:
            return explain(rank, error)
        except Error as error:
            return _unread(rank, None, str(error))

    def once(self) -> list[Process]:
        return list(self.look().processes)
