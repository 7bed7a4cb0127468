"""Compare two looks at the same ranks, by their fingerprints."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Optional

from .. import codec
from ..model import Call, Change, Process
from . import folding
from .folding import Fingerprints, Folded, fingerprints
from .folding.fingerprints import FOR_A_THREAD, IO, MARKS, POLLS, POSTED, STANDING, Fingerprint
from .folding.forms import ThreadTraits, Traits

ENOUGH_CPU = 300_000  # Nanoseconds: many turns of an MPI's progress loop.
BUSY_SHARE = 0.05  # Of a CPU. A loop that only sleeps and wakes takes less.

# Where a thread's numbers start in the earlier fingerprint; whether it has had enough CPU since; whether it has had
# no turn on a CPU, and is on the same lock; and whether it has been busy. None for a new thread.
ThreadMoves = Optional[tuple[int, bool, bool, bool]]
# Whether each of the marks differs, and each thread's moves. Ranks that moved alike have the same change.
Moves = tuple[bool, bool, bool, bool, tuple[ThreadMoves, ...]]
_identity = operator.attrgetter("host", "pid", "world_rank")


class _Thread(NamedTuple):
    """One thread at both looks."""

    before: ThreadTraits | None
    after: ThreadTraits
    has_run: bool = False
    has_slept: bool = False  # It did not run at all.
    is_busy: bool = False


def _start_of_thread(numbers: Sequence[int], thread: int) -> int:
    """0 if there is none with that id."""
    return next((start for start in range(MARKS, len(numbers), FOR_A_THREAD) if numbers[start] == thread), 0)


def _moves(old: Sequence[int], new: Sequence[int], seconds: float = 0) -> Moves:
    threads: list[ThreadMoves] = []
    now, old_end, new_end = MARKS, len(old), len(new)
    while now < new_end:
        then = now if now < old_end and old[now] == new[now] else _start_of_thread(old, new[now])
        if then:
            cpu = new[now + 1] - old[then + 1]
            is_undisturbed = not cpu and new[now + 2] == old[then + 2] and new[now + 3] == old[then + 3]
            threads.append((then, cpu >= ENOUGH_CPU, is_undisturbed, cpu > BUSY_SHARE * seconds * 1e9))
        else:
            threads.append(None)
        now += FOR_A_THREAD
    stands_elsewhere, has_posted = old[STANDING] != new[STANDING], old[POSTED] != new[POSTED]
    return stands_elsewhere, has_posted, old[POLLS] != new[POLLS], old[IO] != new[IO], tuple(threads)


def _thread(earlier: Traits, after: ThreadTraits, moves: ThreadMoves) -> _Thread:
    if moves is None:
        return _Thread(None, after, is_busy=after.state_is_running)
    start, had_cpu, is_undisturbed, is_busy = moves
    before = earlier.threads[(start - MARKS) // FOR_A_THREAD]
    is_timed = before.has_run_time and after.has_run_time
    # A thread that is asleep in its call at both looks has been woken if anything came for it.
    has_run = (before.state_is_sleep and after.state_is_sleep) or (is_timed and had_cpu)
    is_measured = is_timed and before.has_turns and after.has_turns
    has_slept = before.in_system_call and after.in_system_call and is_measured and is_undisturbed
    return _Thread(before, after, has_run, has_slept, is_busy or (had_cpu and after.state_is_running))


def _has_progressed(before: Traits, after: Traits, moves: Moves) -> bool:
    stands_elsewhere, has_posted, *_ = moves
    if stands_elsewhere or before.is_moving or after.is_moving or any(thread.returned for thread in after.threads):
        return True
    return has_posted and any(thread.blocked for thread in after.threads)  # Outside one, these may be failed probes.


def has_progressed(before: Process, after: Process) -> bool:
    """Whether anything differs that stays the same while a rank only waits or polls."""
    first, second = fingerprints.of(before), fingerprints.of(after)
    return _has_progressed(first.traits, second.traits, _moves(first.numbers, second.numbers))


def _poll(before: Traits, after: Traits) -> Call | None:
    return before.poll or next((Call(thread.polled) for thread in after.threads if thread.polled), None)


def _change(before: Traits, after: Traits, moves: Moves, seconds: float) -> Change:
    _, has_posted, has_counted_polls, has_moved_data, thread_moves = moves
    threads = [_thread(before, thread, each) for thread, each in zip(after.threads, thread_moves)]
    remaining = {(each[0] - MARKS) // FOR_A_THREAD for each in thread_moves if each}
    in_mpi = [thread for thread in threads if thread.after.in_mpi]
    progressed = _has_progressed(before, after, moves)
    # A thread that has come or gone since the first look may have woken any other.
    has_same_threads = len(remaining) == len(threads) == len(before.threads)
    dormant = (place for place, thread in enumerate(threads) if thread.after.on_private_lock and thread.has_slept)
    return Change(
        round(seconds, 4),
        progressed,
        ran=_is_free(before, after) and all(thread.has_run for thread in in_mpi),
        # Open MPI counts each MPI_Iprobe as a posted receive.
        polled=has_counted_polls if after.counts_polls else has_posted,
        same_call=bool(in_mpi) and all(t.before and t.before.returned is t.after.returned is False for t in in_mpi),
        seen_waiting=not progressed and bool(in_mpi) and all(thread.after.idle for thread in in_mpi),
        dormant=tuple(dormant) if has_same_threads else (),
        slept=bool(threads) and all(thread.has_slept for thread in threads if not thread.after.mpis_own),
        lost_thread=any(place not in remaining and not t.mpis_own for place, t in enumerate(before.threads)),
        poll=None if progressed else _poll(before, after),
        computed=any(thread.is_busy and not thread.after.in_mpi and not thread.after.mpis_own for thread in threads),
        moved_data=has_moved_data,
    )


def _is_free(before: Traits, after: Traits) -> bool:
    return not before.is_held and not after.is_held and bool(after.threads)


def _continued(past: Change | None, change: Change, span: float) -> Change:
    if change.progressed or past is None or past.progressed:
        return change
    return codec.replace(
        change,
        seconds=round(past.seconds + span, 4),
        ran=change.ran or past.ran,
        polled=change.polled or past.polled,
        poll=past.poll or change.poll,
        looks=past.looks + 1,
    )


def _fingerprints(processes: Sequence[Process]) -> tuple[Sequence[Fingerprint], Sequence[Change | None]]:
    if isinstance(processes, Fingerprints):
        return processes.fingerprints, [None] * len(processes.fingerprints)
    if isinstance(processes, Folded):
        return processes.ranks, processes.changes
    return list(map(fingerprints.of, processes)), [process.change for process in processes]


def _indices(earlier: Sequence[Fingerprint], later: Sequence[Fingerprint]) -> Iterable[int | None]:
    """Where each of the later ones is among the earlier."""
    if len(earlier) == len(later) and all(map(operator.eq, map(_identity, earlier), map(_identity, later))):
        return range(len(later))
    index_of = dict(zip(map(_identity, earlier), range(len(earlier))))
    return map(index_of.get, map(_identity, later))


def _compared(
    first: Sequence[Process], second: Sequence[Process], seconds: float, span: float
) -> tuple[list[Change | None], list[float | None]]:
    """Each rank's change, with its dormant threads by their places, and its longest pause."""
    (earlier, pasts), later = _fingerprints(first), _fingerprints(second)[0]
    earlier_pauses = first.pauses if isinstance(first, Folded) else [before.pause for before in earlier]
    known: dict[object, Change] = {}
    distinct: dict[Change, Change] = {}
    changes: list[Change | None] = []
    pauses: list[float | None] = []
    for after, index in zip(later, _indices(earlier, later)):
        if index is None or not after.traits.was_read or not earlier[index].traits.was_read:
            changes.append(None)
            pauses.append(after.pause)
            continue
        before, past = earlier[index], pasts[index]
        moves = _moves(before.numbers, after.numbers, span)
        key = (before.traits, after.traits, past and id(past), moves)
        change = known.get(key)
        if change is None:
            change = _change(before.traits, after.traits, moves, seconds)
            change = _continued(past, change, span) if _is_free(before.traits, after.traits) else change
            change = known[key] = distinct.setdefault(change, change)
        changes.append(change)
        pause, earlier_pause = after.pause or 0, earlier_pauses[index] or 0
        pauses.append((pause if pause > earlier_pause else earlier_pause) or None)
    return changes, pauses


def compare(first: Sequence[Process], second: Sequence[Process], seconds: float, span: float = 0) -> Sequence[Process]:
    """The second looks, each with its `change`.

    `seconds` passed from the end of the first round to the start of the second. A rank that had already stood
    still before the first round keeps what was learnt then, and adds `span`, the time from start to start.
    """
    if not second or not (first or isinstance(first, Fingerprints)):
        return second
    with codec.bulk():
        changes, pauses = _compared(first, second, seconds, span or seconds)
        if isinstance(second, Folded):
            return Folded(second.ranks, changes, pauses)
        return [
            codec.replace(process, change=folding.with_thread_ids(change, process), pause=pause) if change else process
            for process, change, pause in zip(second, changes, pauses)
        ]
