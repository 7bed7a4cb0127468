"""Say which variables tell the culprits from the other ranks."""

from __future__ import annotations

from collections.abc import Sequence

from .. import codec, ranks
from ..model import Diagnosis, Difference, Snapshot

MAX_CLUES = 2


def other_count(report: Snapshot) -> int:
    """How many ranks of the job are not culprits."""
    diagnosis = report.diagnosis or Diagnosis("unknown")
    everyone = {process.world_rank for process in report.processes}.union(diagnosis.unseen) - {None}
    return len(everyone) - len(diagnosis.culprits)


def _on_others(difference: Difference, other_count: int) -> str:
    values = " or ".join(value.text for value in difference.others)
    seen = [rank for value in difference.others for rank in ranks.members(value.ranks)]
    if len(seen) <= 2 or len(seen) < min(other_count, 5):
        return f"{values} on {ranks.phrase(seen)}"
    return f"{values} on the others" if len(seen) == other_count else f"{values} on {len(seen)} others that were read"


def sentence(difference: Difference, other_count: int) -> str:
    theirs = ", ".join(f"{value.text} on {ranks.phrase_ranges(value.ranks)}" for value in difference.culprits)
    return f"{difference.name} is {theirs}, and {_on_others(difference, other_count)}"


def _clues(differences: Sequence[Difference], other_count: int) -> list[str]:
    """One line for each function. Beside a variable that a condition tests, the others would only distract."""
    tested = [difference for difference in differences if difference.place.line]
    by_function: dict[str, list[str]] = {}
    for difference in (tested or differences)[:MAX_CLUES]:
        function = (difference.place.function or "??").partition("(")[0].strip() or "??"
        by_function.setdefault(function, []).append(sentence(difference, other_count))
    return [f"they differ in {function}: {'; '.join(parts)}" for function, parts in by_function.items()]


def add_to(diagnosis: Diagnosis, differences: tuple[Difference, ...], other_count: int) -> Diagnosis:
    """The condition that tests the most telling variable is quoted too."""
    quoted = {(place.file, place.line) for place in diagnosis.places}
    conditions = [d.place for d in differences[:1] if d.place.line and (d.place.file, d.place.line) not in quoted]
    clues = (*diagnosis.clues, *_clues(differences, other_count))
    return codec.replace(diagnosis, differences=differences, clues=clues, places=(*conditions, *diagnosis.places))
