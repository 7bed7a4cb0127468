"""Tell an operation that nothing can match from one whose match is on its way.

Three kinds of evidence serve: counters that agree at both ends, transports that are empty at both ends, and a
message that lies unmatched at its peer. `Process.meaning` says which a rank has.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..model import Envelope, Frame, Operation, Process, Traffic, columns, ranks
from . import digests, evidence
from .doubts import Doubt
from .job import Job, JointCommunicator, Member

NO_TRAFFIC = Traffic(-1, 0, 0, 0, 0)
MAX_STRAYS = 256  # Of one rank on one communicator.


class Stray(NamedTuple):
    """A message that was sent to a rank and that no receive has taken."""

    destination: Member
    source: int  # A world rank.
    tag: int
    bytes: int | None
    site: Frame | None = None


class Channel(NamedTuple):
    """What one rank has sent to another on one communicator."""

    sent: Traffic
    uncounted_tags: Counter[int] | None  # Of what has not been counted in; None if they are not known.


def _counts_on_receipt(member: Member) -> bool:
    return member.process.meaning.counted == "on-receipt"


def _count_alike(member: Member, source: int) -> bool:
    """Whether both ends have counters, and mean the same by them."""
    joint = member.joint
    if source not in joint.places or not joint.groups:
        return False
    if member.comm.traffic is None or joint.sample_at(source).traffic is None:
        return False
    ours, theirs = member.process.meaning, joint.job.samples[source].meaning
    return ours.counted is not None and (ours.counted, ours.modulus) == (theirs.counted, theirs.modulus)


def _is_held_up_elsewhere(sender: Process, destination: int) -> bool:
    """Whether a backlog shows on the way to other ranks, and none on the way to this one."""
    backlogs = {
        way.world_peer for way in sender.transports or () if way.state == "connecting" or way.queued or way.unsent_bytes
    }
    return bool(backlogs) and backlogs.isdisjoint((destination, None))


def _doubt_about_outbox(joint: JointCommunicator, source: int, destination: int | None) -> Doubt | None:
    """Whether something may still lie in a sender's transports. With no destination, for any rank."""
    process = joint.job.samples[source] if source in joint.places else None
    if process is None or process.transit is None or (process.change and process.change.progressed):
        return Doubt.UNCOUNTED
    if not process.transit.unsent:
        return None
    # Not all that is unsent can be traced to a peer, so this proves nothing. But no message is seen under way.
    if destination is not None and _is_held_up_elsewhere(joint.job.processes[source], destination):
        return Doubt.UNCOUNTED
    return Doubt.UNDER_WAY


def _may_have_sent(sent: Traffic, tag: object) -> bool:
    if sent.lowest_tag is None or sent.highest_tag is None or not isinstance(tag, int):
        return True
    return sent.lowest_tag <= tag <= sent.highest_tag


def _fits(receive: Operation, source: object, tag: object) -> bool:
    """What is not known of the message may fit."""
    return (receive.world_peer in (source, "any") or source is None) and (receive.tag in (tag, "any") or tag is None)


