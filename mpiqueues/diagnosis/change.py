"""Compare two looks at the same ranks."""

from __future__ import annotations

from collections.abc import Sequence

from .. import calls, codec, columns, progress_loop, stacks
from ..model import QUEUES, Call, Change, Communicator, Process, Thread

# Nanoseconds: many turns of an MPI's progress loop, and more than being paused and resumed costs.
ENOUGH_CPU = 300_000
# Being paused and resumed gives a sleeping thread two turns on a CPU, and it may be preempted in each.
TURNS_FOR_A_PAUSE = 4
# What a look works out about an operation, and which therefore says nothing of the rank's progress.
INTERPRETED = ("waited_on", "inferred", "thread", "site")


def _blocking_calls(process: Process) -> dict[int, object]:
    return {
        thread.id: (thread.call.function, thread.call.return_address)
        for thread in process.threads
        if thread.call and calls.blocks(thread.call.function)
    }


def _has_same_traffic(before: Communicator, after: Communicator) -> bool:
    if (before.id, before.collective_count) != (after.id, after.collective_count) or before.traffic != after.traffic:
        return False
    pairs = ((before.queue(name), after.queue(name)) for name in QUEUES)
    return all(first == second or columns.same(first, second, ignore=INTERPRETED) for first, second in pairs)


def _all_communicators(process: Process) -> tuple[Communicator, ...]:
    return (process.communicators or ()) + (process.own_queues.communicators if process.own_queues else ())


def _posted(process: Process) -> list[int | None]:
    return [comm.posted for comm in process.communicators or ()]


def has_progressed(before: Process, after: Process) -> bool:
    """Whether anything differs that stays the same while a rank only waits or polls."""
    if (before.phase, before.progress, before.transit) != (after.phase, after.progress, after.transit):
        return True
    blocking_calls = _blocking_calls(after)
    if blocking_calls != _blocking_calls(before) or any(thread.returned for thread in after.threads):
        return True
    if blocking_calls and _posted(before) != _posted(after):  # Outside one, these may be failed probes.
        return True
    earlier, later = _all_communicators(before), _all_communicators(after)
    return len(earlier) != len(later) or not all(map(_has_same_traffic, earlier, later))


def _difference(before: int | None, after: int | None) -> int | None:
    return None if before is None or after is None else after - before


def _has_run(before: Thread | None, after: Thread) -> bool:
    """A thread that is asleep in its call at both looks has been woken if anything came for it."""
    if before is None:
        return False
    return before.state == after.state == "S" or (_difference(before.run_time, after.run_time) or 0) >= ENOUGH_CPU


def has_slept(before: Thread | None, after: Thread) -> bool:
    """Whether it did no more between the looks than a pause makes a sleeping thread do."""
    if before is None or not before.sleep or not after.sleep or before.sleep.private_lock != after.sleep.private_lock:
        return False
    run_time, turns = _difference(before.run_time, after.run_time), _difference(before.turns, after.turns)
    return run_time is not None and turns is not None and run_time < ENOUGH_CPU and turns <= TURNS_FOR_A_PAUSE


def _was_idle(thread: Thread | None) -> bool:
    return thread is not None and (thread.idle_after or progress_loop.is_idle(thread))


def _has_polled(before: Process, after: Process) -> bool:
    if after.meaning.counts_calls or after.tracked:
        return [activity.polls for activity in before.activities] != [activity.polls for activity in after.activities]
    return _posted(before) != _posted(after)  # Open MPI counts each MPI_Iprobe as a posted receive.


def _poll(before: Process, after: Process) -> Call | None:
    if before.call and calls.kind(before.call.function) is calls.Kind.POLL:
        return before.call
    return next((Call(thread.polled) for thread in after.threads if thread.polled), None)


def _dormant(pairs: Sequence[tuple[Thread | None, Thread]]) -> tuple[int, ...]:
    """A thread that has come or gone since the first look may have woken any other."""
    if any(before is None for before, _ in pairs):
        return ()
    on_locks = ((before, after) for before, after in pairs if after.sleep and after.sleep.private_lock)
    return tuple(after.id for before, after in on_locks if has_slept(before, after))


def _change(before: Process, after: Process, seconds: float, span: float) -> Change:
    earlier = {thread.id: thread for thread in before.threads}
    pairs = [(earlier.get(thread.id), thread) for thread in after.threads]
    remaining = {thread.id for thread in after.threads}
    in_mpi = [(first, second) for first, second in pairs if second.call]
    progressed = has_progressed(before, after)
    is_free = not before.condition and not after.condition and bool(after.threads)
    change = Change(
        round(seconds, 4),
        progressed,
        ran=is_free and all(_has_run(*pair) for pair in in_mpi),
        polled=_has_polled(before, after),
        same_call=bool(in_mpi) and all(one and one.returned is two.returned is False for one, two in in_mpi),
        seen_waiting=not progressed and bool(in_mpi) and all(_was_idle(one) for one, _ in in_mpi),
        dormant=_dormant(pairs) if len(earlier) == len(pairs) else (),
        slept=bool(pairs) and all(has_slept(one, two) for one, two in pairs if not stacks.is_mpis_own(two)),
        lost_thread=any(t.id not in remaining and not stacks.is_mpis_own(t) for t in before.threads),
        poll=None if progressed else _poll(before, after),
    )
    past = before.change
    if progressed or past is None or past.progressed or not is_free:
        return change
    return codec.replace(
        change,
        seconds=round(past.seconds + span, 4),
        ran=change.ran or past.ran,
        polled=change.polled or past.polled,
        seen_waiting=change.seen_waiting or past.seen_waiting,
        poll=past.poll or change.poll,
        looks=past.looks + 1,
    )


def compare(first: Sequence[Process], second: Sequence[Process], seconds: float, span: float = 0) -> list[Process]:
    """The second looks, each with its `change`.

    `seconds` passed from the end of the first round to the start of the second. A rank that had already stood
    still before the first round keeps what was learnt then, and adds `span`, the time from start to start.
    """
    earlier = {(p.host, p.pid, p.world_rank): p for p in first if p.threads or p.communicators}
    result = []
    for process in second:
        before = earlier.get((process.host, process.pid, process.world_rank))
        if before and (process.threads or process.communicators):
            pause = max(filter(None, (before.pause, process.pause)), default=None)
            process = codec.replace(process, change=_change(before, process, seconds, span or seconds), pause=pause)
        result.append(process)
    return result
