"""Causes at which the waiting ends with no cycle: ranks that have ended, are stopped or are busy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ..model import Frame, calls
from ..model.calls import Kind
from ..proof.blockages import Blocked
from ..proof.job import Job
from .findings import (
    AbnormalFlow,
    Dead,
    FileLock,
    Finalized,
    Finding,
    LikelyDeadlock,
    MissingFromCollective,
    Stopped,
    Straggler,
    WildcardRace,
)
from .near_misses import NearMisses

MAX_FINDINGS = 5  # Of one kind.


def abnormal_flows(job: Job) -> Iterator[Finding]:
    """What every rank has is the program's ordinary way. An exit may well be, too, if another rank has worse."""
    alike: dict[tuple[str, str | None, Frame | None], list[int]] = {}
    flows = {rank: flow for rank in job.ranks_where(lambda p: p.abnormal) if (flow := job.samples[rank].abnormal)}
    for rank, flow in sorted(flows.items()):
        alike.setdefault((flow.kind, flow.name, flow.origin), []).append(rank)
    if len(flows) == job.size and len({(kind, name) for kind, name, _ in alike}) == 1:
        return
    has_worse = any(kind != "exit" for kind, _, _ in alike)
    for members in list(alike.values())[:MAX_FINDINGS]:
        finding = AbnormalFlow(members, flows[members[0]]).blaming(members)
        yield finding.as_symptom() if has_worse and flows[members[0]].kind == "exit" else finding


def wildcard_races(job: Job, stuck: Blocked, near_misses: NearMisses) -> Iterator[Finding]:
    """A receive that is meant to serve each peer once a round has served one twice."""
    having = job.ranks_where(lambda process: any(comm.wildcard_matches for comm in process.communicators or ()))
    for rank in [rank for rank in having if rank in stuck][:MAX_FINDINGS]:
        for member in job.members[rank]:
            matches = member.comm.wildcard_matches
            latest = [match for match in matches if (match.site, match.tag) == (matches[-1].site, matches[-1].tag)]
            turns = Counter(match.world_peer for match in latest)
            for peer in near_misses.senders_of_strays(rank, latest[-1].tag) if latest else ():
                favourite, count = turns.most_common(1)[0]
                is_waiting = peer in stuck and rank in stuck.apparent[peer]
                if (
                    is_waiting
                    and count >= turns[peer] + 2
                    and stuck[rank].call.line != (latest[-1].site or Frame()).line
                ):
                    taken = next(match for match in reversed(latest) if match.world_peer == favourite)
                    yield WildcardRace(sorted({rank, peer}), member, taken, peer).blaming([rank])
                    break


def ended_peers(job: Job, blocked: Blocked, awaited: Collection[int]) -> Iterator[Finding]:
    known = [(rank, job.samples[rank]) for rank in sorted(awaited) if rank in job.samples]
    if not known:
        return
    waiters = blocked.ranks_where(lambda blockage: blockage.kind is not Kind.FINALIZE) or list(blocked)
    if dead := [rank for rank, process in known if process.condition == "dead"]:
        yield Dead(dead, waiters).blaming(dead)
    if finalized := [rank for rank, process in known if process.phase == "finalized"]:
        yield Finalized(finalized, waiters).blaming(finalized)


def file_locks(blocked: Blocked) -> Iterator[Finding]:
    waiters: dict[tuple[object, str | None], list[int]] = {}
    for rank in blocked.ranks_where(lambda blockage: blockage.system_call):
        if sleep := blocked[rank].system_call:
            waiters.setdefault((blocked.apparent[rank][0], sleep.subject), []).append(rank)
    for (holder, _), members in list(waiters.items())[:MAX_FINDINGS]:
        system_call = blocked[members[0]].system_call
        if isinstance(holder, int) and system_call:
            yield FileLock(sorted({holder, *members}), holder, members, system_call).blaming([holder])


def busy_ranks(job: Job, roots: Collection[int], waiters: Sequence[int]) -> Iterator[Finding]:
    """`roots` are the ranks at which the waiting ends. Those that have not communicated are to blame."""
    stopped, stragglers = [], []
    for rank in sorted(rank for rank in roots if rank in job.samples):
        process = job.samples[rank]
        if process.condition in ("stopped", "traced"):
            stopped.append(rank)
        elif process.condition not in ("dead", "forbidden") and process.phase != "finalized":
            stragglers += [] if process.change and process.change.progressed else [rank]
    if stopped:
        yield Stopped(stopped).blaming(stopped)
    if stragglers:
        stand_out = len(stragglers) <= job.size - len(stragglers)
        yield Straggler(stragglers, waiters).blaming(stragglers if stand_out else [])


def from_stacks_alone(stuck: Blocked) -> Iterator[Finding]:
    """For ranks with no queues. A healthy job is often caught with all its ranks in one collective, too."""
    if not stuck or any(blockage.cohort.blocked.process.communicators is not None for blockage in stuck.sorts):
        return
    functions = {blockage.cohort.blocked.call.function for blockage in stuck.sorts}
    if len(functions) > 1 or calls.kind(next(iter(functions))) not in calls.COLLECTIVE_KINDS:
        yield LikelyDeadlock(sorted(stuck))


def absences(stuck: Blocked, explained: Collection[int]) -> Iterator[Finding]:
    """Collectives whose ranks are only victims: the ranks that they lack are stuck for another reason."""
    told = {blockage.instance for blockage in set(map(stuck.samples.__getitem__, explained))}
    instances = {b.instance: None for b in stuck.sorts if b.instance and b.instance not in told}
    for instance in list(instances)[:MAX_FINDINGS]:
        if instance.absent and instance.function != "MPI_Finalize":
            yield MissingFromCollective(instance.absent, instance)
