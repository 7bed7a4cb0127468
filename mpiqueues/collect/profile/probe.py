"""Sample one rank. This runs in a worker of the node's team, where the tasks at the end are sent."""

from __future__ import annotations

import errno
import functools
import math
import os
import resource
import signal
import time
import weakref

from ... import _direct, codec
from ...base import procfs
from ...errors import Error
from ...explain.profile.batch import Look, RankBatch, Site
from ...model import Process, Ranges, ranks, stacks
from ...proof import change
from ...targets import vitals
from ...targets.direct import DirectTarget
from .. import collector, team
from ..collector import Collector
from ..live import LiveRank
from . import observe, sites
from .naming import Names
from .timeline import RUNS_IN_KERNEL, Seen, Timeline

USUAL_RATE = 100.0
BUDGET = 0.009  # The share of a CPU's time for taking samples and naming them. The rest of 1% is for the queues.
OPENING_SECONDS = 10.0  # Most stacks are new then. Naming them is a cost that comes only once.
REVIEW_SECONDS = 4.0
LONGEST_STRIDE = 64
STRIDE_WITH_PAUSES = 8  # At least, since a pause can end a system call early.
LITTLE_HIDDEN = 0.05
THREADS_LEFT = 0.125  # The share of the user's limit that the samplers leave to the job.
MAX_EARLY = 20_000
RELOAD_SECONDS = 2.0  # Doubled each time, since code that was made at run time never gets a name.
STOPPED = "it is stopped by a signal; `kill -CONT` lets it run on"
PAUSED = "perf is forbidden here, so a few samples were taken in pauses; set kernel.perf_event_paranoid to 2 or less"
NO_ROOM = (
    "some of its threads could not be sampled, for want of locked memory, files or threads; "
    "raise `ulimit -l`, `ulimit -n` or `ulimit -u`"
)
HIDDEN = (
    "long system calls count as outside MPI, whoever made them, since perf may not see into the kernel; "
    "set kernel.perf_event_paranoid to 1"
)


def stride_for(cost: float, stride: int) -> int:
    """At every how many ticks to sample, if a `stride` has cost that share of the time. All ranks keep in step."""
    wanted = stride * cost / BUDGET
    return min(1 << math.ceil(math.log2(wanted)), LONGEST_STRIDE) if wanted > 1 else 1


