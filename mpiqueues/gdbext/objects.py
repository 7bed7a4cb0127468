"""`info mpi-status`, `info mpi-handle` and `info mpi-comms`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import gdb

from .. import codec
from ..base.text import safe
from ..errors import Error
from ..model import Snapshot
from ..readers.options import SOURCES
from ..report import handles
from ..report.views import communicators
from . import api, command, queues, values

MOST_ELEMENTS = 200


def _split(argument: str) -> tuple[str, str]:
    """At the first comma that is not inside brackets."""
    depth = 0
    for index, character in enumerate(argument):
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            return argument[:index].strip(), argument[index + 1 :].strip()
    return argument.strip(), ""


def _items(value: gdb.Value, label: str) -> Iterator[tuple[str, gdb.Value]]:
    low = value.type.strip_typedefs().range()[0]
    return ((f"{label}[{low + i}] ", item) for i, item in enumerate(values.elements(value, MOST_ELEMENTS)))


def _statuses(value: gdb.Value, datatype: tuple[str, int] | None, label: str = "") -> Iterator[str]:
    known, plain = values.current(), value.type.strip_typedefs()
    if plain.code == gdb.TYPE_CODE_REF:
        value = value.referenced_value()
        plain = value.type.strip_typedefs()
    address = value if plain.code == gdb.TYPE_CODE_PTR else value.address
    if address is not None and (constant := known.ignore_constant(int(address))):
        yield f"{label}{constant}: the program asked for no status"
        return
    if plain.code == gdb.TYPE_CODE_PTR:
        element = plain.target()
        is_integer = element.strip_typedefs().code == gdb.TYPE_CODE_INT  # A Fortran status, seen from C.
        value = (value.cast(element.array(known.status_length - 1).pointer()) if is_integer else value).dereference()
        plain = value.type.strip_typedefs()
    if plain.code == gdb.TYPE_CODE_ARRAY and plain.target().strip_typedefs().code != gdb.TYPE_CODE_INT:
        for name, item in _items(value, label):
            yield from _statuses(item, datatype, name)
    elif plain.code == gdb.TYPE_CODE_ARRAY or values.kind_of(value.type) == "MPI_Status":
        yield label + known.status(value).describe(datatype)
    else:
        raise Error(f"a value of type {value.type} is not an MPI status; give an MPI_Status or an INTEGER array")


@command.helpful
class InfoMpiStatus(gdb.Command):
    """Decode an MPI status.
    Usage: info mpi-status EXPRESSION [, DATATYPE]

    EXPRESSION is a C MPI_Status, a Fortran INTEGER(MPI_STATUS_SIZE) array or an
    mpi_f08 status, or a pointer to or an array of them.  With DATATYPE, a name such
    as MPI_DOUBLE or an expression, it also gives what MPI_Get_count would.

    MPI sets the error field only in calls that complete several requests.

    Example: info mpi-status status, MPI_INT"""

    def __init__(self) -> None:
        super().__init__("info mpi-status", gdb.COMMAND_STATUS, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        with command.plain_errors():
            expression, datatype = _split(argument)
            if not expression:
                raise Error("name a status, as in `info mpi-status status, MPI_INT`")
            sized = values.current().datatype(datatype) if datatype else None
            command.emit([safe(line) for line in _statuses(gdb.parse_and_eval(expression), sized)])


@command.helpful
class InfoMpiHandle(gdb.Command):
    """Show the object that an MPI handle stands for, such as a Fortran INTEGER.
    Usage: info mpi-handle comm|request|datatype|group EXPRESSION

    Example: info mpi-handle request requests(3)"""

    def __init__(self) -> None:
        super().__init__("info mpi-handle", gdb.COMMAND_STATUS, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        with command.plain_errors():
            word, _, expression = argument.strip().partition(" ")
            kind = f"MPI_{word.capitalize()}"
            if kind not in handles.KINDS or not expression:
                raise Error("give comm, request, datatype or group, then an expression")
            value = gdb.parse_and_eval(expression)
            is_array = value.type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY
            items = list(_items(value, "")) if is_array else [("", value)]
            texts = [handles.describe(kind, facts) for facts in values.current().resolve(kind, [v for _, v in items])]
            unknown = "unknown: MPI is not running, or this MPI shows its objects only under `mpiqueues track`"
            command.emit([safe(label + (text or unknown)) for (label, _), text in zip(items, texts)])


@command.helpful
class InfoMpiComms(command.Command):
    """List the MPI communicators, with their groups and topology.
    Usage: info mpi-comms [--json] [--source SOURCE] [--output FILE]

    Groups are given as ranks of MPI_COMM_WORLD, in order."""

    def add_arguments(self, parser: command.Parser) -> None:
        parser.add_argument("--source", choices=SOURCES, default="auto")
        parser.add_argument("--json", action="store_true")
        parser.add_path("--output")

    def run(self, arguments: argparse.Namespace) -> None:
        found = api.processes(arguments.source)
        queues.require_queues(found)
        if arguments.json:
            command.emit([codec.dumps(Snapshot(processes=tuple(found)))], arguments.output)
        else:
            command.emit(communicators.render(found[0], command.current_style(arguments.output)), arguments.output)


def register() -> None:
    InfoMpiStatus()
    InfoMpiHandle()
    InfoMpiComms("info mpi-comms")
