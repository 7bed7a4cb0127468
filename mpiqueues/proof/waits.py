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
from ..model.calls import Kind
from . import appearances, blocked_calls, needs, rules, windows
from .blockages import AwaitedCollective, Blockage, Cohort, Judgement, Obstacle
from .blocked_calls import BlockedCall, Pending
from .collectives import CollectiveInstance, Collectives, Signature, signature_of
from .doubts import DoubtKind
from .graph import Gate, Node
from .job import Job
from .ledger import Ledger, Match
from .needs import Need, Needs
from .records import Peer, Record, Row, rank_named


class Facts(NamedTuple):
    messages: tuple[Match, ...]
    steps: tuple[Match, ...]  # Of those that it waits for.
    is_root: tuple[bool, ...]  # Of each of its collectives.
    window: tuple[tuple[Need, ...], tuple[int, ...]] | None  # What its obstacles prove, and whom it appears to need.
    is_ahead: bool  # Another rank is seen not to have entered its collective.


def _by_rank(columns: Sequence[Iterable[object]], count: int) -> Iterable[tuple[Any, ...]]:
    return zip(*columns) if columns else itertools.repeat((), count)


def _in_world_ranks(nodes: Sequence[Node], rows: Sequence[Row]) -> Iterable[Sequence[Node]]:
    """The nodes as each of the ranks with these rows has them."""
    columns: list[Iterable[Node]] = []
    for node in nodes:
        if type(node) is Peer:
            columns.append([row[int(node)] for row in rows])
        elif isinstance(node, Gate) and node.inputs and not node.ranges:  # Other gates are shared by many calls.
            columns.append([Gate(node.any, inputs) for inputs in _in_world_ranks(node.inputs, rows)])
        else:
            columns.append([node] * len(rows))
    return _by_rank(columns, len(rows))


def _peers_of_steps(cohort: Cohort, steps: Iterable[Pending]) -> Iterator[int]:
    names = {step.peer for step in steps} - {None}
    return (rank_named(cohort.job.rows[rank], name) for name in names for rank in cohort.ranks)


class _Waits:
    def __init__(self, job: Job, ledger: Ledger) -> None:
        self._job, self._ledger = job, ledger
        self._collectives, self._needs, self._windows = Collectives(job), Needs(job, ledger), windows.Windows(job)

    def _find_collectives(self, cohort: Cohort) -> None:
        def attend(instance: CollectiveInstance, steps: list[Pending]) -> CollectiveInstance:
            cohort.attended.append(instance)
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

    def _cohorts(self) -> Iterable[Cohort]:
        """Each rank is also added to its collectives."""
        job = self._job
        calls = {record: blocked_calls.of_record(record) for record in set(job.records.values())}
        cohorts: dict[object, Cohort] = {}
        for rank, record in job.records.items():
            blocked = calls[record]
            if blocked is None:
                continue
            sides = [job.side(rank, place) for place in blocked.places]
            key = (blocked, *sides)
            cohort = cohorts.get(key)
            if cohort is None:
                cohort = cohorts[key] = Cohort(job, blocked, sides)
                self._find_collectives(cohort)
            cohort.ranks.append(rank)
            for instance in cohort.attended:
                self._collectives.add(rank, instance)
        return cohorts.values()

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
        found: dict[Any, list[int]] = {}
        for rank, facts in zip(ranks, all_facts):
            found.setdefault(facts, []).append(rank)
        return found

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

    def _blockages(self, cohort: Cohort) -> Iterator[Blockage]:
        obstacles = {}
        for rank in cohort.ranks if cohort.blocked.kind is Kind.WINDOW else ():
            if (found := self._windows.obstacles(cohort.blocked, rank)) is not None:
                obstacles[rank] = found
        for facts, ranks in self._ranks_by_facts(cohort, obstacles).items():
            judgement = self._judge(cohort, Facts(*facts))
            if judgement.doubt:
                function = cohort.blocked.call.function
                log.debug("rank %d in %s is not proved stuck: %s", ranks[0], function, judgement.doubt.value)
            rows = list(map(self._job.rows.__getitem__, ranks))
            proved = apparent = list(_in_world_ranks(judgement.proved, rows))
            # A name may equal a world rank and mean another.
            if [(type(n), n) for n in judgement.apparent] != [(type(n), n) for n in judgement.proved]:
                apparent = list(_in_world_ranks(judgement.apparent, rows))
            for rank, own_proved, own_apparent in zip(ranks, proved, apparent):
                blockage = Blockage(rank, cohort, judgement, own_proved, own_apparent)
                blockage.obstacles = obstacles.get(rank)
                yield blockage

    def _waiting_for_file_locks(self) -> Iterator[Blockage]:
        """Outside MPI, for a lock that a rank holds."""
        job = self._job
        for rank in job.ranks_where(lambda sample: any(t.sleep and t.sleep.holder for t in sample.threads)):
            process = job.processes[rank]
            if not blocked_calls.is_standing(process) or blocked_calls.current_call(process):
                continue
            for sleep in (thread.sleep for thread in process.threads):
                holder = job.rank_of_process(process.host, sleep.holder) if sleep and sleep.holder else None
                if holder is not None:
                    cohort = Cohort(job, BlockedCall(Record(process), None), ())
                    blockage = Blockage(rank, cohort, Judgement((), DoubtKind.OUTSIDE_MPI, ()), (), (holder,))
                    blockage.system_call = sleep
                    yield blockage
                    break

    def blocked(self) -> dict[int, Blockage]:
        in_mpi = itertools.chain.from_iterable(map(self._blockages, self._cohorts()))
        in_order: dict[int, Blockage | None] = dict.fromkeys(self._job.records)
        for blockage in itertools.chain(in_mpi, self._waiting_for_file_locks()):
            in_order[blockage.rank] = blockage
        return {rank: blockage for rank, blockage in in_order.items() if blockage}


def blocked_ranks(job: Job, ledger: Ledger) -> dict[int, Blockage]:
    """In the order of the job's processes."""
    return _Waits(job, ledger).blocked()
