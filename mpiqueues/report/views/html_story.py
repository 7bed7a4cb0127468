"""The top of the page: what went wrong, at which lines, and on which ranks."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...base import demangle
from ...base.text import plural
from ...model import Diagnosis, Frame, Process, Snapshot, Value, Wait, ranks
from ...proof import folding
from ...targets import sources
from ..style import PLAIN
from ..wording import blame, branch, phrases
from . import history
from .markup import bullets, folded, section, text

FIRST_WAITS, MAX_WAITS = 6, 1000
LINES_AROUND = 3
MAX_MAPPED_RANKS = 4096
# Of a job that is larger than this, the map could show only a small part anyway, and shows fewer.
HUGE_JOB, MAPPED_OF_HUGE_JOB = 16_384, 1024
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


def _branch(snapshot: Snapshot, diagnosis: Diagnosis) -> str:
    if diagnosis.branch is None:
        return ""
    place = branch.introduction(diagnosis) + PLAIN.place(diagnosis.branch.place)
    values = f"<br><b>{text(values)}</b>" if (values := branch.values(snapshot)) else ""
    return f'<p class="branch">{text(place)}: <code>{text(diagnosis.branch.text)}</code>{values}</p>'


def header(snapshot: Snapshot, diagnosis: Diagnosis) -> str:
    verdict, colon, rest = diagnosis.summary.partition(":")
    culprits, further = set(diagnosis.culprits), diagnosis.waits[FIRST_WAITS:MAX_WAITS]
    return (
        f'<header class="{diagnosis.verdict}"><h1><span>{text(verdict + colon)}</span>{text(rest)}</h1>'
        + _branch(snapshot, diagnosis)
        + _waits(diagnosis.waits[:FIRST_WAITS], culprits)
        + folded(plural(len(further), "more wait"), _waits(further, culprits))
        + bullets(map(text, diagnosis.clues))
        + (f"<p>{text(blame.sentence(diagnosis.blame))}</p>" if diagnosis.blame else "")
        + "</header>"
    )


def _standing(snapshot: Snapshot) -> dict[tuple[str | None, int | None], list[int]]:
    """The ranks at each source line."""

    def line_of(process: Process) -> tuple[str | None, int | None]:
        place = phrases.place_of(process) or Frame()
        return place.file, place.line

    return folding.grouped(snapshot.processes, line_of)


def _listing(places: list[Frame], standing: dict[tuple[str | None, int | None], list[int]], culprits: set[int]) -> str:
    """Of places in one file."""
    lines = sorted({line for place in places for line in sources.excerpt(place, LINES_AROUND)})
    if not lines:
        return ""
    file, marked = places[0].file or "", {place.line for place in places}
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
    for place in (*([diagnosis.branch.place] if diagnosis.branch else ()), *diagnosis.places):
        by_file.setdefault(place.file, []).append(place)
    standing = _standing(snapshot) if by_file else {}
    listings = (_listing(places, standing, set(diagnosis.culprits)) for places in by_file.values())
    return section("Source", "".join(listings))


def _values(values: Sequence[Value]) -> str:
    return "<br>".join(
        f'<code>{text(value.text)}</code> <span class="quiet">on {ranks.phrase_ranges(value.ranks)}</span>'
        for value in values
    )


def variables(diagnosis: Diagnosis) -> str:
    rows = "".join(
        f"<tr><td><code>{text(each.name)}</code></td><td>{text(demangle.short(each.place.function or '??'))}</td>"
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


def _statuses(diagnosis: Diagnosis, shown: set[int]) -> dict[int, str]:
    blocked = (rank for wait in diagnosis.waits for rank in ranks.members(wait.ranks))
    members = {"blocked": blocked, "stuck": diagnosis.stuck, "unseen": diagnosis.unseen, "culprit": diagnosis.culprits}
    statuses: dict[int, str] = {}
    for status in members:
        statuses.update(dict.fromkeys(shown.intersection(members[status]), status))
    return statuses


def _in_natural_order(host: str) -> list[str]:
    return [part.zfill(12) for part in re.split(r"(\d+)", host)]


def _cells(processes: Sequence[Process], statuses: dict[int, str]) -> Iterator[str]:
    for process in processes:
        rank = process.world_rank or 0
        title = text(f"rank {rank} is {phrases.whereabouts(process)}")
        yield f'<a class="{statuses.get(rank, "free")}" href="#rank-{rank}" title="{title}">{rank}</a>'


class ShownNodes(NamedTuple):
    processes: dict[str, list[Process]]  # By host.
    left_out: int  # Nodes.


def shown_nodes(snapshot: Snapshot, diagnosis: Diagnosis) -> ShownNodes:
    """The culprits' nodes come first, so that they are in sight however large the job is."""
    processes, culprits = snapshot.processes, set(diagnosis.culprits)
    by_host: dict[str, list[int]] = {}
    odd_hosts = set()
    for index, (rank, name) in enumerate(zip(folding.world_ranks(processes), folding.hosts(processes))):
        if rank is not None:
            by_host.setdefault(name or "unknown node", []).append(index)
        if rank in culprits:
            odd_hosts.add(name or "unknown node")
    shown, count = {}, 0
    most = MAX_MAPPED_RANKS if len(processes) <= HUGE_JOB else MAPPED_OF_HUGE_JOB
    for host in sorted(by_host, key=lambda host: (host not in odd_hosts, _in_natural_order(host))):
        if count < most:
            shown[host] = [processes[index] for index in by_host[host]]
            count += len(shown[host])
    return ShownNodes(shown, len(by_host) - len(shown))


def rank_map(snapshot: Snapshot, diagnosis: Diagnosis, shown: ShownNodes) -> str:
    if not shown.processes:
        return ""
    shown_ranks = {process.world_rank or 0 for here in shown.processes.values() for process in here}
    statuses = _statuses(diagnosis, shown_ranks)
    nodes = "".join(
        f'<div class="node"><b>{text(host)}</b><div>{"".join(_cells(here, statuses))}</div></div>'
        for host, here in shown.processes.items()
    )
    present = {statuses.get(rank, "free") for rank in shown_ranks}
    legend = [f'<i class="{status}"></i>{words}' for status, words in STATUS_WORDS.items() if status in present]
    if shown.left_out:
        legend.append(f"and {plural(shown.left_out, 'more node')}")
    size = "dense" if len(snapshot.processes) > 128 else "roomy"
    return section("Ranks by node", f'<div class="map {size}">{nodes}</div><p class="quiet key">{" ".join(legend)}</p>')
