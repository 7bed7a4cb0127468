"""Look at every rank of a job on this machine, pausing each only while it is read."""

from __future__ import annotations

import contextlib
import errno
import importlib.util
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .. import codec
from ..base import procfs
from ..errors import Error
from ..model import Process, Scope, Snapshot, Thread, calls, stacks
from ..proof import progress_loop
from ..proof.counters import Counters
from ..readers.options import Options
from ..targets import kernel, python_frames
from ..targets.target import Rank
from .discover import Job
from .look import look_at_rank

if TYPE_CHECKING:
    from ..targets.direct import DirectTarget

Progress = Callable[[], None]
GLANCES = 3
MAX_GDBS = 16  # At a time. Each may take hundreds of megabytes.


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
    if isinstance(error, kernel.FragileCall):
        return _unread(rank, None, str(error))
    if error.errno == errno.EAGAIN:
        return _unread(rank, None, "no thread could be started to read it; raise `ulimit -u`, or end some processes")
    if error.errno == errno.ETIMEDOUT:
        stat, place = procfs.stat(rank.pid), procfs.read(f"{rank.pid}/wchan").decode(errors="replace")
        where = f" in {place}" if place not in ("", "0") else ""
        cause = (
            f"it is in uninterruptible sleep{where}"
            if stat and stat.state == "D"
            else "one of its threads would not pause"
        )
        return _unread(rank, "uninterruptible", f"{cause}; check the file systems and devices that it uses")
    if tracer := procfs.tracer(rank.pid):
        name = stat.name if (stat := procfs.stat(tracer)) else "a debugger"
        return _unread(rank, "traced", f"it is held by {name} (pid {tracer}); detach, or use `info mpi-queues` there")
    return _unread(rank, "forbidden", procfs.why_forbidden(rank.pid))


def with_the_dead(job: Job, processes: list[Process]) -> list[Process]:
    size, seen = job.size, {process.world_rank for process in processes}
    gone = [rank for rank in range(size) if rank not in seen] if job.all_local and None not in seen else []
    return processes + [_unread(Rank(0, 0, rank, size), "dead", "it has no process") for rank in gone]


def _may_be_idle(thread: Thread) -> bool:
    """Whether a proof could need this thread to be seen idle, and it has not been."""
    kind = calls.kind(thread.call.function) if thread.call else None
    if kind not in (*calls.COLLECTIVE_KINDS, calls.Kind.EXCHANGE, calls.Kind.BRIDGE):
        return False
    return not thread.idle_after and not progress_loop.is_idle(thread)


