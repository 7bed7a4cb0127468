"""Apply the rules to each blocked rank. A twin takes its leader's results, with its own peers in them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..calls import Kind
from . import appearances, blockages, rules, windows
from .blockages import Blockage, Twin
from .collectives import Collectives
from .graph import Gate, Node
from .job import Job
from .ledger import Ledger
from .needs import Needs

N = TypeVar("N", int, Node)


def _is_shared(gate: Gate) -> bool:
    """Other gates are made for one rank's call."""
    return bool(gate.ranges) or not gate.inputs


def _renamed(node: Node, names: dict[int, int]) -> Node:
    if isinstance(node, int):
        return names.get(node, node)
    return node if _is_shared(node) else Gate(node.any, [_renamed(source, names) for source in node.inputs])


def _renamer(nodes: list[N], named: Sequence[int]) -> Callable[[Sequence[int]], list[N]]:
    """Given the ranks that a twin names, the result gives the twin's form of a leader's nodes."""
    if all(isinstance(node, Gate) and _is_shared(node) for node in nodes):
        return lambda own: nodes
    if all(node in named for node in nodes):
        places = [named.index(node) for node in nodes]
        return lambda own: [own[place] for place in places]
    return lambda own: [_renamed(node, dict(zip(named, own))) for node in nodes]  # type: ignore[misc]


class _Waits:
    def __init__(self, job: Job, ledger: Ledger) -> None:
        self._job = job
        self._collectives, self._needs, self._windows = Collectives(job), Needs(job, ledger), windows.Windows(job)

    def _find_leaders(self) -> dict[int, Blockage]:
        """Every rank, twin or not, is also added to its collectives."""
        job, leaders, found = self._job, self._job.leaders, {}
        attended = {}
        for rank in job.samples:
            if rank not in leaders and (blockage := blockages.of_rank(job, self._collectives, rank)):
                found[rank] = blockage
                for gathering, peers in blockage.attended:
                    self._collectives.add(rank, gathering, peers)
                if leaders and blockage.attended:
                    attended[rank] = [(each, _renamer(peers, job.named(rank))) for each, peers in blockage.attended]
            elif attended:
                for gathering, own_peers in attended.get(leaders.get(rank, rank), ()):
                    self._collectives.add(rank, gathering, own_peers(job.named(rank)))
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

    def blocked(self) -> dict[int, Blockage]:
        job, leaders = self._job, self._job.leaders
        found = self._find_leaders()
        for blockage in found.values():
            self._judge(blockage)
        if not leaders:
            return found
        work_out = functools.cache(self._work_out)
        renamers = {}
        for rank in found.keys() & leaders.values():
            leader, named = found[rank], job.named(rank)
            apparent = None if leader.apparent == leader.proved else _renamer(leader.apparent, named)
            renamers[rank] = leader, _renamer(leader.proved, named), apparent
        blocked: dict[int, Blockage] = {}
        for rank in job.samples:
            if entry := renamers.get(leaders.get(rank, -1)):
                leader, proved, apparent = entry
                twin = blocked[rank] = Twin(rank, leader, work_out)
                named = job.named(rank)
                twin.proved = proved(named)
                twin.apparent = apparent(named) if apparent else twin.proved
            elif rank in found:
                blocked[rank] = found[rank]
        return blocked


def blocked_ranks(job: Job, ledger: Ledger) -> dict[int, Blockage]:
    """In the order of the job's processes."""
    return _Waits(job, ledger).blocked()
