"""Become PROGRAM, with the tracker loaded, so that its queues can be read on any MPI.

examples:
  mpirun -n 64 mpiqueues track ./app input.dat
  mpirun -n 4 mpiqueues track --synchronous python3 app.py
  mpirun -n 64 mpiqueues track --dump dumps ./app
"""

from __future__ import annotations

import argparse
import os
import signal

from ..errors import Error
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


def _inherited_environment() -> dict[str, str]:
    """As it was before Python started, which sets LC_CTYPE where the locale is C."""
    variables = dict(os.environ)
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0")]
    except OSError:
        return variables
    variables.pop("LC_CTYPE", None)
    return {**variables, **{name: value for name, _, value in entries if name == "LC_CTYPE"}}


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        arguments.parser.error("name the program to run")
    if arguments.dump_signal and arguments.dump is None:
        arguments.parser.error("--dump-signal needs --dump")
    variables = tracking.environment(
        command,
        arguments.synchronous,
        arguments.mpicc,
        arguments.dump,
        arguments.dump_signal or tracking.DUMP_SIGNAL,
    )
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, {**_inherited_environment(), **variables})
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}; check that it runs without mpiqueues") from None
