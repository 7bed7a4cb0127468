"""Apply the rules to every blocked rank, and reduce the graph of what they prove to a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .. import codec
from ..model import Process, Verdict
from . import graph, transfers, waits
from .blockages import Blocked
from .doubts import DoubtKind
from .folding import Folded
from .job import Job
from .ledger import Ledger

# Over less time than this, a healthy job has many ranks that happen not to move.
TELLING_SECONDS = 0.1


class Outcome(NamedTuple):
    job: Job
    ledger: Ledger
    verdict: Verdict
    blocked: Blocked
    stuck: set[int]  # The ranks that are proved never to continue.
    ended: set[int]
    unseen: list[int]


def _as_if_untracked(process: Process) -> Process:
    own = process.own_queues
    if own is None:
        return process
    facts = {"communicators": own.communicators, "evidence": own.evidence, "incomplete": own.incomplete}
    return codec.replace(process, activities=(), hooks=process.hooks or own.hooks, own_queues=None, **facts)


def _add_proofs_from_own_queues(job: Job, blocked: Blocked, proved: graph.Needs) -> None:
    """Tracking must never cost a proof. Each reading gives needs that hold by themselves, so they add up."""
    if not any(each.doubt and each.cohort.blocked.process.own_queues for each in blocked.sorts):
        return
    source = job.source
    processes = (
        source.with_patterns(_as_if_untracked) if isinstance(source, Folded) else [*map(_as_if_untracked, source)]
    )
    untracked = Job(transfers.complete_sends(processes))
    others, proved_untracked = waits.blocked_ranks(untracked, Ledger(untracked))
    for rank, other in others.samples.items():
        blockage, more = blocked.samples.get(rank), proved_untracked.get(rank)
        if blockage is None:
            continue
        if more:
            proved[rank] = [*proved.get(rank, ()), *more]
        if more or (blockage.doubt and other.doubt is DoubtKind.MAY_BE_WORKING):  # Another look may lift that.
            blocked.revise(rank, doubt=other.doubt)
        # A reading that cannot count messages must not overrule one that sees a message on its way.
        is_under_way = not more and any(each.operation.waited_on for each in blockage.cohort.blocked.messages)
        if (blockage.is_guess or not (blocked.apparent[rank] or is_under_way)) and not other.is_guess:
            blocked.apparent[rank] = others.apparent[rank]
            blocked.revise(rank, is_guess=False)


def _unseen(job: Job) -> list[int]:
    unread = job.ranks_where(lambda p: p.condition != "dead" and not p.threads and p.communicators is None)
    missing = [rank for rank in range(job.size) if rank not in job.samples] if len(job.samples) < job.size else []
    return sorted(unread + missing)


def unplaced(job: Job) -> list[int]:
    """The ranks that may be in an MPI call for all that their stacks show, and that were not seen to get on."""
    return job.ranks_where(
        lambda p: "stack" in p.unknown
        and not p.call
        and not (p.change and (p.change.progressed or p.change.moved_data))
    )


def _unproved_verdict(job: Job, blocked: Blocked, unseen: Sequence[int]) -> Verdict:
    changes = [process.change for process in job.distinct if process.change]
    progressed = any(change.progressed for change in changes)
    if progressed and (not blocked or max(change.seconds for change in changes) < TELLING_SECONDS):
        return "running"
    if not blocked:
        return "unknown" if unseen or job.has_ended or unplaced(job) else "running"
    if progressed or not unseen:
        return "waiting"
    releasers = graph.reachable(blocked.apparent, blocked).difference(blocked)
    held_elsewhere = set(job.ranks_where(lambda sample: sample.condition in ("traced", "uninterruptible")))
    depends_on_unseen = bool(releasers) and releasers <= set(unseen) - held_elsewhere
    return "unknown" if depends_on_unseen else "waiting"


def decide(processes: Sequence[Process]) -> Outcome:
    """Raises `mpiqueues.errors.Error` if they are not the ranks of one job."""
    job = Job(transfers.complete_sends(processes))
    ledger = Ledger(job)
    blocked, proved = waits.blocked_ranks(job, ledger)
    _add_proofs_from_own_queues(job, blocked, proved)
    for rank in {rank for rank, _ in transfers.failed_connections(job) if rank in blocked}:
        proved.pop(rank, None)
        blocked.revise(rank, doubt=DoubtKind.CONNECTION_FAILED)
    unseen = _unseen(job)
    ended = set(job.ranks_where(lambda sample: sample.condition == "dead" or sample.phase == "finalized"))
    silent = {rank for rank in ended if (change := job.samples[rank].change) and not change.progressed}
    stuck = graph.held(proved, silent) if job.is_size_known else set()
    for rank in stuck.intersection(rank for rank, needs in blocked.apparent.items() if not needs):
        blocked.apparent[rank] = proved[rank]  # Whatever is proved must have an explanation too.
    verdict = "deadlock" if stuck else _unproved_verdict(job, blocked, unseen)
    return Outcome(job, ledger, verdict, blocked, stuck, ended, unseen)
