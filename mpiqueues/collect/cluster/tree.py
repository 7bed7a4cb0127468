"""Reach nodes through the gateways of the site's topology.conf, by ClusterShell's tree mode."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ClusterShell.Event import EventHandler
from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError
from ClusterShell.Propagation import PropagationTreeRouter, RouteResolvingError
from ClusterShell.Topology import TopologyError
from ClusterShell.Worker.Tree import TreeWorker

from ...base import log
from . import reply
from .reply import Inbox

logging.getLogger("ClusterShell").addHandler(logging.NullHandler())  # Or its warnings would go to the terminal.

# ClusterShell's status for the nodes of a gateway that it has lost, and ssh's for a node that did not let it in.
NOT_REACHED = (os.EX_PROTOCOL, 255)
BAD_TOPOLOGY = (
    TopologyError,
    RouteResolvingError,
    NodeSetException,
    GroupResolverError,
    GroupSourceError,
    UnicodeError,
)
# A gateway reports its own failures as the first. ClusterShell 1.9 raises the second if a login script there prints.
GATEWAY_FAILURES = (TopologyError, TypeError)


def behind_gateways(task: Any, nodes: Sequence[str]) -> tuple[list[str], str]:
    """Gives the task the topology that `clush` would take. Returns the nodes that it serves, and why not the rest."""
    path = next(filter(os.path.exists, reversed(task.TOPOLOGY_CONFIGS)), None)
    if path is None or not task.default("auto_tree"):
        return [], ""
    try:
        task.load_topology(path)
        routes = PropagationTreeRouter(str(task.topology.root.nodeset), task.topology).table
    except BAD_TOPOLOGY as error:
        log.debug("%s cannot be used on this host: %s", path, error)
        return [], f"{path} cannot be used on this host ({error})"
    routed = {node for destinations, _ in routes for node in destinations}
    return [node for node in nodes if node in routed], f"{path} has no gateway for it under that name"


class _Worker(TreeWorker):  # type: ignore[misc]
    def _relaunch(self, previous_gateway: str) -> None:
        """With no other gateway for those nodes, ClusterShell would give up the whole task."""
        with contextlib.suppress(RouteResolvingError):
            super()._relaunch(previous_gateway)


class Relay(EventHandler):  # type: ignore[misc]
    """One command on nodes behind gateways. Those that are `unreached` at the end are worth asking directly."""

    def __init__(self, inboxes: Mapping[str, Inbox], seconds: float, progress: Callable[[], None]) -> None:
        super().__init__()
        self._inboxes, self._seconds, self._progress = inboxes, seconds, progress
        self.unreached = set(inboxes)
        self.complaint = ""  # The last from a gateway itself.
        self._last_heard = time.monotonic()

    def start(self, task: Any, command: str) -> None:
        # ClusterShell would take whichever Python is on a gateway's PATH. Ours is known to have ClusterShell.
        os.environ.setdefault("CLUSTERSHELL_GW_PYTHON_EXECUTABLE", shlex.quote(sys.executable))
        nodes = NodeSet.fromlist(list(self._inboxes))
        self._worker = _Worker(nodes, self, self._seconds, command=command, stderr=True)
        task.schedule(self._worker)
        self._worker.set_write_eof()
        task.timer(1, self, interval=1, autoclose=True)

    def ev_timer(self, timer: Any) -> None:
        """The gateways time their nodes, but ClusterShell would wait for a gateway for ever."""
        if time.monotonic() - self._last_heard > 2 * self._seconds + 1:
            for channel, _ in list(self._worker.task.gateways.values()):
                channel.abort()

    def ev_read(self, worker: Any, node: str, sname: str, line: bytes) -> None:
        self._last_heard = time.monotonic()
        inbox = self._inboxes.get(node)  # A gateway's own errors come under its name.
        if inbox is None:
            self.complaint = f"{node}: {line.decode(errors='replace').strip()[:300]}"
            log.debug("gateway %s", self.complaint)
        elif inbox.count(len(line) + 1) and sname == "stderr":
            inbox.complain(line)
        elif found := reply.split(line):
            inbox.take(found[1])

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        self._last_heard = time.monotonic()
        if rc not in NOT_REACHED or self._inboxes[node].complete:
            self.unreached.discard(node)
            self._progress()

    def ev_close(self, worker: Any, timedout: bool) -> None:
        for node in worker.iter_keys_timeout() if timedout else ():
            self._inboxes[node].give_up(self._seconds)
            self.unreached.discard(node)
