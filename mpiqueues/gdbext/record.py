"""`mpi-record`."""

from __future__ import annotations

import argparse
import os

from ..base import files
from ..base.text import safe
from ..readers.options import SOURCES
from . import command, settings, target


@command.helpful
class MpiRecord(command.Command):
    """Save what is needed to show this inferior's MPI queues, in one small file.
    Usage: mpi-record [--source SOURCE] FILE

    The file holds the MPI library's structures, the stacks, and up to 512 bytes of
    the memory around each structure, which may include the start of a message.
    Read it with `info mpi-queues --recording FILE` or `mpiqueues show FILE`."""

    def add_arguments(self, parser: command.Parser) -> None:
        parser.add_argument("--source", choices=SOURCES, default="auto")
        parser.add_argument("file", metavar="FILE")

    def run(self, arguments: argparse.Namespace) -> None:
        from ..collect.record import record

        options = settings.options(arguments.source)
        with target.selected() as selected:
            data, reason = record(selected, options)
        files.write(os.path.expanduser(arguments.file), data)
        command.emit([safe(f"Saved {arguments.file} ({len(data) / 1000:,.0f} kB).")])
        if reason:
            command.emit([safe(f"It holds stacks but no queues: {reason}.")])


def register() -> None:
    MpiRecord("mpi-record")
