"""A summary as plain text, and the phrases that the other views share with it."""

from __future__ import annotations

from collections.abc import Iterator

from ...base.text import plural
from ...explain.profile.imbalance import Share
from ...explain.profile.summary import Group, Place, Summary, describe
from ...model import ranks
from ..style import Cell, Style

HEADINGS = ("ranks", "in MPI", "samples", "where", "waits for", "queues")
MAX_GROUPS = 12
MAX_PLACES = 3
SMALLEST_PLACE = 0.03


def spell(members: list[int]) -> str:
    return ranks.spell_ranges(ranks.as_set(members), most=6)


def percentage(share: Share) -> str:
    return f"{share.value:4.0%} ±{100 * share.margin:.0f}"


def main_places(group: Group) -> list[Place]:
    return [group.places[0], *(place for place in group.places[1:MAX_PLACES] if place.share >= SMALLEST_PLACE)]


def peers(place: Place) -> str:
    if place.peers is None:
        return "unknown" if place.is_waiting else ""
    return spell(place.peers)


def queues(group: Group) -> list[str]:
    if not group.queues:
        return ["unknown"]
    listed = []
    for queue in group.queues:
        if queue.length:
            name = queue.name.removesuffix("s") if queue.length == 1 else queue.name
            listed.append(f"{queue.length:,} {name}" + (f", {queue.trend}" if queue.trend else ""))
    if len(group.queues) < 3:
        listed.append("others unknown" if listed else "partly unknown")
    return listed or ["empty"]


def rows(group: Group) -> Iterator[list[Cell]]:
    """The cells under `HEADINGS`."""
    places, lengths = main_places(group), queues(group)
    for index in range(max(len(places), len(lengths))):
        cells: list[Cell] = [("", "")] * len(HEADINGS)
        if index == 0:
            cells[0] = (spell(group.ranks), "highlight" if group.is_culprit else "")
            cells[1] = (percentage(group.in_mpi), "")
            cells[2] = (f"{group.in_mpi.samples:7,}", "")
        if index < len(places):
            place = places[index]
            cells[3] = (f"{place.share:4.0%} {describe(place.site)}", "function" if place.site.call else "filename")
            cells[4] = (peers(place), "")
        if index < len(lengths):
            cells[5] = (lengths[index], "highlight" if lengths[index].endswith("growing") else "")
        yield cells


def overview(summary: Summary) -> str:
    totals = summary.totals
    hosts = {each.latest.host for each in totals.ranks.values()}
    samples = sum(group.in_mpi.samples for group in summary.groups)
    text = plural(len(totals.ranks), "rank") + (f" on {plural(len(hosts), 'host')}" if len(hosts) > 1 else "")
    return f"{text}; {plural(samples, 'sample')} in {totals.seconds:.1f} s; ± is the 95% margin, in points."


def render(summary: Summary, style: Style) -> Iterator[str]:
    yield style(summary.headline, "title")
    if summary.groups:
        table = [[(heading, "title") for heading in HEADINGS]]
        table += [row for group in summary.groups[:MAX_GROUPS] for row in rows(group)]
        yield from ("", *style.table(table, "  "))
    if rest := summary.groups[MAX_GROUPS:]:
        yield f"  ... and {plural(sum(len(group.ranks) for group in rest), 'more rank')} (--json has them all)"
    sections = {
        "Warnings": [f"  {style(w.kind, 'variable')}: {style(w.message)}" for w in summary.warnings],
        "Notes": [f"  {style(note)}" for note in summary.notes],
    }
    for heading, lines in sections.items():
        if lines:
            yield from ("", style(heading, "title"), *lines)
    yield from ("", style(overview(summary), "metadata"))
