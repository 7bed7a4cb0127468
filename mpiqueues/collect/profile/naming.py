"""Name a rank's stacks. That costs far more than taking them, so stacks that must read alike are named once."""

from __future__ import annotations

import enum
import functools
import struct
from typing import NamedTuple

from ... import _direct, codec
from ...explain.profile.batch import Site
from ...model import Frame, stacks
from ...targets.direct import DirectTarget
from ...targets.frames import Stack
from ...targets.images import Image
from . import sites
from .timeline import RUNS, RUNS_IN_KERNEL, NamedStack, Seen

MAX_KNOWN = 16384
POSITION = struct.Struct("2Q")  # struct mq_python_position
KERNEL = NamedStack(Site(None, "the kernel"), "the kernel")

_named: dict[object, NamedStack] = {}  # For all the ranks of this process, by what their stacks have in common.


class _Kind(enum.IntEnum):
    """Of a module."""

    MPI, SYSTEM, INTERPRETER, WITH_LINES, WITHOUT_LINES = range(5)


def _kind(image: Image, address: int) -> _Kind:
    frame = image.frames(address)[-1]
    if stacks.is_mpi(frame) and not image.has_static_mpi:
        return _Kind.MPI
    if stacks.is_system(frame):
        return _Kind.SYSTEM
    if stacks.is_interpreter(frame):
        return _Kind.INTERPRETER
    return _Kind.WITH_LINES if image.has_lines else _Kind.WITHOUT_LINES


class _Code(NamedTuple):
    """What is at an address, in terms that are the same for every rank."""

    kind: _Kind | None
    image: Image | None
    place: object


@functools.lru_cache(maxsize=1024)
def _in_kernel_near(named: NamedStack) -> NamedStack:
    """The thread was sampled only after its system call, so whether an MPI call made that is not known."""
    site = named.site
    if not site.function or named is KERNEL:
        return KERNEL
    return NamedStack(Site(None, f"the kernel, near {site.function}", site.file, site.line), KERNEL.path)


class Names:
    def __init__(self, target: DirectTarget) -> None:
        self._target = target
        self._known: dict[tuple[bytes, bytes], NamedStack] = {}
        self._kinds: dict[Image | None, _Kind] = {}
        self._code: dict[int, _Code] = {}
        self._python: dict[tuple[int, ...], Frame | None] = {}
        self.has_strays = False  # Some code lay in no library that the target knows.

    def python_positions(self) -> bytes:
        """Of the main thread, now."""
        return _direct.python_positions(self._target.native, self._target.pid, True)

    def python_frames(self, positions: bytes) -> tuple[Frame, ...]:
        for position in set(POSITION.iter_unpack(positions)).difference(self._python):
            place = _direct.python_place(self._target.native, *position)
            self._python[position] = place and Frame(place[0], place[1], place[2] or None, inline=True)
        return tuple(filter(None, map(self._python.get, POSITION.iter_unpack(positions))))

    def _code_at(self, address: int) -> _Code:
        image, linked = self._target.locate(address)
        if image and image not in self._kinds:
            self._kinds[image] = _kind(image, linked)
        self.has_strays |= image is None
        place: object
        if image and self._kinds[image] is _Kind.WITH_LINES:
            place = tuple(_direct.places(image.handle, linked, True))
        else:
            place = _direct.block_at(self._target.native, address)
        self._code[address] = _Code(self._kinds.get(image), image, place)
        return self._code[address]

    def _cache_key(self, addresses: memoryview, python: tuple[Frame, ...]) -> object:
        """A stack without what its names leave out: the insides of the MPI call and of the interpreter."""
        codes = [self._code.get(address) or self._code_at(address) for address in addresses]
        caller = 0
        for index, code in enumerate(codes):
            if code.kind is _Kind.MPI:
                caller = index + 1
            elif code.kind is not _Kind.SYSTEM:
                break
        # One line may make several calls, and a call that ended in a jump is known only by its place.
        call = self._target.locate(addresses[caller]) if 0 < caller < len(codes) else None
        kept = codes[max(caller - 1, 0) :]
        return call, python, *([code for code in kept if code.kind is not _Kind.INTERPRETER] if python else kept)

    def _name(self, addresses: memoryview, python: tuple[Frame, ...]) -> NamedStack:
        thread = self._target.named(Stack(self._target.pid, self._target.as_unwound(addresses)))
        thread = codec.replace(thread, python=python)
        return NamedStack(sites.site_of(thread), sites.path_of(thread), sites.is_idle(thread))

    def seen(self, activity: int, stack: bytes, positions: bytes) -> Seen:
        """For a sample's arrays of addresses and of Python's positions."""
        named = self._named_stack(stack, positions)
        return (_in_kernel_near(named), RUNS) if activity == RUNS_IN_KERNEL else (named, activity)

    def _named_stack(self, stack: bytes, positions: bytes) -> NamedStack:
        if known := self._known.get((stack, positions)):
            return known
        if not stack:
            return KERNEL
        for cache in (self._known, self._code, self._python, _named):
            if len(cache) >= MAX_KNOWN:
                cache.clear()
        addresses, python = memoryview(stack).cast("Q"), self.python_frames(positions) if positions else ()
        key = self._cache_key(addresses, python)
        named = _named.get(key) or _named.setdefault(key, self._name(addresses, python))
        self._known[stack, positions] = named
        return named
