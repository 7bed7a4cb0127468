"""Ask a few ranks of each side for values, and settle on the condition that parted them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ...base.patterns import lazy
from ...model import Branch, Diagnosis, Difference, Frame, Process, Snapshot, ranks
from ...proof import folding
from ...targets import sources
from ...targets.variables import Question
from . import differences, names, sides, syntax
from .candidates import Candidate
from .differences import Scopes
from .names import Alias, Named

MAX_CULPRITS, MAX_OTHERS = 4, 12  # The ranks that are read.
MAX_DIFFERENCES = 12  # Among the variables that the condition does not name.
OR = lazy(r"(?i)\|\||\bor\b")
TRUTHS = {"true": True, "True": True, "false": False, "False": False}
FALSE_VALUES = ("0", "NULL", "None", "empty", '""')


def _spread(indices: list[int], most: int) -> list[int]:
    if len(indices) <= most:
        return indices
    return [indices[step * (len(indices) - 1) // (most - 1)] for step in range(most)]


def _lookups(candidate: Candidate, expression: str) -> Iterator[tuple[Frame, Alias]]:
    """The ways to read what a condition names: in its own frame, and then in those that outlive it."""
    aliases, path = [Alias(expression)], candidate.path
    for inner, outer in zip(path[::-1], (*path[-2::-1], None)):
        yield from ((inner.place, alias) for alias in aliases)
        site, call = inner.site, outer and outer.site
        if site is None or call is None or call.type not in syntax.CALLS:
            return
        function, is_fortran = syntax.function_of(site), differences.is_fortran(inner.place)
        aliases = [each for alias in aliases for each in names.in_caller(alias, function, call, is_fortran)]


def _named_by(candidate: Candidate) -> list[Named]:
    condition = candidate.guard.condition
    named = names.named_in(condition, differences.is_fortran(candidate.place)) if condition else []
    return names.with_owners(named) if candidate.kind == "faulted" else named


def _whole_condition(candidate: Candidate) -> Named | None:
    condition = candidate.guard.condition
    if condition is None or not candidate.guard.is_test:
        return None
    return Named(names.spelled(condition, differences.is_fortran(candidate.place)), True, False)


def _has_tested(candidate: Candidate, named: Named, standing: Frame) -> bool:
    """Whether a rank that stands at a line of the condition's function has used what the condition names."""
    site = syntax.site(standing, None)
    if site is None or (standing.line or 0) < candidate.guard.line:
        return False
    around, way = syntax.guards(site), syntax.guards(candidate.guard.statement)
    has_no_or = not OR.search(syntax.text_of(candidate.guard.condition or site))
    has_passed_all = has_no_or and candidate.guard._replace(arm=0) in around
    return way == around[: len(way)] and (named.is_always_used or has_passed_all)


