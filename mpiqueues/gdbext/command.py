"""What our commands share: arguments, completion, styles, output, and errors without a traceback."""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import os
import re
import textwrap
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import gdb

from .. import codec
from ..base import files
from ..base.text import safe
from ..errors import Error
from ..report.style import DEFAULT_COLOURS, PLAIN, Style
from . import settings

T = TypeVar("T")
COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")


class Parser(argparse.ArgumentParser):
    """Raises where argparse would exit, which would end gdb."""

    def __init__(self, name: str) -> None:
        # With no width, argparse imports shutil and its compressors, which every start of gdb would pay for.
        super().__init__(name, add_help=False, formatter_class=lambda prog: argparse.HelpFormatter(prog, width=80))

    def add_path(self, name: str, **options: Any) -> None:
        """gdb has no shell to expand a tilde."""
        self.add_argument(name, metavar="FILE", type=os.path.expanduser, **options)

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see `help {self.prog}`")

    def complete(self, text: str) -> list[str] | int:
        """Whole candidates for the last word of `text`, or one of gdb's own completers."""
        *before, last = text.split(" ")
        actions = self._option_string_actions
        previous = actions.get(before[-1]) if before else None
        if previous and previous.nargs != 0:
            if previous.metavar == "FILE":
                return gdb.COMPLETE_FILENAME
            return [choice for choice in previous.choices or () if choice.startswith(last)]
        if last and not last.startswith("-"):
            kinds = {action.metavar for action in self._actions if not action.option_strings}
            return gdb.COMPLETE_FILENAME if "FILE" in kinds else gdb.COMPLETE_EXPRESSION if kinds else []
        return [option for option in actions if option.startswith(last)]


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """End in `gdb.GdbError`, which gdb prints as one line and which fails a batch run."""
    try:
        yield
    except gdb.GdbError:
        raise
    except Exception as error:
        if settings.value("debug"):
            traceback.print_exc()
        message = str(error)
        if not isinstance(error, (Error, gdb.error)):
            message = f"internal error ({error!r}); please report it, with the output under `set mpi-queues debug on`"
        raise gdb.GdbError(safe(message[:1].upper() + message[1:]).rstrip(".") + ".") from None


def current_style(output_file: str | None) -> Style:
    """Follows `set style`."""
    if output_file:
        return PLAIN
    with contextlib.suppress(RuntimeError):
        if not (gdb.parameter("style enabled") and os.isatty(1)) or os.environ.get("TERM", "dumb") == "dumb":
            return PLAIN
    colours = dict(DEFAULT_COLOURS)
    for name in colours:
        with contextlib.suppress(RuntimeError):
            colour, intensity = (str(gdb.parameter(f"style {name} {part}")) for part in ("foreground", "intensity"))
            codes = [str(30 + COLOURS.index(colour))] if colour in COLOURS else []
            colours[name] = ";".join(codes + {"bold": ["1"], "dim": ["2"]}.get(intensity, []))
    return Style(colours)


def emit(lines: Iterable[str], path: str | None = None) -> None:
    emit_pieces(["".join(line + "\n" for line in lines)], path)


def emit_json(record: object, path: str | None) -> None:
    emit_pieces(itertools.chain(codec.pieces(record), "\n"), path)


def emit_pieces(pieces: Iterable[str], path: str | None) -> None:
    if path:
        files.write(path, pieces)
        return
    text = "".join(pieces)
    try:
        gdb.write(text)
    except UnicodeError:  # gdb's character set is ASCII under LANG=C.
        gdb.write(text.encode("ascii", "backslashreplace").decode())


def helpful(cls: type[T]) -> type[T]:
    """gdb before 13 prints a docstring with its indentation."""
    first, _, rest = (cls.__doc__ or "").partition("\n")
    cls.__doc__ = f"{first}\n{textwrap.dedent(rest)}".rstrip()
    return cls


class Command(gdb.Command):
    """A command whose docstring is its help. Subclasses define `add_arguments` and `run`."""

    def __init__(self, name: str) -> None:
        self._name = name
        super().__init__(name, gdb.COMMAND_STATUS)

    @functools.cached_property
    def parser(self) -> Parser:
        """It is made on first use, since every start of gdb would pay for it."""
        parser = Parser(self._name)
        self.add_arguments(parser)
        return parser

    def add_arguments(self, parser: Parser) -> None:
        raise NotImplementedError

    def run(self, arguments: argparse.Namespace) -> None:
        raise NotImplementedError

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        with plain_errors():
            words = gdb.string_to_argv(argument)
            if "--help" in words or "-h" in words:
                gdb.execute(f"help {self.parser.prog}")
            else:
                self.run(self.parser.parse_args(words))

    def complete(self, text: str, word: str | None) -> Sequence[str] | int:
        found = self.parser.complete(text)
        if isinstance(found, int):
            return found
        # gdb breaks words at hyphens, and wants only what follows the last break.
        last = text.split(" ")[-1]
        typed = len(last) - len(re.split(r"\W", last)[-1] if word is None else word)
        return [candidate[typed:] for candidate in found]
