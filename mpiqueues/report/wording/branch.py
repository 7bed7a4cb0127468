"""Say where the ranks parted, and which values tell the sides apart."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ... import codec
from ...base import demangle
from ...explain import libraries
from ...explain.branch import differences
from ...model import Branch, Diagnosis, Difference, Frame, Snapshot, Value, calls, ranks
from ...proof import folding
from ..style import PLAIN
from . import headline
from .phrases import with_verb

MAX_CLUES = 2
MAX_LISTED = 3  # Values of one side.
MAX_PLACES = 5
FEWEST_DIGITS = 6


def _everyone(report: Snapshot) -> set[int]:
    unseen = report.diagnosis.unseen if report.diagnosis else ()
    return {rank for rank in (*folding.world_ranks(report.processes), *unseen) if rank is not None}


def count_others(report: Snapshot) -> int:
    """How many ranks of the job are not on the side that the report is about."""
    diagnosis = report.diagnosis or Diagnosis("unknown")
    side = len(diagnosis.culprits) or (ranks.count(diagnosis.branch.ranks) if diagnosis.branch else 0)
    return len(_everyone(report)) - side


def _number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def _fractions(values: Sequence[Value]) -> set[int]:
    return set(_holders([value for value in values if (_number(value.text) or 0) % 1]))


def _rounded(difference: Difference) -> tuple[list[Value], list[Value]]:
    """Real numbers get no more digits than it takes to tell the sides apart, and to show that they are not whole."""

    def with_digits(values: Sequence[Value], digits: int) -> list[Value]:
        holders: dict[str, list[int]] = {}
        for value in values:
            number = _number(value.text) if "." in value.text else None
            text = value.text if number is None else f"{number:.{digits}g}"
            holders.setdefault(text, []).extend(ranks.members(value.ranks))
        return [Value(text, ranks.as_set(members)) for text, members in holders.items()]

    for digits in range(FEWEST_DIGITS, 16):
        theirs, usual = with_digits(difference.culprits, digits), with_digits(difference.others, digits)
        are_apart = not differences.differs(difference) or {v.text for v in theirs}.isdisjoint(v.text for v in usual)
        if are_apart and _fractions(theirs + usual) == _fractions((*difference.culprits, *difference.others)):
            break
    return theirs, usual


def _listed(values: Sequence[Value]) -> str:
    texts = [value.text for value in values]
    if len(texts) > 2 and None not in map(_number, texts):
        return f"{min(texts, key=float)} to {max(texts, key=float)}"
    return " or ".join(texts[:MAX_LISTED] + ["..."] * (len(texts) > MAX_LISTED)).replace("or of length", "or")


def _holders(values: Sequence[Value]) -> list[int]:
    return [rank for value in values for rank in ranks.members(value.ranks)]


def _others(values: Sequence[Value], other_count: int) -> str:
    seen = _holders(values)
    if len(seen) <= 2 or len(seen) < min(other_count, 4):
        return ranks.phrase(seen)
    return "the others" if len(seen) == other_count else f"{len(seen)} others that were read"


def _unnumbered(value: Value) -> Value:
    return Value("another string", value.ranks) if differences.HIDDEN.fullmatch(value.text) else value


def sentence(difference: Difference, other_count: int) -> str:
    theirs, usual = _rounded(difference)
    texts = {value.text for value in (*theirs, *usual)}
    if all(map(differences.HIDDEN.fullmatch, texts)):
        return f"{difference.name} {'differs' if len(texts) > 1 else 'is the same'} between the ranks"
    theirs, usual = list(map(_unnumbered, theirs)), list(map(_unnumbered, usual))
    if len(texts) == 1 and theirs and (usual or not other_count):
        return f"{difference.name} is {theirs[0].text}"
    parts = [f"{_listed(theirs)} on {ranks.phrase(_holders(theirs))}"] if theirs else []
    parts += [f"{_listed(usual)} on {_others(usual, other_count)}"] if usual else []
    return f"{difference.name} is {', and '.join(parts)}"


def values(report: Snapshot) -> str:
    """Of what the branch's condition names; what differs comes first."""
    named = report.diagnosis.branch.values if report.diagnosis and report.diagnosis.branch else ()
    telling = [each for each in named if not differences.is_rank(each)]
    telling.sort(key=differences.differs, reverse=True)
    return "; ".join(sentence(each, count_others(report)) for each in telling)


def _clues(branch: Branch | None, found: Sequence[Difference], other_count: int) -> list[str]:
    """One line for each function. Beside a variable that the condition names, the others would only distract."""
    by_function: dict[str, list[str]] = {}
    for difference in () if branch and any(each.place.line for each in found) else found[:MAX_CLUES]:
        function = demangle.short(difference.place.function or "??")
        by_function.setdefault(function, []).append(sentence(difference, other_count))
    return [f"they differ in {function}: {'; '.join(parts)}" for function, parts in by_function.items()]


def _collective_of(report: Snapshot, members: Sequence[int]) -> str | None:
    """The call that these ranks are in, by the user's name for it, if all ranks must make it."""
    process = report.processes[list(folding.world_ranks(report.processes)).index(members[0])]
    function = process.call.function if process.call else None
    return libraries.standing(process).entry or (function if calls.kind(function) in calls.COLLECTIVE_KINDS else None)


def _cause(report: Snapshot, branch: Branch) -> str | None:
    """None where the finding says more than the branch does."""
    side, others = list(ranks.members(branch.ranks)), list(ranks.members(branch.others))
    if not branch.certain or not others:
        return None
    who, place = ranks.phrase(side), PLAIN.place(branch.place)
    are_all = len(others) > 1 and len(side) + len(others) == len(_everyone(report))
    rest = "the others" if are_all else ranks.phrase(others)
    if branch.kind == "left":
        return f"{who} left the loop at {place}, and {rest} did not"
    if branch.kind == "stayed":
        return f"{who} stayed in the loop at {place}, and {rest} did not"
    if branch.kind in ("skipped", "jumped") and (call := _collective_of(report, others)):
        return f"{who} skipped the {call} that {with_verb(others, 'is', 'are')} in"
    if branch.kind in ("took", "went-on") and (call := _collective_of(report, side)):
        return f"{who} went into {call}, which {rest} skipped"
    return None


def introduction(diagnosis: Diagnosis) -> str:
    """What goes before the condition's place, unless the headline has led up to it."""
    branch = diagnosis.branch
    if branch is None or branch.kind == "faulted" or PLAIN.place(branch.place) + "," in diagnosis.summary:
        return ""
    if branch.kind == "loops":
        return f"{with_verb(list(ranks.members(branch.ranks)), 'is', 'are')} in a loop, whose end depends on "
    return "they parted at " if branch.certain else "they may have parted at "


def with_branch(
    report: Snapshot, branch: Branch | None, found: tuple[Difference, ...], standings: Sequence[Frame]
) -> Diagnosis:
    """The report's diagnosis, with what the source and the values add to it."""
    diagnosis = codec.replace(report.diagnosis or Diagnosis("unknown"), branch=branch, differences=found)
    report = codec.replace(report, diagnosis=diagnosis)
    places = {(place.file, place.line): place for place in (*diagnosis.places, *standings)}
    cause = _cause(report, branch) if branch else None
    return codec.replace(
        diagnosis,
        summary=headline.with_cause(diagnosis.summary, cause) if cause else diagnosis.summary,
        clues=(*diagnosis.clues, *_clues(branch, found, count_others(report))),
        places=tuple(places.values())[:MAX_PLACES],
    )
