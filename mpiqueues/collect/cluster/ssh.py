"""Reach hosts through ssh: by way of the site's gateways if it has any, and else directly."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
from collections.abc import Sequence

from ...errors import Error
from . import hosts
from .engine import Route

# A collector asks for no password, is lent nothing of the user's, and is given up if its node falls silent.
OPTIONS = ("-T", "-oBatchMode=yes", "-oForwardAgent=no", "-oForwardX11=no", "-oServerAliveInterval=60")


def _ssh_command() -> list[str]:
    command = os.environ.get("MPIQUEUES_SSH") or "ssh"
    with contextlib.suppress(ValueError, IndexError):
        words = [os.path.expanduser(word) for word in shlex.split(command)]
        if shutil.which(words[0]):
            return words
    raise Error(f"cannot run {command!r}; install ssh, or name its command in MPIQUEUES_SSH")


class Ssh:
    def __init__(self, nodes: Sequence[str]) -> None:
        self.nodes, self._ssh = hosts.checked(nodes), _ssh_command()

    def directly(self, node: str, command: Sequence[str], remark: str = "") -> Route:
        return Route([node], [*self._ssh, *OPTIONS, node, shlex.join(command)], remark=remark)

    def routes(self, nodes: Sequence[str], command: Sequence[str], attempt: int) -> list[Route]:
        """A node may let us in though its gateway is down, or has none of the user's keys."""
        if attempt:
            remark = "It was asked directly, since no gateway reached it"
            return [self.directly(node, command, remark) for node in nodes] if attempt == 1 else []
        relayed: list[Route] = []
        remark = ""
        with contextlib.suppress(ImportError):  # Without ClusterShell there are no gateways.
            from . import tree

            relayed, why_not = tree.routes(nodes, shlex.join(self._ssh), shlex.join(command))
            remark = why_not and f"It was asked directly, since {why_not}"
        served = {node for route in relayed for node in route.nodes}
        return relayed + [self.directly(node, command, remark) for node in nodes if node not in served]

    def interactive(self, node: str, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        return [*self._ssh, *(["-t"] if os.isatty(0) else []), node, shlex.join(command)], dict(os.environ)
