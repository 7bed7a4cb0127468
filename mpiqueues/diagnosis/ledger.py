"""Tell an operation that nothing can match from one whose match is on its way.

Three kinds of evidence serve: counters that agree at both ends, transports that are empty at both ends, and a
message that lies unmatched at its peer. `Process.meaning` says which a rank has.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .. import columns, ranks
from ..model import Envelope, Frame, Operation, Process, Traffic
from . import digests
from .doubts import Doubt
from .job import JointCommunicator, Member

NO_TRAFFIC = Traffic(-1, 0, 0, 0, 0)
MAX_STRAYS = 256  # Of one rank on one communicator.


class Stray(NamedTuple):
    """A message that was sent to a rank and that no receive has taken."""

    destination: Member
    source: int  # A world rank.
    tag: int
    bytes: int | None
    site: Frame | None = None


class Inbox:
    """What was sent to one rank on one communicator, and has not been counted in."""

    def __init__(self, sent: dict[int, Traffic]) -> None:
        self.sent = sent  # By world source.
        self.tags: dict[int, Counter[int] | None] = {}  # Likewise; None if the tags are not known.


def _counts_on_receipt(member: Member) -> bool:
    return member.process.meaning.counted == "on-receipt"


def _count_alike(member: Member, other: Member | None) -> bool:
    """Whether both ends have counters, and mean the same by them."""
    if other is None or member.comm.traffic is None or other.comm.traffic is None or not member.joint.groups:
        return False
    ours, theirs = member.process.meaning, other.process.meaning
    return ours.counted is not None and (ours.counted, ours.modulus) == (theirs.counted, theirs.modulus)


def _is_held_up_elsewhere(sender: Process, destination: int) -> bool:
    """Whether a backlog shows on the way to other ranks, and none on the way to this one."""
    backlogs = {
        way.world_peer for way in sender.transports or () if way.state == "connecting" or way.queued or way.unsent_bytes
    }
    return bool(backlogs) and backlogs.isdisjoint((destination, None))


def _doubt_about_outbox(sender: Member | None, destination: int | None) -> Doubt | None:
    """Whether something may still lie in a sender's transports. With no destination, for any rank."""
    process: Process | None = sender.process if sender else None
    if process is None or process.transit is None or (process.change and process.change.progressed):
        return Doubt.UNCOUNTED
    if not process.transit.unsent:
        return None
    # Not all that is unsent can be traced to a peer, so this proves nothing. But no message is seen under way.
    if destination is not None and _is_held_up_elsewhere(process, destination):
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
        self._sent: dict[JointCommunicator, dict[int, dict[int, Traffic]]] = {}
        self._inboxes: dict[Member, Inbox] = {}
        self._wildcard_doubts: dict[object, Doubt | None] = {}
        self._arrived: dict[Member, set[tuple[object, ...]]] = {}
        self._posted: dict[Member, Counter[tuple[object, object]]] = {}

    def _sent_to(self, member: Member) -> dict[int, Traffic]:
        if member.joint not in self._sent:
            table: dict[int, dict[int, Traffic]] = {}
            for sender in member.joint.seen.values():
                for traffic in sender.comm.traffic or ():
                    if traffic.sent and sender.peers and (to := ranks.member(sender.peers, traffic.peer)) is not None:
                        table.setdefault(to, {})[sender.rank] = traffic
            self._sent[member.joint] = table
        return self._sent[member.joint].get(member.rank, {})

    def _inbox(self, member: Member) -> Inbox:
        if member in self._inboxes:
            return self._inboxes[member]
        inbox = self._inboxes[member] = Inbox(self._sent_to(member))
        received = {ranks.member(member.peers or (), t.peer): t for t in member.comm.traffic or () if t.received}
        modulus = member.process.meaning.modulus
        for source in inbox.sent.keys() | received.keys():
            if source is None or not _count_alike(member, member.joint.seen.get(source)):
                continue
            sent, taken = inbox.sent.get(source, NO_TRAFFIC), received.get(source, NO_TRAFFIC)
            count = (sent.sent - taken.received) % modulus if modulus else sent.sent - taken.received
            difference = ((sent.sent_digest or 0) - (taken.received_digest or 0)) & digests.MASK
            if count > 0 and sent.sent_digest is not None:
                sends = member.joint.seen[source].comm.sends or ()
                pending = [op.tag for op in sends if op.world_peer == member.rank and op.outstanding]
                known = [tag for tag in pending if isinstance(tag, int)]
                inbox.tags[source] = digests.unreceived(count, difference, [e.tag for e in sent.recent], known)
            elif count or difference:  # It may also be that the two were read in the middle of an exchange.
                inbox.tags[source] = None
        return inbox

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
        sender = member.joint.seen.get(source)
        if _count_alike(member, sender):
            return None
        if member.process.transit is None or not member.process.meaning.shows_matching or not member.joint.groups:
            return Doubt.UNCOUNTED
        return _doubt_about_outbox(sender, destination)

    def _doubt_about_any_source(self, member: Member) -> Doubt | None:
        if not member.peers:
            return Doubt.UNCOUNTED
        process = member.process
        key = (member.joint, member.peers, process.meaning, member.comm.traffic is None, process.transit is None)
        if key not in self._wildcard_doubts:
            doubts = (self._doubt_about_source(member, source) for source in ranks.members(member.peers))
            self._wildcard_doubts[key] = next(filter(None, doubts), None)
        return self._wildcard_doubts[key]

    def _doubt_by_counters(self, member: Member, receive: Operation) -> Doubt | None:
        inbox = self._inbox(member)
        candidates = 0
        for source in inbox.tags if receive.world_peer == "any" else inbox.tags.keys() & {receive.world_peer}:
            tags, sent = inbox.tags[source], inbox.sent.get(source, NO_TRAFFIC)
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
        return None if _counts_on_receipt(member) else self._doubt_by_transports(member, receive)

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
        inbox = self._inbox(receiver)
        tags = inbox.tags.get(sender.rank, Counter())
        if tags is None or receiver.comm.receives is None:
            return Doubt.FORGOTTEN
        # Messages with one tag are taken in order, so those left over are the last ones sent.
        sent = inbox.sent.get(sender.rank, NO_TRAFFIC)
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
        if _counts_on_receipt(sender) and _count_alike(sender, receiver):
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
            inbox = self._inbox(member)
            for source, tags in inbox.tags.items():
                envelopes = {envelope.tag: envelope for envelope in inbox.sent.get(source, NO_TRAFFIC).recent}
                for tag in tags or ():
                    if tags and self._left_over(member, source, tag, tags) > 0:
                        sent = envelopes.get(tag) or Envelope(tag)
                        yield Stray(member, source, tag, sent.bytes, sent.site)
