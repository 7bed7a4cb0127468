"""The last calls that the tracker saw on each communicator, for groups of ranks that made the same ones."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..model import Collective, Communicator, Frame
from ..proof.collectives import Signature, signature_of
from ..proof.job import GlobalCommunicator, Job, Member

MAX_COLUMNS, MAX_ROWS = 4, 12
ROWS_BEFORE = 3  # The parting.


class Entry(NamedTuple):
    signature: Signature
    line: tuple[str | None, int | None] | None


class Column(NamedTuple):
    ranks: list[int]
    first: Member
    is_culprit: bool

    def record(self, sequence: int) -> Collective | None:
        return next((record for record in self.first.comm.collectives if record.sequence == sequence), None)

    def has_reached(self, sequence: int) -> bool:
        return (self.first.comm.collective_count or 0) >= sequence


class History(NamedTuple):
    communicator: GlobalCommunicator
    columns: list[Column]  # The culprits', then the largest.
    left_out: int  # Ranks that are in none of them.
    sequences: list[int]
    parted_at: int | None


def _line(site: Frame | None) -> tuple[str | None, int | None] | None:
    return (site.file, site.line) if site else None


def _entries(comm: Communicator) -> dict[int, Entry]:
    return {record.sequence: Entry(signature_of(record, comm.inter), _line(record.site)) for record in comm.collectives}


def _columns(communicator: GlobalCommunicator, culprits: Collection[int]) -> list[Column]:
    columns: dict[object, Column] = {}
    of_sample: dict[tuple[int, bool], Column] = {}  # By its id, and whether the rank is a culprit.
    for rank in sorted(communicator.places):
        comm, is_culprit = communicator.sample_at(rank), rank in culprits
        if (id(comm), is_culprit) not in of_sample:
            call = communicator.job.samples[rank].call
            now = call and (call.function, call.file, call.line)
            key = (is_culprit, now, comm.collective_count, tuple(_entries(comm).items()))
            if key not in columns:
                columns[key] = Column([], communicator.seen[rank], is_culprit)
            of_sample[id(comm), is_culprit] = columns[key]
        of_sample[id(comm), is_culprit].ranks.append(rank)
    ordered = sorted(columns.values(), key=lambda column: -len(column.ranks))
    odd = [column for column in ordered if column.is_culprit][: MAX_COLUMNS // 2]
    return [*odd, *(column for column in ordered if not column.is_culprit)] if odd else ordered


def _parting(columns: list[Column], sequences: list[int]) -> int | None:
    """The first call that differs or is missing, or the start of the calls from different lines that lead to it."""
    entries = [_entries(column.first.comm) for column in columns]

    def differs(sequence: int) -> bool:
        signatures = {each[sequence].signature for each in entries if sequence in each}
        return len(signatures) > 1 or not all(column.has_reached(sequence) for column in columns)

    def is_from_different_lines(sequence: int) -> bool:
        return len({each[sequence].line for each in entries if sequence in each} - {None}) > 1

    parting = next(filter(differs, sequences), None)
    while parting and is_from_different_lines(parting - 1):
        parting -= 1
    return parting


def histories(job: Job, culprits: Collection[int]) -> Iterator[History]:
    for communicator in [communicator for communicator in job.communicators if len(communicator.places) > 1]:
        has_sends = any(traffic.recent for comm in communicator.samples for traffic in comm.traffic or ())
        if not (has_sends or any(comm.collectives for comm in communicator.samples)):
            continue
        columns = _columns(communicator, culprits)[:MAX_COLUMNS]
        known = sorted({record.sequence for column in columns for record in column.first.comm.collectives})
        parting = _parting(columns, known)
        start = max(known.index(parting) - ROWS_BEFORE, 0) if parting else max(len(known) - ROWS_BEFORE, 0)
        sequences = known[start:]
        if len(sequences) > MAX_ROWS:
            sequences = sequences[: MAX_ROWS - ROWS_BEFORE] + sequences[-ROWS_BEFORE:]
        left_out = len(communicator.places) - sum(len(column.ranks) for column in columns)
        yield History(communicator, columns, left_out, sequences, parting)
