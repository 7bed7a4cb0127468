"""Parse the command line, and turn every failure into one message and an exit status."""

from __future__ import annotations

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from .. import __version__
from ..errors import Error
from . import streams

# Each is a module here, with `configure(parser)` and `run(arguments)`. Only the one in use is imported.
COMMANDS = {
    "show": "look at a whole job and say why it is hung",
    "top": "sample a running job, and say which ranks the others wait for",
    "print": "print the value of a variable on every rank",
    "track": "run a rank with the tracker loaded, for queues on any MPI",
    "watch": "run a job, and say why if it deadlocks, stalls, crashes or is killed",
    "gdb": "open gdb on one rank, on its node, in the frame where it is stuck",
    "doctor": "check what works with this gdb, these MPIs and a process",
    "gdbinit": "print the path of the file that loads the gdb commands",
    "provider": "print the path of one of our MQS libraries, for other debuggers",
    "completion": "print a completion script for bash or zsh",
    "collect": "read this node's ranks, on behalf of a command on another node",
}
EXAMPLES = """examples:
  mpiqueues show                           why is my job hung?
  mpiqueues top                            why is it slow?
  mpiqueues print step                     what is this variable on each rank?
  mpirun -n 4 mpiqueues track ./app        queues and a proof on any MPI
  mpiqueues watch --timeout 60 -- mpirun -n 4 ./app
  gdb -p PID -x "$(mpiqueues gdbinit)" -ex 'info mpi-queues'
"""


def load(name: str) -> ModuleType:
    """What is imported lasts until the end, so the cycle collector is spared its passes over that, then and at exit."""
    gc.disable()
    try:
        return importlib.import_module(f"{__package__}.{name}")
    finally:
        gc.freeze()
        gc.enable()


def build_parser(commands: Sequence[str]) -> argparse.ArgumentParser:
    """Only `commands` get their arguments."""
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "mpiqueues",
        description="See who waits for whom in a hung MPI job.",
        epilog=EXAMPLES,
        formatter_class=formatter,
    )
    parser.add_argument("--version", action="version", version=f"mpiqueues {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, formatter_class=formatter)
        if name in commands:
            module = load(name)
            subparser.description = module.__doc__
            subparser.set_defaults(run=module.run, parser=subparser)
            module.configure(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    streams.fill_closed()
    try:
        arguments, strays = build_parser(words[:1]).parse_known_args(words)
        if strays:  # Left to itself, argparse would show the usage of the whole program.
            arguments.parser.error(f"unrecognized arguments: {' '.join(strays)}")
        status: int = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        streams.silence(sys.stdout)
        return 141
    except Exception as error:
        if os.environ.get("MPIQUEUES_DEBUG"):
            raise
        from ..base.text import safe  # Slow to import, and `track` starts in every rank.

        expected = isinstance(error, (Error, OSError))
        message = (
            str(error)
            if expected
            else f"internal error ({error!r}); please report it, with the output under MPIQUEUES_DEBUG=1"
        )
        print("mpiqueues:", "\n".join(map(safe, message.split("\n"))), file=sys.stderr)
        return 1
