"""What the tracker's numbered collectives say: who has not entered one, and who entered another."""

from __future__ import annotations

from typing import NamedTuple

from ..model import Collective
from . import calls
from .graph import Gate, Node
from .index import Shared, View, all_of

# Each rank's result depends on every other rank's data.
NEEDING_ALL = ("MPI_Allreduce", "MPI_Allgather", "MPI_Alltoall", "MPI_Reduce_scatter_block")
MOST_ROUNDS = 64  # For each communicator, which keeps the work linear.

Signature = tuple[str, "int | None", "str | None"]


def signature(view: View, collective: Collective) -> Signature:
    """What all ranks must agree on. The two sides of an intercommunicator spell the root differently."""
    return (
        collective.function.removesuffix("_c"),
        None if view.comm.inter else collective.root,
        collective.operation,
    )


class Round(NamedTuple):
    """The same-numbered collective of every rank of a communicator."""

    missing: Gate  # The ranks that have not entered it, or that were not seen.
    missing_set: frozenset[int]
    entered: dict[Signature, list[int]]
    anyone: Gate


class Rounds:
    def __init__(self) -> None:
        self.known: dict[Shared, dict[int, Round]] = {}

    def get(self, shared: Shared, sequence: int) -> Round | None:
        rounds = self.known.setdefault(shared, {})
        if sequence not in rounds and len(rounds) < MOST_ROUNDS and shared.groups:
            missing = []
            entered: dict[Signature, list[int]] = {}
            for rank in shared.members:
                view = shared.views.get(rank)
                if view is None or (view.comm.collective_count or 0) < sequence:
                    missing.append(rank)
                elif record := next((c for c in reversed(view.comm.collectives) if c.sequence == sequence), None):
                    entered.setdefault(signature(view, record), []).append(rank)
            anyone = Gate(True, shared.members, tuple(triple for group in shared.groups for triple in group))
            rounds[sequence] = Round(all_of(missing), frozenset(missing), entered, anyone)
        return rounds.get(sequence)


def certain_need(view: View, collective: Collective, round_: Round, root: int | None) -> Node | None:
    """The absent ranks without which no MPI could finish it. `root` is a world rank."""
    function = calls.blocking_form(collective.function)
    if view.comm.inter or not round_.missing_set or len(view.shared.views) < len(view.shared.members):
        return None  # A rank that has freed the communicator looks the same as one that has not entered.
    if function == "MPI_Barrier":
        return round_.missing
    if not collective.bytes:
        return None
    if function in NEEDING_ALL or (function in ("MPI_Reduce", "MPI_Gather") and root == view.rank):
        return round_.missing
    return root if function in ("MPI_Bcast", "MPI_Scatter") and root in round_.missing_set else None


def first_divergence(shared: Shared) -> tuple[int, dict[Signature, list[tuple[int, Collective]]]] | None:
    """The earliest remembered collective at which ranks did different things."""
    seen: dict[int, Signature] = {}
    first: int | None = None
    for view in shared.views.values():
        for collective in view.comm.collectives:
            mark = signature(view, collective)
            if seen.setdefault(collective.sequence, mark) != mark and (first is None or collective.sequence < first):
                first = collective.sequence
    if first is None:
        return None
    sides: dict[Signature, list[tuple[int, Collective]]] = {}
    for view in shared.views.values():
        for collective in view.comm.collectives:
            if collective.sequence == first:
                sides.setdefault(signature(view, collective), []).append((view.rank, collective))
    return first, sides
