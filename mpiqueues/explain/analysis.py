"""Put the verdict together with its explanation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import codec
from ..model import Process, Verdict
from ..model.calls import Kind
from ..proof import graph
from ..proof.blockages import Blockage, Blocked
from ..proof.doubts import DoubtKind
from ..proof.job import Job
from ..proof.verdict import Outcome, decide
from . import causes, groups, libraries, network, non_blocking
from .findings import Finding

# What these wait for lies outside the job, or cannot be seen at all. They may return at any moment.
OPEN_ENDED = (Kind.INIT, Kind.LAUNCHER, Kind.FILE, Kind.WINDOW, Kind.UNKNOWN)


@dataclass
class Analysis:
    job: Job
    verdict: Verdict
    unseen: list[int]
    blocked: Blocked = field(default_factory=lambda: Blocked({}, {}))
    stuck: set[int] = field(default_factory=set)  # Proved.
    likely: set[int] = field(default_factory=set)  # As it appears; these include the `stuck`.
    unreleased: set[int] = field(default_factory=set)  # Those, and the ranks that might be, for all that is seen.
    findings: list[Finding] = field(default_factory=list)
    culprits: list[int] = field(default_factory=list)
    groups: list[groups.Group] = field(default_factory=list)
    doubts: dict[DoubtKind, list[int]] = field(default_factory=dict)
    library_sides: libraries.Sides | None = None

    @property
    def has_ended_rank(self) -> bool:
        return any(process.condition == "dead" for process in self.job.distinct)


def _is_open_ended(blockage: Blockage) -> bool:
    return blockage.kind in OPEN_ENDED and not blockage.obstacles


def _may_be_stuck(blockage: Blockage) -> bool:
    """Where a rank's queues were read and its wait is not among them, a guess is worth nothing."""
    is_informed = blockage.instance is not None or blockage.cohort.blocked.process.communicators is None
    return not blockage.is_guess or (is_informed and not _is_open_ended(blockage))


def _doubts(analysis: Analysis) -> dict[DoubtKind, list[int]]:
    """A rank that plainly waits for a busy one needs no excuse for not being proved stuck."""
    stuck, likely, apparent = analysis.stuck, analysis.likely, analysis.blocked.apparent
    found: dict[DoubtKind, list[int]] = {}
    for blockage, members in analysis.blocked.sorts.items():
        if blockage.doubt:
            is_guess = blockage.is_guess
            unexplained = [rank for rank in members if is_guess or rank in likely or not apparent[rank]]
            found.setdefault(blockage.doubt, []).extend(rank for rank in unexplained if rank not in stuck)
    return dict(
        sorted(((doubt, sorted(members)) for doubt, members in found.items() if members), key=lambda e: e[1][0])
    )


def _analyse(outcome: Outcome) -> Analysis:
    job, ledger, verdict, blocked, stuck, ended, unseen = outcome
    if verdict == "running":
        return Analysis(job, verdict, unseen)
    non_blocking.gather(job, blocked)
    network.add_waits_for_buffers(job, blocked)
    likely = unreleased = stuck
    if len(stuck) < len(blocked):
        likely = graph.held(blocked.needs_of(blocked.ranks_where(_may_be_stuck)), ended) | stuck
        unreleased = graph.held(blocked.needs_of(blocked.ranks_where(lambda blockage: not _is_open_ended(blockage))))
    findings, culprits, misses, in_cycle = causes.find(job, ledger, blocked, likely, ended)
    fault = network.find(job, blocked, stuck, unseen)
    if fault and network.leads(findings, stuck):
        findings = [fault, *network.beneath(fault, findings)]
        misses = {rank: miss for rank, miss in misses.items() if not miss.is_symptom}
        likely, culprits, in_cycle = set(), set(), set()
    elif fault:
        findings.append(fault)
    if library_sides := libraries.sides(job, likely, findings[0] if findings else None):
        findings[0] = libraries.InLibrary(findings[0].ranks, findings[0], library_sides).blaming(library_sides.culprits)
        culprits = set(library_sides.culprits)
    folded = list(groups.Grouping(job, blocked, misses, culprits, in_cycle, likely).groups())
    analysis = Analysis(job, verdict, unseen, blocked, stuck, likely, unreleased, findings, sorted(culprits), folded)
    analysis.library_sides = library_sides
    analysis.doubts = _doubts(analysis)
    return analysis


def analyse(processes: Sequence[Process]) -> Analysis:
    """Raises `mpiqueues.errors.Error` if they are not the ranks of one job."""
    with codec.bulk():
        return _analyse(decide(processes))
