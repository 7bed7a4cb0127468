"""Tell an operation that nothing can match from one whose match is on its way.

Three kinds of evidence serve: counters that agree at both ends, transports that are empty at both ends, and a
message that lies unmatched at its peer. `Process.meaning` says which a rank has.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from ..model import Envelope, Frame, Operation, QueueName, Traffic, columns, ranks
from . import digests
from .channels import Channel, Channels
from .doubts import DoubtKind, first_doubt
from .job import GlobalCommunicator, Job, Member, Side
from .records import Counting, End

NO_TRAFFIC = Traffic(-1, 0, 0, 0, 0)
NO_TAGS: Counter[int] = Counter()
Case = TypeVar("Case", bound=Hashable)
Result = TypeVar("Result")


class Stray(NamedTuple):
    """A message that was sent to a rank and that no receive has taken."""

    destination: Member
    source: int  # A world rank.
    tag: int
    bytes: int | None
    site: Frame | None = None


class Match(NamedTuple):
    """Whether an operation may yet be matched by what has been done so far."""

    doubt: DoubtKind | None  # None if it cannot.
    is_peer_away: bool = False  # Even a message that is under way has to wait for the peer to come back to MPI.


def once_each(rule: Callable[[Case], Result], cases: Iterable[Case], places: Iterable[int]) -> list[Result]:
    """The rule's result for the case at each place. It is applied only once to those that are equal."""
    known: dict[Case, Result] = {}
    results = [known.get(case) or known.setdefault(case, rule(case)) for case in cases]
    return list(map(results.__getitem__, places))


def _counts_on_receipt(end: End) -> bool:
    return end.counting.meaning.counted == "on-receipt"


def _count_alike(ours: Counting, theirs: End | None) -> bool:
    """Whether both ends have counters, and mean the same by them."""
    if theirs is None or not ours.has_counters or not theirs.counting.has_counters:
        return False
    own, other = ours.meaning, theirs.counting.meaning
    return own.counted is not None and (own.counted, own.modulus) == (other.counted, other.modulus)


def _doubt_about_outbox(sender: End | None, destination: int | None) -> DoubtKind | None:
    """Whether something may still lie in a sender's transports. With no destination, for any rank."""
    if sender is None or sender.transit is None or sender.has_progressed:
        return DoubtKind.UNCOUNTED
    if not sender.transit.unsent:
        return sender.doubt_about_deliveries
    # Not all that is unsent can be traced to a peer, so this proves nothing. But no message is seen under way.
    if destination is not None and sender.backlogs and sender.backlogs.isdisjoint((destination, None)):
        return DoubtKind.UNCOUNTED
    return DoubtKind.UNDER_WAY


def _may_be_hidden(sender: End, channel: Channel | None) -> bool:
    """Whether its messages may have taken a transport that does not show them. With no channel, to any rank."""
    if not sender.transit or not sender.transit.partial:
        return False
    if channel is None or channel.receiver is None:
        return sender.is_finalizing or any(hidden for _, hidden in sender.ways)
    for end, peer in ((sender, channel.destination), (channel.receiver, channel.source)):
        if (peer, True) in end.ways or (peer, False) in end.ways:
            return (peer, True) in end.ways
    # Neither has a way to the other, unless that has lost its name or has been closed.
    return sender.is_finalizing or (None, True) in sender.ways


def _doubt_about_source(receiver: Counting, sender: End | None, channel: Channel | None = None) -> DoubtKind | None:
    """Whether what one rank has sent to another can be accounted for at all."""
    if sender and _count_alike(receiver, sender):
        # Counters that wrap agree again with a whole turn of messages in the network.
        is_behind = False in (receiver.flushed, sender.counting.flushed)
        return DoubtKind.UNCOUNTED if receiver.meaning.modulus and is_behind else None
    if not receiver.has_transit or not receiver.meaning.shows_matching:
        return DoubtKind.UNCOUNTED
    doubt = _doubt_about_outbox(sender, channel.destination if channel else None)
    return doubt or (DoubtKind.UNCOUNTED if sender and _may_be_hidden(sender, channel) else None)


def _sent(channel: Channel) -> Traffic:
    traffic = channel.sender.traffic_with.get(channel.destination) if channel.sender else None
    return traffic if traffic and traffic.sent else NO_TRAFFIC


def _uncounted_tags(channel: Channel) -> Counter[int] | None:
    """Of the messages that have been counted out and not in. None if they are not known."""
    sender, receiver = channel.sender, channel.receiver
    is_even = not channel.balance and not channel.digest
    if is_even or not sender or not receiver or not _count_alike(receiver.counting, sender):
        return NO_TAGS
    sent, modulus = _sent(channel), receiver.counting.meaning.modulus
    count = channel.balance % modulus if modulus else channel.balance
    if count > 0 and sent.sent_digest is not None:
        pending = [op.tag for op in sender.sends or () if op.world_peer == channel.destination and op.outstanding]
        known = [tag for tag in pending if isinstance(tag, int)]
        return digests.unreceived(count, channel.digest, [envelope.tag for envelope in sent.recent], known)
    # It may also be that the two were read in the middle of an exchange.
    return None if count or channel.digest else NO_TAGS


