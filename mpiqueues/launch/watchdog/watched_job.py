"""The job that a launcher has started, wherever its ranks are."""

from __future__ import annotations

import contextlib
import math
import signal
import time
from collections.abc import Callable, Sequence

from ... import codec
from ...collect import discover, ending
from ...collect.cluster import reach
from ...collect.cluster.engine import Settings
from ...collect.collectors import Collectors
from ...collect.sentry import Alarm, News, Sentry
from ...errors import Error
from ...model import Process, Scope, Snapshot
from ...readers.options import Options
from ...targets.variables import Question

GRACE_SECONDS = 10
OUT_OF_SIGHT = (
    "not all of the launcher's ranks can be found; they may not have started yet, "
    "run as another user, or be on nodes that it does not name"
)


class WatchedJob:
    """The command may be a script that starts one job after another, so each look finds the job anew."""

    def __init__(self, pid: int, settings: Settings, options: Options, on_alarm: Callable[[], None]) -> None:
        """`on_alarm` is called from another thread, for the ranks of this node."""
        self._pid, self._settings, self._options = pid, settings, options
        self._collectors: Collectors | None = None
        self._served: object = None  # What they were made for. They last while its ranks come and go.
        self._launcher = pid
        self.key: object = None  # Changes when the job does.
        self.identity: object = None  # Likewise, but not as its ranks come and go.
        self.is_queued = False  # Its srun waits for nodes.
        self._sentry = Sentry(on_alarm)
        self._news: dict[str, News] = {}  # That of the other nodes, by node.
        self._is_guarded = False  # The latest request to the other nodes was to stand guard.
        self._searched = -math.inf

    def close(self) -> None:
        if self._collectors:
            self._collectors.close()
        self._collectors = self._served = None
        self._is_guarded = False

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
        if (launcher or job) and self.identity != (identity := launcher and (launcher, table.stats[launcher].started)):
            self.identity, self._news = identity, {}
            self._sentry.forget()
        if job:
            self._sentry.follow(job)
        if served != self._served:
            self.close()
        needs_no_more = (job and job.is_whole) or (self._collectors and self._collectors.node_count)
        elsewhere = reach.for_launcher(launcher, job) if launcher and not needs_no_more else None
        if elsewhere or self._collectors is None:
            self.close()
            # An srun without ranks is only waiting in the queue.
            is_unseen = launcher and not elsewhere and (job or table.stats[launcher].name != "srun")
            why_not = "; ".join([OUT_OF_SIGHT, *table.problems()]) if is_unseen else None
            self._collectors = Collectors(job, elsewhere, self._settings, self._options, why_not)
            self._collectors.keep_watch(self._sentry)
            self.is_queued = bool(launcher and not elsewhere and not is_unseen)
        if self._collectors.here:
            self._collectors.here.job = job
        self._served = served
        return self._collectors

    def listen(self) -> bool:
        """Take in the other nodes' alarms for a moment. False, and at once, if no node stands guard."""
        collectors = self._collectors
        if not collectors or not collectors.node_count:
            return False
        if not self._is_guarded:
            collectors.send("guard", lambda value: codec.decode(News, value))
            self._is_guarded = True
        if not collectors.is_waiting:
            return False
        self._news.update((node, reply.value) for node, reply in collectors.receive() if reply.value)
        return True

    def stand_guard(self) -> float:
        """Between looks. Returns the seconds after which it is to be called again."""
        is_elsewhere = self._collectors and self._collectors.node_count and not self._collectors.here
        # The nodes of a launcher that is the command itself find their ranks for themselves, and no job follows it.
        period = math.inf if is_elsewhere and self._launcher == self._pid else self._sentry.search_period()
        if time.monotonic() - self._searched >= period:
            with contextlib.suppress(Error, OSError):  # Such as several jobs at once, which may pass.
                self._find()
            self._searched = time.monotonic()
        return 0 if self.listen() else self._searched + period - time.monotonic()

    def news(self) -> list[News]:
        """Of every node."""
        return [self._sentry.news(), *self._news.values()]

    def alarms(self) -> list[Alarm]:
        return [alarm for news in self.news() for alarm in news.alarms]

    def release(self, only: Sequence[int] = ()) -> None:
        """Let the ranks that are held die, or only those."""
        self._sentry.release(only)
        if self._collectors and self._collectors.node_count:
            self._is_guarded = False
            with contextlib.suppress(Error, OSError):
                self._collectors.ask("release", only=only)

    def look(self, source: str | None = None) -> Snapshot:
        collectors, self._is_guarded = self._find(), False
        collectors.read_from(source or self._options.source)
        return collectors.look(afresh=True)

    def scopes(self, processes: Sequence[Process], questions: Sequence[Question]) -> dict[int, tuple[Scope, ...]]:
        """The variables of some ranks of the latest look."""
        self._is_guarded = False
        return self._collectors.scopes(processes, questions) if self._collectors else {}

    def signal_ranks(self, number: int) -> None:
        """To each rank."""
        self._is_guarded = False
        with contextlib.suppress(Error):
            if self._collectors:
                self._collectors.ask("signal", number=number)

    def save_cores(self, folder: str, only: Sequence[int] = ()) -> None:
        self._is_guarded = False
        if self._collectors:
            self._collectors.save_cores(folder, only)

    def end(self) -> list[str]:
        """Ask the launcher first, since it can clean up; then see to the rest. Returns what went wrong."""
        self.release()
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
