"""Types for a stripped Open MPI, which its own MQS library needs. They are cached by build id."""

from __future__ import annotations

import contextlib
import json
import os
import re
import stat

from ..base import files, paths
from ..errors import Error, MissingTypes
from ..targets.target import Memory, Target
from . import host, trust
from .options import Options

FORMAT = 1
MAX_BYTES = 16 << 20
Layouts = dict[str, str]


class Supplemented:
    """A target's memory and symbols, with layouts from elsewhere. gdb's own types stay untouched."""

    def __init__(self, target: Target, layouts: Layouts) -> None:
        self.read, self.symbol = target.read, target.symbol
        self._layouts = layouts
        # A recording must keep these too, since whoever replays it may not have the headers.
        self._keep = getattr(target, "keep_layout", None)

    def layout(self, name: str) -> bytes | None:
        text = self._layouts.get(name, "").encode()
        if text and self._keep:
            self._keep(name, text)
        return text or None


def _cache_file(target: Target) -> str | None:
    library = target.identity.mpi_library
    if not library or not library.build_id or not re.fullmatch(r"[0-9a-f]{8,128}", library.build_id):
        return None
    return os.path.join(paths.cache(), f"layouts-{FORMAT}-{library.build_id}.json")


def _load(path: str) -> Layouts | None:
    """A cache that is damaged, or that someone else could have written, counts as absent."""
    with contextlib.suppress(OSError, ValueError, RecursionError, Error):
        status = os.stat(path)
        if status.st_uid not in (0, os.geteuid()) or status.st_mode & stat.S_IWGRP:
            return None
        if trust.open_to_others(os.path.realpath(path)):
            return None
        layouts = json.loads(files.read(path, MAX_BYTES))
        if type(layouts) is dict and all(type(text) is str and text.isascii() for text in layouts.values()):
            return layouts
    return None


def _disagreement(layouts: Layouts, class_sizes: host.Facts) -> str | None:
    """A type whose size differs from what the running library says of itself."""
    for name in ("ompi_communicator_t", "mca_pml_base_request_t", *class_sizes):
        size = layouts.get(name, "").partition("\n")[0]
        if (size or not name.startswith(("mca_pml_ob1", "ompi_coll"))) and size != str(class_sizes.get(name)):
            return name
    return None


def supplement(target: Target, options: Options) -> Memory:
    """Raises `MissingTypes` or `Untrusted`."""
    install, class_sizes = host.ask(
        "openmpi", target, target.abi, options.hosting, [("install", 0, 0), ("class-sizes", 0, 0)]
    )
    path = _cache_file(target)
    layouts = _load(path) if path else None
    if layouts is None or _disagreement(layouts, class_sizes):
        from . import headers  # Slow to import, and needed once for each build of Open MPI.

        layouts = headers.build(install, target.identity, options.safe_path)
        if odd := _disagreement(layouts, class_sizes):
            raise MissingTypes(
                f"the Open MPI headers installed here do not match the library that the target runs ({odd} "
                "differs); install the headers of that very build, or use --source auto"
            )
        with contextlib.suppress(OSError, Error):  # Without a cache it is only slower.
            if path:
                os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
                files.write(path, json.dumps(layouts), mode=0o644)
    return Supplemented(target, layouts)
