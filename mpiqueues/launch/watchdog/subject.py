"""The job that a launcher has started, wherever its ranks are."""

from __future__ import annotations

import signal
from collections.abc import Sequence

from ...collect import discover, ending
from ...collect.cluster import reach
from ...collect.collectors import Collectors
from ...errors import Error
from ...model import Process, Scope, Snapshot
from ...readers.options import Options
from ...targets.variables import Question

GRACE_SECONDS = 10
OUT_OF_SIGHT = (
    "not all of the launcher's ranks can be found; they may not have started yet, "
    "run as another user, or be on nodes that it does not name"
)


class Subject:
    """The command may be a script that starts one job after another, so each look finds the job anew."""

    def __init__(self, pid: int, settings: reach.Settings, options: Options) -> None:
        self._pid, self._settings, self._options = pid, settings, options
        self._collectors: Collectors | None = None
        self._served: object = None  # What they were made for. They last while its ranks come and go.
        self._launcher = pid
        self.key: object = None  # Changes when the job does.

    def close(self) -> None:
        if self._collectors:
            self._collectors.close()
        self._collectors = self._served = None

    def _find(self) -> Collectors:
        table = discover.Table()
        # Only what the command started: `watch` may itself be running inside another job's rank.
        jobs = [job for job in discover.under(table, self._pid) if self._pid in table.lineage(job.ranks[0].pid)]
        launchers = discover.launchers_under(table, self._pid)
        if len(jobs) > 1 or len(launchers) > 1:  # Ending the command for one would end the others.
            raise Error("the command runs several MPI jobs at once; put `mpiqueues watch` before each launcher")
        job = jobs[0] if jobs else None
        launcher = job.launcher if job else next(iter(launchers), None)
        self.key, self._launcher = (launcher, job and job.ranks), launcher or self._pid
        served = (launcher, job and job.key)
        if served != self._served:
            self.close()
        if launcher and not (job and job.is_whole) and not (self._collectors and self._collectors.node_count):
            elsewhere = reach.for_launcher(launcher, job)
        else:
            elsewhere = None
        if elsewhere or self._collectors is None:
            self.close()
            # An srun without ranks is only waiting in the queue.
            is_unseen = launcher and not elsewhere and (job or table.stats[launcher].name != "srun")
            why_not = "; ".join([OUT_OF_SIGHT, *table.problems()]) if is_unseen else None
            self._collectors = Collectors(job, elsewhere, self._settings, self._options, why_not)
        if self._collectors.here:
            self._collectors.here.job = job
        self._served = served
        return self._collectors

    def look(self) -> Snapshot:
        return self._find().look(afresh=True)

    def scopes(self, processes: Sequence[Process], questions: Sequence[Question]) -> dict[int, tuple[Scope, ...]]:
        """The variables of some ranks of the latest look."""
        return self._collectors.scopes(processes, questions) if self._collectors else {}

    def save_cores(self, folder: str) -> None:
        if self._collectors:
            self._collectors.save_cores(folder)

    def end(self) -> list[str]:
        """Ask the launcher first, since it can clean up; then see to the rest. Returns what went wrong."""
        table = discover.Table()
        everything = ending.descendants(table, [self._pid])
        tops = [known for known in everything if known[0] in (self._pid, self._launcher)]
        ending.send(tops, signal.SIGTERM)
        ending.wait(tops, GRACE_SECONDS)
        # Before the launcher is killed, since a rank whose daemon has gone may no longer show whose it is.
        try:
            problems = self._collectors.end() if self._collectors else []
        except (Error, OSError) as error:
            problems = [f"ranks may be left on other nodes: {error}"]
        alive = [pid for pid, _ in ending.wait(everything, 0)]
        left = ending.kill(everything | ending.descendants(discover.Table(), alive))
        return problems + [f"process {pid} would not end; it may be in uninterruptible sleep" for pid, _ in left]
