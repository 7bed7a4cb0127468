"""Symbols, types and source lines of ELF files, resolved once for each build and kept for the whole run."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable

from .. import _direct, stacks
from ..model import Frame
from ..reading.target import pack_layout

VDSO = "[vdso]"
# libdw would otherwise ask a server on the network, perhaps while a rank is paused.
os.environ.pop("DEBUGINFOD_URLS", None)


class Image:
    def __init__(self, handle: _direct.Image, path: str) -> None:
        self.handle, self.path = handle, path
        self._places: dict[int, Frame] = {}
        self._layouts: dict[str, bytes] = {}
        self._link_addresses: dict[int, int | None] = {}
        # The C library's debug information is slow to unpack, and its lines are of no use here.
        self._has_useful_lines = not stacks.is_system(Frame(module=path))

    @functools.cached_property
    def symbols(self) -> dict[str, int]:
        return _direct.symbols(self.handle)

    @functools.cached_property
    def build_id(self) -> str | None:
        return _direct.build_id(self.handle).hex() or None

    @functools.cached_property
    def _types(self) -> dict[str, int]:
        return _direct.types(self.handle)

    def layout(self, name: str) -> bytes | None:
        if name not in self._layouts and name in self._types:
            size, fields = _direct.fields(self.handle, self._types[name])
            self._layouts[name] = pack_layout(size, fields.items())
        return self._layouts.get(name)

    def link_address(self, offset: int) -> int | None:
        if offset not in self._link_addresses:
            self._link_addresses[offset] = _direct.link_address(self.handle, offset)
        return self._link_addresses[offset]

    def place(self, address: int) -> Frame:
        if address not in self._places:
            function, file, line = _direct.place(self.handle, address, self._has_useful_lines)
            self._places[address] = Frame(function, file, line if file else None, self.path)
        return self._places[address]


_images: dict[object, Image | None] = {}


def load(key: object, path: str, locations: Iterable[str]) -> Image | None:
    """The file that `key` identifies, from the first of the locations that opens."""
    if key not in _images:
        handle = _direct.open_image(-1, b"") if path == VDSO else None
        for location in locations:
            with contextlib.suppress(OSError):
                if handle is None and os.path.isfile(location):  # Opening a device could disturb it.
                    handle = _direct.open_image(os.open(location, os.O_RDONLY), os.fsencode(path))
        _images[key] = Image(handle, path) if handle else None
    return _images[key]
