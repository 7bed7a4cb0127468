"""Lines of the program's source, where its files are on this machine."""

from __future__ import annotations

import io
import os
from typing import Literal

from ..base import demangle
from ..model import Frame

Language = Literal["c", "cpp", "fortran", "python"]

# The path comes from the target, which must not get just any of the user's files into a report.
LANGUAGES: dict[str, Language | None] = {
    ".c": "c",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".h", ".hh", ".hpp", ".hxx", ".cu", ".hip"), "cpp"),
    **dict.fromkeys(demangle.FORTRAN_SUFFIXES, "fortran"),
    ".py": "python",
    **dict.fromkeys((".pyx", ".rs", ".jl")),
}
MAX_FILE_BYTES = 16 << 20
MAX_COLUMNS = 110


def language(file: str | None) -> Language | None:
    suffix = os.path.splitext(file or "")[1]
    return "cpp" if suffix == ".C" else LANGUAGES.get(suffix.lower())


def text(file: str | None) -> str:
    """Empty if it cannot be read."""
    path = os.path.realpath(file) if file and file.isprintable() else ""
    try:
        if os.path.splitext(path)[1].lower() not in LANGUAGES or not os.path.isfile(path):
            return ""
        if os.path.getsize(path) > MAX_FILE_BYTES:
            return ""
        with open(path, encoding="utf-8-sig", errors="replace") as source:
            return source.read()
    except OSError:
        return ""


def excerpt(place: Frame, around: int) -> list[tuple[int, str]]:
    """The numbered lines around a place; none if they cannot be read."""
    if not place.line or place.line < 1:
        return []
    first = max(place.line - 1 - around, 0)
    lines = list(io.StringIO(text(place.file)))[first : place.line + around]
    return [(number, line.rstrip().expandtabs(4)[: 2 * MAX_COLUMNS]) for number, line in enumerate(lines, first + 1)]


def one_line(code: str) -> str:
    joined = " ".join(code.split())
    return joined if len(joined) <= MAX_COLUMNS else joined[: MAX_COLUMNS - 3] + "..."


def line(place: Frame) -> str:
    """The one line, on its own and without its indentation."""
    return one_line("".join(found for _, found in excerpt(place, 0)))
