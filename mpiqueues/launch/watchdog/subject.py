"""The job that a launcher has started, wherever its ranks are."""

from __future__ import annotations

import os
import signal
from collections.abc import Sequence

from ...collect import discover, ending
from ...collect.cluster import gather
from ...collect.collector import Collector
from ...errors import Error
from ...model import Process, Scope, Snapshot
from ...readers.options import Options

GRACE_SECONDS = 10
OUT_OF_SIGHT = (
    "not all of the launcher's ranks can be found; they may not have started yet, "
    "run as another user, or be on nodes that it does not name"
)


class Subject:
    """The command may be a script that starts one job after another, so each look finds the job anew."""

    def __init__(self, pid: int, settings: gather.Settings) -> None:
        self._pid, self._settings = pid, settings
        self._job: discover.Job | None = None
        self._gatherer: gather.Gatherer | None = None
        self._collector: Collector | None = None
        self._launcher = pid
        self._out_of_sight = False
        self.key: object = None  # Changes when the job does.

    def _find(self) -> None:
        table = discover.Table()
        # Only what the command started: `watch` may itself be running inside another job's rank.
        jobs = [job for job in discover.under(table, self._pid) if self._pid in table.lineage(job.ranks[0].pid)]
        launchers = discover.launchers_under(table, self._pid)
        if len(jobs) > 1 or len(launchers) > 1:  # Ending the command for one would end the others.
            raise Error("the command runs several MPI jobs at once; put `mpiqueues watch` before each launcher")
        self._job = job = jobs[0] if jobs else None
        launcher = job.launcher if job else next(iter(launchers), None)
        key = (launcher, job)
        if launcher is None or (job and job.is_whole):
            self._gatherer = None
        elif key != self.key or not self._gatherer:
            self._gatherer = gather.for_launcher(launcher, job, self._settings)
            if self._gatherer:
                self._gatherer.isolate = True
        if self._collector and key != self.key:
            self._collector.close()
            self._collector = None
        # An srun without ranks is only waiting in the queue.
        expected = launcher is not None and table.stats[launcher].name != "srun"
        self._out_of_sight = not job.is_whole if job else expected
        self.key, self._launcher = key, launcher or self._pid

    def look(self) -> Snapshot:
        self._find()
        if self._gatherer:
            return self._gatherer.once()
        if self._job and not self._collector:
            self._collector = Collector(self._job, Options(), isolate=True)
        if self._collector:
            self._collector.forget_libraries()
        processes = tuple(self._collector.once()) if self._collector else ()
        is_missing_ranks = self._out_of_sight and not (self._job and self._job.is_whole_by(processes))
        return Snapshot(processes=processes, problems=(OUT_OF_SIGHT,) if is_missing_ranks else ())

    def scopes(self, processes: Sequence[Process]) -> dict[int, tuple[Scope, ...]]:
        """The variables of some ranks of the latest look."""
        reader = self._gatherer or self._collector
        return reader.scopes(processes) if reader else {}

    def save_cores(self, folder: str) -> None:
        if self._gatherer:
            self._gatherer.save_cores(os.path.abspath(folder))
        elif self._job:
            ending.save_cores(self._job, folder)

    def end(self) -> list[str]:
        """Ask the launcher first, since it can clean up; then see to the rest. Returns what went wrong."""
        table = discover.Table()
        everything = ending.descendants(table, [self._pid])
        tops = [known for known in everything if known[0] in (self._pid, self._launcher)]
        ending.send(tops, signal.SIGTERM)
        ending.wait(tops, GRACE_SECONDS)
        # Before the launcher is killed, since a rank whose daemon has gone may no longer show whose it is.
        try:
            problems = self._gatherer.end() if self._gatherer else []
        except (Error, OSError) as error:
            problems = [f"ranks may be left on other nodes: {error}"]
        alive = [pid for pid, _ in ending.wait(everything, 0)]
        left = ending.kill(everything | ending.descendants(discover.Table(), alive))
        return problems + [f"process {pid} would not end; it may be in uninterruptible sleep" for pid, _ in left]
