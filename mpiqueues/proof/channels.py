"""The join: the only code that sets one rank's numbers beside another's. No rule is here.

A rule about two ranks is given a `Channel` and nothing else of them, so equal channels need be judged only once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..model import Operation
from . import _integers
from .job import GlobalCommunicator, Job
from .records import End, slot_of


class Channel(NamedTuple):
    """The way from one rank to another on one communicator."""

    sender: End | None  # None if it was not seen there.
    receiver: End | None
    source: int  # The receiver's name for the sender; a negative number if its record does not mention that.
    destination: int  # The sender's name for the receiver.
    balance: int  # The messages counted out, less those counted in.
    digest: int  # Likewise, of the sums of the hashes of their tags.


class Channels:
    """It lasts for one diagnosis. Its methods are given some ranks that have one end."""

    def __init__(self, job: Job) -> None:
        self._rows, self._peers = job.rows, job.named
        self._unbalanced: dict[GlobalCommunicator, dict[int, set[int]]] = {}

    def _join(
        self, communicator: GlobalCommunicator, end: End, ranks: list[int], peers: list[int], is_incoming: bool
    ) -> tuple[list[Channel], list[int]]:
        found, places = _integers.channels(self._rows, communicator.ends, end, ranks, peers, is_incoming)
        return list(map(Channel._make, found)), places

    def incoming(
        self, communicator: GlobalCommunicator, end: End, ranks: list[int], name: int
    ) -> tuple[list[Channel], list[int]]:
        """The channels from their peers of this name, and the place of each rank's among those."""
        return self._join(communicator, end, ranks, self._peers(ranks, name), is_incoming=True)

    def outgoing(
        self, communicator: GlobalCommunicator, end: End, ranks: list[int], name: int, send: Operation
    ) -> tuple[list[tuple[Channel, int | None]], Sequence[int]]:
        """Likewise to those peers, each with the number that the peer's record has for the send's `transfer`."""
        slot, peers = slot_of(send.transfer, end.name_count), self._peers(ranks, name)
        channels, places = self._join(communicator, end, ranks, peers, is_incoming=False)
        if send.transfer is None:
            return [(channel, None) for channel in channels], places
        cases = [
            (channel, self._transfer_at(channel.receiver, peer, slot and self._rows[rank][slot]))
            for rank, peer, channel in zip(ranks, peers, map(channels.__getitem__, places))
        ]
        return cases, range(len(cases))

    def _transfer_at(self, receiver: End | None, rank: int, transfer: int) -> int | None:
        if receiver is None:
            return None
        if receiver.name_count is None or not transfer:
            return transfer
        row, numbers = self._rows[rank], (message.transfer for message in receiver.unexpected or ())
        return next((n for n in numbers if n and n > 0 and row[slot_of(n, receiver.name_count)] == transfer), None)

    def unbalanced(self, communicator: GlobalCommunicator, end: End, ranks: list[int]) -> dict[int, dict[int, Channel]]:
        """By their destinations and sources, the channels into the ranks on which the two ends' counters differ."""
        ends = communicator.ends
        if communicator not in self._unbalanced:
            self._unbalanced[communicator] = {}
            for source, destination in _integers.unbalanced(self._rows, ends):
                self._unbalanced[communicator].setdefault(destination, set()).add(source)
        sources_of, found = self._unbalanced[communicator], {}
        for rank in ranks:
            # If it has two communicators that cannot be told apart, the pass has seen only the later one.
            if sources := sources_of.get(rank) if ends[rank] is end else ends:
                peers = sorted(sources)
                channels, places = self._join(communicator, end, [rank] * len(peers), peers, is_incoming=True)
                by_source = zip(peers, map(channels.__getitem__, places))
                found[rank] = {peer: channel for peer, channel in by_source if channel.balance or channel.digest}
        return found
