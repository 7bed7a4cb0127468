"""The scalar variables in the user's frames of a rank, each with where the source last names it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import NamedTuple

from .. import codec
from ..base import demangle
from ..model import Frame, Scope, Variable
from . import sources

MAX_FRAMES = 8
MAX_VARIABLES = 200  # In one frame.
NEARBY_LINES = 25
WORD = re.compile(r"[A-Za-z_]\w*")
CONDITION = re.compile(r"\W*(else\s*)?(if|elif|while|for|do|switch|select|match)\b", re.IGNORECASE)
COMMENT = re.compile(r'"[^"]*"|/\*.*?(\*/|$)|//.*|^\s*\*\s.*')
FORTRAN_COMMENT = re.compile(r""""[^"]*"|'[^']*'|!.*""")
PYTHON_COMMENT = re.compile(r""""[^"]*"|'[^']*'|#.*""")


class Found(NamedTuple):
    variable: Variable
    is_local: bool = True  # Globals and members are so many that they count only where the source names them.


def _block(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """The lines that are indented under the first."""
    opening = lines[0][1]
    deeper = " " * (len(opening) - len(opening.lstrip()) + 1)
    return list(itertools.takewhile(lambda line: not line[1] or line[1].startswith(deeper), lines[1:]))


def _code_before(frame: Frame) -> list[tuple[int, str]]:
    """The frame's line and those above it, nearest first, without comments and strings.

    A rank that leaves a `with` block stands at its first line again, so then the lines below come next.
    """
    name = (frame.file or "").lower()
    is_fortran = name.endswith(demangle.FORTRAN_SUFFIXES)
    comment = FORTRAN_COMMENT if is_fortran else PYTHON_COMMENT if name.endswith(".py") else COMMENT
    nearby = sources.excerpt(frame, NEARBY_LINES)
    lines = [(number, text) for number, text in reversed(nearby) if number <= (frame.line or 0)]
    if lines and lines[0][1].lstrip().startswith("with "):
        lines[1:1] = _block(nearby[len(lines) - 1 :])
    return [(number, comment.sub("", text.lower() if is_fortran else text)) for number, text in lines]


def scope_of(frame: Frame, found: Iterable[Found]) -> Scope:
    """Of two variables with one name, the later one hides the earlier."""
    code = _code_before(frame)
    words = {number: set(WORD.findall(text)) for number, text in code}
    conditions = {number for number, text in code if CONDITION.match(text)}
    lent = set(re.findall(r"&(\w+)\s*[,)]", code[0][1])) if code else set()
    variables = {}
    for variable, is_local in found:
        if is_local and (variable.declared or 0) > (frame.line or 0):  # It has not been set yet.
            continue
        parts = set(WORD.findall(variable.name)) - {"this"}
        named = [number for number in words if parts <= words[number]]
        tested = next((number for number in named if number in conditions), None)
        if named or is_local:
            variables[variable.name] = codec.replace(
                variable, named=named[0] if named else None, tested=tested, lent=variable.name in lent
            )
    nearest_first = sorted(variables.values(), key=lambda variable: -(variable.named or 0))
    return Scope(Frame(frame.function, frame.file, frame.line), tuple(nearest_first[:MAX_VARIABLES]))
