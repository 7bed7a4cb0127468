"""Apply the rules to each blocked rank.

The rules are given a cohort, and the `Facts` that the join found about one of its ranks. They are never told which
rank that is, so what they say holds for each rank with equal facts.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..base import log
from ..base.frozen import replace
from ..model.calls import Kind
from . import appearances, blocked_calls, folding, graph, needs, rules, windows
from .blockages import AwaitedCollective, Blockage, Blocked, Cohort, Obstacle
from .blocked_calls import BlockedCall, Pending
from .collectives import CollectiveInstance, Collectives, Signature, signature_of
from .doubts import DoubtKind
from .graph import Gate, Node
from .job import Job
from .ledger import Ledger, Match
from .needs import Need, Needs
from .records import Peer, Record


class Facts(NamedTuple):
    messages: tuple[Match, ...]
    steps: tuple[Match, ...]  # Of those that it waits for.
    is_root: tuple[bool, ...]  # Of each of its collectives.
    window: tuple[tuple[Need, ...], tuple[int, ...]] | None  # What its obstacles prove, and whom it appears to need.
    is_ahead: bool  # Another rank is seen not to have entered its collective.


class Judgement(NamedTuple):
    """What the rules say of a cohort's ranks whose peers stand alike. Its nodes may be names; see `records.Peer`."""

    proved: Sequence[Node]  # A rank can go on once all of its needs can.
    doubt: DoubtKind | None
    apparent: Sequence[Node]
    is_guess: bool = False
    idle: Sequence[Pending] = ()


def _by_rank(columns: Sequence[Iterable[object]], count: int) -> Iterable[tuple[Any, ...]]:
    return zip(*columns) if columns else itertools.repeat((), count)


def _in_world_ranks(job: Job, nodes: Sequence[Node], ranks: list[int]) -> Iterable[Sequence[Node]]:
    """The nodes as each of the ranks has them."""
    columns: list[Iterable[Node]] = []
    for node in nodes:
        if type(node) is Peer:
            columns.append(job.named(ranks, node))
        elif isinstance(node, Gate) and node.inputs and not node.ranges:  # Other gates are shared by many calls.
            columns.append([Gate(node.any, inputs) for inputs in _in_world_ranks(job, node.inputs, ranks)])
        else:
            columns.append([node] * len(ranks))
    return _by_rank(columns, len(ranks))


def _peers_of_steps(cohort: Cohort, steps: Iterable[Pending]) -> Iterator[int]:
    names = {step.peer for step in steps} - {None}
    return itertools.chain.from_iterable(cohort.job.named(cohort.ranks, name) for name in names)