class Collector:
    """Serves a series of looks at one job, until `close`. It reads the list of a rank's libraries once."""

    def __init__(self, job: Job, options: Options, progress: Progress = lambda: None, isolate: bool = False) -> None:
        """With `isolate`, even our own readers run in a process of their own, where a crash ends nothing else."""
        self._job, self._progress = job, progress
        self._options = options._replace(hosting=options.hosting._replace(isolate_ours=isolate))
        self._targets: dict[int, DirectTarget] = {}
        self._counters = Counters()
        self._lock = threading.Lock()  # For the counters and the progress, while several gdbs run.
        self._fallback = why_no_direct_reader()

    def __enter__(self) -> Collector:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        self._counters.close()

    def forget_libraries(self) -> None:
        """Before a look that comes long after the last."""
        self._targets.clear()

    def _read(self, rank: Rank) -> Process:
        if self._fallback:
            return self._look_through_gdb(rank, self._fallback)
        from ..targets.direct import DirectTarget, OtherProcessor

        if rank.pid not in self._targets:
            try:
                self._targets[rank.pid] = DirectTarget(rank)
            except OtherProcessor as error:
                return self._look_through_gdb(rank, str(error))
        return look_at_rank(self._targets[rank.pid], self._options)

    def _look_through_gdb(self, rank: Rank, reason: str) -> Process:
        from . import through_gdb

        if procfs.tracer(rank.pid):
            raise PermissionError
        started = time.monotonic()
        process = through_gdb.look_at_process(rank.pid, self._options)
        notes = (*process.notes, f"ranks were read through gdb, which is slower, because {reason}")
        return codec.replace(process, notes=notes, pause=round(time.monotonic() - started, 6))

    def _look(self, rank: Rank) -> Process:
        try:
            if not procfs.is_alive(rank.pid, rank.started):
                raise ProcessLookupError
            states = kernel.thread_states(rank.pid)
            if reason := kernel.why_not_pause(states):
                return codec.replace(_unread(rank, None, reason), threads=kernel.bare_threads(states))
            process = self._read(rank)
        except OSError as error:
            return explain(rank, error)
        except Error as error:
            return _unread(rank, None, str(error))
        finally:
            with self._lock:
                self._progress()
        target = self._targets.get(rank.pid)
        process = kernel.add_to(process, states)
        with self._lock:
            process = self._counters.add_to(process, target.symbol if target else lambda name: None)
        is_stopped = rank.pid in states and states[rank.pid].state == "T"
        return codec.replace(process, condition="stopped" if is_stopped else None)

    def _look_side_by_side(self) -> list[Process]:
        """gdb takes a second or more for a rank. After Ctrl-C no more start, and those that run let their ranks go."""
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_GDBS))
        try:
            return list(pool.map(self._look, self._job.ranks))
        finally:
            pool.shutdown(cancel_futures=True)

    def look(self) -> Snapshot:
        """One round. Python's frames cost a process for each rank, so they are left to `with_python`."""
        processes = self._look_side_by_side() if self._fallback else [self._look(rank) for rank in self._job.ranks]
        return Snapshot(processes=tuple(with_the_dead(self._job, processes)))

    def _with_idle_threads(self, process: Process) -> Process:
        """A thread that polls is caught between two polls now and then. A glance at its stack is cheap."""
        target = self._targets.get(process.pid or 0)
        if target is None or process.condition or not any(map(_may_be_idle, process.threads)):
            return process
        try:
            idle = [thread for thread in target.look_at_stacks() if progress_loop.is_idle(thread)]
        except OSError:
            return process
        returns = {(thread.id, thread.call.return_address) for thread in idle if thread.call}
        threads = (
            codec.replace(t, idle_after=True) if t.call and (t.id, t.call.return_address) in returns else t
            for t in process.threads
        )
        return codec.replace(process, threads=tuple(threads))

    def scopes(self, processes: Sequence[Process]) -> dict[int, tuple[Scope, ...]]:
        """The variables of some ranks that a look has found. They are left out where they cannot be read."""
        found: dict[int, tuple[Scope, ...]] = {}
        for process in processes:
            target = self._targets.get(process.pid or 0)
            if process.threads and process.world_rank is not None:
                thread = stacks.stuck_thread(process)
                with contextlib.suppress(OSError):
                    native = target.scopes(thread.id) if target else ()
                    found[process.world_rank] = (*native, *python_frames.scopes(process, thread))
        return found

    def with_scopes(self) -> list[Process]:
        """A round in which each rank's variables are read too."""
        processes = with_python(self.look()).processes if self._job.ranks else ()
        found = self.scopes(processes)
        return [codec.replace(process, scopes=found.get(process.world_rank or 0, ())) for process in processes]

    def once(self) -> list[Process]:
        """A whole round, for a caller to whom further rounds would be costly."""
        processes = list(with_python(self.look()).processes)
        for _ in range(GLANCES):
            processes = [self._with_idle_threads(process) for process in processes]
        return processes


def with_python(snapshot: Snapshot) -> Snapshot:
    """The same snapshot if no rank runs Python."""
    processes = tuple(map(python_frames.add, snapshot.processes))
    is_unchanged = all(new is old for new, old in zip(processes, snapshot.processes))
    return snapshot if is_unchanged else codec.replace(snapshot, processes=processes)