class Ledger:
    """It lasts for one diagnosis, and works each thing out once."""

    def __init__(self) -> None:
        self._senders: dict[JointCommunicator, dict[int | None, list[int]]] = {}
        self._traffic: dict[tuple[int, int], dict[int | None, Traffic]] = {}
        self._channels: dict[tuple[Member, int], Channel] = {}
        self._wildcard_doubts: dict[object, Doubt | None] = {}
        self._arrived: dict[Member, set[tuple[object, ...]]] = {}
        self._posted: dict[Member, Counter[tuple[object, object]]] = {}

    def _traffic_of(self, job: Job, rank: int, place: int) -> dict[int | None, Traffic]:
        if (rank, place) not in self._traffic:
            self._traffic[rank, place] = job.traffic(rank, place)
        return self._traffic[rank, place]

    def _sources(self, member: Member) -> list[int]:
        """The ranks that have counted a message to this one, or from which it has."""
        joint = member.joint
        if joint not in self._senders:
            senders = self._senders[joint] = {}
            for rank, place in joint.places.items():
                for destination in joint.job.destinations(rank, place):
                    senders.setdefault(destination, []).append(rank)
        heard = (source for source in self._traffic_of(joint.job, member.rank, member.place) if source is not None)
        return sorted({*self._senders[joint].get(member.rank, ()), *heard})

    def _new_channel(self, member: Member, source: int) -> Channel:
        if not _count_alike(member, source):
            return Channel(NO_TRAFFIC, Counter())
        joint = member.joint
        sent = self._traffic_of(joint.job, source, joint.places[source]).get(member.rank, NO_TRAFFIC)
        taken = self._traffic_of(joint.job, member.rank, member.place).get(source, NO_TRAFFIC)
        sent, taken = sent if sent.sent else NO_TRAFFIC, taken if taken.received else NO_TRAFFIC
        modulus = member.process.meaning.modulus
        count = (sent.sent - taken.received) % modulus if modulus else sent.sent - taken.received
        difference = ((sent.sent_digest or 0) - (taken.received_digest or 0)) & digests.MASK
        if count > 0 and sent.sent_digest is not None:
            sends = joint.seen[source].comm.sends or ()
            pending = [op.tag for op in sends if op.world_peer == member.rank and op.outstanding]
            known = [tag for tag in pending if isinstance(tag, int)]
            return Channel(sent, digests.unreceived(count, difference, [e.tag for e in sent.recent], known))
        # It may also be that the two were read in the middle of an exchange.
        return Channel(sent, None if count or difference else Counter())

    def _channel(self, member: Member, source: int) -> Channel:
        if (member, source) not in self._channels:
            self._channels[member, source] = self._new_channel(member, source)
        return self._channels[member, source]

    def _posted_receives(self, member: Member) -> Counter[tuple[object, object]]:
        """How many outstanding receives there are for each source and tag."""
        if member not in self._posted:
            receives = (op for op in member.comm.receives or () if op.outstanding and not op.probe)
            self._posted[member] = Counter((op.world_peer, op.tag) for op in receives)
        return self._posted[member]

    @staticmethod
    def _receives_ahead(member: Member, receive: Operation) -> int:
        """Receives with the same source and tag are served in the order in which they were posted."""
        queue = member.comm.receives or ()
        alike = columns.take(queue, columns.where(queue, world_peer=receive.world_peer, tag=receive.tag, probe=False))
        outstanding = [op for op in alike if op.outstanding]
        if receive.sequence is None or any(op.state != "pending" or op.sequence is None for op in outstanding):
            return 0  # One that is cancelled or already matched takes nothing from those behind it.
        return sum((op.sequence or 0) < receive.sequence for op in outstanding)

    def _doubt_about_source(self, member: Member, source: int, destination: int | None = None) -> Doubt | None:
        """Whether what one rank has sent to this one can be accounted for at all."""
        if _count_alike(member, source):
            # Counters that wrap agree again with a whole turn of messages in the network.
            is_behind = False in (member.process.flushed, member.joint.job.samples[source].flushed)
            return Doubt.UNCOUNTED if member.process.meaning.modulus and is_behind else None
        if member.process.transit is None or not member.process.meaning.shows_matching or not member.joint.groups:
            return Doubt.UNCOUNTED
        return _doubt_about_outbox(member.joint, source, destination)

    def _doubt_about_any_source(self, member: Member) -> Doubt | None:
        if not member.peers:
            return Doubt.UNCOUNTED
        process = member.process
        counters = (process.meaning, member.comm.traffic is None, process.transit is None, process.flushed)
        key = (member.joint, member.peers, counters)
        if key not in self._wildcard_doubts:
            doubts = (self._doubt_about_source(member, source) for source in ranks.members(member.peers))
            self._wildcard_doubts[key] = next(filter(None, doubts), None)
        return self._wildcard_doubts[key]

    def _doubt_by_counters(self, member: Member, receive: Operation) -> Doubt | None:
        candidates = 0
        for source in [receive.world_peer] if isinstance(receive.world_peer, int) else self._sources(member):
            sent, tags = self._channel(member, source)
            if tags is not None:
                candidates += tags[receive.tag] if isinstance(receive.tag, int) else sum(tags.values())
            elif not _counts_on_receipt(member):
                return Doubt.UNDER_WAY
            elif _may_have_sent(sent, receive.tag):
                return Doubt.FORGOTTEN
        return Doubt.UNDER_WAY if candidates and candidates > self._receives_ahead(member, receive) else None

    @staticmethod
    def _doubt_by_transports(member: Member, receive: Operation) -> Doubt | None:
        if member.process.transit and member.process.transit.unread:
            return Doubt.UNDER_WAY
        if not receive.probe:
            return None
        # A probe is in no queue, so the message that ends it shows only among the unexpected ones.
        if member.comm.unexpected is None:
            return Doubt.TORN
        envelopes = columns.distinct(member.comm.unexpected, "world_peer", "tag", "internal")
        found = any(_fits(receive, source, tag) for source, tag, internal in envelopes if not internal)
        return Doubt.UNDER_WAY if found else None

    def doubt_about_receive(self, member: Member, receive: Operation) -> Doubt | None:
        """None if nothing that has been sent so far can satisfy it."""
        source = receive.world_peer
        if receive.state != "pending":
            return Doubt.UNDER_WAY
        if source is None:
            return Doubt.UNCOUNTED
        if source == "any":
            doubt = self._doubt_about_any_source(member)
        else:
            doubt = self._doubt_about_source(member, source, member.rank)
        if doubt := doubt or self._doubt_by_counters(member, receive):
            return doubt
        if _counts_on_receipt(member):
            return None
        # A whole turn of messages could also lie in its inbox, unless it was seen to poll that and find nothing.
        is_unpolled = member.process.meaning.modulus and evidence.doubt_about_working(member.process)
        return self._doubt_by_transports(member, receive) or is_unpolled or None

    def _lies_unmatched(self, sender: Member, send: Operation, receiver: Member) -> bool:
        if receiver not in self._arrived:
            arrived = self._arrived[receiver] = set()
            for message in receiver.comm.unexpected or ():
                if message.state != "pending" or message.out_of_order:
                    continue
                if message.transfer is not None:
                    arrived.add((message.world_peer, message.transfer))
                elif message.protocol == "rendezvous" and message.sequence is not None:
                    arrived.add((message.world_peer, message.sequence, message.tag))
        key = (sender.rank, send.sequence, send.tag) if send.transfer is None else (sender.rank, send.transfer)
        return key in self._arrived[receiver]

    def _left_over(self, receiver: Member, source: int, tag: int, tags: Counter[int]) -> int:
        """At least how many messages with this tag the posted receives cannot take."""
        posted = self._posted_receives(receiver)
        return tags[tag] - sum(posted[peer, wanted] for peer in (source, "any") for wanted in (tag, "any"))

    def _doubt_about_counted_send(self, sender: Member, send: Operation, receiver: Member) -> Doubt | None:
        if send.sequence is None or not isinstance(send.tag, int):
            return Doubt.UNDER_WAY
        sent, tags = self._channel(receiver, sender.rank)
        if tags is None or receiver.comm.receives is None:
            return Doubt.FORGOTTEN
        # Messages with one tag are taken in order, so those left over are the last ones sent.
        later = sent.sent - send.sequence
        if later > 0:
            later -= sum(envelope.tag != send.tag for envelope in sent.recent[-later:])
        return None if 0 <= later < self._left_over(receiver, sender.rank, send.tag, tags) else Doubt.UNDER_WAY

    def doubt_about_send(self, sender: Member, send: Operation) -> Doubt | None:
        """None if no receive that has been posted so far can take it."""
        if send.state != "pending":
            return Doubt.UNDER_WAY
        receiver = sender.joint.seen.get(send.world_peer) if isinstance(send.world_peer, int) else None
        if receiver is None or not sender.joint.groups:
            return Doubt.UNCOUNTED
        if _counts_on_receipt(sender) and _count_alike(sender, receiver.rank):
            return self._doubt_about_counted_send(sender, send, receiver)
        if not (sender.process.meaning.shows_matching and receiver.process.meaning.shows_matching):
            return Doubt.UNCOUNTED
        if receiver.comm.unexpected is None:
            return Doubt.UNCOUNTED
        return None if self._lies_unmatched(sender, send, receiver) else Doubt.UNDER_WAY

    def strays(self, member: Member) -> Iterator[Stray]:
        """The program's own messages that wait unreceived at this rank."""
        if (unexpected := member.comm.unexpected) is not None:
            indices = columns.where(unexpected, state="pending", internal=False)[:MAX_STRAYS] if unexpected else ()
            for op in columns.take(unexpected, indices) if indices else ():
                if isinstance(op.world_peer, int) and isinstance(op.tag, int):
                    yield Stray(member, op.world_peer, op.tag, op.bytes)
        elif _counts_on_receipt(member):
            for source in self._sources(member):
                traffic, tags = self._channel(member, source)
                envelopes = {envelope.tag: envelope for envelope in traffic.recent} if tags else {}
                for tag in tags or ():
                    if tags and self._left_over(member, source, tag, tags) > 0:
                        sent = envelopes.get(tag) or Envelope(tag)
                        yield Stray(member, source, tag, sent.bytes, sent.site)
