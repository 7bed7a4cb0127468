"""The file of findings to ignore. Each line is a kind, or *, and perhaps a place:

type-mismatch  halo.c:48        # a line, or halo.c:40-60
buffer-misuse  legacy/*.f90     # a file
*              libsolver.so*    # a library, or a function
handle-leak
"""

from __future__ import annotations

import difflib
import fnmatch
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from ...base import demangle
from ...errors import Error
from ...model import Frame
from .faults import KINDS

LARGEST_FILE = 1 << 20
PLACE = re.compile(r"(?P<name>(?:[^:]|::)+)(?::(?P<first>[0-9]{1,9})(?:-(?P<last>[0-9]{1,9}))?)?")
EXAMPLE = "write a kind and a place, as in: type-mismatch halo.c:48"


class Rule(NamedTuple):
    number: int  # Of its line in the file.
    kind: str
    name: str = "*"  # A pattern for the end of a path, or for a function.
    lines: range | None = None

    def _covers(self, place: Frame) -> bool:
        if self.lines and place.line not in self.lines:
            return False
        names = (place.file, place.module, place.function, demangle.short(place.function or ""))
        return any(name and fnmatch.fnmatchcase(f"/{name}", f"*/{self.name.removeprefix('/')}") for name in names)

    def ignores(self, kind: str, places: Sequence[Frame]) -> bool:
        is_everywhere = self.name == "*" and not self.lines
        return self.kind in (kind, "*") and (is_everywhere or any(map(self._covers, places)))


def _rule(number: int, words: list[str]) -> Rule:
    """Raises ValueError, with the remedy."""
    kind = words[0].lower().removesuffix(":")  # As the report prints it.
    if kind not in (*KINDS, "*"):
        close = difflib.get_close_matches(kind, KINDS, 1)
        remedy = f"did you mean {close[0]}?" if close else f"start the line with * or one of {', '.join(KINDS)}"
        raise ValueError(f"{words[0]!r} is not a kind of finding; {remedy}")
    if len(words) > 2:
        raise ValueError(f"{words[2]!r} follows the place; give each place a line, or put # before a comment")
    place = PLACE.fullmatch(words[1] if words[1:] else "*")
    if not place:
        raise ValueError(f"{words[1]!r} is not a file, FILE:LINE, a function or a library; {EXAMPLE}")
    lines = range(int(place["first"]), int(place["last"] or place["first"]) + 1) if place["first"] else None
    if lines is not None and (not lines or 0 in lines):
        raise ValueError(f"{words[1]!r} names no line; count from 1, and put the lower number first")
    return Rule(number, kind, place["name"].removeprefix("./"), lines)


def load(path: str) -> list[Rule]:
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise Error(f"--ignore cannot read {path}: {error.strerror}; give it a file of findings to ignore") from None
    if "\0" in text or len(text) > LARGEST_FILE:
        raise Error(f"--ignore cannot read {path}; it must be text in UTF-8, of at most 1 MiB")
    rules = []
    for number, line in enumerate(text.split("\n"), 1):
        words = shlex.shlex(line, posix=True)
        words.whitespace += ",;\N{NO-BREAK SPACE}"
        words.whitespace_split = True
        try:
            rules += [_rule(number, given)] if (given := list(filter(None, words))) else []
        except ValueError as error:
            raise Error(f"{path}, line {number}: {error}") from None
    return rules
