"""Who is missing from a collective, and where ranks called different ones."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from .. import ranks
from ..model import Finding
from ..views.style import PLAIN
from . import calls, collectives
from .blockages import Awaited, Blockage, Blockages
from .index import Index, Shared
from .wording import MOST_OF_A_KIND, where_are, with_verb

ROOTED = ("MPI_Bcast", "MPI_Reduce", "MPI_Gather", "MPI_Gatherv", "MPI_Scatter", "MPI_Scatterv")


def _divergence(shared: Shared) -> Finding | None:
    found = collectives.first_divergence(shared) if len(shared.views) > 1 else None
    if found is None:
        return None
    sequence, sides = found
    same_function = len({function for function, _, _ in sides}) == 1
    parts = []
    for (function, root, operation), side in list(sides.items())[:4]:
        details = " and ".join(filter(None, (None if root is None else f"root {root}", operation)))
        site = side[0][1].site
        part = f"{ranks.phrase(rank for rank, _ in side)} called {function}"
        part += f" with {details}" if details and same_function else ""
        parts.append(part + (f" at {PLAIN.place(site)}" if site and site.file else ""))
    label = next(iter(shared.views.values())).comm.label
    members = tuple(sorted(rank for side in sides.values() for rank, _ in side))
    message = f"ranks first diverged at collective number {sequence} on {label}: {', but '.join(parts)}"
    return Finding("collective-mismatch", members, message)


def _inside(stuck: Mapping[int, Blockage]) -> dict[Shared | None, dict[int, Awaited]]:
    """The ranks in a collective, by communicator. None stands for one that only a stack shows."""
    inside: dict[Shared | None, dict[int, Awaited]] = {}
    for rank, blockage in stuck.items():
        for item in blockage.awaited:
            guessed = item.view is None and calls.kind(blockage.call.function) in ("collective", "setup")
            if guessed or item.collective or (item.op and item.op.internal):
                waiting = inside.setdefault(item.view.shared if item.view else None, {})
                if item.collective or rank not in waiting:
                    waiting[rank] = item
    return inside


def _earliest(waiting: Mapping[int, Awaited]) -> int:
    return min(waiting, key=lambda rank: (c.sequence if (c := waiting[rank].collective) else 0, rank))


def faults(index: Index, blockages: Blockages, stuck: Mapping[int, Blockage]) -> Iterator[Finding]:
    diverged = {shared: found for shared in index.communicators if (found := _divergence(shared))}
    yield from itertools.islice(diverged.values(), MOST_OF_A_KIND)

    for shared, waiting in itertools.islice(_inside(stuck).items(), MOST_OF_A_KIND):
        first = _earliest(waiting)
        item, name = waiting[first], stuck[first].call.function
        on = f"on {item.view.comm.label}" if item.view else "(taken to be on MPI_COMM_WORLD)"
        round_ = blockages.rounds.get(shared, item.collective.sequence) if shared and item.collective else None
        if round_ and item.collective:
            name, absent = item.collective.function, sorted(round_.missing_set - {-1})
        else:
            name = name if calls.kind(name) in ("collective", "setup") else "a non-blocking collective"
            absent = [r for r in (shared.members if shared else range(index.size)) if r >= 0 and r not in waiting]
        several = len({stuck[rank].call.function for rank in waiting}) > 1

        if not round_ and shared not in diverged and (several or (shared and not absent)):
            alike = f"all ranks {on} are in a collective and yet wait for each other, so roots, counts or order differ"
            lead = f"ranks are in different collectives {on}" if several else alike
            yield Finding("collective-mismatch", tuple(sorted(waiting)), f"{lead}: {where_are(index, waiting)}")
        if absent:
            subject = with_verb(list(waiting), "is", "are")
            message = f"{subject} in {'a collective' if several else name} {on}, but {where_are(index, absent)}"
            if not round_ and name in ROOTED:
                message += "; if roots differ, a rank may have left it early, which `mpiqueues track` would show"
            yield Finding("missing-collective", tuple(absent), message)
