"""What a command and its collectors say to each other.

A request is a line of JSON on the collector's standard input. It is complete in itself, so a collector that has just
been started can answer any. A reply is packed, and printed as short, marked lines, because srun breaks up long ones
and mixes the nodes' output, and login scripts print banners. Each line bears the number of its request:

    @mpiqueues NODE NUMBER PIECE
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ... import __version__, codec
from ...base import procfs
from ...errors import Error
from ...proof.folding import Table
from ...readers.options import Options
from ..discover import Wanted
from . import packing

MARK = b"@mpiqueues"
# The pieces that end a reply: the last to its request, or one that more will follow.
LAST, MORE = b".", b"+"
GONE = b"!"  # Said on a collector's behalf when it has ended.
SPACE = ord(" ")
WIDTH = 720
LONGEST_LINE = 1 << 16
KEY = re.compile(r"[ -~]{1,300}")  # It goes back to the nodes, as an argument of `mpiqueues gdb`.


class Request(NamedTuple):
    kind: str = "find"  # One of `server.HANDLERS`.
    arguments: Mapping[str, Any] = {}  # Those of the handler.
    wanted: Wanted = Wanted()
    options: Options = Options()
    seconds: float = 30  # How long the asker waits for each reply.
    is_watched: bool = False  # The collector is to keep a sentry over the ranks, whatever else it is asked.


class Reply(NamedTuple):
    machine: str  # The same under each of a node's names.
    jobs: Mapping[str, str]  # The wanted jobs on the node, described by key. The rest is empty unless there is one.
    problems: Sequence[str]
    value: Any
    ranks: Table


def request_line(number: int, request: Request) -> bytes:
    return json.dumps({"version": __version__, "number": number, "request": request}).encode() + b"\n"


def dismissal_line(nodes: Sequence[str]) -> bytes:
    """Ends some of the collectors that share one input."""
    return json.dumps({"dismissed": [short_name(node) for node in nodes]}).encode() + b"\n"


def rebuilt(default: Any, value: Any) -> Any:
    """A named tuple like `default`, from the lists that JSON has made of it."""
    if hasattr(default, "_fields"):
        return type(default)(*map(rebuilt, default, value))
    return tuple(value) if isinstance(default, tuple) else value


def short_name(node: str) -> str:
    """A node may know itself with its domain, and be listed without it, or the other way round."""
    return node.partition(".")[0]


def pack(
    jobs: Mapping[str, str], entries: Sequence[packing.Entry] = (), problems: Sequence[str] = (), value: Any = None
) -> bytes:
    heading = {"version": __version__, "machine": procfs.machine(), "jobs": jobs, "problems": problems, "value": value}
    return packing.pack(heading, entries)


def unpack(data: bytes, unpacker: packing.Unpacker, decode: Callable[[Any], Any] = lambda value: None) -> Reply:
    """`decode` checks the value. Raises `Error` with what is wrong with the node."""
    try:
        heading, rest = packing.read_heading(data)
        if heading["version"] != __version__:
            raise Error(f"it runs mpiqueues {str(heading['version'])[:20]}, not {__version__}; install the same one")
        jobs = {key: str(text)[:200] for key, text in heading["jobs"].items()}
        if not all(map(KEY.fullmatch, jobs)):
            raise ValueError("a job has an impossible key")
        problems = [text[:500] for text in codec.decode(tuple[str, ...], heading["problems"])[:8]]
        value = None if heading["value"] is None else decode(heading["value"])
        return Reply(str(heading["machine"]), jobs, problems, value, unpacker.unpack(heading["ranks"], rest))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, zlib.error) as error:
        raise Error(f"its reply is damaged ({error}); check that nothing there alters mpiqueues' output") from None


def line(node: str, number: int, piece: bytes) -> bytes:
    return b"%s %s %d %s\n" % (MARK, node.encode(), number, piece)


def lines(node: str, number: int, packed: bytes, ending: bytes = LAST) -> Iterator[bytes]:
    for start in range(0, len(packed), WIDTH):
        yield line(node, number, packed[start : start + WIDTH])
    yield line(node, number, ending)


def split(text: bytes) -> tuple[str, int, bytes] | None:
    """The node, the number and the piece, if it is a collector's line."""
    words = text[text.find(MARK) :].rstrip().split(None, 3)
    if len(words) == 4 and words[0] == MARK and words[2].isdigit() and len(words[2]) < 20 and SPACE not in words[3]:
        return words[1].decode(errors="replace"), int(words[2]), words[3]
    return None


class Lines:
    """Cuts a stream into lines. Of one that is too long to be ours, only the end is kept."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> list[bytes]:
        """No data means the end."""
        *whole, self._rest = (self._rest[-LONGEST_LINE:] + (data or b"\n")).split(b"\n")
        return whole
