"""Keep a collector running on each of an engine's nodes, send them requests, and gather their replies."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import selectors
import signal
import subprocess
import time
import tty
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from ...errors import Error
from . import protocol
from .engine import Engine, Route
from .protocol import Request

MOST_BYTES = 32 << 20  # Of one reply, as sent.
MOST_KEPT = 1024  # Further connections are made anew for each request, to spare the login node.
MOST_MISSES = 3  # A collector that was sound, and leaves so many requests in a row unanswered, is replaced.
LONGEST_REST = 600  # Seconds between tries at a node that keeps failing.
TICK = 0.1
# What srun and Flux add after the line that gives the cause.
AFTERMATH = re.compile(
    rb"srun: .*(task \d+: |Application launch failed|step aborted|Timed out waiting for job step)|^[\d,\[\]-]+: Exit \d"
)
TOO_MUCH = f"its reply is over the limit of {MOST_BYTES >> 20} MB", "check what your login scripts print there"
NO_ANSWER = "it gave no answer", "check that it is up, lets you in, and has this mpiqueues (--remote-command)"
CUT_SHORT = "its reply was cut short", "look again"


class _Node:
    def __init__(self, name: str) -> None:
        self.name = name
        self.link: _Link | None = None
        self.has_answered = False  # Over that link.
        self.pieces: list[bytes] = []
        self.size = self.misses = self.failures = self.attempt = 0
        self.tried: Sequence[str] = ()  # The command of its latest route, for this request.
        self.earlier_complaint = ""
        self.deadline = self.retry_at = 0.0


class _Link:
    """A route that has been taken."""

    def __init__(self, route: Route, nodes: Iterable[_Node]) -> None:
        self.route, self.nodes = route, {node.name: node for node in nodes}
        self.short_names = {protocol.short_name(name): name for name in self.nodes}
        self.dismissed: list[str] = []
        self.complaint = ""  # The last line of errors, since banners and usage texts come first.
        self.noise = 0  # Bytes that were no part of a reply.
        output, their_output = os.openpty() if route.needs_terminal else os.pipe()
        if route.needs_terminal:
            tty.setraw(their_output)
        self.output = open(output, "rb", 0)  # noqa: SIM115
        with open(their_output, "wb") as theirs:
            # In a session of its own it is spared a Ctrl-C, after which we may still have a question.
            self.process = subprocess.Popen(
                route.command, stdin=subprocess.PIPE, stdout=theirs, stderr=subprocess.PIPE, env=route.environment,
                bufsize=0, start_new_session=True,
            )  # fmt: skip
        assert self.process.stdin and self.process.stderr
        self.input = self.process.stdin
        self.streams = {self.output: protocol.Lines(), self.process.stderr: protocol.Lines()}
        os.set_blocking(self.input.fileno(), False)

    def write(self, line: bytes) -> bool:
        """False if it takes no more input. If that is because it has ended, its output will show it."""
        with contextlib.suppress(BrokenPipeError):
            return not self.input.closed and self.input.write(line) == len(line)
        return True

    def node_called(self, name: str) -> _Node | None:
        if len(self.route.nodes) == 1:  # It may know itself by any name.
            name = self.route.nodes[0]
        return self.nodes.get(name) or self.nodes.get(self.short_names.get(protocol.short_name(name), ""))


class Links:
    """`send` a request, then `poll` for as long as `awaited` has any nodes, and take the `replies`."""

    def __init__(self, engine: Engine, command: Sequence[str], fanout: int) -> None:
        """`fanout` is how many routes may be on their way to a first answer at a time."""
        self._engine, self._command, self._fanout = engine, command, fanout
        self._nodes = {name: _Node(name) for name in engine.nodes}
        self.awaited: dict[str, _Node] = {}
        self.replies: list[tuple[str, bytes]] = []  # Each with its node.
        self.troubles: dict[str, str] = {}  # By node.
        self._number, self._line, self._seconds = 0, b"", 0.0
        self._unrouted: list[_Node] = []
        self._queued: deque[Route] = deque()
        self._links: set[_Link] = set()
        self._starting: set[_Link] = set()
        self._ending: list[subprocess.Popen[bytes]] = []
        self._selector = selectors.DefaultSelector()
        self._clock, self._ticked = 0.0, time.monotonic()
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._most_kept = min(MOST_KEPT, most_files // 4 - fanout)  # Each takes three.

    def send(self, request: Request, is_urgent: bool = False) -> None:
        """Replies to earlier requests no longer count. Unless it is urgent, a node that has just failed is left out."""
        self._number += 1
        self._line, self._seconds = protocol.request_line(self._number, request), request.seconds
        self.awaited, self.replies, self._unrouted = {}, [], []
        self._queued.clear()
        self._ticked = time.monotonic()
        for node in self._nodes.values():
            if node.link or is_urgent or self._ticked >= node.retry_at:
                self.troubles.pop(node.name, None)
                self.awaited[node.name] = node
                node.attempt, node.tried, node.earlier_complaint = 0, (), ""
                self._expect(node)
                if node.link is None:
                    self._unrouted.append(node)
        for link in list(self._links):
            link.noise = 0
            if not link.write(self._line):
                self._lose(link, NO_ANSWER)
        self._start_more()

    def _expect(self, node: _Node) -> None:
        node.pieces, node.size, node.deadline = [], 0, self._clock + self._seconds

    def _route(self) -> None:
        """Nodes that have failed before go apart from the rest, which they could hold up."""
        groups: dict[tuple[int, bool], list[str]] = {}
        while self._unrouted:
            node = self._unrouted.pop()
            groups.setdefault((node.attempt, node.failures > 0), []).append(node.name)
        for (attempt, _), names in groups.items():
            try:
                routes = self._engine.routes(sorted(names), self._command, attempt)
            except Error as error:
                routes = []
                self.troubles.update(dict.fromkeys(names, str(error)))
            self._queued += routes
            for node in map(self._nodes.__getitem__, names):
                node.attempt += 1
                if not routes:
                    del self.awaited[node.name]
                    node.retry_at = time.monotonic() + min(self._seconds * 2**node.failures, LONGEST_REST)
                    node.failures = min(node.failures + 1, 20)

    def _start_more(self) -> None:
        while self._unrouted or (self._queued and len(self._starting) < self._fanout):
            if self._unrouted:
                self._route()
                continue
            route = self._queued.popleft()
            nodes = [self._nodes[name] for name in route.nodes]
            if nodes[0].tried == route.command:  # It has just failed.
                self._unrouted += nodes
                continue
            try:
                link = _Link(route, nodes)
            except OSError as error:
                trouble = f"{route.command[0]} could not be started ({error.strerror}); check PATH and `ulimit -a`"
                self.troubles.update(dict.fromkeys(route.nodes, trouble))
                self._unrouted += nodes
                continue
            for node in nodes:
                node.link, node.tried, node.has_answered, node.misses = link, route.command, False, 0
                self._expect(node)
            for stream in link.streams:
                self._selector.register(stream, selectors.EVENT_READ, link)
            self._links.add(link)
            self._starting.add(link)
            link.write(self._line)

    def _hang_up(self, link: _Link) -> None:
        """The collectors end when their input does."""
        self._links.discard(link)
        self._starting.discard(link)
        link.input.close()
        while link.streams:
            stream, _ = link.streams.popitem()
            self._selector.unregister(stream)
            stream.close()
        self._ending.append(link.process)

    def _detach(self, node: _Node) -> None:
        link, node.link = node.link, None
        if link:
            del link.nodes[node.name]
            link.dismissed.append(node.name)
            if not link.nodes:
                self._hang_up(link)
                link.process.terminate()  # It makes srun and `flux exec` end what they have started.

    def _note(self, node: _Node, cause: str, remedy: str) -> None:
        assert node.link
        # On a shared route, a complaint could be any node's.
        said = f" ({node.link.complaint})" if node.link.complaint and len(node.link.route.nodes) == 1 else ""
        remark = f". {node.link.route.remark}{node.earlier_complaint}" if node.link.route.remark else ""
        self.troubles[node.name] = f"{cause}{said}; {remedy}{remark}"
        node.earlier_complaint = f" ({node.link.complaint})" if node.link.complaint else ""

    def _fail(self, node: _Node, trouble: tuple[str, str]) -> None:
        """Its collector is of no more use. If a reply is due, another is started, by the next route."""
        if node.name in self.awaited:
            self._note(node, *(CUT_SHORT if trouble is NO_ANSWER and node.pieces else trouble))
            self._unrouted.append(node)
        self._detach(node)

    def _lose(self, link: _Link, trouble: tuple[str, str]) -> None:
        for node in list(link.nodes.values()):
            self._fail(node, trouble)

    def _take(self, link: _Link, node: _Node, piece: bytes) -> None:
        if piece not in (protocol.LAST, protocol.MORE):
            node.pieces.append(piece)
            node.size += len(piece)
            if node.size > MOST_BYTES:
                self._fail(node, TOO_MUCH)
            return
        self.replies.append((node.name, b"".join(node.pieces)))
        self.troubles.pop(node.name, None)
        self._starting.discard(link)
        self._expect(node)
        node.has_answered, node.misses, node.failures, node.retry_at, link.noise = True, 0, 0, 0, 0
        if piece == protocol.LAST:
            del self.awaited[node.name]
            if len(self._links) > self._most_kept and len(link.route.nodes) == 1:
                self._detach(node)

    def _read(self, link: _Link, file: Any) -> None:
        data = b""
        with contextlib.suppress(OSError):  # A terminal ends with an error.
            data = file.read(protocol.LONGEST_LINE)
        link.noise += len(data)
        for line in link.streams[file].feed(data):
            found = protocol.split(line)
            if found and (node := link.node_called(found[0])):
                if found[2] == protocol.GONE and len(link.route.nodes) == 1:
                    link.input.close()  # Its errors may be yet to come, so the route is left to end by itself.
                elif found[2] == protocol.GONE:
                    self._fail(node, NO_ANSWER)
                elif found[1] == self._number and node.name in self.awaited:
                    link.noise -= len(line) + 1
                    self._take(link, node, found[2])
            elif file is not link.output and not AFTERMATH.search(line):
                link.complaint = line.decode(errors="replace").strip()[:300].rstrip(".") or link.complaint
        if link.noise > MOST_BYTES:
            self._lose(link, TOO_MUCH)
        elif not data and file in link.streams:
            self._selector.unregister(file)
            del link.streams[file]
            file.close()
            if not link.streams:
                self._lose(link, NO_ANSWER)

    def _tick(self) -> None:
        """The clock leaves out most of any time for which we were stopped or busy, and could not have listened."""
        now = time.monotonic()
        self._clock, self._ticked = self._clock + min(now - self._ticked, 1), now
        late = f"it did not answer in {self._seconds:g} s", "raise --node-timeout if it is only slow"
        for node in [node for node in self.awaited.values() if node.link and node.deadline < self._clock]:
            node.misses += 1
            if node.has_answered and node.misses < MOST_MISSES:
                self._note(node, *late)
                del self.awaited[node.name]
            else:
                self._fail(node, late)
        for link in self._links:
            if link.dismissed:
                link.write(protocol.dismissal_line(link.dismissed))
                link.dismissed = []
        self._ending = [process for process in self._ending if process.poll() is None]

    def poll(self, wait: bool = True) -> None:
        for key, _ in self._selector.select(TICK if wait else 0):
            if key.fileobj in key.data.streams:
                self._read(key.data, key.fileobj)
        if time.monotonic() - self._ticked >= TICK:
            self._tick()
        self._start_more()

    def drop(self, name: str, trouble: str | None = None) -> None:
        """Never ask this node again."""
        if node := self._nodes.pop(name, None):
            self._detach(node)
            self.awaited.pop(name, None)
        if trouble:
            self.troubles[name] = trouble

    def close(self) -> None:
        for link in list(self._links):
            self._hang_up(link)
        for number, seconds in ((signal.SIGTERM, 1), (signal.SIGKILL, 2)):
            deadline = time.monotonic() + seconds
            for process in self._ending:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(deadline - time.monotonic())
                process.send_signal(number)  # It does nothing once the process has ended.
        self._selector.close()
