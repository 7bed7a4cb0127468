"""The ELF files that ranks have mapped. Each is opened once, and what is learned of it serves every rank."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Iterable

from .. import _direct, codec
from ..base import demangle, elf, roles
from ..model import Frame, stacks

VDSO = "[vdso]"
IDLE_SECONDS = 600  # An image that no new target has asked for in this time is dropped.
MAX_PLACES = 20_000  # For each image. When there are more, all are forgotten.


class Image:
    def __init__(self, handle: _direct.Image, path: str, is_program: bool) -> None:
        self.handle, self.path, self._is_program = handle, path, is_program
        self.last_used = time.monotonic()
        self._places: dict[int, tuple[Frame, ...]] = {}
        self._link_addresses: dict[int, int | None] = {}
        # The C library's debug information is slow to unpack, and its lines are of no use here.
        self._use_debug = not stacks.is_system(Frame(module=path))

    @functools.cached_property
    def build_id(self) -> str | None:
        return _direct.build_id(self.handle).hex() or None

    @functools.cached_property
    def header_address(self) -> int:
        return _direct.link_address(self.handle, -1) or 0

    @functools.cached_property
    def _roles(self) -> roles.Module | None:
        file = elf.parse(self.path, _direct.contents(self.handle)) if self._use_debug else None
        return roles.Module(file, self._is_program) if file else None

    @property
    def has_static_mpi(self) -> bool:
        return self._roles is not None and self._roles.static_mpi is not None

    @property
    def has_lines(self) -> bool:
        return _direct.has_debug_information(self.handle)

    def first_bytes(self, count: int) -> bytes:
        return bytes(_direct.contents(self.handle)[:count])

    def link_address(self, offset: int) -> int | None:
        if offset not in self._link_addresses:
            self._link_addresses[offset] = _direct.link_address(self.handle, offset)
        return self._link_addresses[offset]

    def frames(self, address: int) -> tuple[Frame, ...]:
        """The functions inlined at an address, innermost first, then the one that holds them."""
        if address in self._places:
            return self._places[address]
        if len(self._places) >= MAX_PLACES:
            self._places.clear()
        places = _direct.places(self.handle, address, self._use_debug)
        role = self._roles.role(places[-1][0]) if self._roles else None
        frames = []
        for index, (symbol, file, line) in enumerate(places, 1):
            function = demangle.readable(symbol, file) if symbol else None
            inline = index < len(places)
            frame = Frame(function, file, line if file else None, self.path, role=role, inline=inline)
            if not file and self._use_debug and not stacks.is_mpi(frame) and not stacks.is_interpreter(frame):
                frame = codec.replace(frame, offset=address, build_id=self.build_id)
            frames.append(frame)
        self._places[address] = tuple(frames)
        return self._places[address]

    def place(self, address: int) -> Frame:
        frame = self.frames(address)[0]
        return codec.replace(frame, role=None, inline=False)


_images: dict[object, Image] = {}


def forget_idle() -> None:
    """Targets keep their own images, so this never takes one from under them."""
    now = time.monotonic()
    for key in [key for key, image in _images.items() if now - image.last_used > IDLE_SECONDS]:
        del _images[key]


def cached(key: object) -> Image | None:
    image = _images.get(key)
    if image:
        image.last_used = time.monotonic()
    return image


def _keep(key: object, file: int, path: str, is_program: bool) -> Image | None:
    handle = _direct.open_image(file, os.fsencode(path))
    if handle:
        _images[key] = Image(handle, path, is_program)
    return _images.get(key)


def load(key: object, path: str, locations: Iterable[str], is_program: bool = False) -> Image | None:
    """The file that `key` identifies, from the first of the locations that opens."""
    image = cached(key)
    for location in locations:
        with contextlib.suppress(OSError):
            if image is None and os.path.isfile(location):  # Opening a device could disturb it.
                image = _keep(key, os.open(location, os.O_RDONLY), path, is_program)
    return image


def load_vdso(contents: bytes) -> Image | None:
    """The kernel's own library has no file, so it comes from a target's memory."""
    if image := cached(contents):
        return image
    try:
        file = os.memfd_create(VDSO)
    except (AttributeError, OSError):  # A Python built for an old C library lacks it.
        return None
    os.write(file, contents)
    return _keep(contents, file, VDSO, is_program=False)
