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
    misses: dict[int, Finding]  # What nearly completes a rank's wait.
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


def _best_misses(misses: dict[int, Finding]) -> dict[int, Finding]:
    """A message that waits for a request to be started was not meant for another receive."""
    unstarted = {tuple(near_miss.ranks) for near_miss in misses.values() if isinstance(near_miss, UnstartedRequest)}
    return {
        rank: near_miss
        for rank, near_miss in misses.items()
        if not (isinstance(near_miss, NearMiss) and tuple(near_miss.ranks) in unstarted)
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
    cycles = graph.cycles(hopeless_needs, lambda rank: blocked[rank].instance is not None)
    tangles = [knots.Knot(job, blocked, members, path) for members, path in cycles]
    in_knot = {rank for knot in tangles for rank in knot.members}

    near_misses = NearMisses(job, ledger, likely)
    found_misses = near_misses.find_all(hopeless)
    misses = _best_misses(
        {rank: near_miss for rank, near_miss in found_misses if not libraries.is_librarys_own(job, near_miss)}
    )
    # A rank that waits for a knot is stuck whatever it asks for, so its own near miss is not the cause.
    bystanders = [rank for rank in misses if rank not in in_knot and not any(need in ended for need in needs[rank])]
    lesser_misses = _symptoms(misses.pop(rank) for rank in bystanders)
    locks = list(holdups.file_locks(blocked))
    divergences = list(itertools.islice(collectives.divergences(job), MAX_DIVERGENCES))
    history = [knots.diverged(divergence) for divergence in divergences]
    _symptoms(f for f in history if isinstance(f, Diverged) and _is_only_an_early_end(f.divergence))

    elsewhere: list[Finding] = []
    faults: list[Finding] = []
    explained = {*misses, *(rank for lock in locks if isinstance(lock, FileLock) for rank in lock.waiters)}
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
            pair = (other.other, other.instance.communicator)
            _symptoms(f for f in history if isinstance(f, Diverged) and f.divergence.communicator in pair)
        found = list(knot.faults(near_misses))
        has_cause = other is not None or not explained.isdisjoint(knot.members)
        faults += _symptoms(found) if has_cause else found[:1] + _symptoms(found[1:])

    awaited = graph.reachable(needs, blocked) if ended else set()
    gone = list(holdups.ended_peers(job, hopeless or blocked, awaited.intersection(ended)))
    _symptoms(finding for finding in gone if misses and isinstance(finding, Finalized))
    findings = [*misses.values(), *elsewhere, *history, *locks, *on_windows, *gone, *faults]
    findings += lesser_misses + _symptoms(holdups.absences(hopeless, in_knot))
    findings += holdups.stalled_transfers(job, blocked)
    findings += holdups.busy_ranks(job, [rank for rank in graph.reachable(needs, free) if rank not in blocked], free)
    if hopeless and all(blockage.cohort.blocked.process.communicators is None for blockage in hopeless.values()):
        guesses = [] if gone or locks else list(holdups.from_stacks_alone(hopeless))
        findings += _symptoms(guesses) if faults else guesses
    findings.sort(key=lambda finding: finding.is_symptom)
    in_cycle = {rank for rank in in_knot if not blocked[rank].is_guess}
    # A collective is one node of the graph, so all of its ranks are in a cycle if one is.
    instances = {blocked[rank].instance for rank in in_cycle}
    in_cycle.update(rank for instance in instances if instance for rank in instance.inside)
    return Causes(findings, misses, in_cycle)
