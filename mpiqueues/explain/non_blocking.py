"""Without the tracker, a non-blocking collective shows only by its messages. Its ranks do not wait for each other."""

from __future__ import annotations

from ..model import calls, columns
from ..model.calls import Kind
from ..proof.blockages import Blocked, Cohort
from ..proof.blocked_calls import Pending
from ..proof.collectives import CollectiveInstance, Signature
from ..proof.job import GlobalCommunicator, Job
from ..proof.records import rank_named


def _takes_part(communicator: GlobalCommunicator, rank: int) -> bool:
    comm = communicator.sample_at(rank) if rank in communicator.places else None
    queues = (comm.sends or (), comm.receives or ()) if comm else ()
    return any(columns.where(queue, collective=calls.NON_BLOCKING, state="pending") for queue in queues)


def _steps(cohort: Cohort) -> list[Pending]:
    """Those that its call waits for, if they are all of non-blocking collectives on one communicator."""
    steps = [step for step in cohort.blocked.steps if step.operation.waited_on]
    are_alike = {(step.place, step.operation.collective) for step in steps} == {
        (each.place, calls.NON_BLOCKING) for each in steps[:1]
    }
    return steps if are_alike else []


def gather(job: Job, blocked: Blocked) -> None:
    """Join those that wait in one. It waits for the ranks that owe it a message and have no part in it."""
    inside: dict[GlobalCommunicator, list[int]] = {}
    awaited: dict[GlobalCommunicator, set[object]] = {}
    for rank in blocked.ranks_where(lambda each: each.kind is Kind.ALL and not each.instance and _steps(each.cohort)):
        cohort = blocked.samples[rank].cohort
        steps = _steps(cohort)
        communicator = cohort.sides[steps[0].place].communicator
        inside.setdefault(communicator, []).append(rank)
        awaited.setdefault(communicator, set()).update(rank_named(job.rows[rank], step.peer) for step in steps)
    for communicator, members in inside.items():
        instance = CollectiveInstance(job, set(), communicator, Signature(calls.NON_BLOCKING), None)
        instance.inside = members
        instance.absent = [
            rank
            for rank in sorted(communicator.world_ranks)
            if rank in awaited[communicator] and not _takes_part(communicator, rank)
        ]
        for rank in members if instance.absent else ():
            blocked.revise(rank, instance=instance)
            needs = blocked.apparent[rank]
            blocked.apparent[rank] = [instance.all_absent if need is communicator.anyone else need for need in needs]
