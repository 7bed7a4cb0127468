"""Name the causes. Each function yields findings of one sort; `verdict` puts root causes first."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from .. import ranks
from ..model import Finding, Process
from ..views.style import PLAIN
from . import calls
from .blockages import WATCH_SECONDS, Awaited, Blockage, in_last_callbacks
from .index import Index
from .ledger import UNDER_WAY
from .mismatches import NearMiss
from .wording import MOST_OF_A_KIND, Case, by_whereabouts, folded, with_verb

LONGEST_PATH = 8
STATES = {"R": "running", "S": "sleeping", "D": "in uninterruptible sleep", "T": "stopped"}
Blocked = Mapping[int, Blockage]


def near_misses(misses: Mapping[int, NearMiss]) -> Iterator[Finding]:
    cases: dict[str, list[Case]] = {"tag-mismatch": [], "communicator-mismatch": [], "source-mismatch": []}
    for rank, miss in sorted(misses.items()):
        op, view = miss.awaited.op, miss.awaited.view
        if op and view:
            source = "any rank" if op.world_peer == "any" else f"rank {op.world_peer}"
            message = f"rank {rank} waits for tag {op.tag} from {source} on {view.comm.label}, but {miss.but}"
            cases[miss.kind].append(((op.tag, miss.stray.tag), (rank,), message))
    for kind, found in cases.items():
        for finding in folded(kind, found):
            senders = (misses[rank].stray.source for rank in finding.ranks)
            yield Finding(kind, tuple(sorted({*finding.ranks, *senders})), finding.message)


def ended_peers(index: Index, blocked: Blocked, awaited: set[int]) -> Iterator[Finding]:
    known = [(rank, index.processes[rank]) for rank in sorted(awaited) if rank in index.processes]
    dead = [rank for rank, p in known if p.condition == "dead"]
    finalized = [
        rank
        for rank, p in known
        if p.phase == "finalized" or (p.call and p.call.function == "MPI_Finalize" and not in_last_callbacks(p))
    ]
    waiters = [rank for rank, b in blocked.items() if b.call.function != "MPI_Finalize"] or list(blocked)
    still = f"but {with_verb(waiters, 'is', 'are')} still waiting" if dead or finalized else ""
    if dead:
        advice = "see the job's output, and dmesg for an out-of-memory kill"
        yield Finding("peer-dead", tuple(dead), f"{with_verb(dead, 'has', 'have')} ended, {still}; {advice}")
    if finalized:
        called = f"{with_verb(finalized, 'has', 'have')} called MPI_Finalize and will never communicate again"
        yield Finding("peer-finalized", tuple(finalized), f"{called}, {still}")


def cycles(found: Sequence[tuple[list[int], list[int]]], blocked: Blocked) -> Iterator[Finding]:
    def describe(path: list[int]) -> str:
        if len(path) == 1:
            return f"rank {path[0]} waits for itself"
        steps = [str(rank) for rank in path]
        if len(steps) > LONGEST_PATH:
            steps[4:-1] = ["..."]
        return f"ranks wait for each other: {' -> '.join([*steps, steps[0]])}"

    yield from folded("cycle", ((blocked[path[0]].call, members, describe(path)) for members, path in found))


def buffering(items: Mapping[int, Awaited], blocked: Blocked, in_cycle: set[int]) -> Iterator[Finding]:
    # `track --synchronous` makes the sends of MPI_Send synchronous.
    sends = {
        rank: op
        for rank in sorted(in_cycle)
        if (op := items[rank].op)
        and not op.internal
        and (op.mode == "standard" or blocked[rank].call.function in ("MPI_Send", "MPI_Send_c"))
    }
    if sends:
        first = next(iter(sends))
        message = (
            f"{with_verb(list(sends), 'relies', 'rely')} on MPI to buffer a send of {sends[first].bytes} bytes "
            f"({PLAIN.call(blocked[first].call)}), which it need not do, and for large ones does not; "
            "post the receive first, or use MPI_Sendrecv"
        )
        yield Finding("unsafe-send", tuple(sends), message)


def likely_deadlock(index: Index, stuck: Blocked) -> Iterator[Finding]:
    """All that can be said from stacks alone. A healthy job is often caught in one collective, too."""
    first, *others = {blockage.call.function for blockage in stuck.values()}
    if not others and calls.kind(first) == "collective":
        return
    every = "every rank" if len(stuck) == index.size else f"each of {ranks.phrase(stuck)}"
    what = "a receive" if all(calls.kind(b.call.function) == "receive" for b in stuck.values()) else "MPI"
    doubt = "stacks alone cannot show whether messages are moving"
    yield Finding("likely-deadlock", tuple(stuck), f"{every} is blocked in {what}, which is likely a deadlock; {doubt}")


def _identify(process: Process) -> str:
    state = process.threads[0].state if process.threads and not process.condition else None
    where = " on ".join(filter(None, (f"pid {process.pid}" if process.pid else None, process.host)))
    details = ", ".join(filter(None, (where, STATES.get(state or ""))))
    return f"rank {process.world_rank}" + (f" ({details})" if details else "")


def held_up(index: Index, roots: set[int], blocked: Blocked) -> Iterator[Finding]:
    """`roots` are the ranks at which the waiting ends. Those that have not communicated are to blame."""
    halted: list[Case] = []
    stragglers = []
    for rank in sorted(roots & index.processes.keys()):
        process = index.processes[rank]
        if process.condition == "stopped":
            message = f"{_identify(process)} is stopped by a signal; `kill -CONT {process.pid}` lets it go on"
            halted.append((process.condition, [rank], message))
        elif process.condition == "traced":
            message = f"{_identify(process)} may not be running: {process.unknown.get('communicators')}"
            halted.append((process.condition, [rank], message))
        elif process.condition not in ("dead", "forbidden") and process.phase != "finalized":
            stragglers += [] if process.change and process.change.progressed else [rank]
    yield from folded("rank-stopped", halted)
    for place, group in itertools.islice(by_whereabouts(index, stragglers).items(), MOST_OF_A_KIND):
        process = index.processes[group[0]]
        what = f"cannot be read: {process.unknown.get('communicators')}" if process.condition else f"is {place}"
        message = f"{with_verb(list(blocked), 'waits', 'wait')} for {_identify(process)}, which {what}"
        yield Finding(
            "straggler", tuple(group), message + (f"; likewise {ranks.phrase(group[1:])}" if group[1:] else "")
        )


def stalled_transfers(index: Index, blocked: Blocked) -> Iterator[Finding]:
    def still_for(rank: object) -> float:
        change = index.processes[rank].change if isinstance(rank, int) and rank in blocked else None
        return change.seconds if change and change.ran and change.seconds >= WATCH_SECONDS else 0

    cases: list[Case] = []
    for rank, blockage in blocked.items():
        moving = (item.op for item in blockage.awaited if item.op and item.doubt == UNDER_WAY)
        peers = (op.world_peer if op.actual_world_peer is None else op.actual_world_peer for op in moving)
        peer = next(filter(still_for, peers), None) if not blockage.apparent and still_for(rank) else None
        if isinstance(peer, int):
            here, there = index.processes[rank], index.processes[peer]
            hosts = f"on {here.host}" if here.host == there.host else f"between {here.host} and {there.host}"
            outcome = "has not finished" if here.source == "tracker" else "has moved no bytes"
            message = (
                f"a message between ranks {rank} and {peer} was sent and {outcome} in {still_for(rank):.1f} s, though "
                f"both are in MPI; if that lasts, the fault is likely in the MPI or the network {hosts}, "
                "not in the program"
            )
            cases.append((frozenset((here.host, there.host)), (rank, peer), message))
    yield from folded("transfer-stalled", cases)
