"""The top of the page: what went wrong, at which lines, and on which ranks."""

from __future__ import annotations

import itertools
import os
import re
import textwrap
from collections.abc import Iterator, Sequence

from .. import ranks
from ..model import Diagnosis, Frame, Process, Snapshot, Value, Wait
from ..wording import phrases
from . import history, sources
from .markup import bullets, folded, section, text
from .style import plural

FIRST_WAITS, MAX_WAITS = 6, 1000
LINES_AROUND = 3
MAX_MAPPED_RANKS = 4096
STATUS_WORDS = {
    "culprit": "culprit",
    "stuck": "can never continue",
    "blocked": "waiting",
    "free": "not waiting in MPI",
    "unseen": "not read",
}


def _chip(members: str, is_culprit: bool) -> str:
    return f'<span class="chip{" culprit" * is_culprit}">{text(members)}</span>'


def _waits(waits: Sequence[Wait], culprits: set[int]) -> str:
    rows = []
    for wait in waits:
        chip = _chip(ranks.phrase_ranges(wait.ranks), culprits.issuperset(ranks.members(wait.ranks)))
        but = f'<br><span class="but">but {text(wait.but)}</span>' if wait.but else ""
        rows.append(f"<tr><th>{chip}</th><td>{text(wait.what)}{but}</td></tr>")
    return f'<table class="waits">{"".join(rows)}</table>' if rows else ""


def header(diagnosis: Diagnosis) -> str:
    verdict, colon, rest = diagnosis.summary.partition(":")
    culprits, further = set(diagnosis.culprits), diagnosis.waits[FIRST_WAITS:MAX_WAITS]
    return (
        f'<header class="{diagnosis.verdict}"><h1><span>{text(verdict + colon)}</span>{text(rest)}</h1>'
        + _waits(diagnosis.waits[:FIRST_WAITS], culprits)
        + folded(plural(len(further), "more wait"), _waits(further, culprits))
        + bullets(map(text, diagnosis.clues))
        + "</header>"
    )


def _standing(snapshot: Snapshot) -> dict[tuple[str | None, int | None], list[int]]:
    """The ranks at each source line."""
    lines: dict[tuple[str | None, int | None], list[int]] = {}
    for process in snapshot.processes:
        place = phrases.place_of(process)
        if place and process.world_rank is not None:
            lines.setdefault((place.file, place.line), []).append(process.world_rank)
    return lines


def _listing(places: list[Frame], snapshot: Snapshot, culprits: set[int]) -> str:
    """Of places in one file."""
    lines = sorted({line for place in places for line in sources.excerpt(place, LINES_AROUND)})
    if not lines:
        return ""
    file, marked, standing = places[0].file or "", {place.line for place in places}, _standing(snapshot)
    dedented = textwrap.dedent("\n".join(code for _, code in lines)).split("\n")
    rows = []
    for index, ((number, _), code) in enumerate(zip(lines, dedented)):
        if index and number > lines[index - 1][0] + 1:
            rows.append('<tr class="gap"><th>&vellip;</th><td></td><td></td></tr>')
        here = standing.get((file, number), [])
        odd, others = [rank for rank in here if rank in culprits], [rank for rank in here if rank not in culprits]
        chips = " ".join(_chip(ranks.phrase(group), group is odd) for group in (odd, others) if group)
        kind = "marked odd" if odd else "marked" if number in marked or others else "plain"
        rows.append(f'<tr class="{kind}"><th>{number}</th><td><code>{text(code)}</code></td><td>{chips}</td></tr>')
    caption = f'<figcaption title="{text(file)}">{text(os.path.basename(file))}</figcaption>'
    return f'<figure class="source">{caption}<div><table>{"".join(rows)}</table></div></figure>'


def source(snapshot: Snapshot, diagnosis: Diagnosis) -> str:
    by_file: dict[str | None, list[Frame]] = {}
    for place in diagnosis.places:
        by_file.setdefault(place.file, []).append(place)
    listings = (_listing(places, snapshot, set(diagnosis.culprits)) for places in by_file.values())
    return section("Source", "".join(listings))


