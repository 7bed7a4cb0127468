"""Phrases that findings share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from .. import ranks, stacks
from ..model import Finding, Process
from ..views.style import PLAIN
from .index import Index

MOST_OF_A_KIND = 5
Case = tuple[object, Sequence[int], str]  # What makes cases alike, the ranks, and the message.


def with_verb(members: Sequence[int], one: str, many: str) -> str:
    return f"{ranks.phrase(members)} {one if len(members) == 1 else many}"


def folded(kind: str, cases: Iterable[Case]) -> Iterator[Finding]:
    """One finding for all cases that are alike, worded as the first is."""
    groups: dict[object, tuple[str, set[int], set[int]]] = {}
    for key, members, message in cases:
        if key not in groups and len(groups) >= MOST_OF_A_KIND:
            key = next(reversed(groups))
        groups.setdefault(key, (message, set(members), set()))[2].update(members)
    for message, first, everyone in groups.values():
        likewise = f"; likewise {ranks.phrase(everyone - first)}" if everyone - first else ""
        yield Finding(kind, tuple(sorted(everyone)), message + likewise)


def whereabouts(process: Process | None) -> str:
    """Completes "rank N is ..."."""
    if process is None:
        return "not seen"
    if process.condition == "dead":
        return "no longer running"
    if process.call:
        return f"in {PLAIN.call(process.call)}"
    if process.phase == "finalized":
        return "past MPI_Finalize"
    if not process.threads or not process.threads[0].frames:
        return "outside MPI" if process.tracked else "at an unknown place"
    main = process.threads[0]
    own = main.python[0] if main.python else next(filter(stacks.is_users, main.frames), main.frames[0])
    return f"outside MPI, in {PLAIN.frame(own)}"


def by_whereabouts(index: Index, members: Iterable[int]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for rank in members:
        places.setdefault(whereabouts(index.processes.get(rank)), []).append(rank)
    return places


def where_are(index: Index, members: Iterable[int]) -> str:
    places = list(by_whereabouts(index, members).items())
    text = "; ".join(f"{with_verb(group, 'is', 'are')} {place}" for place, group in places[:4])
    return text + ("; ..." if len(places) > 4 else "")
