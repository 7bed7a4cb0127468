"""Become PROGRAM, with the tracker loaded, so that its queues can be read on any MPI.

examples:
  mpirun -n 64 mpiqueues track ./app input.dat
  mpirun -n 4 mpiqueues track --synchronous python3 app.py
  mpirun -n 64 mpiqueues track --dump dumps ./app
"""

from __future__ import annotations

import argparse
import signal

from ..base import commands, procfs
from ..launch import tracking

# Faults, and what cannot be caught.
_UNUSABLE = ("SIGKILL", "SIGSTOP", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGTRAP", "SIGABRT", "SIGSYS")


def _signal(text: str) -> int:
    name = "SIG" + text.upper().removeprefix("SIG")
    number = int(text) if text.isdecimal() else getattr(signal.Signals, name, 0)
    if number not in signal.valid_signals() or any(number == signal.Signals[n] for n in _UNUSABLE):
        raise argparse.ArgumentTypeError(f"{text} is not a signal that a rank can take; try USR2")
    return number


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] PROGRAM [ARG...]"
    parser.add_argument(
        "--synchronous",
        action="store_true",
        help="make standard sends synchronous, so that a program that relies on buffering hangs at any size",
    )
    parser.add_argument("--mpicc", help="the MPI's compiler wrapper, where PROGRAM is a script that hides its MPI")
    parser.add_argument("--dump", metavar="DIR", help="on a signal, each rank writes its state into DIR")
    parser.add_argument("--dump-signal", metavar="SIGNAL", type=_signal, help="that signal (default: USR2)")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        arguments.parser.error("name the program to run")
    if arguments.dump_signal and arguments.dump is None:
        arguments.parser.error("--dump-signal needs --dump")
    dump_signal = arguments.dump_signal or tracking.DUMP_SIGNAL
    variables = tracking.environment(command, arguments.synchronous, arguments.mpicc, arguments.dump, dump_signal)
    commands.become(command, {**procfs.own_environment(), **variables}, "check that it runs without mpiqueues")
