"""Whether the network is at fault: failed connections, messages that do not arrive, and the kernel's signs."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..model import NetworkSign, Process, Thread, Transport, calls, stacks
from ..proof import folding, graph, progress_loop, transfers
from ..proof.blockages import Blockage, Blocked, Cohort
from ..proof.blocked_calls import Pending
from ..proof.job import Job
from ..proof.records import Record, rank_named
from .findings import AbnormalFlow, Dead, Evidence, Finding, Stopped, Straggler

SLOW_TRANSFER_SECONDS = 0.25
# A rank in one of these need not be taking messages in.
MAY_NOT_POLL = (calls.Kind.INIT, calls.Kind.LAUNCHER, calls.Kind.FILE, calls.Kind.UNKNOWN)
# Nor does one that copies or reduces data, which for gigabytes takes seconds.
MOVES_DATA = re.compile(r"_*(GI_+)?(mem(cpy|move)|process_vm_)|ompi_op_|MPIR_Reduce_local")
# Through these, all of a sender's messages draw on one pool of buffers, and it is the receivers that give them back.
POOLED = ("mpich-shm", "vader", "sm")


class Link(NamedTuple):
    sender: int
    receiver: int | None  # None if the transport does not say.
    has_failed: bool = False  # Otherwise a message does not arrive.


class Place(NamedTuple):
    host: str | None
    device: str | None = None  # None for the whole node.


@dataclass
class NetworkFault(Finding):
    evidence = Evidence.STANDSTILL
    links: list[Link]  # The most telling first.
    signs: dict[tuple[Place, NetworkSign], list[int]]  # With the ranks that use that port.
    focus: Place | None  # Where all of the trouble is, if that is one port or one node.

    @property
    def is_sure(self) -> bool:
        """Errors alone may be those of another job on the same port."""
        return bool(self.links) or any(sign.kind == "port-down" for _, sign in self.signs)


def _moves_data(thread: Thread) -> bool:
    frames = thread.frames[: stacks.mpi_depth(thread.frames)] if thread.call else ()
    return any(MOVES_DATA.match(frame.function or "") for frame in frames)


def _is_still(cohort: Cohort, seconds: float) -> bool:
    """Whether its ranks have been ready for messages for a while, and none has moved."""
    process = cohort.blocked.process
    change = process.change
    has_lasted = change is not None and change.ran and change.seconds >= seconds
    is_working = cohort.blocked.kind in MAY_NOT_POLL or any(map(progress_loop.is_working, process.threads))
    is_working |= change is not None and not change.seen_waiting and any(map(_moves_data, process.threads))
    return has_lasted and not is_working


def _is_unfinished(process: Process, message: Pending) -> bool:
    """The tracker cannot see which of a call's requests have completed, but the MPI's own queues can."""
    if process.meaning.shows_matching:
        return True
    communicators = process.own_queues.communicators if process.own_queues else ()
    waiting = (op for comm in communicators for op in comm.queue(message.queue) or () if op.outstanding)
    return any((op.world_peer, op.tag) == (message.operation.world_peer, message.operation.tag) for op in waiting)


def _on_their_way(cohort: Cohort, idle: Sequence[Pending], needs_ranks: bool) -> list[Pending]:
    """What a call waits for, and needs only time for."""
    blocked = cohort.blocked
    awaited = [each for each in blocked.messages if each.operation.waited_on and each not in idle]
    unfinished = [each for each in awaited if _is_unfinished(blocked.process, each)]
    if needs_ranks:  # A send that is not found at its peer may have been taken by MPI_Mprobe.
        return [each for each in unfinished if each.queue == "receives" or each.operation.state == "matched"]
    return (unfinished or awaited) + [step for step in blocked.steps if step.operation.waited_on]


def _may_be_anothers(job: Job, receiver: int, sender: int) -> bool:
    """Whether all that speaks for a message is that something lies unread, which any rank may have sent."""
    here, there = job.samples[receiver].transit, job.samples[sender].transit
    if not here or not here.unread or not there or there.unsent:
        return False
    way = way_of(job.processes[receiver], sender)
    return not (way and way.unread_bytes)


def _awaited_links(job: Job, blocked: Blocked, still: Collection[int]) -> Iterator[Link]:
    """As the queues and the counters show them."""
    on_their_way = functools.cache(_on_their_way)
    for rank in filter(
        still.__contains__, blocked.ranks_where(lambda each: on_their_way(each.cohort, each.idle, False))
    ):
        blockage = blocked.samples[rank]
        for message in on_their_way(blockage.cohort, blockage.idle, bool(blocked.apparent[rank])):
            operation = message.operation
            name = operation.world_peer if operation.actual_world_peer is None else operation.actual_world_peer
            if (peer := rank_named(job.rows[rank], name)) not in still:
                continue
            if message.queue == "sends":
                yield Link(rank, peer)
            elif operation.state != "pending" or not _may_be_anothers(job, rank, peer):
                yield Link(peer, rank)


def _backed_up_links(job: Job, still: set[int]) -> Iterator[Link]:
    """As the senders' transports show them. A receiver that leaves messages unread is itself the reason."""
    behind = job.ranks_where(lambda process: any(way.is_backed_up for way in process.transports or ()))
    if not behind:
        return
    away = job.ranks_where(lambda p: p.phase == "finalizing" or (p.transit and p.transit.unread))
    ready: set[int | None] = {*still.difference(away)}
    ready |= {None} if len(ready | {*behind}) == job.size else set()  # Whichever peer that is.
    for rank in filter(still.__contains__, behind):
        for way in job.records[rank].process.transports or ():
            if way.is_backed_up and not way.is_local and (peer := rank_named(job.rows[rank], way.world_peer)) in ready:
                yield Link(rank, peer)


