"""An AND/OR wait-for graph. Ranks that wait for a whole group share one gate, so its size is linear."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Sequence
from typing import Union

from ..model import Ranges
from . import _integers


class Gate:
    """Opens when all of its inputs are free, or with `any` when one is."""

    __slots__ = ("any", "inputs", "ranges")

    def __init__(self, any_: bool, inputs: Sequence[Node], ranges: Ranges = ()) -> None:
        self.any, self.inputs = any_, inputs
        self.ranges = ranges  # The inputs, where they are all ranks.


Node = Union[int, Gate]
Needs = dict[int, Sequence[Node]]  # A rank can go on once all of its needs are free.


def any_of(nodes: Sequence[Node]) -> Node:
    return nodes[0] if len(nodes) == 1 else Gate(True, nodes)


def held(needs: Needs, silent: Iterable[int] = (), released: Iterable[int] = ()) -> set[int]:
    """The ranks that nothing can release. A rank with no needs is free, unless it is `silent`: it has ended.

    The `released` are taken to be free, whatever they need.
    """
    return _integers.held(needs, silent, released)


def reachable(needs: Needs, starts: Collection[int]) -> set[int]:
    """The ranks that the starts wait for, directly or not."""
    return _integers.reachable(needs, starts) if starts else set()


def cycles(needs: Needs, poor_starts: Container[int]) -> list[tuple[list[int], list[int]]]:
    """Each set of ranks that wait for each other, and a shortest way round from the first that is a good start."""
    return _integers.cycles(needs, poor_starts)
