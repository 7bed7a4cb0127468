"""Account for every message, to tell an operation that nothing can match from one whose match is on its way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .. import ranks
from ..model import Envelope, Frame, Operation, Traffic
from . import digests
from .index import Shared, View

OB1_MODULUS = 1 << 16
NOTHING = Traffic(-1, 0, 0, 0, 0)

# Why an operation is not proved to be stuck. Each completes "rank N ...".
UNDER_WAY = "has a message under way"
NO_COUNTERS = "waits for a rank whose messages on that communicator cannot be counted"
FORGOTTEN = "was sent more unreceived messages than the tracker remembers"


class Stray(NamedTuple):
    """A message that was sent to a rank and that no receive has taken."""

    view: View  # The destination's.
    source: int  # A world rank.
    tag: int
    bytes: int | None
    site: Frame | None = None


class Inbox:
    """What was sent to one rank on one communicator and has not been counted in."""

    def __init__(self) -> None:
        self.tags: dict[int, Counter[int] | None] = {}  # By world source; None if the tags are not known.
        self.sent: dict[int, Traffic] = {}


class Ledger:
    def __init__(self) -> None:
        self._sent: dict[Shared, dict[int, dict[int, Traffic]]] = {}
        self._inboxes: dict[View, Inbox] = {}
        self._counted: dict[tuple[Shared, object], bool] = {}
        self._arrived: dict[View, set[tuple[object, ...]]] = {}
        self._places: dict[View, tuple[dict[int, int], Counter[object]]] = {}

    def _sent_to(self, view: View) -> dict[int, Traffic]:
        if view.shared not in self._sent:
            table: dict[int, dict[int, Traffic]] = {}
            for sender in view.shared.views.values():
                for traffic in sender.comm.traffic or ():
                    if traffic.sent and sender.peers and (to := ranks.member(sender.peers, traffic.peer)) is not None:
                        table.setdefault(to, {})[sender.rank] = traffic
            self._sent[view.shared] = table
        return self._sent[view.shared].get(view.rank, {})

    def inbox(self, view: View) -> Inbox:
        if view in self._inboxes:
            return self._inboxes[view]
        inbox = self._inboxes[view] = Inbox()
        inbox.sent = self._sent_to(view)
        received = {ranks.member(view.peers or (), t.peer): t for t in view.comm.traffic or () if t.received}
        for source in inbox.sent.keys() | received.keys():
            if source is None or not self._counts(view, source):
                continue
            out, back = inbox.sent.get(source, NOTHING), received.get(source, NOTHING)
            count = out.sent - back.received
            if view.process.source != "tracker":
                if count % OB1_MODULUS:
                    inbox.tags[source] = None
                continue
            difference = ((out.sent_digest or 0) - (back.received_digest or 0)) & digests.MASK
            if count > 0:
                sends = view.shared.views[source].comm.sends or ()
                pending = [
                    op.tag for op in sends if op.world_peer == view.rank and op.outstanding and isinstance(op.tag, int)
                ]
                inbox.tags[source] = digests.unreceived(count, difference, [e.tag for e in out.recent], pending)
            elif count or difference:  # The two were read at different moments of a running exchange.
                inbox.tags[source] = None
        return inbox

    @staticmethod
    def _counts(view: View, peer: int) -> bool:
        other = view.shared.views.get(peer)
        return (
            other is not None
            and other.comm.traffic is not None
            and view.comm.traffic is not None
            and bool(view.shared.groups)
        )

    def _all_count(self, view: View) -> bool:
        key = (view.shared, view.peers if view.comm.inter else None)
        if key not in self._counted:
            views = view.shared.views
            self._counted[key] = bool(view.shared.groups) and all(
                peer in views and views[peer].comm.traffic is not None for peer in ranks.members(view.peers or ())
            )
        return self._counted[key] and view.comm.traffic is not None

    def _posted(self, view: View) -> tuple[dict[int, int], Counter[object]]:
        """Each pending receive's place among those with its source and tag, and how many those are."""
        if view not in self._places:
            places: dict[int, int] = {}
            counts: Counter[object] = Counter()
            for op in view.comm.receives or ():
                if op.outstanding and not op.probe:
                    places[id(op)] = counts[op.world_peer, op.tag] if op.state == "pending" else 0
                    counts[op.world_peer, op.tag] += 1
            if any(op.state != "pending" for op in view.comm.receives or () if op.outstanding):
                places = {}  # One that is cancelled or already matched takes nothing from those behind it.
            self._places[view] = places, counts
        return self._places[view]

    def doubt_about_receive(self, view: View, op: Operation) -> str | None:
        """None if nothing that has been sent so far can satisfy it."""
        source = op.world_peer
        if op.state != "pending":
            return UNDER_WAY
        if source is None or not (self._all_count(view) if source == "any" else self._counts(view, source)):
            return NO_COUNTERS
        inbox = self.inbox(view)
        candidates = 0
        for sender in inbox.tags if source == "any" else inbox.tags.keys() & {source}:
            tags, out = inbox.tags[sender], inbox.sent.get(sender, NOTHING)
            if tags is not None:
                candidates += sum(tags.values()) if op.tag == "any" else tags[op.tag] if op.tag is not None else 1
            elif view.process.source != "tracker":
                return UNDER_WAY
            elif not (isinstance(op.tag, int) and out.lowest_tag is not None and out.highest_tag is not None) or (
                out.lowest_tag <= op.tag <= out.highest_tag
            ):
                return FORGOTTEN
        # Receives with the same source and tag are served in the order in which they were posted.
        return UNDER_WAY if candidates and candidates > self._posted(view)[0].get(id(op), 0) else None

    def doubt_about_send(self, view: View, op: Operation) -> str | None:
        """None if no receive that has been posted so far can take it."""
        if op.state != "pending" or op.sequence is None:
            return UNDER_WAY
        if not isinstance(op.world_peer, int) or not isinstance(op.tag, int) or not self._counts(view, op.world_peer):
            return NO_COUNTERS
        receiver = view.shared.views[op.world_peer]
        if view.process.source != "tracker":
            if receiver not in self._arrived:
                self._arrived[receiver] = {
                    (m.world_peer, m.sequence, m.tag)
                    for m in receiver.comm.unexpected or ()
                    if m.protocol == "rendezvous" and m.state == "pending" and not m.out_of_order
                }
            return None if (view.rank, op.sequence, op.tag) in self._arrived[receiver] else UNDER_WAY
        inbox = self.inbox(receiver)
        tags = inbox.tags.get(view.rank, Counter())
        if tags is None or receiver.comm.receives is None:
            return FORGOTTEN
        # Messages with one tag are taken in order, so those left over are the last ones sent.
        out = inbox.sent.get(view.rank, NOTHING)
        later = out.sent - op.sequence
        later -= sum(envelope.tag != op.tag for envelope in out.recent[-later:]) if later > 0 else 0
        return None if 0 <= later < self._left_over(receiver, view.rank, op.tag, tags) else UNDER_WAY

    def _left_over(self, receiver: View, source: int, tag: int, tags: Counter[int]) -> int:
        """At least how many messages with this tag the posted receives cannot take."""
        posted = self._posted(receiver)[1]
        return tags[tag] - sum(posted[peer, wanted] for peer in (source, "any") for wanted in (tag, "any"))

    def strays(self, view: View) -> Iterator[Stray]:
        if view.comm.unexpected is not None:
            for op in view.comm.unexpected:
                if (
                    op.state == "pending"
                    and not op.internal
                    and isinstance(op.world_peer, int)
                    and isinstance(op.tag, int)
                ):
                    yield Stray(view, op.world_peer, op.tag, op.bytes)
        elif view.process.source == "tracker":
            inbox = self.inbox(view)
            for source, tags in inbox.tags.items():
                envelopes = {envelope.tag: envelope for envelope in inbox.sent.get(source, NOTHING).recent}
                for tag in tags or ():
                    if tags and self._left_over(view, source, tag, tags) > 0:
                        sent = envelopes.get(tag) or Envelope(tag)
                        yield Stray(view, source, tag, sent.bytes, sent.site)
