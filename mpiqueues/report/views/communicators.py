"""A process's communicators as a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...model import Communicator, Process, Topology, ranks
from ..style import Cell, Style

HEADING = ("Id", "Name", "Rank", "Size", "Group", "Remote group", "Notes")


def _numbers(numbers: Sequence[int] | None) -> str:
    return "?" if numbers is None else ranks.spell_ranges(ranks.compress(numbers)) or "none"


def _topology(topology: Topology) -> str:
    if topology.kind == "graph":
        return f"graph, neighbours {_numbers(topology.neighbours)}"
    if topology.kind == "distributed-graph":
        return f"distributed graph, from {_numbers(topology.sources)}, to {_numbers(topology.destinations)}"
    periodic = [axis for axis, period in enumerate(topology.periods or ()) if period]
    text = f"cartesian {'x'.join(map(str, topology.dimensions or '?'))}"
    text += f" at ({', '.join(map(str, topology.coordinates or '?'))})"
    return text + (f", periodic in dimension {_numbers(periodic)}" if periodic else "")


def _row(comm: Communicator) -> list[Cell]:
    notes = ["freed"] * comm.freed + ([_topology(comm.topology)] if comm.topology else [])
    return [
        (str(comm.id), ""),
        (comm.name, "variable"),
        (str(comm.rank), ""),
        (str(comm.size), ""),
        (ranks.spell_ranges(comm.group) if comm.group else "unknown", ""),
        (ranks.spell_ranges(comm.remote_group) if comm.remote_group else "unknown" * comm.inter, ""),
        (", ".join(notes), ""),
    ]


def render(process: Process, style: Style) -> Iterator[str]:
    yield from style.table([[(title, "title") for title in HEADING], *map(_row, process.communicators or ())], "")
    if gap := process.incomplete.get("communicators"):
        yield f"The list is {style('incomplete', 'highlight')}: {style(gap)}"
    if "openmpi" not in (process.source, *process.readers):
        yield style(f"Topology is unknown with the source {process.source}.", "metadata")
