"""What a collector prints: compressed JSON in short, marked lines.

srun breaks up long lines and mixes the nodes' output, and login scripts print banners.
"""

from __future__ import annotations

import base64
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .. import __version__, codec
from ..errors import Error
from ..model import Process, Snapshot

MARK, END = b"@mpiqueues", b"."
WIDTH = 720
MOST_BYTES = 32 << 20  # From one node, as sent.
MOST_UNPACKED = 512 << 20
LONGEST_LINE = 1 << 16
KEY = re.compile(r"[ -~]{1,300}")  # It goes back to the nodes, as an argument.


class Reply(NamedTuple):
    jobs: Mapping[str, str]  # The user's jobs on the node, described by key.
    processes: tuple[Process, ...] = ()  # Of the one job, if there is just one.


def lines(node: str, reply: Reply) -> Iterator[bytes]:
    body = {"version": __version__, "jobs": reply.jobs, "snapshot": Snapshot(processes=reply.processes)}
    text = base64.b64encode(zlib.compress(codec.dumps(body).encode()))
    for piece in [*(text[i : i + WIDTH] for i in range(0, len(text), WIDTH)), END]:
        yield b" ".join((MARK, node.encode(), piece)) + b"\n"


def split(line: bytes) -> tuple[str, bytes] | None:
    """The node and the piece, if it is a collector's line."""
    words = line[line.find(MARK) :].split()
    return (words[1].decode(errors="replace"), words[2]) if len(words) == 3 and words[0] == MARK else None


class Lines:
    """Cuts a stream into lines. Of one that is too long to be ours, only the end is kept."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> list[bytes]:
        """No data means the end."""
        *whole, self._rest = (self._rest[-LONGEST_LINE:] + (data or b"\n")).split(b"\n")
        return whole


class Inbox:
    """One node's output as it arrives."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self.size = 0
        self.complete = False
        self._complaint = ""
        self._waited: float | None = None

    def complain(self, line: bytes) -> None:
        """Take a line of error output. The last one counts, since banners and usage texts come first."""
        self._complaint = line.decode(errors="replace").strip()[:300].rstrip(".") or self._complaint

    def give_up(self, seconds: float) -> None:
        self._waited = seconds

    def count(self, size: int) -> bool:
        """False once the node has sent too much."""
        self.size += size
        if self.size > MOST_BYTES:
            self._pieces, self.complete = [], False
        return self.size <= MOST_BYTES

    def _trouble(self) -> str:
        said = f" ({self._complaint})" if self._complaint else ""
        if self.size > MOST_BYTES:
            return f"its reply is over the limit of {MOST_BYTES >> 20} MB; check what your login scripts print there"
        if self._waited is not None:
            return f"it did not answer in {self._waited:g} s{said}; raise --node-timeout if it is only slow"
        if self._pieces:
            return f"its reply was cut short{said}; look again"
        return f"it gave no answer{said}; check that it is up, lets you in, and has mpiqueues (--remote-command)"

    def take(self, piece: bytes) -> None:
        if self.size <= MOST_BYTES and not self.complete:
            self.complete = piece == END
            self._pieces += [] if self.complete else [piece]

    def reply(self) -> Reply:
        """Raises `Error` with what is wrong with the node."""
        if not self.complete:
            raise Error(self._trouble())
        try:
            inflater = zlib.decompressobj()
            text = inflater.decompress(base64.b64decode(b"".join(self._pieces), validate=True), MOST_UNPACKED)
            if not inflater.eof:
                raise ValueError("cut short, or too large")
            body = json.loads(text)
            if body["version"] != __version__:
                raise Error(
                    f"it runs mpiqueues {str(body['version'])[:20]}, not {__version__}; install the same version"
                )
            jobs = {key: str(text)[:200] for key, text in body["jobs"].items()}
            if not all(map(KEY.fullmatch, jobs)):
                raise ValueError("a job has an impossible key")
            # One look cannot say what has changed, and a proof must not rest on a node's word for it.
            processes = codec.decode(Snapshot, body["snapshot"]).processes
            return Reply(jobs, tuple(codec.replace(process, change=None) for process in processes))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error) as error:
            raise Error(f"its reply is damaged ({error}); check that nothing there alters mpiqueues' output") from None