@functools.cache
def _leave_threads_to_the_job() -> None:
    """The limit counts all of a user's threads. With a lower one, ours are refused before any of the job's is."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    if soft != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NPROC, (soft - int(soft * THREADS_LEFT), hard))


class Probe:
    def __init__(self, of: Collector) -> None:
        job, self._options = of.subject
        (self._rank,) = job.ranks
        self._pid, self._world_rank, self._world_size = self._rank.pid, self._rank.world_rank, self._rank.world_size
        self._opened: tuple[DirectTarget, Names] | None = None
        self._profile: _direct.Profile | None = None
        self._began = time.monotonic()
        self._stride, self._cost, self._costed_at = 1, 0.0, 0.0
        self._reload_at, self._reload_seconds = 0.0, RELOAD_SECONDS
        self._trouble: str | None = None
        self._has_paused = self._has_lacked_room = False
        self._hidden = 0.0  # Samples inside the kernel, beyond the few that are not worth a note.
        self._no_queues: str | None = None
        self._looks: list[tuple[float, Look]] = []
        self._early: list[tuple[int, int, Seen]] = []  # Samples at ticks for which other threads have yet to give one.
        self._last_look: Process | None = None
        self._last_waits: set[Site | None] = set()  # That of the latest sample, once there is one.
        self._moved, self._paused = False, 0.0
        self._times = self._scheduler_times()

    def _scheduler_times(self) -> tuple[int, int] | None:
        fields = procfs.read(f"{self._pid}/schedstat").split()
        return (int(fields[0]), int(fields[1])) if len(fields) > 1 else None

    def _cpus(self) -> Ranges:
        try:
            return ranks.as_set(os.sched_getaffinity(self._pid))
        except OSError:
            return ()

    def _open(self) -> tuple[DirectTarget, Names]:
        if self._opened is None:
            target = DirectTarget(self._rank)
            self._opened = target, Names(target)
        return self._opened

    def _fail(self, error: Exception) -> None:
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:
            self._trouble = NO_ROOM
        elif isinstance(error, OSError):
            self._trouble = collector.explain(self._rank, error).unknown["communicators"]
        else:
            self._trouble = f"{error}; `mpiqueues show` can read it through gdb"

    def look(self) -> None:
        """Read its queues, and whom its call waits for."""
        try:
            target, names = self._open()
            positions = names.python_positions()
            process = LiveRank(target, self._options).look()
        except (OSError, Error) as error:
            self._fail(error)
            return
        if self._world_rank is None:
            self._world_rank = process.world_rank
        self._world_size = self._world_size or process.world_size
        self._no_queues = observe.why_no_lengths(process)
        self._moved |= bool(self._last_look and change.has_progressed(self._last_look, process))
        self._last_look = process
        self._paused += process.pause or 0.0
        site = None
        if process.call and positions == names.python_positions():  # Else its line of Python is not known.
            thread = stacks.stuck_thread(process)
            python = names.python_frames(positions) if thread.id == self._pid else ()
            site = sites.site_of(codec.replace(thread, python=python))
        self._looks.append((time.monotonic(), Look(0, observe.lengths(process), site, observe.awaited(process))))

    def start(self, rate: float | None) -> None:
        """Unless it is being sampled already."""
        if self._profile is not None:
            return
        # Where perf is forbidden, Ctrl-Z must not stop us while a sampler holds the rank.
        signal.pthread_sigmask(signal.SIG_BLOCK, team.TERMINAL_STOPS)
        _leave_threads_to_the_job()
        try:
            self._profile = _direct.start_profile(self._open()[0].native, rate or USUAL_RATE)
        except (OSError, Error) as error:
            self._fail(error)
            return
        _direct.set_stride(self._profile, self._stride, 1 if rate else max(self._stride, STRIDE_WITH_PAUSES))
        self._cost, self._costed_at = 0.0, time.monotonic()

    def _keep_to_budget(self, profile: _direct.Profile, sampling: float, elsewhere: float, naming: float) -> None:
        """From the seconds that each took. The last two fall on one CPU for all the ranks of this worker."""
        now = time.monotonic()
        self._cost += sampling + (elsewhere + (naming if now - self._began > OPENING_SECONDS else 0)) * len(_probes)
        seconds = now - self._costed_at
        if seconds > REVIEW_SECONDS or self._cost > REVIEW_SECONDS * BUDGET:
            self._stride = stride_for(self._cost / seconds, self._stride)
            self._cost, self._costed_at = 0.0, now
        if self._has_paused:
            self._stride = max(self._stride, STRIDE_WITH_PAUSES)
        _direct.set_stride(profile, self._stride, max(self._stride, STRIDE_WITH_PAUSES))

    def _take_timeline(self, has_fixed_rate: bool) -> Timeline:
        if self._profile is None:
            return Timeline(self._pid, ())
        began = time.thread_time()
        samples, cost, elsewhere, held, unfinished, error, lacks_room = _direct.take_samples(self._profile)
        names = self._open()[1]
        seen = self._early
        seen += [(tick, thread, names.seen(doing, stack, python)) for tick, thread, doing, stack, python in samples]
        timeline = Timeline(self._pid, (each for each in seen if each[0] < unfinished))
        self._early = [each for each in seen if each[0] >= unfinished][-MAX_EARLY:]
        self._paused += held
        self._has_paused |= held > 0
        self._has_lacked_room |= lacks_room and not error
        self._hidden += sum(sample[2] == RUNS_IN_KERNEL for sample in samples) - LITTLE_HIDDEN * len(samples)
        if not has_fixed_rate:
            self._keep_to_budget(self._profile, cost, elsewhere, time.thread_time() - began)
        if error:
            self._profile = None
            self._fail(OSError(error, os.strerror(error)))
        elif samples:
            self._trouble = None
        if names.has_strays and time.monotonic() >= self._reload_at:  # It may have loaded another library.
            self._profile = self._opened = None
            self._reload_at = time.monotonic() + self._reload_seconds
            self._reload_seconds *= 2
        return timeline

    def _notice_moves(self, timeline: Timeline) -> None:
        self._moved |= len(self._last_waits | {named.blocking_site for named in set(timeline.stacks)}) > 1
        self._last_waits = {named.blocking_site for named in timeline.stacks[-1:]} or self._last_waits

    def _caveat(self) -> str | None:
        if self._has_lacked_room:
            return NO_ROOM
        return PAUSED if self._has_paused else HIDDEN if self._hidden > 0 else None

    def take(self, rate: float | None) -> tuple[RankBatch | None, int]:
        """What was found since the last time, unless it is not known which rank this is; and the job's size."""
        timeline = self._take_timeline(rate is not None)
        self._notice_moves(timeline)
        ended = not procfs.is_alive(self._pid, self._rank.started)
        if not ended:
            self.start(rate)
        stat = procfs.stat(self._pid)
        before, after = self._times, self._scheduler_times()
        running = runnable = 0.0
        if before and after and not ended:
            running, runnable = (after[0] - before[0]) / 1e9, (after[1] - before[1]) / 1e9
        now = time.monotonic()
        batch = RankBatch(
            self._world_rank or 0,
            os.uname().nodename,
            self._pid,
            sites=timeline.sites(),
            paths=timeline.paths(),
            first_tick=timeline.first_tick,
            states=timeline.states,
            looks=tuple(codec.replace(look, age=now - when) for when, look in self._looks),
            moved=self._moved,
            cpus=self._cpus(),
            running=running,
            runnable=runnable,
            paused=self._paused,
            memory=None if ended else vitals.resident(self._pid) or None,
            ended=ended,
            trouble=STOPPED if stat and stat.state == "T" else self._trouble,
            caveat=self._caveat(),
            no_queues=self._no_queues,
        )
        self._looks, self._moved, self._paused, self._times = [], False, 0.0, after
        return None if self._world_rank is None else batch, self._world_size or 0


_probes: weakref.WeakKeyDictionary[Collector, Probe] = weakref.WeakKeyDictionary()


def _probe(of: Collector) -> Probe:
    if of not in _probes:
        _probes[of] = Probe(of)
    return _probes[of]


def look(of: Collector, nothing: None) -> float:
    """Returns the seconds of CPU time that it took."""
    began = time.thread_time()
    _probe(of).look()
    return time.thread_time() - began


def start(of: Collector, rate: float | None) -> None:
    _probe(of).start(rate)


def take(of: Collector, rate: float | None) -> tuple[RankBatch | None, int]:
    return _probe(of).take(rate)
