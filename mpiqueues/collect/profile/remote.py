"""Collectors that stay on their nodes for a whole run, and send a batch at regular times.

They write the marked lines of cluster/reply.py. One ends with its ranks, its duration, or its connection.
"""

from __future__ import annotations

import base64
import json
import signal
import sys
import threading
import time
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence

from ... import __version__, codec
from ...errors import Error, NoProcess
from ...explain.profile.batch import Batch
from ...readers.options import Options
from ..cluster import reply
from ..cluster.gather import Gatherer
from ..discover import Job
from .node import Node

ENDLESS = 2e6  # Seconds: 23 days, near the longest timeout that poll() takes.
MAX_BATCHES = 100_000  # That have come and not been taken.
MAX_UNPACKED = 64 << 20
CLOSING_SECONDS = 3.0


def _send(node: str, jobs: Mapping[str, str], batch: Batch | None) -> None:
    body = codec.dumps({"version": __version__, "jobs": jobs, "batch": batch})
    text = base64.b64encode(zlib.compress(body.encode()))
    pieces = [text[start : start + reply.WIDTH] for start in range(0, len(text), reply.WIDTH)]
    sys.stdout.buffer.writelines(b" ".join((reply.MARK, node.encode(), p)) + b"\n" for p in (*pieces, reply.END))
    sys.stdout.buffer.flush()


def serve(name: str, jobs: Sequence[Job], options: Options, plan: Sequence[float]) -> None:
    """The collector's side. `plan` has the seconds of a batch, those of the run, and the rate or 0."""
    batch_seconds, duration, rate = plan
    _send(name, {job.key: job.describe() for job in jobs}, None)
    if len(jobs) != 1:
        return
    node = Node(jobs[0], options, rate or None)
    began = time.monotonic()
    while (elapsed := time.monotonic() - began) < duration and not node.has_ended:
        _send(name, {}, node.sample(min(batch_seconds - elapsed % batch_seconds, duration - elapsed)))


def _check(batch: Batch) -> None:
    numbers: list[float] = [batch.seconds, batch.paused]
    for rank in batch.ranks:
        numbers += [rank.world_rank, rank.running, rank.runnable, *(samples.count - 1 for samples in rank.samples)]
    if not all(0 <= number < 1e9 for number in numbers):
        raise ValueError("it has an impossible number")


def _unpack(text: bytes) -> tuple[dict[str, str], Batch | None]:
    """Raises `Error`."""
    try:
        body = json.loads(zlib.decompressobj().decompress(base64.b64decode(text, validate=True), MAX_UNPACKED))
        if body["version"] != __version__:
            raise Error(f"it runs mpiqueues {str(body['version'])[:20]}, not {__version__}; install the same version")
        batch = codec.decode(Batch, body["batch"]) if body["batch"] else None
        if batch:
            _check(batch)
        return {str(key): str(text)[:200] for key, text in body["jobs"].items()}, batch
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error) as error:
        raise Error(f"its reply is damaged ({error}); check that nothing there alters mpiqueues' output") from None


class _Closed(Exception):
    """Raised through an engine, which then ends its connections."""


class _Stream(reply.Inbox):
    """One node's output, taken a batch at a time."""

    def __init__(self, arrivals: deque[tuple[float, Batch]], closing: threading.Event) -> None:
        super().__init__()
        self._arrivals, self._closing = arrivals, closing
        self._partial: list[bytes] = []
        self.jobs: dict[str, str] = {}
        self.damage: str | None = None
        self.last_heard: float | None = None
        self.is_sampling = False
        self.sampled = 0.0  # Seconds.

    def take(self, piece: bytes) -> None:
        if self._closing.is_set():
            raise _Closed
        if piece != reply.END:
            self._partial.append(piece)
            return
        text, self._partial, self.size = b"".join(self._partial), [], 0
        self.complete, self.last_heard = True, time.monotonic()
        try:
            jobs, batch = _unpack(text)
        except Error as error:
            self.damage = str(error)
            return
        self.jobs.update(jobs)
        self.is_sampling = bool(self.jobs)
        if batch:
            self.is_sampling = not all(rank.ended for rank in batch.ranks)
            self.sampled += batch.seconds
            self._arrivals.append((self.last_heard, batch))

    def why_silent(self) -> str:
        try:
            if not self.complete:
                self.reply()
        except Error as error:
            return str(error)
        return "its collector has stopped answering; check that the node is up"


