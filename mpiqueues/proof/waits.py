"""Apply the rules to each blocked rank. A twin takes its leader's results, with its own peers in them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from ..model.calls import Kind
from . import appearances, blockages, rules, windows
from .blockages import Blockage, Twin
from .collectives import Collectives
from .graph import Gate, Node
from .job import Job
from .ledger import Ledger
from .needs import Needs


def _is_shared(gate: Gate) -> bool:
    """Other gates are made for one rank's call."""
    return bool(gate.ranges) or not gate.inputs


def _renamed(node: Node, names: dict[int, int]) -> Node:
    if isinstance(node, int):
        return names.get(node, node)
    return node if _is_shared(node) else Gate(node.any, [_renamed(source, names) for source in node.inputs])


def _for_each(job: Job, nodes: list[Node], leader: int) -> Iterator[Sequence[Node]]:
    """A leader's nodes as each of its twins has them."""
    named, twins = job.named(leader), job.twins[leader]
    if all(isinstance(node, Gate) and _is_shared(node) for node in nodes):
        return itertools.repeat(nodes, len(twins.ranks))
    if all(node in named for node in nodes):
        return zip(*(twins.column(named.index(node)) for node in nodes))
    all_names = (dict(zip(named, job.named(twin))) for twin in twins.ranks)
    return ([_renamed(node, names) for node in nodes] for names in all_names)


class _Waits:
    def __init__(self, job: Job, ledger: Ledger) -> None:
        self._job = job
        self._collectives, self._needs, self._windows = Collectives(job), Needs(job, ledger), windows.Windows(job)

    def _peers_of_all(self, peers: list[int], leader: int) -> Iterator[int]:
        named, twins = self._job.named(leader), self._job.twins.get(leader)
        for peer in peers:
            yield peer
            if twins and peer in named:
                yield from twins.column(named.index(peer))

    def _find_leaders(self) -> dict[int, Blockage]:
        """Every rank, twin or not, is also added to its collectives."""
        job, leaders = self._job, self._job.leaders
        found: dict[int, Blockage] = {}
        for rank in job.samples:
            leader = leaders.get(rank)
            if leader in found:
                for gathering, _ in found[leader].attended:
                    self._collectives.add(rank, gathering)
            elif leader is None and (blockage := blockages.of_rank(job, self._collectives, rank)):
                found[rank] = blockage
                for gathering, peers in blockage.attended:
                    self._collectives.add(rank, gathering)
                    gathering.peer_finders.append(functools.partial(self._peers_of_all, peers, rank))
        return found

    def _judge(self, blockage: Blockage) -> None:
        needs = self._needs
        if blockage.kind is Kind.WINDOW:
            blockage.obstacles = self._windows.obstacles(blockage)
        call_needs = rules.CallNeeds(
            [needs.of_message(message) for message in blockage.messages],
            needs.of_steps(blockage) if blockage.steps else [],
            [needs.of_collective(collective) for collective in blockage.collectives],
            [self._windows.need(obstacle) for obstacle in blockage.obstacles or ()],
        )
        rules.prove(blockage, call_needs)
        appearances.explain(self._job, needs, blockage, call_needs)

    def _work_out(self, twin: int) -> Blockage:
        blockage = blockages.of_rank(self._job, self._collectives, twin)
        assert blockage is not None
        self._judge(blockage)
        return blockage

    def _twins_of(self, leader: Blockage, work_out: Callable[[int], Blockage]) -> Iterator[Twin]:
        job, proved, apparent = self._job, list(leader.proved), list(leader.apparent)
        all_proved = list(_for_each(job, proved, leader.rank))
        all_apparent = all_proved if apparent == proved else _for_each(job, apparent, leader.rank)
        for rank, own_proved, own_apparent in zip(job.twins[leader.rank].ranks, all_proved, all_apparent):
            yield Twin(rank, leader, own_proved, own_apparent, work_out)

    def blocked(self) -> dict[int, Blockage]:
        job, found = self._job, self._find_leaders()
        for blockage in found.values():
            self._judge(blockage)
        if not job.leaders:
            return found
        work_out = functools.cache(self._work_out)
        in_order: dict[int, Blockage | None] = {**dict.fromkeys(job.samples), **found}
        for leader in found.keys() & job.twins.keys():
            in_order.update((twin.rank, twin) for twin in self._twins_of(found[leader], work_out))
        return {rank: blockage for rank, blockage in in_order.items() if blockage}


def blocked_ranks(job: Job, ledger: Ledger) -> dict[int, Blockage]:
    """In the order of the job's processes."""
    return _Waits(job, ledger).blocked()
