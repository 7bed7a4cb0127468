"""An AND/OR wait-for graph. Ranks that wait for a whole group share one gate, so its size is linear."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Union

from ..model import Ranges


class Gate:
    """Opens when all of its inputs are free, or with `any` when one is."""

    __slots__ = ("any", "inputs", "ranges")

    def __init__(self, any_: bool, inputs: Sequence[Node], ranges: Ranges = ()) -> None:
        self.any, self.inputs = any_, inputs
        self.ranges = ranges  # The inputs, where they are all ranks.


Node = Union[int, Gate]
Needs = Mapping[int, Sequence[Node]]  # A rank can go on once all of its needs are free.


def any_of(nodes: Sequence[Node]) -> Node:
    return nodes[0] if len(nodes) == 1 else Gate(True, nodes)


def _inputs(needs: Needs, node: Node) -> Sequence[Node]:
    return node.inputs if isinstance(node, Gate) else needs.get(node, ())


def _is_any_free(needs: Needs, silent: Collection[int]) -> bool:
    """Whether the reduction has anywhere to start."""
    if not all(needs.values()):
        return True
    met: set[Node] = set()
    others = set(itertools.chain.from_iterable(needs.values())).difference(needs)
    while others:
        gates = [node for node in others if isinstance(node, Gate)]
        if not all(node in silent for node in others.difference(gates)) or not all(g.any or g.inputs for g in gates):
            return True
        met.update(gates)
        others = {source for gate in gates for source in gate.inputs}.difference(needs) - met
    return False


def held(needs: Needs, silent: Collection[int] = ()) -> set[int]:
    """The ranks that nothing can release. A rank with no needs is free, unless it is `silent`: it has ended."""
    if not _is_any_free(needs, silent):
        return set(needs)
    dependents: dict[Node, list[Node]] = {}
    missing: dict[Node, int] = {}
    unexplored: list[Node] = list(needs)
    while unexplored:
        node = unexplored.pop()
        inputs = _inputs(needs, node)
        missing[node] = 1 if isinstance(node, Gate) and node.any else len(inputs)
        for source in inputs:
            if source not in dependents:
                dependents[source] = []
                if source not in needs:
                    unexplored.append(source)
            dependents[source].append(node)
    free = [node for node, count in missing.items() if not count and node not in silent]
    while free:
        for node in dependents.get(free.pop(), ()):
            missing[node] -= 1
            if not missing[node]:
                free.append(node)
    return {rank for rank in needs if missing[rank] > 0}


def reachable(needs: Needs, starts: Iterable[int]) -> set[int]:
    """The ranks that the starts wait for, directly or not."""
    explored: set[Node] = set(starts)
    seen = set(itertools.chain.from_iterable(map(needs.get, explored, itertools.repeat(()))))  # type: ignore[arg-type]
    unexplored = list(seen - explored)
    while unexplored:
        for node in _inputs(needs, unexplored.pop()):
            if node not in seen:
                seen.add(node)
                unexplored.append(node)
    return {node for node in seen if type(node) is int}


def _components(needs: Needs) -> Iterator[list[Node]]:
    """Tarjan's strongly connected components, without recursion."""
    order: dict[Node, int] = {}
    low: dict[Node, int] = {}
    stack: list[Node] = []
    for root in needs:
        work: list[tuple[Node, Iterator[Node], int]] = []
        node: Node | None = None if root in order else root
        while node is not None or work:
            if node is not None:
                order[node] = low[node] = len(order)
                work.append((node, iter(_inputs(needs, node)), len(stack)))
                stack.append(node)
            current, rest, height = work[-1]
            node = None
            for following in rest:
                if following not in order:
                    node = following
                    break
                if following in low and low[following] < low[current]:
                    low[current] = low[following]
            if node is None:
                work.pop()
                if low[current] == order[current]:
                    component = stack[height:]
                    del stack[height:]
                    for member in component:
                        del low[member]
                    yield component
                else:
                    low[work[-1][0]] = min(low[work[-1][0]], low[current])


def _shortest_cycle(needs: Needs, component: Collection[Node], start: int) -> list[int]:
    """Prefers a way through another rank to the one by which a wildcard leads straight back."""
    came_from: dict[Node, Node] = {start: start}
    queue: deque[Node] = deque([start])
    leading_back: set[Node] = {start}
    while queue:
        node = queue.popleft()
        for following in _inputs(needs, node):
            if following in component and following not in came_from:
                came_from[following] = node
                queue.append(following)
            elif following in leading_back:
                path, step = [], node
                while step != start:
                    path += [step] if isinstance(step, int) else []
                    step = came_from[step]
                if path:
                    return [start, *reversed(path)]
                leading_back.add(node)
    return [start]


def cycles(needs: Needs, order: Callable[[int], bool]) -> Iterator[tuple[list[int], list[int]]]:
    """Each set of ranks that wait for each other, and a shortest way round from the first in `order`."""
    for component in _components(needs):
        members = sorted(node for node in component if isinstance(node, int))
        if members and (len(component) > 1 or members[0] in needs.get(members[0], ())):
            yield members, _shortest_cycle(needs, set(component), min(members, key=order))
