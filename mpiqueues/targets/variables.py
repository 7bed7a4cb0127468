"""The values of the program's own variables, in the user's frames of a thread."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..model import Frame, Scope, Variable, stacks
from . import expressions, sources
from .expressions import Evaluation, Found, Kind, NoSuchName, Reader, Unreadable

MAX_FRAMES = 12  # Those whose local variables are listed.
MAX_VARIABLES = 200  # In one frame.
NO_FRAMES = "cannot be read, since no frame of the program's has debug information; build it with -g"


class Question(NamedTuple):
    """An expression, in the innermost frame of a function; at one line, if that is given."""

    function: str | None
    expression: str
    line: int | None = None


class Viewpoint(NamedTuple):
    """One of the user's frames, and the ways to what it can see."""

    frame: Frame
    read: Reader
    list_locals: Callable[[], list[tuple[str, Found]]]

    def evaluation(self) -> Evaluation:
        return Evaluation(self.read, sources.language(self.frame.file) or "c")


def _locals(viewpoint: Viewpoint) -> Iterator[Variable]:
    for name, found in viewpoint.list_locals()[:MAX_VARIABLES]:
        if found.kind != Kind.SEQUENCE and (text := expressions.briefly(found)):
            yield Variable(name, text, found.line or None, not found.is_set)


def _answers(viewpoint: Viewpoint, questions: Iterable[Question]) -> Iterator[Variable]:
    for question in questions:
        with contextlib.suppress(Unreadable):
            evaluation = viewpoint.evaluation()
            text = evaluation.in_brief(question.expression)
            yield Variable(question.expression, text, evaluation.line or None, not evaluation.is_set)


def scopes(viewpoints: Sequence[Viewpoint], questions: Sequence[Question]) -> tuple[Scope, ...]:
    """Each frame's local variables and its answers. What cannot be read is left out."""
    found, open_questions = [], list(questions)
    for depth, viewpoint in enumerate(viewpoints):
        frame = viewpoint.frame
        asked = [q for q in open_questions if q.function == frame.function and (q.line or frame.line) == frame.line]
        open_questions = [question for question in open_questions if question not in asked]
        if asked or depth < MAX_FRAMES:
            by_name = {each.name: each for each in (*_locals(viewpoint), *_answers(viewpoint, asked))}
            found.append(Scope(stacks.source_line(frame), tuple(by_name.values())))
    return tuple(found)


def value(viewpoints: Iterable[Viewpoint], expression: str) -> Scope:
    """In the first frame that knows its names. Raises `Unreadable`."""
    failure = Unreadable(NO_FRAMES)
    for viewpoint in viewpoints:
        try:
            expressions.parse(expression, sources.language(viewpoint.frame.file) or "c")
        except Unreadable as error:  # It may be written in another frame's language.
            failure = failure if isinstance(failure, NoSuchName) else error
            continue
        try:
            text = viewpoint.evaluation().in_full(expression)
            return Scope(Frame(viewpoint.frame.function, viewpoint.frame.file), (Variable(expression, text),))
        except NoSuchName as error:
            failure = error
    raise failure
