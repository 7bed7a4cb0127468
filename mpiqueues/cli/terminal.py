"""Colour and a progress bar, where there is a terminal to show them."""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Iterable
from typing import Any, TextIO

from ..report.style import DEFAULT_COLOURS, PLAIN, Style
from . import streams

QUIET_SECONDS, DRAW_SECONDS = 1.0, 0.1


def style_for(stream: TextIO) -> Style:
    wanted = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Style(DEFAULT_COLOURS) if wanted else PLAIN


def write_pieces(stream: TextIO, pieces: Iterable[str]) -> None:
    try:
        for text in pieces:
            stream.write(
                text if text.isascii() else text.encode(stream.encoding, "backslashreplace").decode(stream.encoding)
            )
        stream.flush()
    except OSError as error:
        streams.silence(stream)
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OSError(f"cannot write the output: {error.strerror}; free some space, or send it elsewhere") from None


def write(stream: TextIO, lines: Iterable[str]) -> None:
    write_pieces(stream, ["".join(line + "\n" for line in lines)])


class Progress:
    """Call it for each step. It appears only once the work has proved long, which also spares the import."""

    def __init__(self, what: str, total: int, quiet_seconds: float = 0) -> None:
        self._what, self._total, self._done = what, total, 0
        self._due = time.monotonic() + QUIET_SECONDS + quiet_seconds
        self._bar: Any = None

    def __enter__(self) -> Progress:
        return self

    def __call__(self) -> None:
        self._done += 1
        if time.monotonic() < self._due or not sys.stderr.isatty():
            return
        self._due = time.monotonic() + DRAW_SECONDS
        if self._bar is None:
            from rich import console, progress

            # No thread to refresh it, which would take a Ctrl-Z that must wait while a rank is paused.
            self._bar = progress.Progress(console=console.Console(stderr=True), auto_refresh=False, transient=True)
            self._bar.add_task(self._what, total=self._total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=self._done, refresh=True)

    def __exit__(self, *details: object) -> None:
        if self._bar is not None:
            self._bar.stop()
