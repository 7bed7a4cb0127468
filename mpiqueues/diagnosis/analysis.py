"""Reduce the wait-for graph, and put the verdict together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .. import codec
from ..calls import Kind
from ..folding import Folded
from ..model import Process, Verdict
from . import causes, graph, groups, libraries, transfers, waits
from .blockages import Blockage
from .doubts import Doubt
from .findings import Finding
from .folded_job import job_of
from .job import Job
from .ledger import Ledger

# Over less time than this, a healthy job has many ranks that happen not to move.
TELLING_SECONDS = 0.1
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
    doubts: dict[Doubt, list[int]] = field(default_factory=dict)
    library_sides: libraries.Sides | None = None

    @property
    def has_ended_rank(self) -> bool:
        return any(process.condition == "dead" for process in self.job.distinct)


def _as_if_untracked(process: Process) -> Process:
    own = process.own_queues
    if own is None:
        return process
    facts = {"communicators": own.communicators, "evidence": own.evidence, "incomplete": own.incomplete}
    return codec.replace(process, activities=(), hooks=process.hooks or own.hooks, own_queues=None, **facts)


def _add_proofs_from_own_queues(job: Job, blocked: Mapping[int, Blockage]) -> None:
    """Tracking must never cost a proof. Each reading gives needs that hold by themselves, so they add up."""
    if not any(blocked[rank].doubt for rank in job.ranks_where(lambda sample: sample.own_queues) if rank in blocked):
        return
    source = job.source
    processes = (
        source.with_patterns(_as_if_untracked) if isinstance(source, Folded) else [*map(_as_if_untracked, source)]
    )
    for rank, other in waits.blocked_ranks(job_of(transfers.complete_sends(processes)), Ledger()).items():
        blockage = blocked.get(rank)
        if blockage is None:
            continue
        if other.proved or (blockage.doubt and other.doubt is Doubt.MAY_BE_WORKING):  # Another look may lift that.
            blockage.proved, blockage.doubt = [*blockage.proved, *other.proved], other.doubt
        if (blockage.is_guess or not blockage.apparent) and not other.is_guess:
            blockage.apparent, blockage.is_guess = other.apparent, False


def _unseen(job: Job) -> list[int]:
    unread = job.ranks_where(lambda p: p.condition != "dead" and not p.threads and p.communicators is None)
    missing = [rank for rank in range(job.size) if rank not in job.samples] if len(job.samples) < job.size else []
    return sorted(unread + missing)


def _unproved_verdict(job: Job, blocked: Mapping[int, Blockage], unseen: Sequence[int]) -> Verdict:
    changes = [process.change for process in job.distinct if process.change]
    progressed = any(change.progressed for change in changes)
    if progressed and (not blocked or max(change.seconds for change in changes) < TELLING_SECONDS):
        return "running"
    if not blocked:
        return "unknown" if unseen or not job.samples else "running"
    if progressed or not unseen:
        return "waiting"
    releasers = graph.reachable({rank: b.apparent for rank, b in blocked.items()}, blocked) - blocked.keys()
    held_elsewhere = set(job.ranks_where(lambda sample: sample.condition in ("traced", "uninterruptible")))
    depends_on_unseen = bool(releasers) and releasers <= set(unseen) - held_elsewhere
    return "unknown" if depends_on_unseen else "waiting"


def _is_open_ended(blockage: Blockage) -> bool:
    return blockage.kind in OPEN_ENDED and not blockage.obstacles


def _may_be_stuck(blockage: Blockage) -> bool:
    """Where a rank's queues were read and its wait is not among them, a guess is worth nothing."""
    if not blockage.is_guess:
        return bool(blockage.apparent)
    is_informed = blockage.gathering is not None or blockage.leader.process.communicators is None
    return bool(blockage.apparent) and is_informed and not _is_open_ended(blockage)


def _doubts(analysis: Analysis) -> dict[Doubt, list[int]]:
    """A rank that plainly waits for a busy one needs no excuse for not being proved stuck."""
    found: dict[Doubt, list[int]] = {}
    for rank in sorted(analysis.blocked.keys() - analysis.stuck):
        blockage = analysis.blocked[rank]
        is_explained = rank not in analysis.likely and blockage.apparent and not blockage.is_guess
        if blockage.doubt and not is_explained:
            found.setdefault(blockage.doubt, []).append(rank)
    return found


def _analyse(job: Job) -> Analysis:
    ledger = Ledger()
    blocked = waits.blocked_ranks(job, ledger)
    _add_proofs_from_own_queues(job, blocked)
    unseen = _unseen(job)
    ended = set(job.ranks_where(lambda sample: sample.condition == "dead" or sample.phase == "finalized"))
    silent = {rank for rank in ended if (change := job.samples[rank].change) and not change.progressed}

    stuck = graph.held({rank: blockage.proved for rank, blockage in blocked.items() if blockage.proved}, silent)
    stuck = stuck if job.is_size_known else set()
    verdict = "deadlock" if stuck else _unproved_verdict(job, blocked, unseen)
    if verdict == "running":
        return Analysis(job, verdict, unseen)
    for blockage in blocked.values():
        if not blockage.apparent and blockage.rank in stuck:  # Whatever is proved must have an explanation too.
            blockage.apparent = blockage.proved
    likely = unreleased = stuck
    if len(stuck) < len(blocked):
        likely = graph.held({rank: b.apparent for rank, b in blocked.items() if _may_be_stuck(b)}, ended) | stuck
        unreleased = graph.held(
            {rank: b.apparent for rank, b in blocked.items() if b.apparent and not _is_open_ended(b)}
        )
    findings, slips, in_cycle = causes.find(job, ledger, blocked, likely, ended)
    # Ranks that are merely busy are not to blame for a deadlock beside them.
    leading = [finding for finding in findings if type(finding) is type(findings[0])]
    culprits = {rank for finding in leading for rank in finding.culprits}
    library_sides = libraries.sides(job, likely, findings[0] if findings else None)
    if library_sides:
        culprits = set(library_sides.culprits)
    folded = list(groups.fold(job, blocked, slips, culprits, in_cycle, likely))
    analysis = Analysis(job, verdict, unseen, blocked, stuck, likely, unreleased, findings, sorted(culprits), folded)
    analysis.library_sides = library_sides
    analysis.doubts = _doubts(analysis)
    return analysis


def analyse(processes: Sequence[Process]) -> Analysis:
    """Raises `mpiqueues.errors.Error` if they are not the ranks of one job."""
    with codec.bulk():
        return _analyse(job_of(transfers.complete_sends(processes)))
