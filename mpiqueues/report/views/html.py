"""One self-contained page. Text from a target enters it only through `markup.text`."""

from __future__ import annotations

import itertools
import math
import os
import textwrap
from collections.abc import Iterator, Sequence

from ...base.text import plural, safe
from ...model import Diagnosis, Process, Snapshot
from ..style import PLAIN
from . import html_story, merged, queues, report, waitgraph
from .markup import bullets, document, folded, preformatted, section, text

BOX_WIDTH, BOX_HEIGHT, COLUMNS = 290, 84, 38
MOST_LINES = 200_000  # Of queues, past which long queues are folded so that a browser can still open it.


def _asset(name: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as file:
        return file.read()


def _arrow(start: tuple[float, float], end: tuple[float, float]) -> str:
    """From the edge of one box to the edge of another, bent so that the way back does not cover it."""
    (x0, y0), (x1, y1) = start, end
    if start == end:
        x, y = x0 + BOX_WIDTH / 2, y0
        return f"M{x:.0f},{y - 18:.0f} C{x + 55:.0f},{y - 45:.0f} {x + 55:.0f},{y + 45:.0f} {x + 4:.0f},{y + 18:.0f}"
    dx, dy = x1 - x0, y1 - y0
    length = math.hypot(dx, dy)
    bend_x, bend_y = x0 + dx / 2 + 25 * dy / length, y0 + dy / 2 - 25 * dx / length

    def edge(x: float, y: float) -> str:
        """Just outside a box, on the line from its centre to the bend."""
        part = min((BOX_WIDTH / 2 + 4) / max(abs(bend_x - x), 1), (BOX_HEIGHT / 2 + 4) / max(abs(bend_y - y), 1))
        return f"{x + (bend_x - x) * part:.0f},{y + (bend_y - y) * part:.0f}"

    return f"M{edge(x0, y0)} Q{bend_x:.0f},{bend_y:.0f} {edge(x1, y1)}"


def _graph(snapshot: Snapshot) -> str:
    """Boxes stand on an ellipse, which suits the cycles that matter here and needs no layout engine."""
    boxes, arrows = waitgraph.build(snapshot)
    if not boxes:
        return ""
    count = len(boxes)
    across = 0 if count == 1 else 200 if count == 2 else max(350, 64 * count)
    down = 0 if count <= 2 else max(130, 26 * count)
    width, height = 2 * across + BOX_WIDTH + 120, 2 * down + BOX_HEIGHT + 20
    angles = [math.pi + 2 * math.pi * i / count for i in range(count)]
    centres = [(width / 2 + across * math.cos(a), height / 2 + down * math.sin(a)) for a in angles]
    parts = [f'<svg role="img" aria-label="Wait-for graph" viewBox="0 0 {width} {height}" width="{width}"><defs>']
    for name in ("edge", "cycle"):
        parts.append(
            f'<marker id="{name}-head" viewBox="0 0 10 10" refX="8" refY="5" markerWidth="11" markerHeight="11" '
            f'markerUnits="userSpaceOnUse" orient="auto"><path class="{name}-head" d="M0,0 L10,5 L0,10 z"/></marker>'
        )
    parts.append("</defs>")
    for arrow in arrows:
        name = "cycle" if arrow.in_cycle else "edge"
        path = _arrow(centres[arrow.start], centres[arrow.end])
        parts.append(f'<path class="{name}{" any" * arrow.any}" d="{path}" marker-end="url(#{name}-head)"/>')
    for box, (x, y) in zip(boxes, centres):
        left, top = x - BOX_WIDTH / 2, y - BOX_HEIGHT / 2
        lines = [
            textwrap.shorten(box.title, COLUMNS - 6),
            *textwrap.wrap(safe(box.text), COLUMNS, max_lines=3, placeholder=" ..."),
        ]
        parts.append(f'<g class="{box.status}"><title>{text(f"{box.title}: {box.text}")}</title>')
        parts.append(f'<rect x="{left:.0f}" y="{top:.0f}" width="{BOX_WIDTH}" height="{BOX_HEIGHT}" rx="8"/>')
        parts += [
            f'<text x="{left + 12:.0f}" y="{top + 22 + 17 * i:.0f}">{text(line)}</text>' for i, line in enumerate(lines)
        ]
        parts.append("</g>")
    legend = (
        "An arrow points to the ranks that are waited for. Red arrows form a cycle; of dashed ones, any one would do."
    )
    return f'<div class="graph">{"".join(parts)}</svg></div><p class="quiet">{legend}</p>'


def _ranks(snapshot: Snapshot, shown: html_story.ShownNodes) -> Iterator[str]:
    processes: Sequence[Process]
    if shown.left_out:
        processes = sorted(itertools.chain(*shown.processes.values()), key=lambda process: process.world_rank or 0)
        share = f"{len(processes):,} of {plural(len(snapshot.processes), 'rank')}"
        yield f'<p class="quiet">These are the {share} on the nodes shown above; --json has them all.</p>'
    else:
        processes = list(snapshot.processes)
    everything = sum(1 for process in processes for _ in process.operations()) <= MOST_LINES
    yield '<input id="search" type="search" aria-label="Search the queues" '
    yield 'placeholder="Search: a rank, host, tag, communicator or file">'
    yield '<p id="found" class="quiet" aria-live="polite"></p><div id="ranks">'
    for process in processes:
        headline, *lines = queues.render(process, PLAIN, everything)
        is_open = " open" if len(snapshot.processes) <= 4 else ""
        body = preformatted(filter(None, lines))
        start = f'<details class="rank" id="rank-{process.world_rank}"{is_open}>'
        yield f"{start}<summary>{text(headline)}</summary>{body}</details>"
    yield "</div>"


def _findings(diagnosis: Diagnosis) -> str:
    causes, symptoms = (
        [f"<b>{text(f.kind)}</b> {text(f.message)}" for f in diagnosis.findings if f.symptom == is_symptom]
        for is_symptom in (False, True)
    )
    return bullets(causes) + folded(plural(len(symptoms), "symptom"), bullets(symptoms))


def page(snapshot: Snapshot) -> str:
    diagnosis = snapshot.diagnosis or Diagnosis("unknown")
    shown = html_story.shown_nodes(snapshot, diagnosis)
    body = [
        html_story.header(snapshot, diagnosis),
        f'<p class="quiet">{text(report.overview(snapshot))}</p>',
        html_story.source(snapshot, diagnosis),
        html_story.variables(diagnosis),
        html_story.last_calls(snapshot),
        html_story.rank_map(snapshot, diagnosis, shown),
        section("Findings, root cause first", _findings(diagnosis)),
        section("What limits the verdict", bullets(map(text, diagnosis.limits))),
        section("Who waits for whom", _graph(snapshot)),
        section("Stacks", preformatted(line[2:] for line in merged.render(snapshot.processes, PLAIN, True))),
        section("Notes", bullets(map(text, report.remarks(snapshot)))),
        section("Queues", "\n".join(_ranks(snapshot, shown))),
    ]
    return "\n".join(document(f"mpiqueues: {diagnosis.summary}", _asset("page.css"), body, _asset("page.js")))
