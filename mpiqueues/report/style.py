"""Text for a terminal: safe whatever a target put in it, aligned, and coloured on request."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..base import demangle
from ..base.text import safe
from ..model import Call, Finding, Frame

# The same as gdb's own defaults, where gdb has the style.
DEFAULT_COLOURS = {
    "function": "33", "filename": "32", "variable": "36", "address": "34", "title": "1", "metadata": "2",
    "highlight": "31", "good": "32",
}  # fmt: skip
Cell = tuple[str, str]  # A text and its style's name.


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


class Style:
    def __init__(self, colours: Mapping[str, str] | None = None) -> None:
        self._colours = colours or {}

    def __call__(self, text: str, name: str = "") -> str:
        code = self._colours.get(name)
        return f"\x1b[{code}m{safe(text)}\x1b[m" if code and text else safe(text)

    def table(self, rows: Sequence[Sequence[Cell]], indent: str) -> Iterator[str]:
        """The first row is the heading. A column with nothing under its heading is left out."""
        kept = [i for i in range(len(rows[0])) if any(row[i][0] for row in rows[1:])]
        widths = {i: max(_width(safe(row[i][0])) for row in rows) for i in kept}
        for row in rows:
            cells = (self(*row[i]) + " " * (widths[i] - _width(safe(row[i][0]))) for i in kept)
            yield (indent + "  ".join(cells)).rstrip()

    def sections(self, by_heading: Mapping[str, Sequence[str]]) -> Iterator[str]:
        """One that has no lines is left out."""
        for heading, lines in by_heading.items():
            yield from ("", self(heading, "title"), *lines) if lines else ()

    def findings(self, findings: Iterable[Finding]) -> list[str]:
        return [f"  {self(finding.kind, 'variable')}: {self(finding.message)}" for finding in findings]

    def place(self, frame: Frame | Call) -> str:
        """Such as "halo.c:31"; empty if there is no line information."""
        if not frame.file:
            return ""
        return self(os.path.basename(frame.file), "filename") + (f":{frame.line}" if frame.line else "")

    def frame(self, frame: Frame, in_full: bool = False) -> str:
        """`in_full` keeps a C++ name's template arguments and parameters."""
        if not frame.function and frame.module and frame.offset is not None:
            return self(os.path.basename(frame.module), "filename") + f"+{frame.offset:#x}"
        name = self((frame.function if in_full else demangle.short(frame.function or "")) or "??", "function")
        if frame.file:
            return f"{name} at {self.place(frame)}"
        return f"{name} in {self(os.path.basename(frame.module), 'filename')}" if frame.module else name

    def call(self, call: Call) -> str:
        text = self(call.function or "an MPI call", "function")
        if call.file:
            text += f" at {self.place(call)}"
        elif call.user and not call.caller and not call.user.function:
            return f"{text} from {self.frame(call.user)}"
        elif call.caller and not call.user:
            text += f" from {self(demangle.short(call.caller), 'function')}"
        return text + (f", under {self.frame(call.user)}" if call.user else "")


PLAIN = Style()
