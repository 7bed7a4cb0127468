"""What a collector prints: compressed JSON in short, marked lines.

srun breaks up long lines and mixes the nodes' output, and login scripts print banners.
"""

from __future__ import annotations

import base64
import json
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


class Inbox:
    """One node's output as it arrives."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._size = 0
        self.complete = False
        self.trouble = ""  # The first thing that went wrong.

    def fail(self, trouble: str) -> None:
        self.trouble = self.trouble or trouble[:300]

    def count(self, size: int) -> bool:
        """False once the node has sent too much."""
        self._size += size
        if self._size > MOST_BYTES:
            self._pieces, self.complete = [], False
            self.trouble = f"its reply is over the limit of {MOST_BYTES >> 20} MB"
        return self._size <= MOST_BYTES

    def take(self, piece: bytes) -> None:
        if self._size <= MOST_BYTES and not self.complete:
            self.complete = piece == END
            self._pieces += [] if self.complete else [piece]

    def reply(self) -> Reply:
        """Raises `Error` with what is wrong with the node."""
        if not self.complete:
            raise Error(self.trouble or "it gave no answer; check that mpiqueues is installed there (--remote-command)")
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
            jobs = {str(key): str(text) for key, text in body["jobs"].items()}
            return Reply(jobs, codec.decode(Snapshot, body["snapshot"]).processes)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error) as error:
            raise Error(f"its reply is damaged ({error})") from None
