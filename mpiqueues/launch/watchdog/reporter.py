"""What the watchdog says and saves. None of it may cost the job its watchdog, or its exit status."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ...base.text import safe
from ...diagnosis import ScopeReader, report_on, with_reasons, without_values
from ...model import Snapshot
from ...report.style import Style
from ...report.views import report

MOST_WARNINGS = 20


@dataclass
class Reporter:
    path: str  # Of the JSON. The page goes beside it.
    write: Callable[[Iterable[str]], None]
    style: Style
    save: Callable[[Snapshot, str, str], None]
    has_values: bool

    def __post_init__(self) -> None:
        self._said: set[str] = set()
        self._troubles: set[str] = set()
        self.lock = threading.RLock()  # Held while a report is written.

    def say(self, text: str, *further_lines: str) -> None:
        with contextlib.suppress(OSError):
            self.write([safe(f"mpiqueues: {text}"), *further_lines])

    def warn(self, text: str) -> None:
        """For what may come again at every look."""
        if text not in self._said and len(self._said) < MOST_WARNINGS:
            self._said.add(text)
            self.say(text)

    def note(self, *troubles: str) -> None:
        """Only what lasts for two looks is worth a word: a job that is starting or ending is hard to read."""
        for text in troubles:
            if text in self._troubles:
                self.warn(text)
        self._troubles = set(troubles)

    def nothing_to_report(self) -> None:
        reason = min(self._troubles, default="the command has no MPI ranks at the moment")
        self.say(f"nothing to report: {reason}")

    def report(
        self,
        occasion: str,
        snapshot: Snapshot,
        read: ScopeReader | None = None,
        launcher: int | None = None,
        saves: bool = True,
    ) -> None:
        """`read` gives variables, and `launcher` is that of a job that goes on."""
        page = self.path.removesuffix(".json") + ".html"
        try:
            if not snapshot.checked:
                snapshot = snapshot if self.has_values else report_on(without_values(snapshot))
                snapshot = with_reasons(snapshot, read if self.has_values else None)
            reach = report.Reach(job=(str(launcher),) if launcher else None)
            with self.lock:
                self.say(occasion, *report.render(snapshot, self.style, reach=reach))
                if saves:
                    self.save(snapshot, self.path, page)
                    self.say(f"saved {self.path} and {page}")
        except Exception as error:
            self.warn(str(error))
