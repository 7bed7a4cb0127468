"""The last calls of each group of ranks, side by side."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...base.text import plural
from ...explain.history import Column, History, histories
from ...model import Diagnosis, Snapshot, ranks
from ...proof import folding
from ...proof.job import Job
from ..style import Style
from ..wording import phrases

MAX_TABLES, MAX_PEERS = 4, 4
PARTED = "they parted here"


class Row(NamedTuple):
    label: str
    cells: list[str]
    is_parting: bool = False


class Table(NamedTuple):
    title: str
    headings: list[tuple[str, bool]]  # With whether those ranks are culprits.
    rows: list[Row]


def _collective(history: History, column: Column, sequence: int) -> str:
    record = column.record(sequence)
    if record is None:
        return "(no longer remembered)" if column.has_reached(sequence) else "(not called)"
    details = phrases.differing_arguments(record, filter(None, (other.record(sequence) for other in history.columns)))
    if record.bytes is None:  # A cell has no room to say that.
        details = [text for text in details if text != phrases.UNKNOWN_SIZE]
    return record.function + (f" ({', '.join(details)})" if details else "") + phrases.at(record.site)


def _sends(column: Column) -> list[str]:
    """Of its first rank, since each has other peers."""
    member, lines = column.first, []
    for traffic in [traffic for traffic in member.comm.traffic or () if traffic.recent][:MAX_PEERS]:
        peer, last = ranks.member(member.peers or (), traffic.peer), traffic.recent[-1]
        to = "another job" if peer is None else peer
        lines.append(f"{member.rank} to {to}: tag {last.tag}{phrases.at(last.site)} ({traffic.sent:,} in all)")
    return lines


def _table(history: History, is_hung: bool) -> Table:
    columns, rows = history.columns, []
    for previous, sequence in zip([None, *history.sequences], history.sequences):
        if previous and sequence > previous + 1:
            rows.append(Row("...", [""] * len(columns)))
        cells = [_collective(history, column, sequence) for column in columns]
        rows.append(Row(f"#{sequence}", cells, is_hung and sequence == history.parted_at))
    sends = [_sends(column) for column in columns]
    for index in range(max(map(len, sends))):
        rows.append(Row("" if index else "last sent", [each[index] if each[index:] else "" for each in sends]))
    rows.append(Row("now", [phrases.whereabouts(column.first.process) for column in columns]))
    title = f"on {phrases.communicator(history.communicator.sample)}"
    if history.left_out:
        title += f", leaving out {plural(history.left_out, 'rank')} with yet other calls"
    return Table(title, [(ranks.phrase(column.ranks), column.is_culprit) for column in columns], rows)


def tables(snapshot: Snapshot) -> list[Table]:
    """One for each communicator, first those on which the culprits parted from the rest. They take the tracker."""
    samples = folding.samples(snapshot.processes)
    if not any(comm.collectives or p.tracked for p in samples for comm in p.communicators or ()):
        return []
    diagnosis = snapshot.diagnosis or Diagnosis("unknown")
    found = list(histories(Job(snapshot.processes), set(diagnosis.culprits)))
    found.sort(key=lambda history: (history.parted_at is None, not history.columns[0].is_culprit))
    return [_table(history, diagnosis.verdict != "running") for history in found[:MAX_TABLES]]


def render(snapshot: Snapshot, style: Style) -> Iterator[str]:
    for table in tables(snapshot):
        yield f"  {style(table.title)}"
        heading = [("call", "metadata"), *((text, "title") for text, _ in table.headings), ("", "")]
        rows = [
            [(label, "metadata"), *((cell, "") for cell in cells), (f"<- {PARTED}" * is_parting, "highlight")]
            for label, cells, is_parting in table.rows
        ]
        yield from style.table([heading, *rows], "    ")