def _may_have_sent(sent: Traffic, tag: object) -> bool:
    if sent.lowest_tag is None or sent.highest_tag is None or not isinstance(tag, int):
        return True
    return sent.lowest_tag <= tag <= sent.highest_tag


def _fits(receive: Operation, source: object, tag: object) -> bool:
    """What is not known of the message may fit."""
    return (receive.world_peer in (source, "any") or source is None) and (receive.tag in (tag, "any") or tag is None)


def _receives_ahead(receiver: End, receive: Operation) -> int:
    """Receives with the same source and tag are served in the order in which they were posted."""
    queue = receiver.receives or ()
    alike = columns.take(queue, columns.where(queue, world_peer=receive.world_peer, tag=receive.tag, probe=False))
    outstanding = [op for op in alike if op.outstanding]
    if receive.sequence is None or any(op.state != "pending" or op.sequence is None for op in outstanding):
        return 0  # One that is cancelled or already matched takes nothing from those behind it.
    return sum((op.sequence or 0) < receive.sequence for op in outstanding)


def _doubt_by_transports(receiver: End, receive: Operation) -> DoubtKind | None:
    if receiver.transit and receiver.transit.unread:
        return DoubtKind.UNCOUNTED if receiver.keeps_unread and not receive.probe else DoubtKind.UNDER_WAY
    if not receive.probe:
        return None
    # A probe is in no queue, so the message that ends it shows only among the unexpected ones.
    if receiver.unexpected is None:
        return DoubtKind.TORN
    envelopes = columns.distinct(receiver.unexpected, "world_peer", "tag", "internal")
    found = any(_fits(receive, source, tag) for source, tag, internal in envelopes if not internal)
    return DoubtKind.UNDER_WAY if found else None


def _left_over(receiver: End, source: int, tag: int, tags: Counter[int]) -> int:
    """At least how many messages with this tag the posted receives cannot take."""
    return tags[tag] - sum(receiver.posted[peer, wanted] for peer in (source, "any") for wanted in (tag, "any"))


def _lies_unmatched(sender: End, send: Operation, receiver: End, channel: Channel, transfer: int | None) -> bool:
    if send.transfer is not None:
        return (channel.source, transfer) in receiver.unmatched
    age_there = sender.age("sends", send) - channel.balance
    return send.sequence is not None and (channel.source, age_there, send.tag) in receiver.unmatched


def _doubt_without_a_peer(operation: Operation) -> DoubtKind:
    return DoubtKind.UNCOUNTED if operation.state == "pending" else DoubtKind.UNDER_WAY


