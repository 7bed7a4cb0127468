"""Ranks from the files that the tracker writes on a signal. Two rounds of them are two looks."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Sequence

from .. import codec
from ..base.text import plural
from ..errors import BadFile
from ..model import Frame, Process, Snapshot
from ..proof.series import Series
from ..readers.options import Options
from ..targets import dump
from ..targets.target import Target
from .look import look

CLOCK_SKEW = 0.5  # Seconds by which the clocks of two nodes may differ.
ONE_ROUND = "the folder does not hold two separate rounds of dumps; signal all ranks again, a second or more later"


def with_line(frame: Frame) -> Frame:
    """For a return address in a module's file, if that file is here."""
    with contextlib.suppress(ImportError):  # Without libdw there are only addresses.
        from ..targets import images

        if frame.module and frame.address and (image := images.load(frame.module, frame.module, [frame.module])):
            return image.place(frame.address - 1)
    return frame


class WithLines:
    """A dump, with its call sites looked up in the program's files if those are here."""

    def __init__(self, target: Target) -> None:
        self.abi, self.identity, self.threads = target.abi, target.identity, target.threads
        self.read, self.symbol, self.layout = target.read, target.symbol, target.layout
        self._target = target

    def place(self, return_address: int) -> Frame:
        return with_line(self._target.place(return_address))


def _is_later(path: str, earlier_path: str) -> bool:
    """In a pid namespace each run has the same pids, and only the files' numbers show that another has begun."""
    number, earlier = (re.search(r"\.(\d+)\.mqdump$", each) for each in (path, earlier_path))
    return not number or not earlier or int(number[1]) > int(earlier[1])


def load(paths: Sequence[str], problems: list[str]) -> list[Process]:
    options = Options("tracker")
    options = options._replace(hosting=options.hosting._replace(isolate_ours=False))
    by_rank: dict[int | None, list[tuple[float, Process, str]]] = {}
    for path in paths:
        try:
            target = dump.load(path)
        except BadFile as error:
            problems.append(str(error))
            continue
        process = look(WithLines(target), options)
        by_rank.setdefault(process.world_rank, []).append((target.wall_time, process, path))
    # A folder may still hold an earlier run's files, of which the latest process's count.
    rounds = [sorted(looks, key=lambda entry: entry[0]) for looks in by_rank.values()]
    rounds = [[e for e in looks if (e[1].host, e[1].pid) == (looks[-1][1].host, looks[-1][1].pid)] for looks in rounds]
    newest = time.localtime(min(max([0, *(looks[-1][0] for looks in rounds)]), 1 << 33))
    earlier = sum(map(len, by_rank.values())) - sum(map(len, rounds))
    note = f"these dumps are from {time.strftime('%Y-%m-%d %H:%M:%S', newest)}"
    note += f"; {plural(earlier, 'dump')} of earlier jobs went unused" if earlier else ""
    latest = [codec.replace(looks[-1][1], notes=(*looks[-1][1].notes, note)) for looks in rounds]
    if rounds and all(len(looks) > 1 and _is_later(looks[-1][2], looks[-2][2]) for looks in rounds):
        skew = CLOCK_SKEW if len({process.host for process in latest}) > 1 else 0
        first_ended = max(looks[-2][0] for looks in rounds) + skew
        second_began = min(looks[-1][0] for looks in rounds)
        if second_began > first_ended:
            series = Series()
            series.add(Snapshot(processes=tuple(looks[-2][1] for looks in rounds)), first_ended, first_ended)
            return list(series.add(Snapshot(processes=tuple(latest)), second_began, second_began).processes)
    problems += [ONE_ROUND] if rounds else []
    return latest
