"""Lines of the program's source, where its files are on this machine."""

from __future__ import annotations

import itertools
import os
import re

from ..model import Frame

# The path comes from the target, which must not get just any of the user's files into a report.
SOURCE_FILE = re.compile(r".*\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|cu|hip|f|for|f77|f90|f95|f03|f08|py|pyx|rs|jl)", re.I)
MAX_FILE_BYTES = 16 << 20
MAX_COLUMNS = 110


def excerpt(place: Frame, around: int) -> list[tuple[int, str]]:
    """The numbered lines around a place; none if they cannot be read."""
    path = os.path.realpath(place.file) if place.file and place.file.isprintable() else ""
    if not place.line or place.line < 1 or not SOURCE_FILE.fullmatch(path) or not os.path.isfile(path):
        return []
    try:
        if os.path.getsize(path) > MAX_FILE_BYTES or place.line > MAX_FILE_BYTES:
            return []
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = itertools.islice(enumerate(file, 1), max(place.line - 1 - around, 0), place.line + around)
            return [(number, text.rstrip().expandtabs(4)[: 2 * MAX_COLUMNS]) for number, text in lines]
    except OSError:
        return []


def line(place: Frame) -> str:
    """The one line, on its own and without its indentation."""
    text = " ".join(word for _, found in excerpt(place, 0) for word in found.split())
    return text if len(text) <= MAX_COLUMNS else text[: MAX_COLUMNS - 3] + "..."
