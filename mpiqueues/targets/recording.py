"""A small file that holds what the providers read, and serves as a target in its place.

Format 1 is the line "mpiqueues recording 1", then zlib data: one line of JSON, followed by the blocks of
memory whose addresses that JSON lists.
"""

from __future__ import annotations

import json
import zlib
from typing import Any

from .. import codec
from ..base import files
from ..errors import BadFile
from ..model import Frame, Thread
from .target import Abi, Found, Identity, Library, Target

MAGIC = b"mpiqueues recording "
FORMAT = 1
# Blocks are small so that little of the program's own data comes along, and whole so that a later
# provider that reads one more member of a structure will mostly find it.
BLOCK = 512
MAX_BYTES = 1 << 30


class Recorder:
    """Passes every request on to a target, and keeps the answers."""

    def __init__(self, target: Target, found: Found) -> None:
        self.abi, self.identity = target.abi, target.identity
        self.found = {reader: dict(values) for reader, values in found.items()}
        self._target = target
        self._threads = target.threads()
        self._blocks: dict[int, bytes] = {}
        self._symbols: dict[str, int] = {}
        self._layouts: dict[str, str] = {}
        self._places: dict[int, Frame] = {}

    def read(self, address: int, size: int) -> bytes | memoryview | None:
        for start in range(address - address % BLOCK, address + size, BLOCK):
            if start not in self._blocks and (block := self._target.read(start, BLOCK)) is not None:
                self._blocks[start] = bytes(block)
        return _read(self._blocks, BLOCK, address, size)

    def symbol(self, name: str) -> int | None:
        if (address := self._target.symbol(name)) is not None:
            self._symbols[name] = address
        return address

    def layout(self, name: str) -> bytes | None:
        if layout := self._target.layout(name):
            self.keep_layout(name, layout)
        return layout

    def keep_layout(self, name: str, layout: bytes) -> None:
        self._layouts[name] = layout.decode()

    def threads(self) -> tuple[Thread, ...]:
        return self._threads

    def place(self, return_address: int) -> Frame:
        return self._places.setdefault(return_address, self._target.place(return_address))

    def pack(self) -> bytes:
        addresses = sorted(self._blocks)
        header = {
            "abi": self.abi,
            "identity": self.identity._asdict(),
            "threads": self._threads,
            "symbols": self._symbols,
            "layouts": self._layouts,
            "places": self._places,
            "found": {reader: values for reader, values in self.found.items() if values},
            "block": BLOCK,
            "addresses": addresses,
        }
        body = b"".join([codec.dumps(header).encode(), b"\n", *(self._blocks[a] for a in addresses)])
        return b"%s%d\n%s" % (MAGIC, FORMAT, zlib.compress(body, 6))


def _read(blocks: dict[int, bytes], block: int, address: int, size: int) -> bytes | None:
    offset = address % block
    try:
        return b"".join(blocks[a] for a in range(address - offset, address + size, block))[offset : offset + size]
    except KeyError:
        return None


def _typed(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"unexpected value {repr(value)[:40]}")
    return value


class Recording:
    """Raises ValueError, TypeError, LookupError or AttributeError for a body that makes no sense."""

    def __init__(self, body: bytes) -> None:
        line, _, memory = body.partition(b"\n")
        header = json.loads(line)
        self.abi = Abi(*header["abi"])
        if any(_typed(size, int) not in (2, 4, 8) for size in self.abi[:5]):
            raise ValueError("impossible type sizes")
        identity, optional = header["identity"], type(None)
        numbers = {key: _typed(identity[key], int, optional) for key in ("pid", "world_rank", "world_size")}
        if any(not 0 <= (n or 0) < (1 << 31 if key == "pid" else codec.MAX_RANKS) for key, n in numbers.items()):
            raise ValueError("impossible rank")
        library = identity["mpi_library"]
        self.identity = Identity(
            host=_typed(identity["host"], str, optional),
            damage=_typed(identity["damage"], str, optional),
            mpi_library=library and Library(_typed(library[0], str), _typed(library[1], str, optional)),
            **numbers,
        )
        self._threads = tuple(codec.decode(Thread, thread) for thread in header["threads"])
        self._places = {int(address): codec.decode(Frame, frame) for address, frame in header["places"].items()}
        self.symbols: dict[str, int] = {name: _typed(a, int) for name, a in header["symbols"].items()}
        self.layouts: dict[str, bytes] = {name: text.encode() for name, text in header["layouts"].items()}
        self.found: Found = header.get("found", {})
        if any(not 0 <= _typed(n, int) < 1 << 64 for values in self.found.values() for n in values.values()):
            raise ValueError("impossible offsets")
        if not all(name.isascii() for values in self.found.values() for name in values):
            raise ValueError("impossible names")
        self.block: int = _typed(header["block"], int)
        if not 64 <= self.block <= 65536 or len(memory) != self.block * len(header["addresses"]):
            raise ValueError("its memory does not match its index")
        self.blocks = {
            _typed(address, int): memory[i * self.block : (i + 1) * self.block]
            for i, address in enumerate(header["addresses"])
        }

    def read(self, address: int, size: int) -> bytes | None:
        return _read(self.blocks, self.block, address, size)

    def symbol(self, name: str) -> int | None:
        return self.symbols.get(name)

    def layout(self, name: str) -> bytes | None:
        return self.layouts.get(name)

    def threads(self) -> tuple[Thread, ...]:
        return self._threads

    def place(self, return_address: int) -> Frame:
        return self._places.get(return_address, Frame(address=return_address))


def unpack(data: bytes, origin: str) -> Recording:
    first, _, rest = data.partition(b"\n")
    version = first[len(MAGIC) :]
    if not first.startswith(MAGIC) or not version.isdigit() or len(version) > 6:
        raise BadFile(f"{origin} is not an mpiqueues recording; make one with `mpi-record FILE` in gdb")
    if int(version) > FORMAT:
        raise BadFile(f"{origin} was recorded by a later mpiqueues; upgrade this one to read it")
    try:
        inflater = zlib.decompressobj()
        body = inflater.decompress(rest, MAX_BYTES)
        if not inflater.eof:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MB" if len(body) == MAX_BYTES else "it is cut short")
        return Recording(body)
    except (zlib.error, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise BadFile(f"the recording {origin} is damaged ({error}); copy or record it again") from None


def load(path: str) -> Recording:
    return unpack(files.read(path, MAX_BYTES, lambda start: start.startswith(MAGIC)), path)
