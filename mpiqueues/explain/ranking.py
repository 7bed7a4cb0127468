"""Choose the causes among the findings, by what their repairs would do.

A repair lets some ranks go on. The best one is applied, the wait-for graph is reduced again, and every finding whose
ranks are then free is a symptom. That is repeated with the ranks that are still held.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..proof import graph
from .findings import Evidence, Finding


class Merit(NamedTuple):
    """The greatest is the best."""

    is_abnormal: bool
    is_at_root: bool
    has_repair: bool  # A cycle only says that there is a fault.
    freed: int
    explained: int  # Less what it leaves unexplained, so 0 at best.
    evidence: Evidence
    support: int


class Repair:
    """Findings that are alike, such as the same wrong tag on many ranks. They are repaired together."""

    def __init__(self, findings: list[Finding]) -> None:
        self.findings = findings
        self.ranks = set().union(*(finding.repaired for finding in findings))
        self.culprits = {rank for finding in findings for rank in finding.culprits}

    def merit(self, roots: Collection[int], freed: int) -> Merit:
        first = self.findings[0]
        is_at_root = not self.ranks.isdisjoint(roots)
        is_abnormal, has_repair = first.evidence is Evidence.FLOW, first.evidence is not Evidence.SHAPE
        return Merit(
            is_abnormal, is_at_root or is_abnormal, has_repair, freed, -first.unexplained, first.evidence, first.support
        )

    def still_held(self, held: graph.Needs, ended: Collection[int]) -> set[int]:
        return graph.held(held, ended, self.ranks) if not held.keys().isdisjoint(self.ranks) else set(held)


def _repairs(findings: Sequence[Finding]) -> list[Repair]:
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        if not finding.is_symptom:
            alike.setdefault((finding.family, finding.unexplained, finding.rival), []).append(finding)
    return list(map(Repair, alike.values()))


def _best(
    repairs: list[Repair], held: graph.Needs, roots: Collection[int], ended: Collection[int]
) -> tuple[list[Repair], set[int]]:
    """Several if they tie, and the ranks that the first leaves held. None is tried that could not win."""
    best: list[Repair] = []
    best_merit: Merit | None = None
    left: set[int] = set()
    for repair in sorted(repairs, key=lambda repair: repair.merit(roots, len(held)), reverse=True):
        if best_merit and repair.merit(roots, len(held)) < best_merit:
            break
        still_held = repair.still_held(held, ended)
        merit = repair.merit(roots, len(held) - len(still_held))
        if best_merit is None or merit > best_merit:
            best, best_merit, left = [repair], merit, still_held
        elif merit == best_merit and still_held == left and merit.freed:
            best.append(repair)
    return best, left


def rank(
    findings: Sequence[Finding], needs: graph.Needs, roots: Collection[int], ended: Collection[int]
) -> tuple[list[Finding], set[int]]:
    """The findings, causes first, and the culprits. `needs` are those of the ranks that appear stuck for good."""
    repairs, held = _repairs(findings), needs
    causes: list[Finding] = []
    culprits: set[int] | None = None
    accounted: set[int] = set()  # The ranks that the causes so far have freed or repaired.
    while repairs:
        best, left = _best(repairs, held, roots, ended)
        if culprits is None:  # A tie blames only those whom all its readings blame.
            culprits = set.intersection(*(repair.culprits for repair in best))
        causes += [finding for repair in best for finding in repair.findings]
        accounted.update(held.keys() - left, best[0].ranks if best[0].findings[0].evidence is Evidence.FLOW else ())
        held = {rank: held[rank] for rank in left}
        rest = [finding for repair in repairs if repair not in best for finding in repair.findings]
        for finding in rest:
            if accounted and finding.repaired and accounted.issuperset(finding.repaired):
                finding.as_symptom()
        repairs = _repairs(rest)
    return [*causes, *(finding for finding in findings if finding.is_symptom)], culprits or set()
