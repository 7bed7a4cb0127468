"""Run a job, and however it goes wrong, say why and save a report.

That covers a deadlock, which it ends; a rank that crashes, aborts or is killed;
SIGTERM, as at a time limit; and a job that stands still.
A slow or computing job is never ended. A stall that is not a proved deadlock is
reported once, and ended only with --stall-timeout.

exit status: the job's own; 3 if it was ended for a deadlock, 5 for a stall;
6 if it succeeded and --check found errors

examples:
  mpiqueues watch --timeout 60 -- mpirun -n 8 ./app
  mpiqueues watch --track --output hang.json -- srun ./app
  mpiqueues watch --heartbeat steps.log --stall-timeout 900 -- srun ./app
  mpiqueues watch --check -- mpirun -n 4 ./tests
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import shutil
import signal
import sys

from ..base import procfs
from ..base.text import safe
from ..collect.cluster.reach import marked
from ..errors import Error
from ..explain.check import ignore
from ..launch.watchdog import check, child, tracking
from ..launch.watchdog.reporter import Reporter
from ..launch.watchdog.watch import Limits, Watch
from . import nodes, options, terminal


def _signal(text: str) -> signal.Signals:
    with contextlib.suppress(KeyError, ValueError):
        name = "SIG" + text.upper().removeprefix("SIG")
        number = signal.Signals(int(text)) if text.isdigit() else signal.Signals[name]
        if number not in (signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD):
            return number
    raise argparse.ArgumentTypeError(f"{text!r} is not a signal that can be caught; try USR1")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--timeout",
        type=options.seconds,
        default=60,
        metavar="SECONDS",
        help="end a job deadlocked this long (default 60)",
    )
    add(
        "--stall-timeout",
        type=options.seconds,
        metavar="SECONDS",
        help="also end one that has been stalled for this long",
    )
    add(
        "--heartbeat",
        metavar="PATH",
        help="the job is also stalled while this file, or all in this folder, is unchanged",
    )
    add("--output", metavar="FILE", help="the JSON report, with a page beside it (default mpiqueues-ID.json)")
    add(
        "--cores",
        metavar="DIR",
        help="save each rank's core here before ending the job; of ranks that fail, one of each sort",
    )
    options.add_no_values(parser)
    add(
        "--track",
        action="store_true",
        help="load the tracker into the ranks, for a proof on any MPI and the line of a crash",
    )
    add("--check", action="store_true", help="track, and when the job ends report the errors that MPI let pass")
    add("--ignore", metavar="FILE", help="with --check: findings to leave out, in lines like `type-mismatch halo.c:48`")
    add(
        "--synchronous",
        action="store_true",
        help="track, and make sends synchronous, to expose a reliance on buffering",
    )
    add("--mpicc", metavar="WRAPPER", help="with --track: the program's MPI, where a script hides it")
    add(
        "--signal",
        type=_signal,
        default=signal.SIGUSR1,
        metavar="NAME",
        help="report at once on this signal, and pass it on if the job handles it (default USR1)",
    )
    nodes.add_settings(parser.add_argument_group("jobs on many nodes"))
    add("command", nargs=argparse.REMAINDER, metavar="-- LAUNCHER...")


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        arguments.parser.error("give the launcher's command, as in: mpiqueues watch -- mpirun -n 4 ./app")
    if arguments.ignore is not None and not arguments.check:
        arguments.parser.error("--ignore is for the findings of --check; add that")
    output = arguments.output or f"mpiqueues-{os.environ.get('SLURM_JOB_ID') or os.getpid()}.json"
    if arguments.output and (os.path.isdir(output) or not os.access(os.path.dirname(os.path.abspath(output)), os.W_OK)):
        raise Error(f"the report could not be written to {output}; choose a file in a writable folder")
    environment = procfs.own_environment()
    limits = Limits(arguments.timeout, arguments.stall_timeout, arguments.heartbeat, arguments.cores)
    settings = nodes.settings(arguments)
    write = functools.partial(terminal.write, sys.stderr)
    reporter = Reporter(output, write, terminal.style_for(sys.stderr), options.save, not arguments.no_values)
    with contextlib.ExitStack() as cleanup:
        journals = make_report = None
        if arguments.check:
            try:
                rules = [] if arguments.ignore is None else ignore.load(arguments.ignore)
            except Error as error:  # Status 1 would pass for the job's own.
                arguments.parser.exit(2, f"mpiqueues: {safe(str(error))}\n")
            journals = check.make_folder(output)
            cleanup.callback(shutil.rmtree, journals, ignore_errors=True)
            make_report = functools.partial(check.report, journals, rules)
        if arguments.track or arguments.check or arguments.synchronous:
            command, environment = tracking.prepare(
                command, environment, arguments.mpicc, arguments.synchronous, journals, limits.longest_hold(settings)
            )
        launcher = child.Child(command, marked(environment), arguments.signal)
        status = Watch(launcher, limits, settings, reporter).run(make_report)
    return child.exit_status(status)
