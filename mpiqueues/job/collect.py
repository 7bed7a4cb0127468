"""Look at every rank of a job on this machine, pausing each only while it is read."""

from __future__ import annotations

import errno
import importlib.util
import os
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .. import codec
from ..diagnosis import change
from ..errors import Error
from ..model import Process
from ..reading.look import look
from ..reading.options import Options
from . import procfs, python_frames
from .discover import Job, Rank

if TYPE_CHECKING:
    from .direct import DirectTarget

Progress = Callable[[], None]
STARVED_SECONDS = 1.0


def why_no_direct_reader() -> str | None:
    if os.environ.get("MPIQUEUES_USE_GDB"):
        return "MPIQUEUES_USE_GDB is set"
    if importlib.util.find_spec("mpiqueues._direct") is None:
        return "mpiqueues was built without libdw, or not for x86-64; install libdw-dev and reinstall it"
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


def _explain(rank: Rank, error: OSError) -> Process:
    if not procfs.is_alive(rank.pid, rank.started):
        return _unread(rank, "dead", "its process has ended")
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


class Collector:
    """Serves the looks of one diagnosis; a library that a rank loads later is not noticed."""

    def __init__(self, job: Job, options: Options, progress: Progress = lambda: None) -> None:
        self._job, self._progress = job, progress
        self._options = options._replace(hosting=options.hosting._replace(isolate_ours=False))
        self._targets: dict[int, DirectTarget] = {}
        self._fallback = why_no_direct_reader()

    def _look_directly(self, rank: Rank) -> Process:
        from .direct import DirectTarget

        if rank.pid not in self._targets:
            target = self._targets[rank.pid] = DirectTarget(rank)
            target.prepare()
        target = self._targets[rank.pid]
        with target.paused():
            process = look(target, self._options)
        return codec.replace(process, pause=round(target.pause_seconds, 6))

    def _look_through_gdb(self, rank: Rank, reason: str) -> Process:
        from . import through_gdb

        if procfs.tracer(rank.pid):
            raise PermissionError
        started = time.monotonic()
        process = through_gdb.look_at_process(rank.pid, self._options)
        threads = tuple(codec.replace(t, run_time=procfs.run_time(rank.pid, t.id)) for t in process.threads)
        notes = (*process.notes, f"ranks were read through gdb, which is slower, because {reason}")
        return codec.replace(process, threads=threads, notes=notes, pause=round(time.monotonic() - started, 6))

    def _look(self, rank: Rank) -> Process:
        before = procfs.stat(rank.pid)
        try:
            if not before or before.started != rank.started or before.state in "ZX":
                raise ProcessLookupError
            process = self._look_through_gdb(rank, self._fallback) if self._fallback else self._look_directly(rank)
        except OSError as error:
            return _explain(rank, error)
        except Error as error:
            return _unread(rank, "forbidden", str(error))
        finally:
            self._progress()
        threads = tuple(codec.replace(t, state=before.state) if t.id == rank.pid else t for t in process.threads)
        return codec.replace(process, threads=threads, condition="stopped" if before.state == "T" else None)

    def _with_the_dead(self, processes: list[Process]) -> list[Process]:
        size, seen = self._job.size, {process.world_rank for process in processes}
        gone = [rank for rank in range(size) if rank not in seen] if self._job.all_local and None not in seen else []
        return processes + [_unread(Rank(0, 0, rank, size), "dead", "it has no process") for rank in gone]

    def once(self) -> list[Process]:
        return self._with_the_dead([python_frames.add(self._look(rank)) for rank in self._job.ranks])

    def _wait_for_cpu(self, first: Sequence[Process]) -> None:
        """On a crowded machine, give every rank that is in MPI a turn."""
        deadline = time.monotonic() + STARVED_SECONDS
        for process in first:
            for thread in process.threads if process.pid and not process.condition else ():
                while thread.call and thread.state == "R" and time.monotonic() < deadline:
                    now = procfs.run_time(process.pid or 0, thread.id)
                    if now is None or now - (thread.run_time or 0) >= change.ENOUGH_CPU:
                        break
                    time.sleep(0.001)

    def twice(self, interval: float) -> list[Process]:
        """Every first look ends before any second look begins."""
        first = [self._look(rank) for rank in self._job.ranks]
        ended = time.monotonic()
        time.sleep(interval)
        self._wait_for_cpu(first)
        seconds = time.monotonic() - ended
        second = [self._look(rank) for rank in self._job.ranks]
        return self._with_the_dead([python_frames.add(p) for p in change.compare(first, second, seconds)])
