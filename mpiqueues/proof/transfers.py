"""Complete each send from its message at the receiver, and find the connections on which none can arrive.

MPICH keeps no tag or peer for a send through shared memory, and does not show whether it has been matched.
The unexpected message at the peer has all of that, and both ends carry the same `transfer`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Optional

from .. import codec
from ..model import Communicator, Operation, Process, columns, ranks
from .folding import Folded
from .job import Job
from .records import PLAIN_ROW, rank_named, slot_of

TAKEN_FROM_MESSAGE = ("tag", "bytes", "mode", "protocol", "collective")
# The sender's job and world rank, the communicator's context, and the transfer.
Key = tuple[Optional[str], Optional[int], Optional[str], int]
Transfer = tuple[object, int]  # With its sender; in a pattern, None is the rank itself.


class Arrival(NamedTuple):
    receiver: int  # Its world rank.
    message: Operation


def _unsettled(comm: Communicator) -> list[int]:
    """The indices of the sends that the receiver could say more about."""
    if not comm.sends or comm.context is None:
        return []
    transfers = columns.values(comm.sends, "transfer")
    lacking = {*columns.where(comm.sends, state=None), *columns.where(comm.sends, state="pending", world_peer=None)}
    lacking.update(columns.where(comm.sends, state="pending", bytes=None))
    return [index for index in lacking if transfers[index] is not None]


def _arrivals(processes: Sequence[Process]) -> dict[Key, list[Arrival]]:
    found: dict[Key, list[Arrival]] = defaultdict(list)
    for process in processes:
        for comm in process.communicators or ():
            for message in comm.unexpected or ():
                sender = message.world_peer
                if message.transfer is not None and isinstance(sender, int) and process.world_rank is not None:
                    key = (process.job, sender, comm.context, message.transfer)
                    found[key].append(Arrival(process.world_rank, message))
    return found


def _completed(send: Operation, comm: Communicator, arrivals: Sequence[Arrival]) -> Operation:
    """Ranks are read at different times, so a running sender may have reused its request since. Whatever
    shows that, such as a second message from the same request, leaves the send as it is."""
    if len(arrivals) != 1:
        return send
    receiver, message = arrivals[0]
    facts = {"world_peer": receiver, "tag": message.tag, "bytes": message.bytes}
    if any(getattr(send, name) not in (None, value) for name, value in facts.items()):
        return send
    missing = {name: getattr(message, name) for name in TAKEN_FROM_MESSAGE if getattr(send, name) is None}
    peers = (comm.remote_group if comm.inter else comm.group) or ()
    return codec.replace(
        send,
        peer=ranks.index_of(peers, receiver),
        world_peer=receiver,
        state="pending",
        internal=send.internal or message.internal,
        **missing,
    )


def _transfers(folded: Folded, find: Callable[[Communicator], list[Transfer]]) -> Iterator[Transfer]:
    """The senders and the transfers that `find` gives for each pattern's communicators, as each rank has them."""
    found = {
        pattern: [pair for comm in pattern.process.communicators or () for pair in find(comm)]
        for pattern in folded.distinct_patterns
    }
    table = folded.table
    for rank, row, pattern in zip(table.world_ranks, table.rows, table.patterns) if any(found.values()) else ():
        row = row or PLAIN_ROW
        for sender, transfer in found[pattern]:
            slot = slot_of(transfer, pattern.peer_count)
            yield rank if sender is None else rank_named(row, sender), slot and row[slot]


def _may_complete_any(processes: Sequence[Process]) -> bool:
    """A node completes the sends among its own ranks before it folds them, so there is seldom more to do."""
    if not isinstance(processes, Folded):
        return any(_unsettled(comm) for process in processes for comm in process.communicators or ())
    sends = set(_transfers(processes, lambda c: [(None, (c.sends or ())[i].transfer or 0) for i in _unsettled(c)]))
    messages = _transfers(
        processes, lambda c: [(op.world_peer, op.transfer) for op in c.unexpected or () if op.transfer is not None]
    )
    return bool(sends) and not sends.isdisjoint(messages)


def complete_sends(processes: Sequence[Process]) -> Sequence[Process]:
    """A send whose message waits at its peer becomes "pending", with its peer, tag and size."""
    if not _may_complete_any(processes):
        return processes
    processes = list(processes)
    arrivals = _arrivals(processes)

    def complete_communicator(process: Process, comm: Communicator) -> Communicator:
        indices = _unsettled(comm)
        if not indices:
            return comm
        sends = list(comm.sends or ())
        for index in indices:
            key = (process.job, process.world_rank, comm.context, sends[index].transfer or 0)
            sends[index] = _completed(sends[index], comm, arrivals.get(key, ()))
        return codec.replace(comm, sends=tuple(sends))

    def complete_process(process: Process) -> Process:
        if not process.communicators:
            return process
        communicators = tuple(complete_communicator(process, comm) for comm in process.communicators)
        return codec.replace(process, communicators=communicators)

    return [complete_process(process) for process in processes]


def has_left(process: Process) -> bool:
    """A rank that has ended, or is about to, closes its connections."""
    return process.condition == "dead" or process.phase in ("finalizing", "finalized")


def failed_connections(job: Job) -> Iterator[tuple[int, int | None]]:
    """Each rank that has one, with its peer. One that the peer has closed does not count."""
    for rank in sorted(job.ranks_where(lambda p: any(way.state == "failed" for way in p.transports or ()))):
        for way in job.records[rank].process.transports or ():
            peer = rank_named(job.rows[rank], way.world_peer)
            others = job.distinct if peer is None else [job.samples[peer]] if peer in job.samples else []
            if way.state == "failed" and not any(map(has_left, others)):
                yield rank, peer
