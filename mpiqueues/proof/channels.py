"""The join: the only code that sets one rank's numbers beside another's. No rule is here.

A rule about two ranks is given a `Channel` and nothing else of them, so equal channels need be judged only once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Optional

from ..model import Operation
from .digests import MASK
from .job import GlobalCommunicator, Job
from .records import NO_SLOTS, End, rank_named, slot_of

UNNAMED = -(1 << 62)  # In place of a name, for a rank that a record does not mention.
NO_TRAFFIC = (NO_SLOTS, NO_SLOTS)
SENT, RECEIVED = 0, 1


class Channel(NamedTuple):
    """The way from one rank to another on one communicator."""

    sender: End | None  # None if it was not seen there.
    receiver: End | None
    source: int  # The receiver's name for the sender.
    destination: int  # The sender's name for the receiver.
    balance: int  # The messages counted out, less those counted in.
    digest: int  # Likewise, of the sums of the hashes of their tags.


# A channel's fields. There are millions, and a plain tuple takes a third of the time.
Fields = tuple[Optional[End], Optional[End], int, int, int, int]


class Channels:
    """It lasts for one diagnosis."""

    def __init__(self, job: Job) -> None:
        self._rows = job.rows
        self._unbalanced: dict[GlobalCommunicator, dict[int, list[int]]] = {}

    def _counted(self, end: End | None, rank: int, peer: int, direction: int) -> tuple[int, int, int]:
        """A rank's name for a peer, and the count and the digest of its messages in one direction."""
        if end is None:
            return UNNAMED, 0, 0
        row = self._rows[rank]
        try:
            name = row.index(peer)
        except ValueError:
            return UNNAMED, 0, 0
        if end.name_count and name >= end.name_count:  # It is some other number that happens to be equal.
            return UNNAMED, 0, 0
        count, hashes = end.slots.get(name, NO_TRAFFIC)[direction]
        return name, count and row[count], hashes and row[hashes]

    def between(self, sender: End | None, source: int, receiver: End | None, destination: int) -> Fields:
        """`source` and `destination` are world ranks."""
        destination_name, sent, sent_digest = self._counted(sender, source, destination, SENT)
        source_name, received, received_digest = self._counted(receiver, destination, source, RECEIVED)
        return sender, receiver, source_name, destination_name, sent - received, (sent_digest - received_digest) & MASK

    def incoming(self, communicator: GlobalCommunicator, end: End, ranks: Sequence[int], name: int) -> Iterator[Fields]:
        """For each of some ranks that have this end, the channel from its peer of this name."""
        rows, ends = self._rows, communicator.ends
        count_in, hashes_in = end.slots.get(name, NO_TRAFFIC)[RECEIVED]
        for rank in ranks:
            row = rows[rank]
            peer = row[name] if name >= 0 else name
            sender = ends.get(peer)
            destination, balance, digest = self._counted(sender, peer, rank, SENT)
            balance -= count_in and row[count_in]
            digest -= hashes_in and row[hashes_in]
            yield sender, end, name, destination, balance, digest and digest & MASK

    def outgoing(
        self, communicator: GlobalCommunicator, end: End, ranks: Sequence[int], name: int, send: Operation
    ) -> Iterator[tuple[Fields, int | None]]:
        """Likewise to that peer, with the number that the peer's record has for the send's `transfer`, if any."""
        slot = slot_of(send.transfer, end.name_count)
        for rank in ranks:
            peer = rank_named(self._rows[rank], name)
            receiver, transfer = communicator.ends.get(peer), None
            if receiver and send.transfer is not None:
                transfer = self._transfer_at(receiver, peer, slot and self._rows[rank][slot])
            yield self.between(end, rank, receiver, peer), transfer

    def _transfer_at(self, receiver: End, rank: int, transfer: int) -> int | None:
        if receiver.name_count is None or not transfer:
            return transfer
        row, numbers = self._rows[rank], (message.transfer for message in receiver.unexpected or ())
        return next((n for n in numbers if n and n > 0 and row[slot_of(n, receiver.name_count)] == transfer), None)

    def _find_unbalanced(self, communicator: GlobalCommunicator) -> dict[int, list[int]]:
        """One pass, which holds a pair's counters from when it meets the first of the two until it meets the other."""
        found: dict[int, list[int]] = {}
        expected: dict[tuple[int, int], tuple[int, int, int, int]] = {}
        differing = []
        for rank, end in communicator.ends.items():
            row = self._rows[rank]
            for name, ((a, b), (c, d)) in end.slots.items():
                peer, sent, received = row[name], a and row[a], c and row[c]
                theirs = expected.pop((rank, peer), None)
                if theirs is None:
                    expected[peer, rank] = (received, d and row[d], sent, b and row[b])
                elif theirs != (sent, b and row[b], received, d and row[d]):
                    differing.append((rank, peer))
        for rank, peer in (*differing, *expected):
            found.setdefault(rank, []).append(peer)
            found.setdefault(peer, []).append(rank)
        return found

    def unbalanced(self, communicator: GlobalCommunicator, end: End, rank: int) -> dict[int, Fields]:
        """By their sources, the channels into a rank on which the two ends' counters differ."""
        if communicator not in self._unbalanced:
            self._unbalanced[communicator] = self._find_unbalanced(communicator)
        # If it has two communicators that cannot be told apart, the pass has seen only the later one.
        sources = self._unbalanced[communicator].get(rank) if communicator.ends[rank] is end else communicator.ends
        if not sources:
            return {}
        channels = {
            source: self.between(communicator.ends.get(source), source, end, rank) for source in sorted(sources)
        }
        return {source: fields for source, fields in channels.items() if any(fields[-2:])}
