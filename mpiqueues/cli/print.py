"""Print the value of an expression on every rank, with equal ones folded.

It is read in the innermost frame of yours that knows its names, in that frame's language:
variables, members, elements, lengths and arithmetic. Nothing is called, and no rank is stopped.
TARGET is as for `show`: a pid, core files, or a folder of them.

exit status: 0 read on at least one rank, 1 read on none, 2 usage

examples:
  mpiqueues print step
  mpiqueues print 'grid->cells[0]' 4242
  mpiqueues print 'size(mesh%faces)' core.*
  mpiqueues print self.residual --slurm 81234 --json
"""

from __future__ import annotations

import argparse
import contextlib
import json
import sys

from .. import codec
from ..collect import saved
from ..errors import Error
from ..explain import printed
from ..model import Snapshot
from ..readers.options import Options
from ..report.views import printed as view
from ..targets import expressions
from . import nodes, terminal


def _expression(text: str) -> str:
    for language in ("c", "fortran", "python"):
        with contextlib.suppress(expressions.Unreadable):
            expressions.parse(text, language)
            return text
    raise argparse.ArgumentTypeError(f"{text!r} {expressions.NOT_AN_EXPRESSION}")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("expression", type=_expression, metavar="EXPR")
    add("targets", nargs="*", metavar="TARGET")
    add("--json", action="store_true", help="print every group as JSON")
    add("--all", action="store_true", help="list every value, however many there are")
    add("--program", metavar="FILE", help="the program of the cores, if it has moved")
    nodes.add_arguments(parser)


def _read(arguments: argparse.Namespace) -> Snapshot:
    pids = nodes.live_targets(arguments)
    if pids is not None:
        with nodes.collectors(arguments, pids) as collectors:
            return collectors.values(arguments.expression)
    snapshot = saved.load(saved.expand(arguments.targets), arguments.program, Options(), lambda: None)
    processes = (saved.with_value(each, arguments.expression, arguments.program) for each in snapshot.processes)
    return codec.replace(snapshot, processes=tuple(processes))


def run(arguments: argparse.Namespace) -> int:
    snapshot = _read(arguments)
    groups = printed.groups(snapshot)
    if not groups:
        raise Error(f"no rank could be read: {next(iter(snapshot.problems), 'none has a rank yet')}")
    is_read = any(group.value is not None for group in groups)
    if arguments.json:
        terminal.write_pieces(sys.stdout, [json.dumps(view.as_json(groups, snapshot.problems)), "\n"])
    elif is_read:
        style = terminal.style_for(sys.stdout)
        terminal.write(sys.stdout, view.render(arguments.expression, groups, snapshot.problems, style, arguments.all))
    if not is_read:
        raise Error(max(groups, key=lambda group: len(group.ranks)).reason)
    return 0
