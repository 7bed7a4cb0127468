"""Run each of our readers that applies to a target. Nothing is interpreted here.

A live process is first read while it runs. That rehearsal loads symbols and types, lets readers search, and
shows which memory they want. If that is little, they read it again during the pause. If it is much, the pause
only copies it, and they read the copy. Should they then want more than was copied, it is paused once more.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Protocol, cast

from .. import _host
from ..base import log, paths
from ..errors import NoQueues
from ..targets.target import Found, Library, Memory, Target
from . import host
from .host import Report, Walk
from .options import Options
from .readers import BY_NAME, READERS, Reader

Walks = dict[str, Walk]  # By the reader's name, in the order of the table.

MOST_PAGES_TO_WALK_IN_A_PAUSE = 512


class LiveTarget(Target, Protocol):
    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Raises OSError if the process cannot be held. Afterwards, `threads` describes this pause."""


class _Footprint:
    """A target that only the host can read; see csrc/host/footprint.h."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self.native = _host.new_footprint(target)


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


def _run(reader: Reader, target: Target, memory: Memory, options: Options, rehearsal: bool = False) -> Report:
    return host.run(
        paths.provider(reader.name),
        memory,
        target.abi,
        options.hosting,
        list_queues=_lists_queues(reader, options),
        rehearsal=rehearsal,
        found=found_in(target).get(reader.name),
    )


def _parse(reports: dict[str, Report], target: Target) -> Walks:
    walks: Walks = {}
    for name, report in reports.items():
        walk = report.parse()
        if walk.found:
            found_in(target).setdefault(name, {}).update(walk.found)
        if walk.code == host.ABSENT:
            log.debug("the %s reader does not apply: %s", name, walk.why_not)
        else:
            walks[name] = walk
    return walks


def _run_all(
    readers: list[Reader], target: Target, memory: Memory, options: Options, rehearsal: bool = False
) -> dict[str, Report]:
    return {reader.name: _run(reader, target, memory, options, rehearsal) for reader in readers}


def _needs_headers(walks: Walks) -> bool:
    """Open MPI's headers may do where its class descriptors did not."""
    return "openmpi" in walks and walks["openmpi"].code == host.LAYOUT


def of_stopped(target: Target, options: Options) -> Walks:
    """For a target that stays as it is: gdb's inferior, a file, or a process that is paused."""
    walks = _parse(_run_all(_applicable(target, options), target, target, options), target)
    if _needs_headers(walks):
        from . import layouts  # Seldom needed, and gdb waits for each import.

        with contextlib.suppress(NoQueues):
            walks["openmpi"] = _run(BY_NAME["openmpi"], target, layouts.supplement(target, options), options).parse()
    return walks


def _of_copy(readers: list[Reader], target: LiveTarget, footprint: _Footprint, options: Options) -> Walks | None:
    if not _host.reserve_footprint(footprint.native):
        log.debug("there is no room to copy the queues' memory")
        return None
    with target.paused():
        _host.copy_footprint(footprint.native)
    reports = _run_all(readers, target, cast(Memory, footprint), options)
    if _host.footprint_missed(footprint.native):
        log.debug("the process had moved on since the rehearsal, so it is read during a second pause")
        return None
    return _parse(reports, target)


def of_live(target: LiveTarget, options: Options) -> Walks | None:
    """None, with no pause, if the rehearsal shows that our readers will not give the queues by themselves."""
    readers = _applicable(target, options)
    found_before = {name: dict(values) for name, values in found_in(target).items()}
    footprint = _Footprint(target)
    # A footprint has a cache of its own, and must see each read.
    uncached = options._replace(hosting=options.hosting._replace(block_size=0))
    memory = target if options.hosting.isolate_ours else cast(Memory, footprint)
    rehearsed = _parse(_run_all(readers, target, memory, options if memory is target else uncached, True), target)
    willing = [name for name, walk in rehearsed.items() if walk.done and not walk.refusal]
    if _needs_headers(rehearsed) or not any(options.chosen in ("auto", name) for name in willing):
        return None

    is_long = _host.footprint_pages(footprint.native) > MOST_PAGES_TO_WALK_IN_A_PAUSE
    has_searched = found_in(target) != found_before  # The footprint then holds all that was searched.
    if is_long and has_searched:
        footprint = _Footprint(target)
        _run_all(readers, target, cast(Memory, footprint), uncached, rehearsal=True)
        is_long = _host.footprint_pages(footprint.native) > MOST_PAGES_TO_WALK_IN_A_PAUSE
    if is_long and (walks := _of_copy(readers, target, footprint, uncached)) is not None:
        return walks
    del footprint, memory  # They may hold much.
    with target.paused():
        reports = _run_all(readers, target, target, options)
    return _parse(reports, target)
