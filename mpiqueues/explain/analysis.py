"""Put the verdict together with its explanation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .. import codec
from ..model import Process, Verdict
from ..model.calls import Kind
from ..proof import graph
from ..proof.blockages import Blockage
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
    blocked: Mapping[int, Blockage] = field(default_factory=dict)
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
    if not blockage.is_guess:
        return bool(blockage.apparent)
    is_informed = blockage.instance is not None or blockage.process.communicators is None
    return bool(blockage.apparent) and is_informed and not _is_open_ended(blockage)


def _doubts(analysis: Analysis) -> dict[DoubtKind, list[int]]:
    """A rank that plainly waits for a busy one needs no excuse for not being proved stuck."""
    found: dict[DoubtKind, list[int]] = {}
    for rank in sorted(analysis.blocked.keys() - analysis.stuck):
        blockage = analysis.blocked[rank]
        is_explained = rank not in analysis.likely and blockage.apparent and not blockage.is_guess
        if blockage.doubt and not is_explained:
            found.setdefault(blockage.doubt, []).append(rank)
    return found


def _analyse(outcome: Outcome) -> Analysis:
    job, ledger, verdict, blocked, stuck, ended, unseen = outcome
    if verdict == "running":
        return Analysis(job, verdict, unseen)
    for blockage in blocked.values():
        if not blockage.apparent and blockage.rank in stuck:  # Whatever is proved must have an explanation too.
            blockage.apparent = blockage.proved
    non_blocking.gather(job, blocked)
    network.add_waits_for_buffers(job, blocked)
    likely = unreleased = stuck
    if len(stuck) < len(blocked):
        likely = graph.held({rank: b.apparent for rank, b in blocked.items() if _may_be_stuck(b)}, ended) | stuck
        unreleased = graph.held(
            {rank: b.apparent for rank, b in blocked.items() if b.apparent and not _is_open_ended(b)}
        )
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
    folded = list(groups.fold(job, blocked, misses, culprits, in_cycle, likely))
    analysis = Analysis(job, verdict, unseen, blocked, stuck, likely, unreleased, findings, sorted(culprits), folded)
    analysis.library_sides = library_sides
    analysis.doubts = _doubts(analysis)
    return analysis


def analyse(processes: Sequence[Process]) -> Analysis:
    """Raises `mpiqueues.errors.Error` if they are not the ranks of one job."""
    with codec.bulk():
        return _analyse(decide(processes))
