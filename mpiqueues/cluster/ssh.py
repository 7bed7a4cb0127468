"""Run a command on many hosts through ssh, with ClusterShell's fan-out and node sets."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import Error
from . import hosts, reply
from .reply import Inbox

try:
    from ClusterShell.Event import EventHandler
    from ClusterShell.NodeSet import NodeSet, NodeSetException
    from ClusterShell.Task import task_self
    from ClusterShell.Worker.Ssh import SshClient, WorkerSsh
except ImportError:
    raise Error("reaching other hosts through ssh takes ClusterShell; install it: pip install ClusterShell") from None


def expand(pattern: str) -> list[str]:
    try:
        nodes = NodeSet(pattern)
    except NodeSetException as error:
        raise Error(f"{pattern!r} is not a node set ({error}); write it like node[01-64],login1") from None
    if not 0 < len(nodes) <= hosts.MOST_HOSTS:
        raise Error(f"{pattern!r} names {len(nodes):,} hosts; name from 1 to {hosts.MOST_HOSTS:,}")
    return hosts.checked(nodes)


class Ssh:
    def __init__(self, nodes: Sequence[str], fanout: int, seconds: float) -> None:
        self.nodes, self._fanout, self.seconds = hosts.checked(nodes), max(fanout, 1), seconds

    def run(self, nodes: Sequence[str], command: Sequence[str], progress: Callable[[], None]) -> dict[str, Inbox]:
        inboxes = {node: Inbox() for node in nodes}
        seconds = self.seconds

        class Client(SshClient):  # type: ignore[misc]
            def _read(self, sname: str, size: int = 65536) -> bytes:
                """ClusterShell would keep a line of any length."""
                data: bytes = super()._read(sname, size)
                if not inboxes[self.key].count(len(data)):
                    self.popen.kill()
                    return b""
                return data

        class Worker(WorkerSsh):  # type: ignore[misc]
            SHELL_CLASS = Client

        class Handler(EventHandler):  # type: ignore[misc]
            def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
                if sname == "stdout" and (found := reply.split(msg)):
                    inboxes[node].take(found[1])
                elif sname == "stderr" and msg.strip() and not msg.startswith(b"Warning: "):
                    inboxes[node].fail(msg.decode(errors="replace").strip())

            def ev_hup(self, worker: Any, node: str, rc: int) -> None:
                progress()

            def ev_close(self, worker: Any, timedout: bool) -> None:
                for node in worker.iter_keys_timeout() if timedout else ():
                    inboxes[
                        node
                    ].trouble = f"it did not answer in {seconds:g} s; raise --node-timeout if it is only slow"

        task = task_self()
        task.set_info("fanout", self._fanout)
        task.set_info("connect_timeout", max(1, int(min(seconds, 15))))
        task.set_info("ssh_path", os.environ.get("MPIQUEUES_SSH") or "ssh")
        for option in ("stdin", "stdout_msgtree", "stderr_msgtree"):
            task.set_default(option, False)
        worker = Worker(NodeSet.fromlist(nodes), Handler(), seconds, command=shlex.join(command), stderr=True)
        task.schedule(worker)
        worker.set_write_eof()
        try:
            task.resume()
        except OSError as error:
            raise Error(f"cannot run ssh ({error.strerror}); install it, or name it in MPIQUEUES_SSH") from None
        return inboxes
