"""Reduce the wait-for graph, and put the verdict together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from .. import codec, ranks
from ..errors import TRACK_REMEDY, Error
from ..model import Diagnosis, Finding, Process, Snapshot, Verdict
from . import blockages as doubts
from . import calls, collective_findings, findings, graph, waits
from .blockages import Blockage, Blockages
from .index import Index
from .mismatches import Mismatches
from .wording import MOST_OF_A_KIND, with_verb

# Over less time than this, a healthy job has many ranks that happen not to move.
TELLING_SECONDS = 0.1


def _limits(index: Index, blocked: Mapping[int, Blockage], unseen: Sequence[int]) -> Iterator[str]:
    by_doubt: dict[str, list[int]] = {}
    for rank, blockage in blocked.items():
        if blockage.doubt:
            by_doubt.setdefault(blockage.doubt, []).append(rank)
    for doubt, members in by_doubt.items():
        remedy = f"; to get queues and a proof, {TRACK_REMEDY}" if doubt in (doubts.NO_QUEUES, doubts.VENDOR) else ""
        yield f"{'each of ' if len(members) > 1 else ''}{ranks.phrase(members)} {doubt}{remedy}"
    reasons: dict[str, list[int]] = {}
    for rank in unseen:
        process = index.processes.get(rank)
        reasons.setdefault(process.unknown.get("communicators", "") if process else "", []).append(rank)
    for reason, members in list(reasons.items())[:MOST_OF_A_KIND]:
        yield f"{ranks.phrase(members)} could not be seen" + (f": {reason}" if reason else "")


def _summary(
    verdict: Verdict,
    stuck: set[int],
    likely: set[int],
    blocked: Mapping[int, Blockage],
    found: Sequence[Finding],
) -> str:
    if verdict == "deadlock":
        return f"Deadlock: {ranks.phrase(stuck)} can never continue."
    if verdict == "running":
        return "Running: no rank stays blocked in MPI."
    title = verdict.capitalize()
    if likely and all(blocked[rank].doubt == doubts.NO_QUEUES for rank in likely):
        doubt = "without queues a deadlock cannot be told from a slow exchange"
        return f"{title}: {with_verb(list(likely), 'is', 'are')} in MPI, but {doubt}."
    if likely:
        return f"{title}: {with_verb(list(likely), 'seems', 'seem')} stuck for good, but that is not proved."
    causes = [rank for finding in found if finding.kind in ("straggler", "rank-stopped") for rank in finding.ranks]
    if not blocked:
        return f"{title}: too little of the job could be read."
    subject = with_verb(list(blocked), "is", "are")
    return f"{title}: {subject} held up by {ranks.phrase(causes)}." if causes else f"{title}: {subject} blocked in MPI."


def _unproved_verdict(
    index: Index, blocked: Mapping[int, Blockage], awaited: set[int], unseen: Sequence[int]
) -> Verdict:
    changes = [process.change for process in index.processes.values() if process.change]
    progressed = any(change.progressed for change in changes)
    if progressed and (not blocked or changes[0].seconds < TELLING_SECONDS):
        return "running"
    if not blocked:
        return "unknown" if unseen or not index.processes else "running"
    releasers = awaited - blocked.keys()
    if releasers - set(unseen) or progressed:
        return "waiting"
    readable = any(index.processes[rank].communicators is not None for rank in blocked)
    halted = any(
        index.processes[rank].condition in ("traced", "uninterruptible")
        for rank in releasers
        if rank in index.processes
    )
    return "waiting" if halted or (readable and not releasers) else "unknown"


def _diagnose(index: Index) -> Diagnosis:
    blockages = Blockages(index)
    blocked = blockages.by_rank
    processes = index.processes
    unseen = [
        rank
        for rank in range(index.size)
        if (p := processes.get(rank)) is None or (p.condition != "dead" and not p.threads and p.communicators is None)
    ]
    ended = {rank for rank, p in processes.items() if p.condition == "dead" or p.phase == "finalized"}
    finished = {rank for rank in ended if (change := processes[rank].change) and not change.progressed}

    stuck = graph.held({rank: b.proved for rank, b in blocked.items() if b.proved}, finished)
    apparent = {rank: b.apparent for rank, b in blocked.items() if b.apparent}
    likely = graph.held(apparent, ended) | stuck
    everything = {rank: [item.need for item in b.awaited] for rank, b in blocked.items()}
    awaited = graph.reachable(everything, blocked)
    verdict = "deadlock" if stuck else _unproved_verdict(index, blocked, awaited, unseen)
    if verdict == "running":
        return Diagnosis(
            verdict,
            unseen=tuple(unseen),
            summary=_summary(verdict, stuck, set(), {}, ()),
            limits=tuple(_limits(index, {}, unseen)),
        )

    mismatches = Mismatches(index, blockages.ledger, likely)
    misses = {rank: miss for rank in likely if (miss := mismatches.find(rank, blocked[rank]))}
    items = {rank: waits.principal(b, likely, misses.get(rank)) for rank, b in blocked.items()}
    with_queues = {rank: apparent[rank] for rank in likely if processes[rank].communicators is not None}

    def is_victim(rank: int) -> bool:
        """A rank in a collective is usually where it should be."""
        return calls.kind(blocked[rank].call.function) in ("collective", "setup", "finalize")

    cycles = list(graph.cycles(with_queues, is_victim))
    in_cycle = {rank for members, _ in cycles for rank in members}
    communicating = {rank: needs for rank, needs in everything.items() if blocked[rank].call.function != "MPI_Finalize"}
    wanted = graph.reachable(communicating, likely) | {rank for rank in awaited if rank in ended}
    hopeless = {rank: blocked[rank] for rank in sorted(likely)}
    free = {rank: b for rank, b in blocked.items() if rank not in likely}

    # To be missing from a collective is only a symptom, in a rank that would be stuck without it.
    faults = list(collective_findings.faults(index, blockages, hopeless))
    stuck_anyway = graph.held({r: apparent[r] for r in with_queues if not is_victim(r)}, ended) if faults else set()
    symptoms = [f for f in faults if f.kind == "missing-collective" and stuck_anyway.issuperset(f.ranks)]
    found = [
        *findings.near_misses(misses),
        *(fault for fault in faults if fault.kind == "collective-mismatch"),
        *findings.ended_peers(index, hopeless or blocked, wanted),
        *(fault for fault in faults if fault.kind != "collective-mismatch" and fault not in symptoms),
        *findings.buffering(items, blocked, in_cycle),
        *findings.cycles(cycles, blocked),
        *symptoms,
        *findings.stalled_transfers(index, blocked),
        *findings.held_up(index, graph.reachable(everything, free) - blocked.keys(), free),
    ]
    if likely and not with_queues:
        found += findings.likely_deadlock(index, hopeless)

    def order(rank: int) -> int:
        """Causes before victims."""
        return 0 if rank in misses else (1 if rank in in_cycle else 3 if rank in likely else 5) + is_victim(rank)

    unproved = {rank: blocked[rank] for rank in sorted(likely - stuck)}
    unproved.update((rank, b) for rank, b in free.items() if not b.apparent or b.doubt == doubts.NO_QUEUES)
    return Diagnosis(
        verdict,
        tuple(sorted(stuck)),
        tuple(found),
        tuple(unseen),
        _summary(verdict, stuck, likely, blocked, found),
        tuple(_limits(index, unproved, unseen)),
        tuple(waits.fold(blocked, items, misses, in_cycle, order, index.size)),
    )


def diagnose(processes: Sequence[Process]) -> Diagnosis:
    """Raises `mpiqueues.errors.Error` if they are not the ranks of one job."""
    with codec.bulk():
        return _diagnose(Index(processes))


def report_on(snapshot: Snapshot) -> Snapshot:
    """The snapshot with its ranks in order, and their diagnosis."""
    ordered = sorted(snapshot.processes, key=lambda process: (process.world_rank is None, process.world_rank or 0))
    return codec.replace(snapshot, processes=tuple(ordered), diagnosis=diagnose(ordered))


def require_ranks(snapshot: Snapshot) -> Snapshot:
    """Raises `Error`, with the first reason, if not one rank could be read."""
    if any(p.world_rank is not None and (p.threads or p.communicators is not None) for p in snapshot.processes):
        return snapshot
    reasons = [*snapshot.problems, *(process.unknown.get("communicators") for process in snapshot.processes)]
    raise Error(f"no rank could be read: {next(filter(None, reasons), 'there are none')}")
