"""Sample a running job, and say where its time goes and which ranks the others wait for.

TARGET is the pid of the launcher or of any rank. With none, it is your only MPI job on this
machine. On a terminal this is a live view; q or Ctrl-C ends it with a summary. With --duration
or --json, or into a pipe, it prints only the summary, by default after 10 seconds.

exit status: 0 sampled, 1 could not sample, 2 usage

examples:
  mpiqueues top
  mpiqueues top 4242 --duration 30 --html profile.html
  mpiqueues top --slurm 81234 --duration 60 --json
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator

from .. import codec
from ..base import files
from ..collect.profiling import Run
from ..errors import Error, NoProcess
from ..explain.profile.summary import Summary, summarise
from ..readers.options import SOURCES
from ..report.profile import as_json, page, speedscope, text
from . import nodes, options, terminal

DEFAULT_SECONDS = 10.0
MAX_RATE = 1000
PIPE_COLUMNS = 100


def _duration(word: str) -> float:
    if not (seconds := options.seconds(word)):
        raise argparse.ArgumentTypeError("no sample can be taken in 0 s; try 10")
    return seconds


def _rate(word: str) -> float:
    with contextlib.suppress(ValueError):
        if 0.001 <= float(word) <= MAX_RATE:
            return float(word)
    raise argparse.ArgumentTypeError(f"{word!r} is not a number of samples a second, up to {MAX_RATE}; try 50")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", nargs="?", metavar="TARGET")
    add("--duration", type=_duration, metavar="SECONDS", help="sample for so long, then print a summary")
    add("--json", action="store_true", help="print the summary as JSON")
    add("--html", metavar="FILE", help="also write a page with a map of ranks over time and flame graphs")
    add("--speedscope", metavar="FILE", help="also write the stacks in the format of speedscope, a profile viewer")
    add(
        "--rate",
        type=_rate,
        metavar="N",
        help="samples a second of each rank (default: 100, if that is cheap)",
    )
    add("--source", choices=SOURCES, default="auto", help="where queues come from (default auto)")
    nodes.add_arguments(parser)


@contextlib.contextmanager
def _interruptions() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C or SIGTERM only asks for the summary. A second Ctrl-C ends the command."""
    received = []

    def notice(number: int, frame: object) -> None:
        received.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = {number: signal.signal(number, notice) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _check(arguments: argparse.Namespace) -> None:
    """Before the run, which may be long."""
    target = arguments.target
    if target is not None and not (target.isascii() and target.isdigit()):
        arguments.parser.error(f"{target!r} is not a pid; top samples a running job, and `mpiqueues show` reads files")
    if target and nodes.are_named(arguments):
        arguments.parser.error("give a pid, or nodes (--slurm, --hosts and the like), but not both")
    outputs = [arguments.html, arguments.speedscope]
    files.spare([arguments.hostfile], outputs)
    for path in filter(None, outputs):
        folder = os.path.dirname(os.path.abspath(path))
        if os.path.isdir(path) or not (os.path.exists(path) or os.access(folder, os.W_OK)):
            raise Error(f"cannot write {path}; choose a file in a writable folder")


def _sample(arguments: argparse.Namespace) -> Summary:
    has_screen = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    is_live = has_screen and not arguments.duration and not arguments.json
    duration = None if is_live else arguments.duration or DEFAULT_SECONDS
    pids = [int(arguments.target)] if arguments.target else []
    with nodes.collectors(arguments, pids) as collectors, _interruptions() as is_interrupted:
        sampling = Run(collectors, duration, arguments.rate)
        if is_live:
            from ..report.profile import live  # rich is slow to import.

            live.show(sampling, is_interrupted)
        else:
            while not sampling.is_over and not is_interrupted():
                sampling.advance(is_interrupted)
    return summarise(sampling.totals)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    summary = _sample(arguments)
    if not summary.groups:
        reason = summary.notes[0] if summary.notes else "no rank was found; check that the job is running, and is yours"
        raise NoProcess(f"no sample was taken: {reason}")
    if arguments.json:
        terminal.write(sys.stdout, [codec.dumps(as_json.document(summary))])
    else:
        width = shutil.get_terminal_size((PIPE_COLUMNS, 0)).columns
        terminal.write(sys.stdout, text.render(summary, terminal.style_for(sys.stdout), width))
    if arguments.html:
        files.write(arguments.html, page.page(summary))
    if arguments.speedscope:
        files.write(arguments.speedscope, codec.dumps(speedscope.document(summary)))
    return 0
