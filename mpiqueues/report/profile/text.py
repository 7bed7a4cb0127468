"""A summary as plain text, and the phrases that the other views share with it."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Sequence

from ...base.text import plural, safe
from ...explain.profile.summary import Group, Place, Summary, describe, describe_chain
from ...explain.profile.warnings import spell_bytes
from ...model import ranks
from ..style import Cell, Style

HEADINGS = ("ranks", "in MPI", "where", "waits for", "memory", "queues")
WHERE = HEADINGS.index("where")
MAX_GROUPS = 12
MAX_PLACES = 4
SMALLEST_PLACE = 0.03
WIDEST_CELL = 12  # In the other columns. What is longer goes on in the next row.
NARROWEST_WHERE = 14
GAP = "  "


def spell(members: list[int]) -> str:
    return ranks.spell_ranges(ranks.as_set(members), most=6)


def _wrapped(text: str) -> list[str]:
    lines = textwrap.wrap(text.replace(",", ", "), WIDEST_CELL, break_on_hyphens=False)
    return [line.replace(", ", ",") for line in lines]


def _shortened(word: str, width: int) -> str:
    """A name loses its outer scopes first, and then its middle."""
    while len(word) > width and "::" in word[:-2]:
        word = word.partition("::")[2]
    tail = width // 2 - 1
    return word if len(word) <= width else f"{word[: width - 2 - tail]}..{word[-tail:]}"


def _lines_of(place: Place, width: int) -> list[str]:
    share = f"{place.share:4.0%} "
    words = [_shortened(word, width - len(share)) for word in safe(describe(place.site)).split()]
    indent = " " * len(share)
    return textwrap.wrap(" ".join(words), width, initial_indent=share, subsequent_indent=indent, break_on_hyphens=False)


def _peers(place: Place) -> str:
    if place.peers is None:
        return "unknown" if place.is_waiting else ""
    return spell(place.peers)


def _queues(group: Group) -> Iterator[Cell]:
    for queue in group.queues:
        if queue.length:
            name = queue.name.removesuffix("s") if queue.length == 1 else queue.name
            yield f"{queue.length:,} {name}", ""
            yield from _trend(queue.trend)
    is_empty = not any(queue.length for queue in group.queues)
    if len(group.queues) < 3:
        yield "others unknown" if not is_empty else "partly unknown" if group.queues else "unknown", ""
    elif is_empty:
        yield "empty", ""


def _trend(trend: str | None) -> list[Cell]:
    return [(trend, "highlight" if trend == "growing" else "metadata")] if trend in ("growing", "shrinking") else []


def rows(group: Group, width: int) -> list[list[Cell]]:
    """The cells under `HEADINGS`. `width` is that of the column of places."""
    where: list[Cell] = []
    awaited: list[Cell] = []
    for place in (group.places[0], *(each for each in group.places[1:MAX_PLACES] if each.share >= SMALLEST_PLACE)):
        style = "function" if place.site.call else "filename"
        for line, ranks_line in itertools.zip_longest(_lines_of(place, width), _wrapped(_peers(place)), fillvalue=""):
            where.append((line, style))
            awaited.append((ranks_line, ""))
    memory = group.memory
    columns = [
        [(line, "highlight" if group.is_culprit else "") for line in _wrapped(spell(group.ranks))],
        [(f"{group.in_mpi.value:4.0%} ±{100 * group.in_mpi.margin:.0f}", "")],
        where,
        awaited,
        [(spell_bytes(memory.bytes), ""), *_trend(memory.trend)] if memory else [("unknown", "")],
        list(_queues(group)),
    ]
    return [list(row) for row in itertools.zip_longest(*columns, fillvalue=("", ""))]


def width_of_places(groups: Sequence[Group], width: int) -> int:
    """What the other columns leave of a table's width."""
    table = [HEADINGS, *([text for text, _ in row] for group in groups for row in rows(group, width))]
    others = [max(map(len, column)) + len(GAP) for index, column in enumerate(zip(*table)) if index != WHERE]
    return max(width - sum(others), NARROWEST_WHERE)


def findings(summary: Summary) -> list[str]:
    """What can be gained, then the headline, then the chains of waits."""
    return [*filter(None, [summary.gain, summary.headline]), *map(describe_chain, summary.chains)]


def overview(summary: Summary) -> str:
    totals = summary.totals
    hosts = {each.latest.host for each in totals.ranks.values()}
    samples = sum(group.in_mpi.samples for group in summary.groups)
    text = plural(len(totals.ranks), "rank") + (f" on {plural(len(hosts), 'host')}" if len(hosts) > 1 else "")
    return f"{text}; {plural(samples, 'sample')} in {totals.seconds:.1f} s; ± is the 95% margin, in points."


def render(summary: Summary, style: Style, width: int) -> Iterator[str]:
    """No row of the table is longer than `width`, if that leaves any room for the places."""
    yield from (style(line, "" if index else "title") for index, line in enumerate(findings(summary)))
    if groups := summary.groups[:MAX_GROUPS]:
        room = width_of_places(groups, width - len(GAP))
        table = [[(heading, "title") for heading in HEADINGS]]
        table += [row for group in groups for row in rows(group, room)]
        yield from ("", *style.table(table, GAP))
    if rest := summary.groups[MAX_GROUPS:]:
        yield f"  ... and {plural(sum(len(group.ranks) for group in rest), 'more rank')} (--json has them all)"
    notes = [f"  {style(note)}" for note in summary.notes]
    yield from style.sections({"Warnings": style.findings(summary.warnings), "Notes": notes})
    yield from ("", style(overview(summary), "metadata"))
