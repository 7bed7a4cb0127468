"""Choose the sides of a hang, ask a few of their ranks for values, and settle on the condition that parted them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model import Branch, Diagnosis, Difference, Frame, Process, Snapshot, ranks, stacks
from ...proof import folding
from ...targets import sources
from ...targets.variables import Question
from . import candidates, differences, names, syntax
from .candidates import Candidate, Trail
from .differences import Scopes
from .names import Alias, Named

MAX_CULPRITS, MAX_OTHERS = 4, 12  # The ranks that are read.
# The findings in which ranks should have taken one way. In the others, the ways differ by design.
ABOUT_WAYS = ("collective-mismatch", "missing-collective", "peer-finalized", "likely-deadlock")
OR = re.compile(r"\|\||\bor\b", re.IGNORECASE)
MEMORY_AND_ARITHMETIC = ("SIGSEGV", "SIGBUS", "SIGFPE")
TRUTHS = {"true": True, "True": True, "false": False, "False": False}
FALSE_VALUES = ("0", "NULL", "None", "empty", '""')


def _spread(indices: list[int], most: int) -> list[int]:
    if len(indices) <= most:
        return indices
    return [indices[step * (len(indices) - 1) // (most - 1)] for step in range(most)]


class Lookup(NamedTuple):
    """One way to read what a condition names."""

    place: Frame  # In the function to ask.
    alias: Alias


def _lookups(candidate: Candidate, expression: str) -> Iterator[Lookup]:
    """In the condition's own frame, and then in those that outlive it."""
    aliases, trail = [Alias(expression)], candidate.trail
    for inner, outer in zip(trail[::-1], (*trail[-2::-1], None)):
        yield from (Lookup(inner.place, alias) for alias in aliases)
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
    has_passed_all = candidate.guard._replace(arm=0) in around and not OR.search(
        syntax.text_of(candidate.guard.condition or site)
    )
    return way == around[: len(way)] and (named.is_always_used or has_passed_all)


