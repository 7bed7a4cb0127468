"""What a collector prints: its packed ranks in short, marked lines.

srun breaks up long lines and mixes the nodes' output, and login scripts print banners.
"""

from __future__ import annotations

import base64
import binascii
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ... import __version__
from ...errors import Error
from ...proof.folding.fingerprints import Fingerprint
from . import packing

MARK, END = b"@mpiqueues", b"."
WIDTH = 720
MOST_BYTES = 32 << 20  # From one node, as sent.
LONGEST_LINE = 1 << 16
KEY = re.compile(r"[ -~]{1,300}")  # It goes back to the nodes, as an argument.


class Reply(NamedTuple):
    jobs: Mapping[str, str]  # The user's jobs on the node, described by key.
    ranks: Sequence[Fingerprint] = ()  # Of the one job, if there is just one.


def pack(jobs: Mapping[str, str], entries: Sequence[packing.Entry]) -> bytes:
    return packing.pack({"version": __version__, "jobs": jobs}, entries)


def unpack(data: bytes, unpacker: packing.Unpacker) -> Reply:
    """No `change` comes through: one look cannot say what has changed."""
    heading, rest = packing.read_heading(data)
    if heading["version"] != __version__:
        raise Error(f"it runs mpiqueues {str(heading['version'])[:20]}, not {__version__}; install the same version")
    jobs = {key: str(text)[:200] for key, text in heading["jobs"].items()}
    if not all(map(KEY.fullmatch, jobs)):
        raise ValueError("a job has an impossible key")
    return Reply(jobs, unpacker.unpack(heading["ranks"], rest))


def lines(node: str, packed: bytes) -> Iterator[bytes]:
    text = base64.b64encode(packed)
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
        self.why_direct = ""  # Why it was not asked through a gateway, at a site that has some.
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
        route = f". It was asked directly, since {self.why_direct}" if self.why_direct else ""
        if self.size > MOST_BYTES:
            return f"its reply is over the limit of {MOST_BYTES >> 20} MB; check what your login scripts print there"
        if self._waited is not None:
            return f"it did not answer in {self._waited:g} s{said}; raise --node-timeout if it is only slow{route}"
        if self._pieces:
            return f"its reply was cut short{said}; look again"
        if "unrecognized arguments" in self._complaint:
            return f"it runs an older mpiqueues than {__version__}{said}; install the same version"
        return f"it gave no answer{said}; check that it is up, lets you in, and has mpiqueues (--remote-command){route}"

    def take(self, piece: bytes) -> None:
        if self.size <= MOST_BYTES and not self.complete:
            self.complete = piece == END
            self._pieces += [] if self.complete else [piece]

    def reply(self, unpacker: packing.Unpacker | None = None) -> Reply:
        """Raises `Error` with what is wrong with the node."""
        if not self.complete:
            raise Error(self._trouble())
        try:
            return unpack(binascii.a2b_base64(b"".join(self._pieces)), unpacker or packing.Unpacker())
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error) as error:
            raise Error(f"its reply is damaged ({error}); check that nothing there alters mpiqueues' output") from None
