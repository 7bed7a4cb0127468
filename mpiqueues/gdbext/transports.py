"""`info mpi-transports`."""

from __future__ import annotations

import argparse

from .. import codec
from ..errors import Error
from ..model import Snapshot
from ..report.views import transports
from . import api, command


@command.helpful
class InfoMpiTransports(command.Command):
    """Show how this rank reaches each peer, and what is waiting on the way.
    Usage: info mpi-transports [--json] [--output FILE]

    For each peer it gives the transport and device, whether the connection is made,
    and the sends that wait for room or for the connection.  Over TCP it adds the
    bytes that are not yet acknowledged, and those that have arrived unread.

    Peers are given as ranks of MPI_COMM_WORLD."""

    def add_arguments(self, parser: command.Parser) -> None:
        parser.add_argument("--json", action="store_true")
        parser.add_path("--output")

    def run(self, arguments: argparse.Namespace) -> None:
        (process,) = api.processes()
        if process.transports is None:
            raise Error(f"the transports are unknown: {transports.why_unknown(process)}")
        if arguments.json:
            command.emit([codec.dumps(Snapshot(processes=(process,)))], arguments.output)
        else:
            command.emit(transports.render(process, command.current_style(arguments.output)), arguments.output)


def register() -> None:
    InfoMpiTransports("info mpi-transports")
