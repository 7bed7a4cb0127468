"""The messages that were sent to stuck ranks, and that no receive has taken.

Every rank of a large job may have some, so they are listed only for the ranks that are asked about.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..model import Envelope, Operation, columns
from ..proof.job import GlobalCommunicator, Job
from ..proof.ledger import Ledger
from ..proof.records import Record, rank_named

MAX_STRAYS = 256  # For each rank.


class Unreceived(NamedTuple):
    communicator: GlobalCommunicator
    source: int  # These are world ranks.
    destination: int
    envelope: Envelope
    witness: int  # The one of the two whose queues or counters show it.


def _envelopes(operations: Sequence[Operation]) -> list[tuple[int, Envelope]]:
    """Each with the name of its peer."""
    pairs = ((op.world_peer, op.tag, op.bytes) for op in operations)
    return [(peer, Envelope(tag, size)) for peer, tag, size in pairs if isinstance(peer, int) and isinstance(tag, int)]


def _pending(queue: tuple[Operation, ...]) -> list[tuple[int, Envelope]]:
    """The program's own."""
    return _envelopes(columns.take(queue, columns.where(queue, state="pending", internal=False)[:MAX_STRAYS]))


def _signs_of_strays(record: Record) -> list[tuple[int, str, list[tuple[int, Envelope]]]]:
    """For each place that may show some: what shows them, and those that the record lists."""
    found = []
    for place, comm in enumerate(record.communicators):
        if comm.unexpected is not None:
            found += (
                [(place, "unexpected", listed)] if comm.unexpected and (listed := _pending(comm.unexpected)) else []
            )
        elif comm.traffic is not None:
            found += [(place, "counters", [])] if comm.size != 1 or comm.traffic else []
        elif comm.sends:  # These stand in for the receiver's unexpected messages, which nothing else shows.
            found.append((place, "sends", _pending(comm.sends)))
    return found


class Strays:
    """Its lists are in the order of their witnesses."""

    def __init__(self, job: Job, ledger: Ledger, stuck: Collection[int]) -> None:
        """Unreceived messages are normal on a rank that is still going, so only `stuck` ranks' count."""
        self._job, self._ledger, self._stuck = job, ledger, stuck
        self._signs = {record: _signs_of_strays(record) for record, _ in job.sorts}
        # By tag and communicator: the source of each stray, and its witness.
        self._tagged: dict[object, dict[GlobalCommunicator, tuple[list[int], list[int]]]] = {}
        # By their destinations, those of the witnesses that show more than unexpected messages.
        self.inferred: dict[int, list[Unreceived]] = {}
        self._shown_by, self.to = functools.cache(self._find_shown_by), functools.cache(self._find_to)
        self.sources, self.first_from = functools.cache(self._find_sources), functools.cache(self._find_first_from)
        self.by_numbers = functools.cache(self._find_by_numbers)
        for (record, sides), ranks in job.sorts.items():
            signs = self._signs[record]
            members = list(filter(stuck.__contains__, ranks)) if signs else []
            queues = [(side, own) for place, sign, own in signs if sign == "unexpected" and (side := sides[place])]
            if len(queues) < len(signs):
                for stray in itertools.chain.from_iterable(map(self._shown_by, members)):
                    self._add(stray.envelope.tag, stray.communicator, [stray.source], [stray.witness])
                    self.inferred.setdefault(stray.destination, []).append(stray)
            elif members:
                for side, own in queues:
                    for name, envelope in own:
                        self._add(envelope.tag, side.communicator, job.named(members, name), members)

    def __bool__(self) -> bool:
        return bool(self._tagged)

    def _add(self, tag: int, communicator: GlobalCommunicator, sources: list[int], witnesses: list[int]) -> None:
        all_sources, all_witnesses = self._tagged.setdefault(tag, {}).setdefault(communicator, ([], []))
        all_sources += sources
        all_witnesses += witnesses

    def _find_shown_by(self, rank: int) -> list[Unreceived]:
        record, row = self._job.records[rank], self._job.rows[rank]
        strays: list[Unreceived] = []
        for place, sign, listed in self._signs[record]:
            communicator = self._job.side(rank, place).communicator
            named = [(rank_named(row, name), envelope) for name, envelope in listed]
            if sign == "sends":
                seen = ((peer, envelope) for peer, envelope in named if peer in communicator.places)
                strays += [Unreceived(communicator, rank, peer, envelope, rank) for peer, envelope in seen]
            else:
                found = self._ledger.unreceived(communicator, record.end(place), rank) if sign == "counters" else named
                strays += [Unreceived(communicator, peer, rank, envelope, rank) for peer, envelope in found]
        return strays

    def _find_to(self, rank: int) -> list[Unreceived]:
        others = [stray for stray in self.inferred.get(rank, ()) if stray.witness != rank]
        own = [stray for stray in self._shown_by(rank) if stray.destination == rank] if rank in self._stuck else []
        return sorted(others + own, key=lambda stray: stray.witness)

    def _with_tag(self, tag: object) -> Iterator[Unreceived]:
        witnesses = sorted(set().union(*(each for _, each in self._tagged.get(tag, {}).values())))
        return (stray for rank in witnesses for stray in self._shown_by(rank) if stray.envelope.tag == tag)

    def _find_sources(self, tag: object, communicator: GlobalCommunicator) -> set[int]:
        sources, _ = self._tagged.get(tag, {}).get(communicator, ((), ()))
        return set(sources)

    def _find_first_from(self, tag: object) -> dict[tuple[GlobalCommunicator, int], Unreceived]:
        """By its communicator and its source, the first stray with a tag."""
        return {(stray.communicator, stray.source): stray for stray in reversed(list(self._with_tag(tag)))}

    def _find_by_numbers(self, tag: object) -> dict[tuple[int | None, int | None], list[Unreceived]]:
        """The strays with a tag, by the ranks that their ends have on their communicator."""
        found: dict[tuple[int | None, int | None], list[Unreceived]] = {}
        for stray in self._with_tag(tag):
            rank_of = stray.communicator.rank_of
            found.setdefault((rank_of(stray.source), rank_of(stray.destination)), []).append(stray)
        return found

    def is_on_another(self, tag: object, communicator: GlobalCommunicator) -> bool:
        """Whether another communicator has one with this tag."""
        return any(other is not communicator for other in self._tagged.get(tag, ()))

    def listed_by(self, record: Record) -> list[tuple[int, Envelope]]:
        """Those in its own queues, each with the name of its peer."""
        return [each for _, _, listed in self._signs[record] for each in listed]