class Inquiry:
    """First `processes` are asked the `questions`, and then `conclude` is given their answers."""

    def __init__(self, report: Snapshot) -> None:
        self._report, diagnosis = report, report.diagnosis or Diagnosis("unknown")
        has_died = any(each.failure and each.condition == "dead" for each in folding.samples(report.processes))
        self._culprits = set() if has_died else set(diagnosis.culprits)  # Nothing is left to read of a dead rank.
        self._side, self._candidates, self._other_way, self.standings = sides.choose(report, self._culprits)
        self.processes = self._sample() if self._culprits or self._candidates else []

    def _sample(self) -> list[Process]:
        processes, side = self._report.processes, self._culprits or set(self._side)
        world_ranks, other_way = folding.world_ranks(processes), set(self._other_way)
        is_readable = folding.each(processes, lambda process: process.threads and process.world_rank is not None)
        readable = list(itertools.compress(range(len(processes)), is_readable))
        odd = _spread([index for index in readable if world_ranks[index] in side], MAX_CULPRITS)
        others = _spread([index for index in readable if world_ranks[index] not in side], MAX_OTHERS)
        if not any(world_ranks[index] in other_way for index in others):
            others += [index for index in readable if world_ranks[index] in other_way][:2]
        return [processes[index] for index in odd + others]

    @property
    def questions(self) -> list[Question]:
        asked = (
            Question(place.function, alias.expression, place.line if each.kind == "faulted" else None)
            for each in self._candidates
            for named in filter(None, (*_named_by(each), _whole_condition(each)))
            for place, alias in _lookups(each, named.expression)
        )
        return list(dict.fromkeys(asked))

    def _read(self, candidate: Candidate, named: Named, scopes: Scopes) -> dict[int, str]:
        """By rank, from the innermost of the frames that it still has."""
        seen: dict[int, str] = {}
        for index, (place, alias) in enumerate(_lookups(candidate, named.expression)):
            for rank in scopes.keys() - seen.keys():
                frames = (s for s in scopes[rank] if (s.frame.function, s.frame.file) == (place.function, place.file))
                scope = next((s for s in frames if candidate.kind != "faulted" or s.frame.line == place.line), None)
                variable = scope and next((v for v in scope.variables if v.name == alias.expression), None)
                if not scope or not variable or (alias.is_shared and variable.declared):
                    continue
                was_used = index or _has_tested(candidate, named, scope.frame)
                if was_used or differences.is_surely_set(variable, scope.frame):
                    seen[rank] = variable.value
        return seen

    def _values(self, candidate: Candidate, scopes: Scopes) -> list[Difference]:
        side = self._culprits or self._side
        all_named = _named_by(candidate)
        if candidate.kind == "loops":  # No comparison with one of these ever holds.
            broken = differences.not_finite(scopes, self._side, candidate.place) - {n.expression for n in all_named}
            all_named += [Named(name, False, False) for name in sorted(broken)[: names.MAX_NAMES]]
        return [
            differences.compared(named.expression, candidate.place, seen, side, named.meets_literal)
            for named in all_named
            if (seen := self._read(candidate, named, scopes))
        ]

    def _decides(self, candidate: Candidate, scopes: Scopes) -> bool | None:
        """Whether the condition now holds on just one side. None if it cannot be worked out on both."""
        whole = _whole_condition(candidate)
        seen = self._read(candidate, whole, scopes) if whole else {}
        ours, theirs = (
            {TRUTHS.get(seen[rank], seen[rank] not in FALSE_VALUES) for rank in seen.keys() & set(side)}
            for side in (self._side, self._other_way)
        )
        return ours.isdisjoint(theirs) if ours and theirs else None

    def _branch(self, scopes: Scopes) -> Branch | None:
        if not self._candidates:
            return None
        values = [self._values(candidate, scopes) for candidate in self._candidates]
        merits = []
        for candidate, its in zip(self._candidates, values):
            decides = self._decides(candidate, scopes)
            differs = any(map(differences.sets_apart, its))
            merits.append((decides is True, differs, decides is None, candidate.is_reached))
        best = merits.index(max(merits))
        candidate, (decides, _, _, is_reached) = self._candidates[best], merits[best]
        is_certain = merits.count(merits[best]) == 1 and (decides or is_reached)
        place = candidate.place
        text = sources.line(place) if candidate.kind == "faulted" else syntax.quoted(candidate.guard, place.file)
        both = ranks.as_set(self._side), ranks.as_set(self._other_way)
        return Branch(candidate.kind, place, text, *both, is_certain, tuple(values[best]))

    def conclude(self, scopes: Scopes) -> tuple[Branch | None, tuple[Difference, ...]]:
        """The variables that the condition names come first among the differences."""
        branch = self._branch(scopes)
        named = branch.values if branch else ()
        found = list(filter(differences.sets_apart, named))
        asked = {question.expression for question in self.questions}
        told = {(each.name, each.culprits) for each in named}
        among_locals = differences.among_locals(scopes, self._culprits or self._side, asked)
        for each in itertools.islice(among_locals, MAX_DIFFERENCES):
            found += [] if (each.name, each.culprits) in told else [each]
            told.add((each.name, each.culprits))
        return branch, tuple(found)
