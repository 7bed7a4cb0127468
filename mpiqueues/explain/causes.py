"""Put the findings in order, root cause first, so that one fault reads as one finding."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ..proof import collectives, graph
from ..proof.blockages import Blockage
from ..proof.job import Job
from ..proof.ledger import Ledger
from . import holdups, knots, libraries, windows
from .findings import (
    Diverged,
    FileLock,
    Finalized,
    Finding,
    NearMiss,
    OtherCommunicator,
    UnstartedRequest,
    WindowEpoch,
    WindowLock,
)
from .near_misses import NearMisses

MAX_DIVERGENCES = 5


class Causes(NamedTuple):
    findings: list[Finding]
    slips: dict[int, Finding]  # What nearly completes a rank's wait.
    in_cycle: set[int]


def _symptoms(findings: Iterable[Finding]) -> list[Finding]:
    found = list(findings)
    for finding in found:
        finding.is_symptom, finding.culprits = True, ()
    return found


def _is_only_an_early_end(divergence: collectives.Divergence) -> bool:
    """MPI_Finalize is numbered as a collective, but a rank that is there has not called a wrong one."""
    sides = divergence.round.sides
    return (
        len(sides) == 2 and any(signature.function == "MPI_Finalize" for signature in sides) and not divergence.parting
    )


def _best_slips(slips: dict[int, Finding]) -> dict[int, Finding]:
    """A message that waits for a request to be started was not meant for another receive."""
    unstarted = {tuple(slip.ranks) for slip in slips.values() if isinstance(slip, UnstartedRequest)}
    return {
        rank: slip
        for rank, slip in slips.items()
        if not (isinstance(slip, NearMiss) and tuple(slip.ranks) in unstarted)
    }


def _follows_from_a_knot(finding: WindowLock | WindowEpoch, likely: Collection[int], in_knot: set[int]) -> bool:
    """Whether the ranks that it waits for are stuck on something of which its waiters are no part."""
    return bool(in_knot) and in_knot.isdisjoint(finding.waiters) and all(rank in likely for rank in finding.ranks)


def find(
    job: Job, ledger: Ledger, blocked: Mapping[int, Blockage], likely: Collection[int], ended: Collection[int]
) -> Causes:
    """`likely` are the ranks that appear to be stuck for good."""
    needs = {rank: blockage.apparent for rank, blockage in blocked.items()}
    hopeless, hopeless_needs, free, in_order = blocked, needs, {}, sorted(likely)
    if in_order != list(blocked):
        hopeless = {rank: blocked[rank] for rank in in_order}
        hopeless_needs = {rank: needs[rank] for rank in in_order}
        free = {rank: blockage for rank, blockage in blocked.items() if rank not in likely}
    cycles = graph.cycles(hopeless_needs, lambda rank: blocked[rank].gathering is not None)
    tangles = [knots.Knot(job, blocked, members, path) for members, path in cycles]
    in_knot = {rank for knot in tangles for rank in knot.members}

    near_misses = NearMisses(job, ledger, likely)
    found_slips = near_misses.find_all(hopeless)
    slips = _best_slips({rank: slip for rank, slip in found_slips if not libraries.is_librarys_own(job, slip)})
    # A rank that waits for a knot is stuck whatever it asks for, so its own near miss is not the cause.
    bystanders = [rank for rank in slips if rank not in in_knot and not any(need in ended for need in needs[rank])]
    lesser_slips = _symptoms(slips.pop(rank) for rank in bystanders)
    locks = list(holdups.file_locks(blocked))
    divergences = list(itertools.islice(collectives.divergences(job), MAX_DIVERGENCES))
    history = [knots.diverged(divergence) for divergence in divergences]
    _symptoms(f for f in history if isinstance(f, Diverged) and _is_only_an_early_end(f.divergence))

    elsewhere: list[Finding] = []
    faults: list[Finding] = []
    explained = {*slips, *(rank for lock in locks if isinstance(lock, FileLock) for rank in lock.waiters)}
    explained.update(rank for finding in history if not finding.is_symptom for rank in finding.ranks)
    on_windows = sorted(windows.findings(blocked, likely), key=lambda finding: not finding.culprits)
    for finding in on_windows:
        if _follows_from_a_knot(finding, likely, in_knot):
            _symptoms([finding])
        else:
            explained.update(finding.ranks)
    for knot in tangles:
        other = knot.other_communicator()
        if isinstance(other, OtherCommunicator):
            elsewhere.append(other)
            pair = (other.other, other.gathering.joint)
            _symptoms(f for f in history if isinstance(f, Diverged) and f.divergence.joint in pair)
        found = list(knot.faults(near_misses))
        has_cause = other is not None or not explained.isdisjoint(knot.members)
        faults += _symptoms(found) if has_cause else found[:1] + _symptoms(found[1:])

    awaited = graph.reachable(needs, blocked) if ended else set()
    gone = list(holdups.ended_peers(job, hopeless or blocked, awaited.intersection(ended)))
    _symptoms(finding for finding in gone if slips and isinstance(finding, Finalized))
    findings = [*slips.values(), *elsewhere, *history, *locks, *on_windows, *gone, *faults]
    findings += lesser_slips + _symptoms(holdups.absences(hopeless, in_knot))
    findings += holdups.stalled_transfers(job, blocked)
    findings += holdups.busy_ranks(job, [rank for rank in graph.reachable(needs, free) if rank not in blocked], free)
    if hopeless and all(blockage.cohort.blocked.process.communicators is None for blockage in hopeless.values()):
        guesses = [] if gone or locks else list(holdups.from_stacks_alone(hopeless))
        findings += _symptoms(guesses) if faults else guesses
    findings.sort(key=lambda finding: finding.is_symptom)
    in_cycle = {rank for rank in in_knot if not blocked[rank].is_guess}
    # A collective is one node of the graph, so all of its ranks are in a cycle if one is.
    gatherings = {blocked[rank].gathering for rank in in_cycle}
    in_cycle.update(rank for gathering in gatherings if gathering for rank in gathering.inside)
    return Causes(findings, slips, in_cycle)