def _with_buffers_to_spare(job: Job, still: set[int], links: list[Link]) -> list[Link]:
    """Within a node, one rank that takes nothing in can hold up a sender's messages to all the others."""
    if not links:
        return links
    hosts = folding.hosts(job.source)
    may_hold = set(job.ranks_where(lambda p: p.transit is None or p.transit.unread)) - still
    short = {hosts[job.index_of[rank]] for rank in may_hold}
    pooled = set(job.ranks_where(lambda p: any(way.name in POOLED for way in p.transports or ())))

    def may_lack_a_buffer(link: Link) -> bool:
        ends = {hosts[job.index_of[rank]] for rank in (link.sender, link.receiver) if rank is not None}
        return link.sender in pooled and len(ends) == 1 and ends <= short

    return [link for link in links if not may_lack_a_buffer(link)]


def add_waits_for_buffers(job: Job, blocked: Blocked) -> None:
    """Where a message lacks a buffer, its ranks wait for those that leave the sender's earlier messages unread."""
    holders = sorted(rank for rank in job.ranks_where(lambda p: p.transit and p.transit.unread) if rank not in blocked)
    lacking = set(job.ranks_where(lambda p: any(way.name in POOLED and way.queued for way in p.transports or ())))
    if not holders or not lacking:
        return
    links = [link for link in _awaited_links(job, blocked, blocked) if link.sender in lacking]
    for rank in {rank for link in links for rank in (link.sender, link.receiver) if rank is not None}:
        blocked.apparent[rank] = blocked.apparent[rank] or [graph.any_of(holders)]


def stalled(job: Job, blocked: Blocked, seconds: float = SLOW_TRANSFER_SECONDS) -> list[Link]:
    """Those on which a message has not moved for so long, though both ranks are in MPI."""
    still = set(blocked.ranks_where(lambda blockage: _is_still(blockage.cohort, seconds)))
    awaited = _with_buffers_to_spare(job, still, list(_awaited_links(job, blocked, still)))
    return list(dict.fromkeys([*awaited, *_backed_up_links(job, still)]))


def _signs(job: Job, blocked: Blocked, unreached: set[int]) -> Iterator[tuple[int, NetworkSign]]:
    """Errors say nothing of a rank that waits for a busy one."""
    having = sorted(job.ranks_where(lambda process: process.network_signs))
    if not having:
        return
    needs = blocked.needs_of(blocked)
    hung = unreached | (blocked.samples.keys() - needs.keys())
    hung |= graph.held({rank: needs[rank] for rank in needs.keys() - hung}, hung)
    for rank in having:
        signs = job.samples[rank].network_signs
        yield from ((rank, sign) for sign in signs if rank in hung or sign.kind == "port-down")