def _values(values: Sequence[Value]) -> str:
    return "<br>".join(
        f'<code>{text(value.text)}</code> <span class="quiet">on {ranks.phrase_ranges(value.ranks)}</span>'
        for value in values
    )


def variables(diagnosis: Diagnosis) -> str:
    rows = "".join(
        f"<tr><td><code>{text(each.name)}</code></td><td>{text(each.place.function or '??')}</td>"
        f'<td class="odd">{_values(each.culprits)}</td><td>{_values(each.others)}</td></tr>'
        for each in diagnosis.differences
    )
    heading = "<tr><th>Variable</th><th>In</th><th>Culprit</th><th>Others that were read</th></tr>"
    table = f'<div class="panel"><table class="grid variables">{heading}{rows}</table></div>'
    return section("Variables that differ", table if rows else "")


def _history_table(table: history.Table) -> str:
    rows = ["<tr><th>Call</th>" + "".join(f"<th>{_chip(*heading)}</th>" for heading in table.headings) + "</tr>"]
    for row in table.rows:
        note = f' <span class="but">{history.PARTED}</span>' * row.is_parting
        cells = "".join(f"<td><code>{text(cell)}</code></td>" for cell in row.cells)
        rows.append(f'<tr class="{"parted" if row.is_parting else "plain"}"><th>{row.label}{note}</th>{cells}</tr>')
    grid = f'<table class="grid history">{"".join(rows)}</table>'
    return f"<figure><figcaption>{text(table.title)}</figcaption><div>{grid}</div></figure>"


def last_calls(snapshot: Snapshot) -> str:
    tables = [_history_table(table) for table in history.tables(snapshot)]
    others = folded(plural(len(tables) - 1, "other communicator"), "".join(tables[1:]))
    return section("Last calls", "".join(tables[:1]) + others)


def _statuses(diagnosis: Diagnosis) -> dict[int, str]:
    statuses = {rank: "blocked" for wait in diagnosis.waits for rank in ranks.members(wait.ranks)}
    for status, members in (("stuck", diagnosis.stuck), ("unseen", diagnosis.unseen), ("culprit", diagnosis.culprits)):
        statuses.update(dict.fromkeys(members, status))
    return statuses


def _in_natural_order(host: str) -> list[str]:
    return [part.zfill(12) for part in re.split(r"(\d+)", host)]


def _cells(processes: Sequence[Process], statuses: dict[int, str]) -> Iterator[str]:
    for process in processes:
        rank = process.world_rank or 0
        title = text(f"rank {rank} is {phrases.whereabouts(process)}")
        yield f'<a class="{statuses.get(rank, "free")}" href="#rank-{rank}" title="{title}">{rank}</a>'


def rank_map(snapshot: Snapshot, diagnosis: Diagnosis) -> str:
    """The culprits' nodes come first, so that they are in sight however large the job is."""
    statuses, culprits = _statuses(diagnosis), set(diagnosis.culprits)
    by_host: dict[str, list[Process]] = {}
    for process in snapshot.processes:
        if process.world_rank is not None:
            by_host.setdefault(process.host or "unknown node", []).append(process)
    if not by_host:
        return ""
    odd_hosts = {host for host, here in by_host.items() if any(p.world_rank in culprits for p in here)}
    hosts = sorted(by_host, key=lambda host: (host not in odd_hosts, _in_natural_order(host)))
    before = itertools.accumulate((len(by_host[host]) for host in hosts), initial=0)
    shown = [host for host, count in zip(hosts, before) if count < MAX_MAPPED_RANKS]
    nodes = "".join(
        f'<div class="node"><b>{text(host)}</b><div>{"".join(_cells(by_host[host], statuses))}</div></div>'
        for host in shown
    )
    present = {statuses.get(process.world_rank or 0, "free") for host in shown for process in by_host[host]}
    legend = [f'<i class="{status}"></i>{words}' for status, words in STATUS_WORDS.items() if status in present]
    if len(shown) < len(hosts):
        legend.append(f"and {plural(len(hosts) - len(shown), 'more node')}")
    size = "dense" if len(snapshot.processes) > 128 else "roomy"
    return section("Ranks by node", f'<div class="map {size}">{nodes}</div><p class="quiet key">{" ".join(legend)}</p>')