class _Waits:
    def __init__(self, job: Job, ledger: Ledger) -> None:
        self._job, self._ledger = job, ledger
        self._collectives, self._needs, self._windows = Collectives(job), Needs(job, ledger), windows.Windows(job)
        # Every rank has its place in these from the start, so that they keep their order.
        self._samples: dict[int, Any] = dict.fromkeys(job.records)
        self._apparent = self._samples.copy()
        self._proved: graph.Needs = {}  # Where they are not the apparent needs.

    def _find_collectives(self, cohort: Cohort) -> None:
        def attend(instance: CollectiveInstance, steps: list[Pending]) -> CollectiveInstance:
            cohort.attended.append(instance)
            self._collectives.add(cohort.ranks, instance)
            instance.peer_finders.append(functools.partial(_peers_of_steps, cohort, steps))
            return instance

        found, blocked = self._collectives, cohort.blocked
        for place, collective in blocked.collectives:
            communicator = cohort.sides[place].communicator
            if not communicator.is_numbered:
                cohort.has_unknown_part = True
                continue
            signature = signature_of(collective, blocked.record.communicators[place].inter)
            instance = found.instance(communicator, signature, collective.sequence)
            attend(instance, [step for step in blocked.steps if step.place == place])
            cohort.collectives.append(AwaitedCollective(place, collective, instance))
        if blocked.kind is Kind.FINALIZE:
            cohort.instance = attend(found.instance(None, Signature("MPI_Finalize")), [])
        elif cohort.collectives:
            cohort.instance = min(cohort.collectives, key=lambda item: item.collective.sequence).instance
        elif blocked.is_collective:
            own = blocked.own_place
            own_communicator, comm = (
                (None, None) if own is None else (cohort.sides[own].communicator, blocked.record.communicators[own])
            )
            signature = found.signature_of_call(comm, blocked.call)
            cohort.instance = attend(found.instance(own_communicator, signature), blocked.steps)

    def _cohorts(self) -> list[Cohort]:
        """Each rank is also added to its collectives. All keep the order of the job's processes."""
        job, call_of = self._job, functools.cache(blocked_calls.of_record)
        members: dict[tuple[Any, ...], list[int]] = {}
        for (record, sides), ranks in job.sorts.items():
            if blocked := call_of(record):
                is_shared = all(sides[place] for place in blocked.places)
                for alike in [ranks] if is_shared else ([rank] for rank in ranks):
                    key = (blocked, *(job.side(alike[0], place) for place in blocked.places))
                    members.setdefault(key, []).extend(alike)
        index_of = job.index_of.__getitem__
        cohorts = [Cohort(job, key[0], key[1:], sorted(ranks, key=index_of)) for key, ranks in members.items()]
        cohorts.sort(key=lambda cohort: index_of(cohort.ranks[0]))
        for cohort in cohorts:
            self._find_collectives(cohort)
        for instance in {instance for cohort in cohorts for instance in cohort.attended}:
            instance.inside.sort(key=index_of)
        return cohorts

    def _matches(self, cohort: Cohort, operations: Iterable[Pending]) -> Iterable[tuple[Match, ...]]:
        sides, record = cohort.sides, cohort.blocked.record
        columns = [
            self._ledger.matches(sides[each.place], record.end(each.place), each.queue, each.operation, cohort.ranks)
            for each in operations
        ]
        return _by_rank(columns, len(cohort.ranks))

    def _ranks_by_facts(self, cohort: Cohort, obstacles: dict[int, list[Obstacle]]) -> dict[Any, list[int]]:
        blocked, ranks = cohort.blocked, cohort.ranks
        roots = [needs.root_of(cohort, item) for item in cohort.collectives]
        on_window = {
            rank: (tuple(map(windows.need, found)), tuple(self._windows.apparent_needs(blocked, rank, found)))
            for rank, found in obstacles.items()
        }
        ahead = cohort.instance.ahead if cohort.instance and blocked.steps else set()
        all_facts = zip(
            self._matches(cohort, blocked.messages),
            self._matches(cohort, [step for step in blocked.steps if step.operation.waited_on]),
            _by_rank([[rank == root for rank in ranks] for root in roots], len(ranks)),
            map(on_window.get, ranks),
            map(ahead.__contains__, ranks),
        )
        return folding.by_key(all_facts, ranks)

    def _judge(self, cohort: Cohort, facts: Facts) -> Judgement:
        blocked = cohort.blocked
        messages = [self._needs.of_message(cohort, *pair) for pair in zip(blocked.messages, facts.messages)]
        call_needs = rules.CallNeeds(
            messages,
            self._needs.of_steps(cohort, facts.is_ahead) if blocked.steps else [],
            [self._needs.of_collective(cohort, *pair) for pair in zip(cohort.collectives, facts.is_root)],
            list(facts.window[0]) if facts.window else [],
        )
        proved, doubt = rules.prove(cohort, call_needs)
        if facts.window:
            return Judgement(proved, doubt, facts.window[1])
        are_idle = [appearances.is_idle(match, need.doubt) for match, need in zip(facts.messages, messages)]
        apparent, is_guess = appearances.of_call(cohort, messages, are_idle, facts.steps)
        return Judgement(proved, doubt, apparent, is_guess, tuple(itertools.compress(blocked.messages, are_idle)))

    def _add_cohort(self, cohort: Cohort) -> None:
        obstacles = {}
        for rank in cohort.ranks if cohort.blocked.kind is Kind.WINDOW else ():
            if (found := self._windows.obstacles(cohort.blocked, rank)) is not None:
                obstacles[rank] = found
        for facts, ranks in self._ranks_by_facts(cohort, obstacles).items():
            proved, doubt, apparent, is_guess, idle = self._judge(cohort, Facts(*facts))
            if doubt:
                log.debug("rank %d in %s is not proved stuck: %s", ranks[0], cohort.blocked.call.function, doubt.value)
            sample = Blockage(ranks[0], cohort, cohort.instance, doubt, is_guess, idle)
            self._samples.update(zip(ranks, itertools.repeat(sample)))
            self._apparent.update(zip(ranks, _in_world_ranks(self._job, apparent, ranks)))
            # A name may equal a world rank and mean another.
            if not proved or [(type(n), n) for n in apparent] != [(type(n), n) for n in proved]:
                self._proved.update(zip(ranks, _in_world_ranks(self._job, proved, ranks)))
        for rank, found in obstacles.items():
            self._samples[rank] = replace(self._samples[rank], obstacles=found)

    def _add_waits_for_file_locks(self) -> None:
        """Outside MPI, for a lock that a rank holds."""
        job = self._job
        for rank in job.ranks_where(lambda sample: any(t.sleep and t.sleep.holder for t in sample.threads)):
            process = job.processes[rank]
            if not blocked_calls.is_standing(process) or blocked_calls.current_call(process):
                continue
            for sleep in (thread.sleep for thread in process.threads):
                holder = job.rank_of_process(process.host, sleep.holder) if sleep and sleep.holder else None
                if holder is not None:
                    cohort = Cohort(job, BlockedCall(Record(process), None), (), [rank])
                    self._samples[rank] = Blockage(rank, cohort, None, DoubtKind.OUTSIDE_MPI, system_call=sleep)
                    self._apparent[rank], self._proved[rank] = (holder,), ()
                    break

    def blocked(self) -> tuple[Blocked, graph.Needs]:
        for cohort in self._cohorts():
            self._add_cohort(cohort)
        self._add_waits_for_file_locks()
        for rank in [rank for rank, sample in self._samples.items() if sample is None]:
            del self._samples[rank], self._apparent[rank]
        proved = self._apparent | self._proved
        for rank in [rank for rank, nodes in self._proved.items() if not nodes]:
            del proved[rank]
        return Blocked(self._samples, self._apparent), proved


def blocked_ranks(job: Job, ledger: Ledger) -> tuple[Blocked, graph.Needs]:
    """In the order of the job's processes, and with the needs that are proved."""
    return _Waits(job, ledger).blocked()
