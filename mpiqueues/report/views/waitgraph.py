"""The folded wait-for graph, as nodes and edges to draw."""

from __future__ import annotations

import itertools
import textwrap
from typing import NamedTuple

from ...base.text import safe
from ...model import Diagnosis, Snapshot, ranks
from ...proof import folding
from ..wording.phrases import whereabouts

MOST_NODES = 40


class Box(NamedTuple):
    title: str
    text: str
    status: str  # "stuck", "blocked" or "free".


class Arrow(NamedTuple):
    start: int
    end: int
    in_cycle: bool
    any: bool


def build(snapshot: Snapshot) -> tuple[list[Box], list[Arrow]]:
    diagnosis = snapshot.diagnosis or Diagnosis("unknown")
    waits, stuck = diagnosis.waits[:MOST_NODES], set(diagnosis.stuck)
    boxes = [
        Box(ranks.phrase_ranges(wait.ranks), wait.what, "stuck" if wait.ranks[0][0] in stuck else "blocked")
        for wait in waits
    ]
    box_of: dict[int, int] = {}
    for number, wait in enumerate(waits):
        box_of.update(zip(ranks.members(wait.ranks), itertools.repeat(number)))
    peers = itertools.chain.from_iterable(map(ranks.members, {wait.peers for wait in waits}))
    others = sorted(set(itertools.filterfalse(box_of.__contains__, peers)) - {-1})
    processes = snapshot.processes if others else ()
    place_of = dict(zip(folding.world_ranks(processes), folding.each(processes, whereabouts)))
    places: dict[str, list[int]] = {}
    for rank in others:
        place = place_of.get(rank) or whereabouts(None)
        places.setdefault(place if place in places or len(places) < MOST_NODES else "elsewhere", []).append(rank)
    for place, members in sorted(places.items(), key=lambda entry: min(entry[1])):
        box_of.update(dict.fromkeys(members, len(boxes)))
        boxes.append(Box(ranks.phrase(members), place, "stuck" if stuck.issuperset(members) else "free"))
    arrows = []
    for start, wait in enumerate(waits):
        ends = {box_of[peer] for peer in ranks.members(wait.peers) if peer >= 0}
        for end in sorted(ends - {start} if (wait.any or not wait.in_cycle) and len(ends) > 1 else ends):
            arrows.append(Arrow(start, end, wait.in_cycle and end < len(waits) and waits[end].in_cycle, wait.any))
    return boxes, arrows


def _quoted(*lines: str) -> str:
    return (
        '"'
        + "\\n".join(safe(line).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
        + '"'
    )


def dot(snapshot: Snapshot) -> str:
    boxes, arrows = build(snapshot)
    fills = {"stuck": "#fde3e0", "blocked": "#fff3d1", "free": "#e1f3e4"}
    lines = [
        "digraph waits {",
        f"  label={_quoted(snapshot.diagnosis.summary if snapshot.diagnosis else '')}; labelloc=t; fontname=Helvetica;",
        '  node [shape=box, style="rounded,filled", fontname=Helvetica];',
    ]
    for number, box in enumerate(boxes):
        lines.append(
            f'  n{number} [label={_quoted(box.title, *textwrap.wrap(box.text, 40))}, fillcolor="{fills[box.status]}"];'
        )
    for arrow in arrows:
        looks = ['color="#c62828", penwidth=2'] * arrow.in_cycle + ["style=dashed"] * arrow.any
        lines.append(f"  n{arrow.start} -> n{arrow.end} [{', '.join(looks)}];")
    return "\n".join([*lines, "}", ""])
