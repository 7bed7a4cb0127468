"""Gather what every detector finds. ranking.py decides which of it is the cause."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from ..model import Process
from ..proof import collectives, graph
from ..proof.blockages import Blocked
from ..proof.job import Job
from ..proof.ledger import Ledger
from . import components, libraries, ranking, sinks, windows
from .findings import Finding, NearMiss, UnstartedRequest
from .near_misses import NearMisses

MAX_DIVERGENCES = 5


class Causes(NamedTuple):
    findings: list[Finding]  # Root causes first.
    culprits: set[int]
    misses: dict[int, Finding]  # What nearly completes a rank's wait.
    in_cycle: set[int]


def _symptoms(findings: Iterable[Finding]) -> Iterator[Finding]:
    return (finding.as_symptom() for finding in findings)


def _divergences(job: Job) -> Iterator[Finding]:
    """MPI_Finalize is numbered as a collective, but a rank that is there has not called a wrong one."""
    for divergence in itertools.islice(collectives.divergences(job), MAX_DIVERGENCES):
        sides, finding = divergence.round.sides, components.diverged(divergence)
        is_early_end = len(sides) == 2 and any(signature.function == "MPI_Finalize" for signature in sides)
        yield finding.as_symptom() if is_early_end and not divergence.parting else finding


def _is_early(job: Job, miss: Finding) -> bool:
    """Whether the message is more likely one for a later receive, which has arrived before its time.

    It is if it would not fit. So is one of another size, where its sender stands in the same receive: whatever that
    rank has sent, it is not what both would send after that line.
    """
    if not isinstance(miss, NearMiss) or miss.stray.bytes is None or miss.receive.operation.bytes is None:
        return False
    room, waiter, sender = miss.receive.operation.bytes, miss.receive.member.process, job.samples.get(miss.stray.source)
    if miss.receive.operation.probe or miss.stray.bytes == room:
        return False
    return miss.stray.bytes > room or (miss.difference == "tag" and sender is not None and _is_alike(waiter, sender))


def _is_alike(one: Process, other: Process) -> bool:
    """Whether two ranks stand in the same blocking receive, for the same tag."""

    def standing(process: Process) -> object:
        tags = {
            operation.tag for _, queue, operation in process.operations() if queue == "receives" and operation.waited_on
        }
        return process.call and (process.call.function, process.call.file, process.call.line, tags)

    return bool(one.call and one.call.function == "MPI_Recv" and one.call.line) and standing(one) == standing(other)


def _misses(job: Job, found: Iterable[tuple[int, Finding]]) -> dict[int, Finding]:
    """A message that waits for a request to be started was not meant for another receive."""
    misses = {
        rank: miss.as_symptom() if _is_early(job, miss) else miss
        for rank, miss in found
        if not libraries.is_librarys_own(job, miss)
    }
    unstarted = {tuple(miss.ranks) for miss in misses.values() if isinstance(miss, UnstartedRequest)}
    return {
        rank: miss
        for rank, miss in misses.items()
        if not (isinstance(miss, NearMiss) and tuple(miss.ranks) in unstarted)
    }


def find(job: Job, ledger: Ledger, blocked: Blocked, likely: Collection[int], ended: Collection[int]) -> Causes:
    """`likely` are the ranks that appear to be stuck for good."""
    needs, in_order = blocked.apparent, sorted(likely)
    hopeless = blocked if in_order == list(blocked) else blocked.among(in_order)
    free = [rank for rank in blocked if rank not in likely] if len(likely) < len(blocked) else []
    cycles = graph.cycles(hopeless.apparent, set(hopeless.ranks_where(lambda blockage: blockage.instance)))
    connected = [components.Component(job, blocked, members, path) for members, path in cycles]
    in_component = set().union(*(component.members for component in connected))
    # The waiting ends at these. Every other rank is a victim, whatever it asks for.
    roots = in_component.union(
        rank for rank in (hopeless if ended else ()) if any(need in ended for need in needs[rank])
    )
    busy = [rank for rank in graph.reachable(needs, free) if rank not in blocked]

    near_misses = NearMisses(job, ledger, likely)
    misses = _misses(job, near_misses.find_all(hopeless))
    awaited = graph.reachable(needs, blocked) if ended else set()
    findings = [
        *sinks.abnormal_flows(job),
        *sinks.wildcard_races(job, hopeless, near_misses),
        *(miss if rank in roots else miss.as_symptom() for rank, miss in misses.items()),
        *_divergences(job),
        *sinks.file_locks(blocked),
        *sorted(windows.findings(blocked, likely), key=lambda finding: not finding.culprits),
        *sinks.ended_peers(job, hopeless or blocked, awaited.intersection(ended)),
        *(finding for component in connected for finding in component.faults(near_misses)),
        *_symptoms(sinks.absences(hopeless, in_component)),
        *sinks.busy_ranks(job, busy, free),
        *sinks.from_stacks_alone(hopeless),
    ]
    findings, culprits = ranking.rank(findings, hopeless.apparent, roots, ended)
    in_cycle = in_component.difference(hopeless.ranks_where(lambda blockage: blockage.is_guess))
    # A collective is one node of the graph, so all of its ranks are in a cycle if one is.
    instances = {blockage.instance for blockage in set(map(blocked.samples.__getitem__, in_cycle))}
    in_cycle.update(*(instance.inside for instance in instances if instance))
    return Causes(findings, culprits, {rank: miss for rank, miss in misses.items() if not miss.is_symptom}, in_cycle)
