"""A summary as one page that needs no other file and no script: a map of ranks over time, and flame graphs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...explain.profile.batch import SEPARATOR
from ...explain.profile.summary import Group, Summary
from ...explain.profile.totals import Totals
from ...model import ranks
from ..views import markup
from . import text

MAX_ROWS = 64  # In a larger job, a row stands for several ranks.
MAX_FLAME_GRAPHS = 6
WIDEST_PLACE = 600  # Characters. It wraps, so nothing need be cut.
NARROWEST_FLAME = 0.002
OWN_COLOUR, MPI_COLOUR = (0x3F, 0x83, 0xC4), (0xF0, 0xA0, 0x3C)  # As in page.css.
KEY = '<span class="key own"></span>own code<span class="key mpi"></span>in MPI'


def _table(summary: Summary) -> Iterator[str]:
    yield '<div class="scroll"><table><tr>' + "".join(f"<th>{heading}</th>" for heading in text.HEADINGS) + "</tr>"
    for group in summary.groups:
        yield "<tbody>"
        for row in text.rows(group, WIDEST_PLACE):
            cells = (f'<td class="{name}">{markup.text(content)}</td>' for content, name in row)
            yield f"<tr>{''.join(cells)}</tr>"
        yield "</tbody>"
    yield "</table></div>"


def _colour(share: float) -> str:
    return "#" + "".join(f"{round(own + share * (mpi - own)):02x}" for own, mpi in zip(OWN_COLOUR, MPI_COLOUR))


def _row(totals: Totals, members: Sequence[int]) -> Iterator[str]:
    yield f'<svg viewBox="0 0 {totals.columns} 1" preserveAspectRatio="none" shape-rendering="crispEdges">'
    for column in range(totals.columns):
        samples = sum(totals.ranks[rank].column_samples[column] for rank in members)
        hits = sum(totals.ranks[rank].column_in_mpi[column] for rank in members)
        if samples:
            yield (
                f'<rect x="{column}" width="1" height="1" fill="{_colour(hits / samples)}">'
                f"<title>at {column * totals.column_seconds:g} s: {hits} of {samples} samples in MPI</title></rect>"
            )
    yield "</svg>"


def _rows_of_map(summary: Summary) -> Iterator[list[int]]:
    """In order of rank. A few culprits get rows of their own, or their neighbours would hide them."""
    everyone = sorted(summary.totals.ranks)
    size = math.ceil(len(everyone) / MAX_ROWS)
    apart = set(summary.culprits) if len(summary.culprits) <= MAX_ROWS else set()
    row: list[int] = []
    for rank in everyone:
        if row and (len(row) == size or rank in apart or row[-1] in apart):
            yield row
            row = []
        row.append(rank)
    yield row


def _map(summary: Summary) -> Iterator[str]:
    totals, culprits = summary.totals, set(summary.culprits)
    yield f'<h2>Ranks over time</h2><p class="faint">A blank has no sample.{KEY}</p><div class="map">'
    for members in _rows_of_map(summary):
        name = "highlight" if members[0] in culprits else ""
        host = markup.text(totals.ranks[members[0]].latest.host)
        yield f'<span class="{name}" title="{host}">{ranks.phrase(members)}</span>'
        yield from _row(totals, members)
    end = totals.columns * totals.column_seconds
    yield f'<span></span><div class="axis"><span>0 s</span><span>{end / 2:g} s</span><span>{end:g} s</span></div></div>'


class _Flame:
    def __init__(self) -> None:
        self.count = 0
        self.callees: dict[str, _Flame] = {}

    def add(self, path: Sequence[str], count: int) -> None:
        flame = self
        flame.count += count
        for name in path:
            flame = flame.callees.setdefault(name, _Flame())
            flame.count += count


def _flames(caller: _Flame, total: int) -> Iterator[str]:
    yield '<div class="flames">'
    for name, flame in sorted(caller.callees.items()):
        if flame.count >= NARROWEST_FLAME * total:
            kind = "mpi" if name.startswith(("MPI_", "an MPI")) and not flame.callees else "own"
            label = f"{markup.text(name)} {flame.count / total:.0%}"
            yield f'<div class="flame" style="width:{flame.count / caller.count:.3%}">'
            yield f'<span class="{kind}" title="{label}, {flame.count:,} samples">{label}</span>'
            yield from _flames(flame, total)
            yield "</div>"
    yield "</div>"


def _flame_graph(totals: Totals, group: Group) -> Iterator[str]:
    root = _Flame()
    for rank in group.ranks:
        for path, count in totals.ranks[rank].paths.items():
            root.add(path.split(SEPARATOR), count)
    yield f'<h3 class="{"highlight" if group.is_culprit else ""}">{ranks.phrase(group.ranks)}</h3>'
    yield from _flames(root, root.count)


def _body(summary: Summary) -> Iterator[str]:
    first, *further = map(markup.text, text.findings(summary))
    yield f"<h1>{first}</h1>" + "".join(f"<p>{line}</p>" for line in further)
    yield f'<p class="faint">{text.overview(summary)}</p>'
    for warning in summary.warnings:
        yield f'<p><span class="highlight">{warning.kind}</span>: {markup.text(warning.message)}</p>'
    yield from _table(summary)
    yield from _map(summary)
    yield f'<h2>Flame graphs</h2><p class="faint">Callers are on top, and width is time in any thread.{KEY}</p>'
    for group in summary.groups[:MAX_FLAME_GRAPHS]:
        yield from _flame_graph(summary.totals, group)
    if summary.notes:
        yield "<h2>Notes</h2>"
        yield from (f"<p>{markup.text(note)}</p>" for note in summary.notes)


def page(summary: Summary) -> Iterator[str]:
    return markup.document("mpiqueues top", Path(__file__).with_name("page.css").read_text(), _body(summary))
