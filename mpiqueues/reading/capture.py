"""Run each of our readers that applies to a target. Nothing is interpreted here."""

from __future__ import annotations

import contextlib
import functools

from .. import log, paths
from ..errors import NoQueues
from . import host, layouts
from .host import Walk
from .options import Options
from .readers import BY_NAME, READERS, Reader
from .target import Library, Memory, Target

Walks = dict[str, Walk]  # By the reader's name, in the order of the table.
Found = dict[str, dict[str, int]]  # What each reader's searches gave; see `mq_remember`.


@functools.lru_cache(maxsize=64)
def _found_in_build(library: Library | None) -> Found:
    """It lasts as long as this process. A reader checks what it recalls, so a stale value costs only a search."""
    return {}


def found_in(target: Target) -> Found:
    """A recording has its own."""
    own: Found | None = getattr(target, "found", None)
    return _found_in_build(target.identity.mpi_library) if own is None else own


def _applicable(target: Target, options: Options) -> list[Reader]:
    wanted = [reader for reader in READERS if reader.knows_the_mpi or options.chosen in ("auto", reader.name)]
    return [reader for reader in wanted if reader.applies(target)]


def _lists_queues(reader: Reader, options: Options) -> bool:
    """A source that does not know the MPI may need the communicators of one that does."""
    if not options.list_queues or (options.chosen in ("vendor", "tracker") and reader.knows_the_mpi):
        return False
    return options.chosen in ("auto", reader.name) or not BY_NAME[options.chosen].knows_the_mpi


def _walk(reader: Reader, target: Target, options: Options) -> Walk:
    found = found_in(target).setdefault(reader.name, {})

    def run(memory: Memory) -> Walk:
        listing = _lists_queues(reader, options)
        library = paths.provider(reader.name)
        return host.walk(library, memory, target.abi, options.hosting, list_queues=listing, found=found)

    walk = run(target)
    if reader.name == "openmpi" and walk.code == host.LAYOUT:  # The headers may do where class descriptors did not.
        with contextlib.suppress(NoQueues):
            walk = run(layouts.supplement(target, options))
    found.update(walk.found)
    return walk


def of_stopped(target: Target, options: Options) -> Walks:
    """For a target that stays as it is: gdb's inferior, a file, or a process that is paused."""
    walks: Walks = {}
    for reader in _applicable(target, options):
        walk = _walk(reader, target, options)
        if walk.code == host.ABSENT:
            log.debug("the %s reader does not apply: %s", reader.name, walk.why_not)
        else:
            walks[reader.name] = walk
    return walks