class Inquiry:
    """First `processes` are asked the `questions`, and then `conclude` is given their answers."""

    def __init__(self, report: Snapshot) -> None:
        is_stalled = report.occasion is not None and report.occasion.kind == "heartbeat"
        self._report, diagnosis = report, report.diagnosis or Diagnosis("unknown")
        has_died = diagnosis.verdict == "failed" and any(
            p.failure and p.condition == "dead" for p in folding.samples(report.processes)
        )
        self._culprits = set() if has_died else set(diagnosis.culprits)  # Nothing is left to read of a dead rank.
        self._side: list[int] = []  # The ranks of which the branch is told.
        self._other_way: list[int] = []
        self._candidates: list[Candidate] = []
        self.standings: list[Frame] = []  # The two sides' lines in the frame that they share.
        leading = next((finding.kind for finding in diagnosis.findings if not finding.symptom), None)
        if leading == "communicator-mismatch" and not any(wait.but for wait in diagnosis.waits):
            leading = "collective-mismatch"  # It is not about a message.
        if self._culprits or leading in ABOUT_WAYS or is_stalled:
            self._choose(leading, is_stalled)
        self.processes = self._sample() if self._culprits or self._candidates else []

    def _choose(self, leading: str | None, is_stalled: bool) -> None:
        by_trail = sorted(
            folding.grouped(self._report.processes, candidates.trail_of).items(), key=lambda item: -len(item[1])
        )
        if not by_trail:
            return
        odd = [
            (trail, inside) for trail, members in by_trail if (inside := sorted(self._culprits.intersection(members)))
        ]
        lone = None if odd or is_stalled else _alone_in_a_branch(by_trail)
        trail, self._side = odd[0] if odd else lone or by_trail[0 if is_stalled else -1]
        rest = [
            (other, members) for other, members in by_trail if other != trail and self._culprits.isdisjoint(members)
        ]
        process = self._report.processes[list(folding.world_ranks(self._report.processes)).index(self._side[0])]
        if process.failure or process.abnormal:
            self._candidates = list(_at_fault(process, trail))
        elif leading in ABOUT_WAYS and rest and (odd or lone or len(by_trail) == 2):
            self._choose_between(trail, rest)
        elif leading == "straggler" and odd and not _is_blocked(process):
            self._candidates = candidates.loops(trail, rest[0][0] if rest else ())
        elif is_stalled and not odd:
            self._candidates = candidates.loops(trail, ())
            self._side = [rank for other, members in by_trail if self._is_in_loop(other) for rank in members]

    def _is_in_loop(self, trail: Trail) -> bool:
        return [each.guard for each in candidates.loops(trail, ())] == [each.guard for each in self._candidates]

    def _choose_between(self, trail: Trail, rest: Sequence[tuple[Trail, list[int]]]) -> None:
        """The other side is the largest that a condition tells from this one, with all that went as it did."""
        found = [(candidates.between(trail, other), other, members) for other, members in rest[:MAX_OTHERS]]
        self._candidates, other, _ = next((each for each in found if each[0]), found[0])
        way = [(each.kind, each.guard) for each in self._candidates[:1]]
        self._other_way = [
            rank for its, _, members in found if [(c.kind, c.guard) for c in its[:1]] == way for rank in members
        ]
        depth = candidates.common_depth(trail, other)
        self.standings = [trail[depth].place, other[depth].place] if depth >= 0 else []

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
            Question(
                lookup.place.function, lookup.alias.expression, lookup.place.line if each.kind == "faulted" else None
            )
            for each in self._candidates
            for named in filter(None, (*_named_by(each), _whole_condition(each)))
            for lookup in _lookups(each, named.expression)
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
                if (
                    index
                    or _has_tested(candidate, named, scope.frame)
                    or differences.is_surely_set(variable, scope.frame)
                ):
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
            differs = any(differences.differs(each) and not differences.is_rank(each) for each in its)
            merits.append((decides is True, differs, decides is None, candidate.is_reached))
        best = merits.index(max(merits))
        candidate, (decides, _, _, is_reached) = self._candidates[best], merits[best]
        is_certain = merits.count(merits[best]) == 1 and (decides or is_reached)
        text = (
            sources.line(candidate.place)
            if candidate.kind == "faulted"
            else syntax.quoted(candidate.guard, candidate.place.file)
        )
        sides = ranks.as_set(self._side), ranks.as_set(self._other_way)
        return Branch(candidate.kind, candidate.place, text, *sides, is_certain, tuple(values[best]))

    def conclude(self, scopes: Scopes) -> tuple[Branch | None, tuple[Difference, ...]]:
        """The variables that the condition names come first among the differences."""
        branch = self._branch(scopes)
        found = [
            each
            for each in (branch.values if branch else ())
            if differences.differs(each) and not differences.is_rank(each)
        ]
        asked = {question.expression for question in self.questions}
        told = {(each.name, each.culprits) for each in (branch.values if branch else ())}
        for each in differences.among_locals(scopes, self._culprits or self._side, asked):
            found += [] if (each.name, each.culprits) in told else [each]
            told.add((each.name, each.culprits))
        return branch, tuple(found)


def _alone_in_a_branch(by_trail: Sequence[tuple[Trail, list[int]]]) -> tuple[Trail, list[int]] | None:
    """The ranks in a branch that all the others have passed by, wherever those have got to."""
    for trail, members in by_trail[::-1] if 1 < len(by_trail) <= MAX_OTHERS else ():
        firsts = [candidates.between(trail, other)[:1] for other, _ in by_trail if other != trail]
        ways = {(each.kind, each.guard) for first in firsts for each in first}
        if all(firsts) and [kind for kind, _ in ways] == ["took"]:
            return trail, members
    return None


def _is_blocked(process: Process) -> bool:
    sleep = stacks.stuck_thread(process).sleep if process.threads else None
    return sleep is not None and not sleep.timed


def _at_fault(process: Process, trail: Trail) -> Iterator[Candidate]:
    """The statement that got a signal stands in for a condition. A rank that gave up did so under a real one."""
    origin = process.abnormal and process.abnormal.origin
    steps = [step for step in trail if not origin or step.place == Frame(origin.function, origin.file, origin.line)]
    site = steps[-1].site if steps and (origin or process.failure) else None
    if site is None:
        return
    signal = process.failure.signal if process.failure else process.abnormal and process.abnormal.name
    if signal in MEMORY_AND_ARITHMETIC or syntax.text_of(site).startswith("assert"):
        while site.parent and site.parent.start_point[0] == site.parent.end_point[0]:
            site = site.parent
        yield Candidate("faulted", syntax.Guard(site, site), (steps[-1],))
    elif (around := syntax.guards(site)) and not around[-1].is_loop:
        yield Candidate("faulted", around[-1], (steps[-1],))