class Ledger:
    """It lasts for one diagnosis. Only `matches` and `unreceived` know which ranks they are asked about."""

    def __init__(self, job: Job) -> None:
        self._channels = Channels(job)
        self._uncounted_tags = functools.cache(_uncounted_tags)
        self._wildcard_doubts: dict[tuple[Side, Counting], DoubtKind | None] = {}
        self._unreceived: dict[Channel, list[Envelope]] = {}

    def _doubt_about_any_source(self, side: Side, receiver: Counting) -> DoubtKind | None:
        if (side, receiver) not in self._wildcard_doubts:
            senders = dict.fromkeys(map(side.communicator.ends.get, ranks.members(side.peers or ())))
            doubt = first_doubt(_doubt_about_source(receiver, sender) for sender in senders)
            self._wildcard_doubts[side, receiver] = doubt if side.peers else DoubtKind.UNCOUNTED
        return self._wildcard_doubts[side, receiver]

    def _doubt_by_counters(self, receiver: End, receive: Operation, channels: Iterable[Channel]) -> DoubtKind | None:
        candidates = 0
        for channel in channels:
            tags = self._uncounted_tags(channel)
            if tags is not None:
                candidates += tags[receive.tag] if isinstance(receive.tag, int) else sum(tags.values())
            elif not _counts_on_receipt(receiver):
                return DoubtKind.UNDER_WAY
            elif _may_have_sent(_sent(channel), receive.tag):
                return DoubtKind.FORGOTTEN
        return DoubtKind.UNDER_WAY if candidates and candidates > _receives_ahead(receiver, receive) else None

    def _doubt_about_receive(
        self, receiver: End, receive: Operation, about_sources: DoubtKind | None, channels: Iterable[Channel]
    ) -> DoubtKind | None:
        """None if nothing that has been sent so far can satisfy it."""
        if receive.state != "pending":
            return DoubtKind.UNDER_WAY
        if doubt := self._doubt_by_counters(receiver, receive, channels) or about_sources:
            return doubt
        if _counts_on_receipt(receiver):
            return None
        # A whole turn of messages could also lie in its inbox, unless it was seen to poll that and find nothing.
        return _doubt_by_transports(receiver, receive) or receiver.doubt_about_inbox

    def _match_of_receive(self, side: Side, receiver: End, receive: Operation, channel: Channel) -> Match:
        sender = channel.sender
        doubt = _doubt_about_source(receiver.counting, sender, channel)
        doubt = self._doubt_about_receive(receiver, receive, doubt if side.peers else DoubtKind.UNCOUNTED, [channel])
        return Match(doubt, sender is not None and sender.is_away and not sender.is_finalizing)

    def _match_of_wildcard(self, side: Side, receiver: End, receive: Operation, channels: Iterable[Channel]) -> Match:
        doubt = self._doubt_about_any_source(side, receiver.counting)
        return Match(self._doubt_about_receive(receiver, receive, doubt, channels))

    def _doubt_about_counted_send(
        self, sender: End, send: Operation, receiver: End, channel: Channel
    ) -> DoubtKind | None:
        if send.sequence is None or not isinstance(send.tag, int):
            return DoubtKind.UNDER_WAY
        tags = self._uncounted_tags(channel)
        if tags is None or receiver.receives is None:
            return DoubtKind.FORGOTTEN
        # Messages with one tag are taken in order, so those left over are the last ones sent.
        later = sender.age("sends", send)
        if later > 0:
            later -= sum(envelope.tag != send.tag for envelope in _sent(channel).recent[-later:])
        return None if 0 <= later < _left_over(receiver, channel.source, send.tag, tags) else DoubtKind.UNDER_WAY

    def _match_of_send(self, side: Side, sender: End, send: Operation, case: tuple[Channel, int | None]) -> Match:
        """It has no doubt if no receive that has been posted so far can take it."""
        channel, transfer = case
        receiver = channel.receiver
        doubt: DoubtKind | None
        if receiver is None:
            return Match(_doubt_without_a_peer(send))
        if send.state != "pending" or not side.peers:
            doubt = _doubt_without_a_peer(send)
        elif _counts_on_receipt(sender) and _count_alike(sender.counting, receiver):
            doubt = self._doubt_about_counted_send(sender, send, receiver, channel)
        elif receiver.unexpected is None or not all(end.counting.meaning.shows_matching for end in (sender, receiver)):
            doubt = DoubtKind.UNCOUNTED
        else:
            doubt = None if _lies_unmatched(sender, send, receiver, channel, transfer) else DoubtKind.UNDER_WAY
        return Match(doubt, send.state == "pending" if receiver.is_finalizing else receiver.is_away)

    def matches(self, side: Side, end: End, queue: QueueName, op: Operation, members: list[int]) -> list[Match]:
        """Of one operation, for each of some ranks that have this end on this side."""
        channels, communicator, peer = self._channels, side.communicator, op.world_peer
        if isinstance(peer, int) and queue == "sends":
            cases = channels.outgoing(communicator, end, members, peer, op)
            return once_each(functools.partial(self._match_of_send, side, end, op), *cases)
        if isinstance(peer, int):
            incoming = channels.incoming(communicator, end, members, peer)
            return once_each(functools.partial(self._match_of_receive, side, end, op), *incoming)
        if peer == "any" and queue == "receives":
            found = channels.unbalanced(communicator, end, members)
            unbalanced = [tuple(found[rank].values()) if rank in found else () for rank in members]
            return once_each(functools.partial(self._match_of_wildcard, side, end, op), unbalanced, range(len(members)))
        return [Match(_doubt_without_a_peer(op))] * len(members)

    def _left_unreceived(self, receiver: End, channel: Channel) -> list[Envelope]:
        tags = self._uncounted_tags(channel) or NO_TAGS
        envelopes = {envelope.tag: envelope for envelope in _sent(channel).recent}
        left = [tag for tag in tags if _left_over(receiver, channel.source, tag, tags) > 0]
        return [envelopes.get(tag) or Envelope(tag) for tag in left]

    def unreceived(self, communicator: GlobalCommunicator, end: End, rank: int) -> Iterator[tuple[int, Envelope]]:
        """The messages to a rank that the tracker's counters show and no receive can take, with their sources."""
        if _counts_on_receipt(end) and communicator.groups:
            for source, channel in self._channels.unbalanced(communicator, end, [rank]).get(rank, {}).items():
                if channel not in self._unreceived:
                    self._unreceived[channel] = self._left_unreceived(end, channel)
                yield from ((source, envelope) for envelope in self._unreceived[channel])
