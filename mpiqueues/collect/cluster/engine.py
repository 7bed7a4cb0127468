"""An engine is what the site already has for starting a command on a job's nodes: srun, ssh or Flux."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ...base import commands
from ...errors import Error
from . import protocol


class Settings(NamedTuple):
    fanout: int = 64
    seconds: float = 30
    remote_command: str | None = None


class Route(NamedTuple):
    """A command that starts collectors on some nodes, passes its input to them all, and prints their output."""

    nodes: Sequence[str]
    command: Sequence[str]
    environment: Mapping[str, str] | None = None
    needs_terminal: bool = False  # It would not flush its output into a pipe.
    remark: str = ""  # Why this route was taken, for when it fails too.


class Engine(Protocol):
    nodes: list[str]

    def routes(self, nodes: Sequence[str], command: Sequence[str], attempt: int) -> list[Route]:
        """From attempt 0, the cheapest, to those that try the nodes apart. None if there is no further attempt."""

    def interactive(self, node: str, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """What runs a command on one node with our terminal, and the environment for it."""


def announcing_its_end(command: Sequence[str]) -> list[str]:
    """Where nodes share a route, nothing else shows which of their collectors has ended."""
    farewell = protocol.line("${SLURMD_NODENAME:-$(uname -n)}", 0, protocol.GONE).decode().strip()
    return ["/bin/sh", "-c", f'"$@"; echo "{farewell}"', "sh", *command]


def ask(command: Sequence[str], system: str, lister: str, environment: Mapping[str, str] | None = None) -> str:
    """The output of a batch system's command. `lister` is what shows the user their jobs."""
    try:
        status, output, errors = commands.run(command, env=environment)
    except OSError as error:
        remedy = f"run this where {system}'s commands work, or use --hosts"
        raise Error(f"cannot run {command[0]} ({error}); {remedy}") from None
    if status:
        said = " ".join((errors or output).decode(errors="replace").split())
        raise Error(f"{command[0]} failed: {said}; check the job with {lister}")
    return output.decode(errors="replace")
