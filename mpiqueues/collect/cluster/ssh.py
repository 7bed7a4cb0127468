"""Run a command on many hosts through ssh, with ClusterShell's fan-out and node sets."""

from __future__ import annotations

import contextlib
import math
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...base import log
from ...errors import Error
from . import hosts, reply
from .reply import Inbox, Lines

try:
    from ClusterShell.Event import EventHandler
    from ClusterShell.NodeSet import NodeSet, NodeSetException
    from ClusterShell.NodeUtils import GroupResolverError, GroupSourceError
    from ClusterShell.Task import task_self, task_terminate
    from ClusterShell.Worker.EngineClient import EngineClientEOF
    from ClusterShell.Worker.Ssh import SshClient, WorkerSsh

    from . import tree
except ImportError:
    raise Error("reaching other hosts through ssh takes ClusterShell; install it: pip install ClusterShell") from None


def _size_of(term: str) -> int:
    """At most, and without making the names."""
    return math.prod(
        sum(abs(int(last or first) - int(first)) + 1 for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges))
        for ranges in re.findall(r"\[(.*?)\]", term)
    )


def expand(pattern: str) -> list[str]:
    try:
        if any(_size_of(term) > 10 * hosts.MOST_HOSTS for term in re.findall(r"(?:\[.*?\]|[^,!&^])+", pattern)):
            raise Error(f"{pattern!r} names too many hosts; name from 1 to {hosts.MOST_HOSTS:,}")
        nodes = NodeSet(pattern)
    except (NodeSetException, GroupResolverError, GroupSourceError, ValueError) as error:
        raise Error(f"{pattern!r} is not a node set ({error}); write it like node[01-64],login1") from None
    if not 0 < len(nodes) <= hosts.MOST_HOSTS:
        raise Error(f"{pattern!r} names {len(nodes):,} hosts; name from 1 to {hosts.MOST_HOSTS:,}")
    return hosts.checked(nodes)


def _ssh_command() -> str:
    """Checked here, since ClusterShell takes a missing program for a node that said nothing."""
    command = os.environ.get("MPIQUEUES_SSH") or "ssh"
    with contextlib.suppress(ValueError, IndexError):
        if shutil.which(os.path.expanduser(shlex.split(command)[0])):
            return command
    raise Error(f"cannot run {command!r}; install ssh, or name its command in MPIQUEUES_SSH")


class Ssh:
    def __init__(self, nodes: Sequence[str], fanout: int, seconds: float) -> None:
        self.nodes, self._fanout, self.seconds = hosts.checked(nodes), max(fanout, 1), seconds
        self._ssh = _ssh_command()
        self.new_inbox: Callable[[str], Inbox] = lambda node: Inbox()

    def interactive(self, node: str, command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        ssh = [os.path.expanduser(word) for word in shlex.split(self._ssh)]
        return [*ssh, *(["-t"] if os.isatty(0) else []), node, shlex.join(command)], dict(os.environ)

    def run(self, nodes: Sequence[str], command: Sequence[str], progress: Callable[[], None]) -> dict[str, Inbox]:
        inboxes = {node: self.new_inbox(node) for node in nodes}
        line = shlex.join(command)
        with self._task() as task:
            routed, why_direct = tree.behind_gateways(task, nodes)
            relay = tree.Relay({node: inboxes[node] for node in routed}, self.seconds, progress)
            direct = {node: inboxes[node] for node in nodes if node not in relay.unreached}
            for inbox in direct.values():
                inbox.why_direct = why_direct
            self._start(task, direct, line, progress)
            if relay.unreached:
                relay.start(task, line)
            try:
                task.resume()
            except tree.GATEWAY_FAILURES as error:  # These end the whole task.
                log.debug("gateway %s", error)
                relay.complaint = str(error)[:300]
                relay.unreached = {node for node in nodes if not inboxes[node].complete}
        # A node may let us in though its gateway is down, or has none of the user's keys.
        if unreached := {node: self.new_inbox(node) for node in nodes if node in relay.unreached}:
            log.debug("no gateway reached %s", NodeSet.fromlist(list(unreached)))
            for inbox in unreached.values():
                inbox.why_direct = "no gateway reached it" + f" ({relay.complaint})" * bool(relay.complaint)
            with self._task() as task:
                self._start(task, unreached, line, progress)
                task.resume()
        return {**inboxes, **unreached}

    @contextlib.contextmanager
    def _task(self) -> Iterator[Any]:
        """A new one each time, since a task never tries a gateway again once that has failed."""
        task = task_self()
        task.set_info("fanout", self._fanout)
        task.set_info("connect_timeout", max(1, int(min(self.seconds, 15))))
        task.set_info("ssh_path", self._ssh)
        for option in ("stdin", "stdout_msgtree", "stderr_msgtree"):
            task.set_default(option, False)
        try:
            yield task
        finally:
            task_terminate()

    def _start(self, task: Any, inboxes: Mapping[str, Inbox], command: str, progress: Callable[[], None]) -> None:
        """With a connection straight to each node."""
        if not inboxes:
            return
        seconds = self.seconds
        streams = {(node, name): Lines() for node in inboxes for name in ("stdout", "stderr")}

        class Client(SshClient):  # type: ignore[misc]
            def _handle_read(self, sname: str) -> None:
                """ClusterShell would keep a line of any length."""
                inbox, data = inboxes[self.key], b""
                with contextlib.suppress(EngineClientEOF):
                    data = self._read(sname)
                if not inbox.count(len(data)):
                    self.popen.kill()
                    raise EngineClientEOF
                for line in streams[self.key, sname].feed(data):
                    if sname == "stderr":
                        inbox.complain(line)
                    elif found := reply.split(line):
                        inbox.take(found[1])
                if not data:
                    raise EngineClientEOF

        class Worker(WorkerSsh):  # type: ignore[misc]
            SHELL_CLASS = Client

        class Handler(EventHandler):  # type: ignore[misc]
            def ev_hup(self, worker: Any, node: str, rc: int) -> None:
                progress()

            def ev_close(self, worker: Any, timedout: bool) -> None:
                for node in worker.iter_keys_timeout() if timedout else ():
                    inboxes[node].give_up(seconds)

        worker = Worker(NodeSet.fromlist(list(inboxes)), Handler(), seconds, command=command, stderr=True)
        task.schedule(worker)
        worker.set_write_eof()
