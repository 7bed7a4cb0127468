"""An AND/OR wait-for graph. Ranks that wait for a whole group share one gate, so its size is linear."""

from __future__ import annotations

import itertools
import sys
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


FINISHED = sys.maxsize


def any_of(nodes: Sequence[Node]) -> Node:
    return nodes[0] if len(nodes) == 1 else Gate(True, nodes)


def _inputs(needs: Needs, node: Node) -> Sequence[Node]:
    return needs.get(node, ()) if isinstance(node, int) else node.inputs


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
    """The strongly connected components that have a cycle, by Gabow's path-based method, without recursion."""
    heights: dict[Node, int] = {}  # On the stack; FINISHED once it has left it.
    stack: list[Node] = []
    for root, inputs in needs.items():
        if root in heights:
            continue
        heights[root] = 0
        stack.append(root)
        starts = [0]  # The heights at which the components on the stack start, as far as is known.
        path: list[tuple[int, Iterator[Node]]] = [(0, iter(inputs))]
        while path:
            height, rest = path[-1]
            for following in rest:
                its_height = heights.get(following)
                if its_height is None:
                    heights[following] = its_height = len(stack)
                    stack.append(following)
                    starts.append(its_height)
                    path.append((its_height, iter(_inputs(needs, following))))
                    break
                while starts[-1] > its_height:
                    starts.pop()
            else:
                path.pop()
                if starts[-1] != height:
                    continue
                starts.pop()
                component = stack[height:]
                del stack[height:]
                for member in component:
                    heights[member] = FINISHED
                if len(component) > 1 or component[0] in _inputs(needs, component[0]):
                    yield component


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


def cycles(needs: Needs, is_poor_start: Callable[[int], bool]) -> Iterator[tuple[list[int], list[int]]]:
    """Each set of ranks that wait for each other, and a shortest way round from the first that is a good start."""
    for component in _components(needs):
        if members := sorted([node for node in component if type(node) is int]):
            start = next(itertools.filterfalse(is_poor_start, members), members[0])
            yield members, _shortest_cycle(needs, set(component), start)
