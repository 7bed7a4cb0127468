"""`info mpi-queues`, and `-mpi-queues` for front ends."""

from __future__ import annotations

import argparse
import json
from typing import Any

import gdb

from .. import codec
from ..base import files
from ..collect.look import look
from ..errors import Error, NoQueues
from ..model import QUEUES, Process, Snapshot, Wild
from ..readers.options import SOURCES
from ..report.views import queues
from ..report.views.select import Selection
from ..targets.target import Target
from . import api, command, settings


def _number_or_any(text: str) -> Wild:
    try:
        return "any" if text == "any" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor `any`") from None


def _add_selection(parser: command.Parser) -> None:
    parser.add_argument("--source", choices=SOURCES, default="auto")
    parser.add_argument("--dll", metavar="FILE")
    parser.add_path("--recording")
    parser.add_argument("--all-inferiors", action="store_true")
    parser.add_argument("--comm")
    parser.add_argument("--queue", choices=QUEUES, action="append")
    parser.add_argument("--peer", type=_number_or_any)
    parser.add_argument("--tag", type=_number_or_any)
    parser.add_argument("--payload", type=int)
    parser.add_argument("--datatype", type=str.upper)


def _look(arguments: argparse.Namespace) -> list[Process]:
    options = settings.options(arguments.source, arguments.dll)
    selection = Selection(arguments.comm, tuple(arguments.queue or QUEUES), arguments.peer, arguments.tag)

    def read(target: Target) -> Process:
        process = selection.apply(look(target, options))
        if arguments.payload is None and not arguments.datatype:
            return process
        from ..readers.values.elements import with_payloads

        return with_payloads(process, target, 8 if arguments.payload is None else arguments.payload, arguments.datatype)

    if arguments.recording:
        from ..targets import recording

        selected = [read(recording.load(arguments.recording))]
    else:
        selected = api.each_inferior(read, arguments.all_inferiors)
    if any(p.communicators is not None for p in selected) and not any(p.communicators for p in selected):
        raise Error(f"no communicator has the name or id {arguments.comm!r}; `info mpi-queues --all` lists them")
    return selected


def require_queues(processes: list[Process]) -> None:
    if all(process.communicators is None for process in processes):
        raise NoQueues(f"queues unknown: {processes[0].unknown['communicators']}")


def _lines(processes: list[Process], arguments: argparse.Namespace) -> list[str]:
    style = command.current_style(arguments.output)
    first = processes[0]
    if len(processes) == 1 and first.communicators is None and not arguments.output:  # The error gives the reason.
        return [queues.headline(first, style)] if first.call or first.world_rank is not None else []
    lines: list[str] = []
    for process in processes:
        lines += [""] if lines else []
        lines += queues.render(process, style, arguments.all, arguments.queue or QUEUES)
    return lines


@command.helpful
class InfoMpiQueues(command.Command):
    """Show the MPI message queues of the selected inferior.
    Usage: info mpi-queues [OPTION]...

    Lists each communicator's pending sends, posted receives and unexpected messages.
    What cannot be read is called unknown, with the reason.

      --all               Show every communicator and operation, with addresses.
      --comm NAME         Only this communicator: a name, a pattern or an id.
      --queue QUEUE       Only sends, receives or unexpected.  May be repeated.
      --peer RANK|any     Only what could involve this rank of the communicator.
      --tag TAG|any       Only what could carry this tag.
      --payload COUNT     Show the first elements of sends and unexpected messages.
      --datatype NAME     Show unexpected messages as this type, not as bytes.
      --all-inferiors     Look at every inferior that has a process.
      --json              Print JSON.
      --output FILE       Write to FILE.
      --source SOURCE     auto, openmpi, ucx, cm, mpich, tracker, or vendor (the MPI's own).
      --dll FILE          Load this MQS library.  Implies --source vendor.
      --recording FILE    Read what `mpi-record` saved, not the inferior.

    Example: info mpi-queues --comm halo --queue receives --tag 7"""

    def add_arguments(self, parser: command.Parser) -> None:
        _add_selection(parser)
        parser.add_argument("--all", action="store_true")
        parser.add_argument("--json", action="store_true")
        parser.add_path("--output")

    def run(self, arguments: argparse.Namespace) -> None:
        files.spare([arguments.recording], [arguments.output])
        processes = _look(arguments)
        if arguments.json:
            command.emit_json(Snapshot(processes=tuple(processes)), arguments.output)
        else:
            command.emit(_lines(processes, arguments), arguments.output)
        require_queues(processes)


def _for_mi(value: Any) -> Any:
    """MI has only strings, lists and tuples. What is null is left out."""
    if isinstance(value, dict):
        return {key.replace("_", "-"): _for_mi(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_for_mi(item) for item in value]
    return json.dumps(value).strip('"') if not isinstance(value, str) or not value.isascii() else value


def register() -> None:
    InfoMpiQueues("info mpi-queues")
    if not hasattr(gdb, "MICommand"):  # Before gdb 12.
        return

    class MiMpiQueues(gdb.MICommand):
        def invoke(self, arguments: list[str]) -> dict[str, Any]:
            parser = command.Parser("info mpi-queues")
            _add_selection(parser)
            with command.plain_errors():
                processes = _look(parser.parse_args(arguments))
                require_queues(processes)
                return {"processes": _for_mi(json.loads(codec.dumps(processes)))}

    MiMpiQueues("-mpi-queues")
