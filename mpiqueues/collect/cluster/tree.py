"""Reach nodes through the gateways of the site's topology.conf, by ClusterShell's tree mode.

ClusterShell has an event loop of its own, so it runs in a process of its own, which is a route like srun.
"""

from __future__ import annotations

import logging
import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ClusterShell.Event import EventHandler
from ClusterShell.NodeSet import NodeSet, NodeSetException
from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError
from ClusterShell.Propagation import PropagationTreeRouter, RouteResolvingError
from ClusterShell.Task import task_self
from ClusterShell.Topology import TopologyError
from ClusterShell.Worker.Tree import TreeWorker
from ClusterShell.Worker.Worker import StreamWorker

from ...base import paths
from . import protocol
from .engine import Route

logging.getLogger("ClusterShell").addHandler(logging.NullHandler())  # Or its warnings would go to the terminal.

GATEWAY_SECONDS = 10
BAD_TOPOLOGY = (
    TopologyError,
    RouteResolvingError,
    NodeSetException,
    GroupResolverError,
    GroupSourceError,
    UnicodeError,
)
# `-m` would take modules from the current folder, which holds a job's files.
RELAY = f"import sys; sys.path[0] = sys.argv[1]; import {__name__} as tree; tree.relay(*sys.argv[2:])"


def _table(task: Any) -> Any:
    """Pairs of node sets: destinations, and the gateways that lead to them from here."""
    return PropagationTreeRouter(str(task.topology.root.nodeset), task.topology).table


def routes(nodes: Sequence[str], ssh: str, command: str) -> tuple[list[Route], str]:
    """By the topology that `clush` would take. Returns the route, if it serves any node, and why not the rest."""
    task = task_self()
    path = next(filter(os.path.exists, reversed(task.TOPOLOGY_CONFIGS)), None)
    if path is None or not task.default("auto_tree"):
        return [], ""
    try:
        task.load_topology(path)
        table = _table(task)
    except BAD_TOPOLOGY as error:
        return [], f"{path} cannot be used on this host ({error})"
    behind = {node for destinations, _ in table for node in destinations}
    served = [node for node in nodes if node in behind]
    arguments = [os.path.dirname(paths.PACKAGE), path, str(NodeSet.fromlist(served)), ssh, command]
    route = Route(served, [sys.executable, "-c", RELAY, *arguments])
    return [route] if served else [], f"{path} has no gateway for it under that name"


def _give_up(nodes: Iterable[str]) -> None:
    for node in nodes:
        os.write(1, protocol.line(node, 0, protocol.GONE))


class _Worker(TreeWorker):  # type: ignore[misc]
    def _relaunch(self, previous_gateway: str) -> None:
        """Another gateway must not take over now: it would pass our input only to the nodes that it got last."""
        _give_up(self.gwtargets[previous_gateway])


class _Replies(EventHandler):  # type: ignore[misc]
    def ev_read(self, worker: Any, node: str, sname: str, line: bytes) -> None:
        if found := protocol.split(line):
            os.write(1, protocol.line(node, *found[1:]))  # Under the name by which it was asked.
        elif sname == "stderr":
            os.write(2, b"%s: %s\n" % (node.encode(), line))

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        _give_up([node])

    def ev_close(self, worker: Any, timedout: bool) -> None:
        worker.task.abort()


class _Requests(EventHandler):  # type: ignore[misc]
    def __init__(self, collectors: _Worker) -> None:
        super().__init__()
        self._collectors = collectors

    def ev_read(self, worker: Any, node: str, sname: str, line: bytes) -> None:
        self._collectors.write(line + b"\n")

    def ev_close(self, worker: Any, timedout: bool) -> None:
        worker.task.abort()


def relay(topology: str, nodes: str, ssh: str, command: str) -> None:
    """Pass our input to a command on each of the nodes, and print their replies."""
    # ClusterShell would take whichever Python is on a gateway's PATH. Ours is known to have ClusterShell.
    os.environ.setdefault("CLUSTERSHELL_GW_PYTHON_EXECUTABLE", shlex.quote(sys.executable))
    task, targets = task_self(), NodeSet(nodes)
    task.load_topology(topology)
    task.set_info("fanout", len(targets) + 1)  # Each connection stays open.
    task.set_info("ssh_path", ssh)
    task.set_info("grooming_delay", 0.05)
    table = _table(task)
    gateways = NodeSet.fromlist([group for destinations, group in table if destinations & targets])
    probe = task.run("true", nodes=gateways, tree=False, stdin=False, timeout=GATEWAY_SECONDS)
    sound = NodeSet.fromlist([name for status, names in probe.iter_retcodes() if status == 0 for name in names])
    served = targets & NodeSet.fromlist([destinations for destinations, group in table if group & sound])
    if not served:
        sys.exit(f"no connection to {gateways}")
    _give_up(targets - served)
    for option in ("stdout_msgtree", "stderr_msgtree"):
        task.set_default(option, False)
    collectors = _Worker(served, _Replies(), None, command=command, stderr=True, topology=task.topology)
    for gateway in gateways - sound:
        collectors.router.mark_unreachable(gateway)
    requests = StreamWorker(_Requests(collectors))
    requests.set_reader("stdin", sys.stdin)
    task.schedule(collectors)
    task.schedule(requests)
    task.resume()
