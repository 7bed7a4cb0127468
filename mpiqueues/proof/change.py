"""Compare two looks at the same ranks, by their fingerprints."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import codec
from ..model import Call, Change, Process
from . import _integers, folding
from .folding import Fingerprints, Folded, Table, fingerprints
from .folding.fingerprints import MARKS
from .folding.forms import ThreadTraits, Traits

ENOUGH_CPU = 300_000  # Nanoseconds: many turns of an MPI's progress loop.
BUSY_SHARE = 0.05  # Of a CPU. A loop that only sleeps and wakes takes less.

# Whether each of the marks differs, and then the fields of each thread's `_ThreadMoves`. Ranks that moved alike have
# the same change.
Moves = tuple[Any, ...]


class _ThreadMoves(NamedTuple):
    earlier_place: int  # Among the threads of the earlier look; -1 for a new thread.
    had_cpu: bool  # Enough of it.
    is_undisturbed: bool  # It has had no turn on a CPU, and is on the same lock.
    is_busy: bool


class _Thread(NamedTuple):
    """One thread at both looks."""

    before: ThreadTraits | None
    after: ThreadTraits
    has_run: bool = False
    has_slept: bool = False  # It did not run at all.
    is_busy: bool = False


def _thread(earlier: Traits, after: ThreadTraits, moves: _ThreadMoves) -> _Thread:
    place, had_cpu, is_undisturbed, is_busy = moves
    if place < 0:
        return _Thread(None, after, is_busy=after.state_is_running)
    before = earlier.threads[place]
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
    (moves,), _ = _integers.moves([first.numbers], [second.numbers], ENOUGH_CPU, 0)
    return _has_progressed(first.traits, second.traits, moves)


def _poll(before: Traits, after: Traits) -> Call | None:
    return before.poll or next((Call(thread.polled) for thread in after.threads if thread.polled), None)


def _change(before: Traits, after: Traits, moves: Moves, seconds: float) -> Change:
    _, has_posted, has_counted_polls, has_moved_data = moves[:MARKS]
    width = len(_ThreadMoves._fields)
    thread_moves = [_ThreadMoves(*moves[start : start + width]) for start in range(MARKS, len(moves), width)]
    threads = [_thread(before, thread, each) for thread, each in zip(after.threads, thread_moves)]
    remaining = {each.earlier_place for each in thread_moves if each.earlier_place >= 0}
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


def _table(processes: Sequence[Process]) -> Table:
    if isinstance(processes, (Fingerprints, Folded)):
        return processes.table
    return Table._make([*map(list, zip(*map(fingerprints.of, processes))), [], [], []])


def _earlier(first: Sequence[Process], later: Table) -> tuple[Table, Sequence[Change | None]]:
    """The first look and its changes, in the order of the later. A rank that it lacks stands as one not read."""
    earlier = _table(first)
    pasts = first.changes if isinstance(first, Folded) else [p.change for p in first] or [None] * len(earlier.pids)
    if earlier[:3] == later[:3]:  # Their hosts, pids and ranks.
        return earlier, pasts
    index_of = {identity: index for index, identity in enumerate(zip(*earlier[:3]))}
    order = [index_of.get(identity, -1) for identity in zip(*later[:3])]

    def arranged(column: Sequence[Any], missing: object) -> list[Any]:
        return list(map([*column, missing].__getitem__, order))

    traits, numbers = arranged(earlier.traits, Traits()), arranged(earlier.numbers, [0] * MARKS)
    return earlier._replace(pauses=arranged(earlier.pauses, None), traits=traits, numbers=numbers), arranged(
        pasts, None
    )


def _compared(
    first: Sequence[Process], later: Table, seconds: float, span: float
) -> tuple[list[Change | None], list[float | None]]:
    """Each rank's change, with its dormant threads by their places, and its longest pause."""
    earlier, pasts = _earlier(first, later)
    moves, places = _integers.moves(earlier.numbers, later.numbers, ENOUGH_CPU, BUSY_SHARE * span * 1e9)
    past_by_id = dict(zip(map(id, pasts), pasts))  # Ranks share these, and an id is far quicker to hash.
    distinct: dict[Change, Change] = {}

    @functools.cache
    def change_of(before: Traits, after: Traits, id_of_past: int, place: int) -> Change | None:
        if not before.was_read or not after.was_read:
            return None
        change = _change(before, after, moves[place], seconds)
        change = _continued(past_by_id[id_of_past], change, span) if _is_free(before, after) else change
        return distinct.setdefault(change, change)

    changes = list(map(change_of, earlier.traits, later.traits, map(id, pasts), places))
    pauses = [
        now if change is None else (now if (now or 0) > (then or 0) else then) or None
        for change, then, now in zip(changes, earlier.pauses, later.pauses)
    ]
    return changes, pauses


def compare(first: Sequence[Process], second: Sequence[Process], seconds: float, span: float = 0) -> Sequence[Process]:
    """The second looks, each with its `change`.

    `seconds` passed from the end of the first round to the start of the second. A rank that had already stood
    still before the first round keeps what was learnt then, and adds `span`, the time from start to start.
    """
    if not second or not (first or isinstance(first, Fingerprints)):
        return second
    with codec.bulk():
        changes, pauses = _compared(first, _table(second), seconds, span or seconds)
        if isinstance(second, Folded):
            return Folded(second.table._replace(pauses=pauses), changes)
        return [
            codec.replace(process, change=folding.with_thread_ids(change, process), pause=pause) if change else process
            for process, change, pause in zip(second, changes, pauses)
        ]