def _would_show_a_lost_message(blockage: Blockage | None) -> bool:
    if blockage is None or not blockage.cohort.blocked.messages:
        return False
    process = blockage.cohort.blocked.process
    return bool(process.meaning.counted or (process.transit and not process.transit.partial))


def _telling(job: Job, blocked: Blocked, found: list[tuple[int, NetworkSign]]) -> Iterator[tuple[int, NetworkSign]]:
    """Those that mean something where no message is seen to be held up."""
    has_one_left = any(map(transfers.has_left, job.distinct))
    for rank, sign in found:
        is_closed = sign.kind == "queue-pair-failed" and has_one_left
        is_the_programs_socket = sign.kind == "retransmitting" and _would_show_a_lost_message(blocked.get(rank))
        if not is_closed and not is_the_programs_socket:
            yield rank, sign


def _only_device(record: Record) -> str | None:
    devices = {way.device for way in record.process.transports or () if not way.is_local}
    return devices.pop() if len(devices) == 1 else None


def _focus(ends: set[frozenset[Place]], signs: Collection[tuple[Place, NetworkSign]]) -> Place | None:
    """`ends` are those of each link. Errors are counted at a healthy port too, if its packets are lost further on."""
    if down := {place for place, sign in signs if sign.kind == "port-down"}:
        ends = {frozenset([place]) for place in down}
    elif len(ends) < 2:
        return None
    ports = frozenset.intersection(*ends)
    nodes = {frozenset(Place(place.host) for place in places) for places in ends}
    common = ports or (frozenset.intersection(*nodes) if down or len(nodes) > 1 else frozenset())
    return next(iter(common)) if len(common) == 1 else None


def find(job: Job, blocked: Blocked, stuck: Collection[int], unseen: Collection[int]) -> NetworkFault | None:
    """Nothing is said of ranks that are proved `stuck`, since no message would help them."""
    failed = [Link(rank, peer, True) for rank, peer in transfers.failed_connections(job)]
    slow = stalled(job, blocked) if len(stuck) < len(blocked) else []
    links = failed + [link for link in slow if link.sender not in stuck or link.receiver not in stuck]
    unreached = {*unseen, *(link.sender for link in links)}
    found = [(rank, sign) for rank, sign in _signs(job, blocked, unreached) if rank not in stuck]
    found = found if links else list(_telling(job, blocked, found))
    if not links and not found:
        return None
    hosts, only_device = folding.hosts(job.source), functools.cache(_only_device)

    def place_of(rank: int) -> Place:
        return Place(hosts[job.index_of[rank]], only_device(job.records[rank]))

    signs: dict[tuple[Place, NetworkSign], list[int]] = {}
    for rank, sign in found:
        signs.setdefault((place_of(rank)._replace(device=sign.device), sign), []).append(rank)
    pairs = [(link.sender, link.receiver) for link in links if link.receiver is not None]
    ends = {frozenset(map(place_of, pair)) for pair in pairs if pair[1] in job.records}
    members = {link.sender for link in links}.union(pair[1] for pair in pairs) or {rank for rank, _ in found}
    return NetworkFault(sorted(members), links, signs, _focus(ends, signs))


def way_of(process: Process | None, peer: int | None) -> Transport | None:
    """The one that is in trouble, else the one that messages take."""
    ways = [way for way in (process.transports or () if process else ()) if way.world_peer == peer]
    return next((way for way in ways if way.state == "failed" or way.is_backed_up), next(iter(ways), None))


def leads(findings: list[Finding], stuck: Collection[int]) -> bool:
    """Not before a proof, or a rank whose own state would explain why nothing reaches it."""
    return not stuck and not any(isinstance(finding, (AbnormalFlow, Dead, Stopped)) for finding in findings)


def beneath(fault: NetworkFault, findings: list[Finding]) -> Iterator[Finding]:
    """A lost message can make a correct program look like most faults. Its ranks are in no cycle."""
    for finding in findings:
        stands = isinstance(finding, Straggler) or (not fault.is_sure and finding.evidence >= Evidence.HISTORY)
        if finding.evidence is not Evidence.SHAPE:
            yield finding if stands else finding.as_symptom()
