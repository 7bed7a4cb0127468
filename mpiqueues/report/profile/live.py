"""The live view on a terminal. Only this module imports rich."""

from __future__ import annotations

import contextlib
import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.console import Group as Stacked
from rich.live import Live
from rich.table import Table
from rich.text import Text

from ...base.text import safe
from ...collect.profiling import Run
from ...explain.profile.summary import Group, Summary, summarise
from ...explain.profile.totals import Totals
from . import text

COLOURS = {"highlight": "bold red", "function": "yellow", "filename": "green", "metadata": "dim"}
STATE_COLOURS = {"imbalanced": "bold yellow", "still": "bold red", "balanced": "bold green"}
BLOCKS = "▁▂▃▄▅▆▇█"
HISTORY_WIDTH = 12
WIDE = 120  # Columns from which on there is room for the history.
# Drawing takes more CPU time than a second of sampling, so it slows down once there is something to read.
EAGER_SECONDS, DRAW_SECONDS = 5.0, 1.5


def _history(totals: Totals, group: Group) -> str:
    """Its share of time in MPI, in the latest columns of the timeline."""
    members = [totals.ranks[rank] for rank in group.ranks]
    blocks = ""
    for column in range(max(totals.columns - HISTORY_WIDTH, 0), totals.columns):
        samples = sum(member.column_samples[column] for member in members)
        hits = sum(member.column_in_mpi[column] for member in members)
        blocks += BLOCKS[round(hits / samples * (len(BLOCKS) - 1))] if samples else " "
    return blocks


def _table(summary: Summary, width: int, has_history: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0), show_edge=False)
    for heading in (*text.HEADINGS, "in MPI, lately") if has_history else text.HEADINGS:
        table.add_column(heading, no_wrap=True)
    groups = summary.groups[: text.MAX_GROUPS]
    room = text.width_of_places(groups, width - has_history * len("  in MPI, lately"))
    for group in groups:
        for index, row in enumerate(text.rows(group, room)):
            cells = [Text(safe(content), COLOURS.get(name, "")) for content, name in row]
            if has_history and index == 0:
                cells.append(Text(_history(summary.totals, group), "yellow"))
            table.add_row(*cells)
    return table


def _screen(summary: Summary, console: Console) -> RenderableType:
    """What matters most comes first, since a small terminal shows only the top."""
    has_history = console.width >= WIDE and not console.options.ascii_only
    first, *further = text.findings(summary)
    parts: list[RenderableType] = [
        Text.assemble(("mpiqueues top", "bold"), ("   q: quit with a summary   r: start afresh", "dim")),
        Text(text.overview(summary), "dim"),
        Text(),
        Text(safe(first), STATE_COLOURS.get(summary.state, "bold")),
        *(Text(safe(line)) for line in further),
        *(Text.assemble((f"{warning.kind}: ", "red"), safe(warning.message)) for warning in summary.warnings),
        Text(),
        _table(summary, console.width, has_history),
        Text(),
        *(Text(safe(note), "dim") for note in summary.notes),
    ]
    return Stacked(*parts)


class _Keys:
    def __init__(self) -> None:
        self._typed = b""
        self._is_open = sys.stdin.isatty()

    @contextlib.contextmanager
    def unbuffered(self) -> Iterator[None]:
        before = termios.tcgetattr(sys.stdin) if self._is_open else None
        try:
            if before:
                tty.setcbreak(sys.stdin)
            yield
        finally:
            if before:
                with contextlib.suppress(termios.error):  # The terminal may have hung up.
                    termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)

    def are_waiting(self) -> bool:
        if self._is_open and select.select([sys.stdin], [], [], 0)[0]:
            typed = os.read(sys.stdin.fileno(), 64)
            self._typed += typed
            self._is_open = bool(typed)
        return bool(self._typed)

    def take(self) -> bytes:
        typed, self._typed = self._typed, b""
        return typed.lower()


def show(run: Run, is_interrupted: Callable[[], bool]) -> None:
    """Until the job ends or the user has seen enough."""
    console, keys = Console(), _Keys()
    first = _screen(summarise(run.totals), console)
    with keys.unbuffered(), Live(first, console=console, screen=True, auto_refresh=False) as live:
        live.refresh()
        drawn = 0.0
        while not run.is_over and not is_interrupted():
            run.advance(lambda: is_interrupted() or keys.are_waiting())
            typed = keys.take()
            if b"q" in typed:
                return
            if b"r" in typed:
                run.restart()
            if run.totals.seconds < EAGER_SECONDS or time.monotonic() - drawn > DRAW_SECONDS:
                live.update(_screen(summarise(run.totals), console), refresh=True)
                drawn = time.monotonic()
