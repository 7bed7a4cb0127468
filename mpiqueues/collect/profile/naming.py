"""Name the stacks of one rank. That costs far more than taking them, so each is named once."""

from __future__ import annotations

import struct

from ... import _direct, codec
from ...explain.profile.batch import Site
from ...model import Frame, Thread
from ...targets.direct import DirectTarget
from ...targets.frames import Stack
from . import sites
from .moments import Spot

MAX_KNOWN = 8192
ADDRESS, POSITION = struct.Struct("Q"), struct.Struct("2Q")  # The second is struct mq_python_position.
KERNEL = Spot(Site(None, "the kernel"), "the kernel")


class Names:
    def __init__(self, target: DirectTarget) -> None:
        self._target = target
        self._known: dict[tuple[object, ...], Spot] = {}
        self._python: dict[tuple[int, ...], Frame | None] = {}
        self.has_strays = False  # Some code lay in no library that the target knows.

    def with_python(self, thread: Thread, positions: bytes) -> Thread:
        frames = []
        for position in POSITION.iter_unpack(positions):
            if position not in self._python:
                place = _direct.python_place(self._target.native, *position)
                self._python[position] = place and Frame(place[0], place[1], place[2] or None, inline=True)
            frames.append(self._python[position])
        return codec.replace(thread, python=tuple(filter(None, frames)))

    def python_positions(self) -> bytes:
        """Of the main thread, now."""
        return _direct.python_positions(self._target.native, self._target.pid, True)

    def _name(self, addresses: bytes, positions: bytes) -> Spot:
        unwound = self._target.as_unwound(memoryview(addresses).cast("Q"))
        thread = self._target.named(Stack(self._target.pid, unwound))
        self.has_strays |= any(frame.module is None for frame in thread.frames)
        if positions:
            thread = self.with_python(thread, positions)
        return Spot(sites.site_of(thread), sites.path_of(thread), sites.is_idle(thread))

    def spot(self, addresses: bytes, positions: bytes) -> Spot:
        if known := self._known.get((addresses, positions)):
            return known
        if not addresses:
            return KERNEL
        if len(self._known) >= MAX_KNOWN:
            self._known.clear()
            self._python.clear()
        # Most new stacks differ from a known one only in the instruction that the innermost function was at.
        (innermost,) = self._target.places(self._target.as_unwound(ADDRESS.unpack_from(addresses)))
        lines = tuple((frame.module, frame.function, frame.line) for frame in innermost)
        alike = (lines, addresses[ADDRESS.size :], positions)
        spot = self._known.get(alike) or self._name(addresses, positions)
        self._known[alike] = self._known[addresses, positions] = spot
        return spot
