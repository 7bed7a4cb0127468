"""Sort a folder's journals into runs: the command may have started several MPI jobs in turn."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass, field
from typing import Literal

from ...base import log
from ...model import Ranges, ranks
from .journal import Journal

Gap = Literal["missing", "full", "unended", "unseen", "bypassed", "exhausted", "strangers", "session", "ambiguous"]


@dataclass
class Run:
    size: int
    journals: dict[int, Journal] = field(default_factory=dict)  # Only those that can be relied on.
    gaps: dict[Gap, Ranges] = field(default_factory=dict)  # The other ranks, by why they are unknown.


def _gap(journal: Journal) -> Gap | None:
    in_order: dict[Gap, bool] = {
        "full": journal.is_full,
        "unended": not journal.ended,
        "unseen": journal.has_unseen_calls,
        "bypassed": journal.bypassed,
        "exhausted": journal.exhausted,
        "session": journal.kept_session,
        "strangers": journal.has_strangers,
    }
    return next((gap for gap, holds in in_order.items() if holds), None)


def _missing(size: int, present: list[int]) -> Ranges:
    """`size` is only what the journals claim, so the work must not grow with it."""
    bounds = [-1, *sorted(present), size]
    return tuple((low + 1, high - 1, 1) for low, high in zip(bounds, bounds[1:]) if high - low > 1)


def _run(size: int, journals: dict[int, Journal]) -> Run:
    run = Run(size)
    if missing := _missing(size, list(journals)):
        run.gaps["missing"] = missing
    by_gap: dict[Gap, list[int]] = {}
    for rank, journal in sorted(journals.items()):
        if gap := _gap(journal):
            by_gap.setdefault(gap, []).append(rank)
        else:
            run.journals[rank] = journal
    run.gaps.update((gap, ranks.as_set(members)) for gap, members in by_gap.items())
    return run


def _in_turn(size: int, journals: list[Journal]) -> list[Run]:
    """For jobs that their launcher does not tell apart. Each rank's k-th journal is of the k-th job."""
    by_rank: dict[int, list[Journal]] = {}
    for journal in sorted(journals, key=lambda journal: journal.began):
        by_rank.setdefault(journal.rank, []).append(journal)
    counts = {len(own) for own in by_rank.values()}
    pairs = itertools.chain.from_iterable(zip(own, own[1:]) for own in by_rank.values())
    overlap = size > 1 and any(earlier.ended > later.began for earlier, later in pairs)
    if len(counts) > 1 or overlap:
        return [Run(size, gaps={"ambiguous": ((0, size - 1, 1),)})]
    return [_run(size, {rank: own[turn] for rank, own in by_rank.items()}) for turn in range(counts.pop())]


def load(folder: str) -> list[Run]:
    """A journal that cannot be read leaves its rank missing."""
    alike: dict[tuple[str, int], list[Journal]] = {}
    for name in sorted(os.listdir(folder)):
        try:
            journal = Journal(os.path.join(folder, name))
        except (OSError, ValueError, LookupError) as error:
            log.debug("the journal %s cannot be read: %s", name, error)
            continue
        alike.setdefault((journal.job, journal.size), []).append(journal)
    return [run for (_, size), journals in alike.items() for run in _in_turn(size, journals)]