class Collectors:
    """The engine runs in a thread, since it returns only when every collector has ended."""

    def __init__(self, gatherer: Gatherer, batch_seconds: float, duration: float | None, rate: float | None) -> None:
        self._engine = gatherer.engine
        self._patience = self._engine.seconds + batch_seconds
        self._batch_seconds, self._duration = batch_seconds, duration or ENDLESS
        self._command = gatherer.command("--sample", str(batch_seconds), str(self._duration), str(rate or 0))
        self._arrivals: deque[tuple[float, Batch]] = deque(maxlen=MAX_BATCHES)
        self._streams: dict[str, _Stream] = {}
        self._troubles: dict[str, str] = {}  # By node.
        self._closing = threading.Event()
        self._failure: Exception | None = None
        self._began = time.monotonic()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _new_stream(self, node: str) -> _Stream:
        if self._closing.is_set():  # The engine is about to try a node again.
            raise _Closed
        self._streams[node] = _Stream(self._arrivals, self._closing)
        return self._streams[node]

    def _run(self) -> None:
        # This thread must not take a Ctrl-Z while the main one holds a rank.
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU))
        self._engine.seconds = min(self._duration + self._patience, ENDLESS)
        self._engine.new_inbox = self._new_stream
        try:
            self._engine.run(self._engine.nodes, self._command, lambda: None)
        except _Closed:
            pass
        except Exception as error:
            self._failure = error

    def _is_late(self, stream: _Stream) -> bool:
        return time.monotonic() - (stream.last_heard or self._began) > self._patience

    @property
    def have_ended(self) -> bool:
        """Or have all fallen silent."""
        streams = list(self._streams.values())
        is_quiet = not self._thread.is_alive() or (bool(streams) and all(map(self._is_late, streams)))
        return is_quiet and not self._arrivals

    def wait(self, seconds: float, is_stopped: Callable[[], bool]) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and self._thread.is_alive() and not is_stopped():
            self._thread.join(0.1)

    def take(self) -> list[tuple[float, Batch]]:
        """The batches that have come, each with its time. Raises `Error` unless the nodes have one job."""
        if self._failure:
            raise self._failure
        streams = list(self._streams.values())
        jobs = {key: text for stream in streams for key, text in list(stream.jobs.items())}
        if len(jobs) > 1:
            listing = "\n".join(f"  {key}  {text}" for key, text in jobs.items())
            raise NoProcess(f"there are {len(jobs)} MPI jobs on those nodes; choose one with --job KEY:\n{listing}")
        return [self._arrivals.popleft() for _ in range(len(self._arrivals))]

    def notice_troubles(self) -> None:
        self._troubles = {}
        for node, stream in list(self._streams.items()):
            is_cut_short = stream.is_sampling and stream.sampled < self._duration - self._batch_seconds
            is_silent = self._is_late(stream) or not self._thread.is_alive()
            if stream.damage:
                self._troubles[node] = stream.damage
            elif is_silent and (is_cut_short or not stream.complete):
                self._troubles[node] = stream.why_silent()

    def problems(self) -> list[str]:
        nodes_by_trouble: dict[str, list[str]] = defaultdict(list)
        for node, trouble in sorted(self._troubles.items()):
            nodes_by_trouble[trouble].append(node)
        return [
            f"{', '.join(nodes[:8])}{' and others' if nodes[8:] else ''} could not be sampled: {trouble}"
            for trouble, nodes in list(nodes_by_trouble.items())[:8]
        ]

    def close(self) -> None:
        for node, stream in list(self._streams.items()):
            if not stream.complete:
                self._troubles[node] = stream.why_silent()
        self._closing.set()
        self._thread.join(self._batch_seconds + CLOSING_SECONDS)
