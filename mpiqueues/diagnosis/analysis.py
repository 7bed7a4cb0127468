"""Reduce the wait-for graph, and put the verdict together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .. import codec
from ..calls import Kind
from ..model import Process, Verdict
from . import appearances, blockages, causes, graph, groups, libraries, rules, transfers, windows
from .blockages import Blockage
from .collectives import Collectives
from .doubts import Doubt
from .findings import Finding
from .job import Job
from .ledger import Ledger
from .needs import Needs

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
        return any(process.condition == "dead" for process in self.job.processes.values())


def _blocked_ranks(job: Job, ledger: Ledger) -> dict[int, Blockage]:
    blocked = {blockage.rank: blockage for blockage in blockages.find(job, Collectives(job))}
    needs = Needs(job, ledger)
    one_sided = windows.Windows(job)
    for blockage in blocked.values():
        if blockage.kind is Kind.WINDOW:
            blockage.obstacles = one_sided.obstacles(blockage)
        call_needs = rules.CallNeeds(
            [needs.of_message(message) for message in blockage.messages],
            needs.of_steps(blockage) if blockage.steps else [],
            [needs.of_collective(collective) for collective in blockage.collectives],
            [one_sided.need(obstacle) for obstacle in blockage.obstacles or ()],
        )
        rules.prove(blockage, call_needs)
        appearances.explain(job, needs, blockage, call_needs)
    return blocked


def _as_if_untracked(process: Process) -> Process:
    own = process.own_queues
    if own is None:
        return process
    facts = {"communicators": own.communicators, "evidence": own.evidence, "incomplete": own.incomplete}
    return codec.replace(process, activities=(), hooks=process.hooks or own.hooks, **facts)


def _add_proofs_from_own_queues(job: Job, blocked: Mapping[int, Blockage]) -> None:
    """Tracking must never cost a proof. Each reading gives needs that hold by themselves, so they add up."""
    if not any(blockage.doubt and blockage.process.own_queues for blockage in blocked.values()):
        return
    untracked = Job(transfers.complete_sends([_as_if_untracked(process) for process in job.processes.values()]))
    for rank, other in _blocked_ranks(untracked, Ledger()).items():
        blockage = blocked.get(rank)
        if blockage is None:
            continue
        if other.proved or (blockage.doubt and other.doubt is Doubt.MAY_BE_WORKING):  # Another look may lift that.
            blockage.proved, blockage.doubt = blockage.proved + other.proved, other.doubt
        if (blockage.is_guess or not blockage.apparent) and not other.is_guess:
            blockage.apparent, blockage.is_guess = other.apparent, False


def _is_unseen(process: Process | None) -> bool:
    return process is None or (process.condition != "dead" and not process.threads and process.communicators is None)


def _unproved_verdict(job: Job, blocked: Mapping[int, Blockage], unseen: Sequence[int]) -> Verdict:
    changes = [process.change for process in job.processes.values() if process.change]
    progressed = any(change.progressed for change in changes)
    if progressed and (not blocked or max(change.seconds for change in changes) < TELLING_SECONDS):
        return "running"
    if not blocked:
        return "unknown" if unseen or not job.processes else "running"
    if progressed or not unseen:
        return "waiting"
    releasers = graph.reachable({rank: b.apparent for rank, b in blocked.items()}, blocked) - blocked.keys()
    held_elsewhere = {rank for rank, p in job.processes.items() if p.condition in ("traced", "uninterruptible")}
    depends_on_unseen = bool(releasers) and releasers <= set(unseen) - held_elsewhere
    return "unknown" if depends_on_unseen else "waiting"


def _is_open_ended(blockage: Blockage) -> bool:
    return blockage.kind in OPEN_ENDED and not blockage.obstacles


def _may_be_stuck(blockage: Blockage) -> bool:
    """Where a rank's queues were read and its wait is not among them, a guess is worth nothing."""
    if not blockage.is_guess:
        return bool(blockage.apparent)
    is_informed = blockage.gathering is not None or blockage.process.communicators is None
    return bool(blockage.apparent) and is_informed and not _is_open_ended(blockage)


def _doubts(analysis: Analysis) -> dict[Doubt, list[int]]:
    """A rank that plainly waits for a busy one needs no excuse for not being proved stuck."""
    found: dict[Doubt, list[int]] = {}
    for rank, blockage in sorted(analysis.blocked.items()):
        is_explained = rank not in analysis.likely and blockage.apparent and not blockage.is_guess
        if blockage.doubt and rank not in analysis.stuck and not is_explained:
            found.setdefault(blockage.doubt, []).append(rank)
    return found


def _analyse(job: Job) -> Analysis:
    ledger = Ledger()
    blocked = _blocked_ranks(job, ledger)
    _add_proofs_from_own_queues(job, blocked)
    processes = job.processes
    unseen = [rank for rank in range(job.size) if _is_unseen(processes.get(rank))]
    ended = {rank for rank, p in processes.items() if p.condition == "dead" or p.phase == "finalized"}
    silent = {rank for rank in ended if (change := processes[rank].change) and not change.progressed}

    stuck = graph.held({rank: blockage.proved for rank, blockage in blocked.items() if blockage.proved}, silent)
    stuck = stuck if job.is_size_known else set()
    verdict = "deadlock" if stuck else _unproved_verdict(job, blocked, unseen)
    if verdict == "running":
        return Analysis(job, verdict, unseen)
    for rank in stuck:  # Whatever is proved must have an explanation too.
        blocked[rank].apparent = blocked[rank].apparent or blocked[rank].proved
    likely = graph.held({rank: b.apparent for rank, b in blocked.items() if _may_be_stuck(b)}, ended) | stuck
    findings, slips, in_cycle = causes.find(job, ledger, blocked, likely, ended)
    # Ranks that are merely busy are not to blame for a deadlock beside them.
    leading = [finding for finding in findings if type(finding) is type(findings[0])]
    culprits = {rank for finding in leading for rank in finding.culprits}
    library_sides = libraries.sides(job, likely, findings[0] if findings else None)
    if library_sides:
        culprits = set(library_sides.culprits)
    folded = list(groups.fold(blocked, slips, culprits, in_cycle, likely))
    guesses = {rank: b.apparent for rank, b in blocked.items() if b.apparent and not _is_open_ended(b)}
    unreleased = graph.held(guesses) if len(stuck) < len(blocked) else stuck
    analysis = Analysis(job, verdict, unseen, blocked, stuck, likely, unreleased, findings, sorted(culprits), folded)
    analysis.library_sides = library_sides
    analysis.doubts = _doubts(analysis)
    return analysis


def analyse(processes: Sequence[Process]) -> Analysis:
    """Raises `mpiqueues.errors.Error` if they are not the ranks of one job."""
    with codec.bulk():
        return _analyse(Job(transfers.complete_sends(processes)))
