"""What nearly completes a stuck send or receive: the likely slip in the program."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator
from typing import Literal

from .. import columns
from .blockages import Awaited, Blockage
from .findings import Finding, NearMiss, SentToNobody, UnstartedRequest
from .job import Job, JointCommunicator, Member
from .ledger import Ledger, Stray

MAX_MESSAGES, MAX_STRAYS = 16, 256  # For each rank.
Difference = Literal["tag", "communicator", "order", "source", "destination"]
# By whether the communicator, the source and the tag are the same.
ONE_DIFFERENCE: dict[tuple[bool, bool, bool], Difference] = {
    (True, True, False): "tag",
    (False, True, True): "communicator",
    (True, False, True): "source",
}


def _local_rank(joint: JointCommunicator, world_rank: int) -> int | None:
    member = joint.seen.get(world_rank)
    return member.comm.rank if member else None


class NearMisses:
    def __init__(self, job: Job, ledger: Ledger, stuck: Collection[int]) -> None:
        """Unreceived messages are normal on a rank that is still going, so only `stuck` ranks' count."""
        self._to: dict[int, list[Stray]] = {}
        self._from: dict[tuple[JointCommunicator, int, int], Stray] = {}
        self._by_numbers: dict[tuple[int | None, int | None, int], list[Stray]] = {}
        for rank in stuck:
            for member in job.members[rank]:
                for stray in itertools.chain(ledger.strays(member), self._pending_sends(member)):
                    self._add(stray)

    @staticmethod
    def _pending_sends(sender: Member) -> Iterator[Stray]:
        """These stand in for the receiver's unexpected messages, where those can be neither read nor counted."""
        if sender.comm.unexpected is not None or sender.comm.traffic is not None:
            return
        for send in itertools.islice(sender.comm.sends or (), MAX_STRAYS):
            receiver = sender.joint.seen.get(send.world_peer) if isinstance(send.world_peer, int) else None
            if receiver and send.state == "pending" and not send.internal and isinstance(send.tag, int):
                yield Stray(receiver, sender.rank, send.tag, send.bytes)

    def _add(self, stray: Stray) -> None:
        joint = stray.destination.joint
        self._to.setdefault(stray.destination.rank, []).append(stray)
        self._from.setdefault((joint, stray.source, stray.tag), stray)
        numbers = (_local_rank(joint, stray.source), stray.destination.comm.rank, stray.tag)
        self._by_numbers.setdefault(numbers, []).append(stray)

    def has_stray(self, source: int, destination: int) -> bool:
        return any(stray.source == source for stray in self._to.get(destination, ()))

    def _candidates(self, receive: Awaited) -> Iterator[tuple[Difference, Stray]]:
        member, _, op = receive
        for stray in self._to.get(member.rank, [])[:MAX_STRAYS]:
            same = (stray.destination is member, op.world_peer in (stray.source, "any"), op.tag in (stray.tag, "any"))
            if same in ONE_DIFFERENCE:
                yield ONE_DIFFERENCE[same], stray
            elif same == (False, False, True) and _local_rank(stray.destination.joint, stray.source) == op.peer:
                yield "order", stray
        if not isinstance(op.world_peer, int) or not isinstance(op.peer, int) or not isinstance(op.tag, int):
            return
        # The program's numbers are right, but on a communicator in which they mean other processes.
        for stray in self._by_numbers.get((op.peer, member.comm.rank, op.tag), [])[:MAX_MESSAGES]:
            other = stray.destination.joint
            is_reordered = (stray.source, stray.destination.rank) != (op.world_peer, member.rank)
            if other is not member.joint and is_reordered and member.rank in other.seen:
                yield "order", stray
        elsewhere = self._from.get((member.joint, op.world_peer, op.tag))
        if elsewhere and elsewhere.destination is not member:
            yield "destination", elsewhere

    @staticmethod
    def _slip_at_peer(message: Awaited) -> Finding | None:
        member, queue, op = message
        peer = member.joint.seen.get(op.world_peer) if isinstance(op.world_peer, int) else None
        if peer is None:
            return None
        opposite = (peer.comm.sends if queue == "receives" else peer.comm.receives) or ()
        if not opposite and not peer.comm.null_sends:
            return None
        both = sorted({member.rank, peer.rank})
        for request in columns.take(opposite, columns.where(opposite, state="inactive")[:MAX_STRAYS]):
            if request.world_peer in (member.rank, "any") and ("any" in (op.tag, request.tag) or op.tag == request.tag):
                return UnstartedRequest(both, message, peer, request).blaming([peer.rank])
        for envelope in reversed(peer.comm.null_sends) if queue == "receives" else ():
            if envelope.tag == op.tag:
                return SentToNobody(both, message, peer, envelope).blaming([peer.rank])
        return None

    def find(self, blockage: Blockage) -> Finding | None:
        messages = [message for message in blockage.idle_messages[:MAX_MESSAGES] if message.operation.waited_on]
        receives = (message for message in messages if message.queue == "receives" and self._from)
        found = [(receive, *candidate) for receive in receives for candidate in self._candidates(receive)]
        if not found:
            return next(filter(None, map(self._slip_at_peer, messages)), None)
        # A message of the expected length is the likeliest to have been meant.
        receive, difference, stray = max(found, key=lambda entry: entry[0].operation.bytes == entry[2].bytes)
        return NearMiss(sorted({blockage.rank, stray.source}), difference, receive, stray)
