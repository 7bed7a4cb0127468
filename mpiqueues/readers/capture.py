"""Run each of our readers that applies to a target. Nothing is interpreted here."""

from __future__ import annotations

import contextlib
import functools

from ..base import log, paths
from ..errors import NoQueues
from ..targets.target import Found, Library, Memory, Target
from . import host
from .host import Report, Walk
from .options import Options
from .readers import BY_NAME, READERS, Reader

# By the reader's name, in the order of the table.
Reports = dict[str, Report]
Walks = dict[str, Walk]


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


def _run(reader: Reader, target: Target, memory: Memory, options: Options) -> Report:
    found = found_in(target)
    library, list_queues = paths.provider(reader.name), _lists_queues(reader, options)
    report = host.run(
        library, memory, target.abi, options.hosting, list_queues=list_queues, found=found.get(reader.name)
    )
    if values := report.found():
        found.setdefault(reader.name, {}).update(values)
    return report


def run_readers(target: Target, options: Options) -> Reports:
    reports = {str(reader.name): _run(reader, target, target, options) for reader in _applicable(target, options)}
    if "openmpi" in reports and reports["openmpi"].code() == host.LAYOUT:  # Its headers may do where classes did not.
        from . import layouts  # Seldom needed, and gdb waits for each import.

        with contextlib.suppress(NoQueues):
            reports["openmpi"] = _run(BY_NAME["openmpi"], target, layouts.supplement(target, options), options)
    return reports


def parse(reports: Reports) -> Walks:
    walks: Walks = {}
    for name, report in reports.items():
        walk = report.parse()
        if walk.code == host.ABSENT:
            log.debug("the %s reader does not apply: %s", name, walk.why_not)
        else:
            walks[name] = walk
    return walks


def of_stopped(target: Target, options: Options) -> Walks:
    """For a target that stays as it is: gdb's inferior, or a file."""
    return parse(run_readers(target, options))
