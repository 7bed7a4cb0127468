"""Say which variables tell the culprits from the other ranks."""

from __future__ import annotations

from collections.abc import Sequence

from ... import codec
from ...model import Diagnosis, Difference, Frame, Snapshot, ranks
from ...proof import folding

MAX_CLUES = 2
GUARDED_LINES = 3


def count_others(report: Snapshot) -> int:
    """How many ranks of the job are not culprits."""
    diagnosis = report.diagnosis or Diagnosis("unknown")
    everyone = set(folding.world_ranks(report.processes)).union(diagnosis.unseen) - {None}
    return len(everyone) - len(diagnosis.culprits)


def _on_others(difference: Difference, other_count: int) -> str:
    values = " or ".join(value.text for value in difference.others)
    seen = [rank for value in difference.others for rank in ranks.members(value.ranks)]
    if len(seen) <= 2 or len(seen) < min(other_count, 4):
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


def _to_quote(condition: Frame, places: Sequence[Frame]) -> tuple[Frame, ...]:
    """A condition and what it guards come first. That is the next line, unless one just below is among the places."""
    if not condition.line:
        return tuple(places)
    span = range(condition.line, condition.line + GUARDED_LINES + 1)
    near = {place.line: place for place in places if place.file == condition.file and place.line in span}
    others = [place for place in places if place not in near.values()]
    near = near or {condition.line + 1: codec.replace(condition, line=condition.line + 1)}
    near.setdefault(condition.line, condition)
    return (*(near[line] for line in span if line in near), *others)


def explain_differences(report: Snapshot, differences: tuple[Difference, ...]) -> Diagnosis:
    """The report's diagnosis, with their clues and the lines that those bear on."""
    diagnosis = report.diagnosis or Diagnosis("unknown")
    places = _to_quote(differences[0].place, diagnosis.places) if differences else diagnosis.places
    clues = (*diagnosis.clues, *_clues(differences, count_others(report)))
    return codec.replace(diagnosis, differences=differences, clues=clues, places=places)
