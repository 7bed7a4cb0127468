"""Put together the report of a job in which a rank has failed, from its alarms and the looks before and after."""

from __future__ import annotations

from collections.abc import Sequence

from ... import codec
from ...collect.sentry import Alarm, News
from ...explain import failures
from ...model import Process, Snapshot, ranks
from ...proof import folding

KILLED_STATUSES = (9, 15, 137, 143)  # What launchers make of a rank's SIGKILL or SIGTERM.
STALE = "the job had ended before it could be looked at again, so the stacks are from the last look"


def is_abnormal(alarm: Alarm) -> bool:
    """Whether it is a failure for certain, whatever becomes of the launcher."""
    failure = alarm.process.failure
    if failure is None or not alarm.is_rank:
        return False
    return bool(failure.thread is not None or failure.signal or failure.status or failure.out_of_memory)


def source_for(alarms: Sequence[Alarm]) -> str | None:
    """Only the tracker remembers the message that a receive has failed on."""
    return "tracker" if any(alarm.process.failure and alarm.process.failure.receives for alarm in alarms) else None


def has_stacks(look: Snapshot) -> bool:
    return any(process.threads for process in folding.samples(look.processes))


def _with_doubts(failed: Process, news: Sequence[News], status: int | None) -> Process:
    """A rank that was killed may only have been cleared away: for one that went unseen, or after an MPI_Abort."""
    if not failed.failure or not failures.may_be_cleanup(failed):
        return failed
    unguarded = set(range(failed.world_size or 0)).difference(*(ranks.members(each.guarded) for each in news))
    if failed.failure.signal == "SIGTERM" and status:  # A node's collector may have gone before it could tell.
        unguarded.update(rank for each in news if not each.alarms for rank in ranks.members(each.guarded))
    status = status if status and status not in KILLED_STATUSES else None
    failure = codec.replace(failed.failure, unguarded=ranks.as_set(unguarded), launcher_status=status)
    return codec.replace(failed, failure=failure)


def assemble(
    news: Sequence[News], fresh: Snapshot, last: Snapshot, last_time: float, status: int | None = None
) -> Snapshot:
    """`last` is the latest look before the failure, and `last_time` is when it was taken, by the wall clock.

    `status` is the launcher's, if that has ended.
    """
    alarms = [alarm for each in news for alarm in each.alarms]
    first = failures.first_of(alarm.process for alarm in alarms)
    first[0] = _with_doubts(first[0], news, status)
    is_stale = not has_stacks(fresh)
    earlier = {process.world_rank: process for process in last.processes}
    processes = dict(earlier) if is_stale else {process.world_rank: process for process in fresh.processes}
    for rank, process in processes.items():
        processes[rank] = codec.replace(process, change=None)
    for alarm in alarms if is_stale else ():
        processes.setdefault(alarm.process.world_rank, codec.replace(alarm.process, failure=None))

    def with_failure(failed: Process) -> Process:
        rank, failure = failed.world_rank, failed.failure
        now, before = processes.get(rank), earlier.get(rank)
        if now and now.failure and not is_stale:
            return now
        assert failure
        if not before or before.pid != failed.pid or not before.threads:
            return codec.replace(failed, condition="dead", failure=codec.replace(failure, thread=None))
        failure = codec.replace(failure, thread=None, look_age=round(max(failure.time - last_time, 0), 1))
        return codec.replace(failed, condition="dead", failure=failure, threads=before.threads, call=before.call)

    processes.update((failed.world_rank, with_failure(failed)) for failed in first)
    problems = fresh.problems
    if is_stale:
        problems = (STALE,) if last.processes else ()
    return Snapshot(processes=tuple(processes.values()), problems=problems)
