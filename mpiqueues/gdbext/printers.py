"""Pretty-printers for MPI's handles and statuses. `disable pretty-printer global mpi` turns them off."""

from __future__ import annotations

import contextlib

import gdb
import gdb.printing

from ..base.text import safe
from ..report import handles
from . import values

MOST_AHEAD = 1000


class Text:
    def __init__(self, text: str) -> None:
        self._text = text

    def to_string(self) -> str:
        return self._text


class Printers(gdb.printing.PrettyPrinter):
    def __init__(self) -> None:
        self._switches = {kind: gdb.printing.SubPrettyPrinter(kind) for kind in (*handles.KINDS, "MPI_Status")}
        super().__init__("mpi", list(self._switches.values()))

    def _kind(self, value_type: gdb.Type) -> str | None:
        kind = values.kind_of(value_type)
        return kind if kind and self._switches[kind].enabled else None

    def __call__(self, value: gdb.Value) -> Text | None:
        """gdb asks about every value that it prints. On any trouble, it is left to print as it would."""
        with contextlib.suppress(Exception):
            if kind := self._kind(value.type):
                text = values.current().describe(kind, value)
                if text and ", " in text and kind in ("MPI_Status", "MPI_Request"):  # To stand apart in an array.
                    text = f"{{{text}}}"
                return Text(safe(text).encode("ascii", "backslashreplace").decode()) if text else None
            plain = value.type.strip_typedefs()
            if plain.code == gdb.TYPE_CODE_ARRAY and (kind := self._kind(plain.target())) in handles.KINDS:
                # gdb asks about each element next, and one question for all costs what one for each would.
                values.current().resolve(str(kind), list(values.elements(value, MOST_AHEAD)))
        return None


def register() -> None:
    gdb.printing.register_pretty_printer(None, Printers(), replace=True)
