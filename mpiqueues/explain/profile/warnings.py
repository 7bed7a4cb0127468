"""What a profile warns of: queues and memory that keep growing, a slow node, and ranks that lack a CPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from ...model import Finding, QueueName, Ranges, ranks
from .batch import Stream
from .totals import History, RankTotals

Trend = Literal["growing", "shrinking", "steady", "varying"]
PARTS = 5  # A trend must hold through this many parts of the run.
SMALLEST_GROWTH = 16  # Of a queue.
SMALLEST_MEMORY_GROWTH, SMALLEST_MEMORY_SHARE = 4e6, 0.01
# Shares of its time for which a rank could have run, but had no CPU.
SHARING, CROWDED_OUT = 0.05, 0.25
GROWTH: Mapping[QueueName, tuple[str, str, str, str]] = {
    "unexpected": ("growing-unexpected", "unexpected messages", "from", "they are sent faster than they are received"),
    "sends": ("growing-requests", "send requests", "to", "they are started faster than they are completed"),
    "receives": ("growing-requests", "receive requests", "from", "they are started faster than they are completed"),
}


def _keeps_rising(values: Sequence[int], smallest: float) -> bool:
    """What is drained now and then has a low point that does not rise."""
    edges = [part * len(values) // PARTS for part in range(PARTS + 1)]
    lows = [min(values[start:end]) for start, end in zip(edges, edges[1:])]
    changes = [later - earlier for earlier, later in zip(lows, lows[1:])]
    # Two readings may fall within one time step. One jump is no trend, though small rises surround it.
    is_spread = sum(change < sum(changes) / 50 for change in changes) <= 1
    return min(changes) >= 0 and is_spread and sum(changes) >= smallest


def trend(history: History, smallest: float = SMALLEST_GROWTH) -> Trend | None:
    """None while there are too few readings to tell. A change of less than `smallest` is none."""
    values = [value for _, value in history.readings]
    if len(values) < PARTS:
        return None
    halves = [values, values[len(values) // 2 :]] if len(values) >= 4 * PARTS else [values]
    if any(_keeps_rising(each, smallest) for each in halves):
        return "growing"
    if _keeps_rising(values[::-1], smallest):
        return "shrinking"
    return "steady" if max(values) - min(values) < smallest else "varying"


def memory_trend(history: History) -> Trend | None:
    return trend(history, max(SMALLEST_MEMORY_GROWTH, SMALLEST_MEMORY_SHARE * history.latest))


def spell_bytes(count: float) -> str:
    if count < 999.5e6:
        return f"{count / 1e6:.0f} MB"
    return f"{count / 1e9:.1f} GB" if count < 99.95e9 else f"{count / 1e9:,.0f} GB"


def growing_memory(totals: Mapping[int, RankTotals]) -> Iterator[Finding]:
    histories = {rank: each.memory for rank, each in totals.items() if each.memory}
    growing = {rank: history.readings for rank, history in histories.items() if memory_trend(history) == "growing"}
    if not growing:
        return
    worst = max(growing, key=lambda rank: growing[rank][-1][1] - growing[rank][0][1])
    (start, first), (end, last) = growing[worst][0], growing[worst][-1]
    whose = f"on rank {worst} " if len(growing) > 1 else ""
    speed = (last - first) / (end - start) if end > start else 0
    hourly = f", which is {spell_bytes(3600 * speed)} an hour" if speed > 0 else ""
    yield Finding(
        "growing-memory",
        tuple(sorted(growing)),
        f"the memory of {ranks.phrase(growing)} keeps growing, {whose}from {spell_bytes(first)} to {spell_bytes(last)} "
        f"in {end - start:.0f} s{hourly}; unless the job is still setting up, look for a leak",
    )


def _stream(stream: Stream, preposition: str) -> str:
    peer = f"rank {stream.peer}" if stream.peer.isdigit() else f"{stream.peer} rank"
    tags = {"various": "with various tags", "of a collective": "in collectives"}
    return f"{stream.count:,} {preposition} {peer} {tags.get(stream.tag, f'with tag {stream.tag}')}"


def growing_queues(totals: Mapping[int, RankTotals]) -> Iterator[Finding]:
    for queue, (kind, things, preposition, meaning) in GROWTH.items():
        histories = {rank: each.queues[queue] for rank, each in totals.items() if queue in each.queues}
        growing = sorted(rank for rank, history in histories.items() if trend(history) == "growing")
        if not growing:
            continue
        worst = max(growing, key=lambda rank: histories[rank].latest)
        readings = histories[worst].readings
        (start, first), (end, last) = readings[0], readings[-1]
        streams = ", ".join(_stream(stream, preposition) for stream in totals[worst].latest_lengths[queue].streams)
        whose = f"on rank {worst} " if len(growing) > 1 else ""
        yield Finding(
            kind,
            tuple(growing),
            f"the {things} of {ranks.phrase(growing)} keep growing, {whose}from {first:,} to {last:,} in "
            f"{end - start:.0f} s ({streams}): {meaning}",
        )


def slow_nodes(totals: Mapping[int, RankTotals], culprits: Sequence[int]) -> Iterator[Finding]:
    """With one rank on a node, nothing tells a slow node from a slow rank."""
    by_host: dict[str, set[int]] = defaultdict(set)
    for rank, each in totals.items():
        by_host[each.latest.host].add(rank)
    hosts = sorted({totals[rank].latest.host for rank in culprits})
    if not all(len(by_host[host]) > 1 and by_host[host] <= set(culprits) for host in hosts):
        return
    if hosts and len(hosts) < len(by_host):
        names = ", ".join(hosts[:8]) + (f" and {len(hosts) - 8} more" if hosts[8:] else "")
        verdict = "is a slow node" if len(hosts) == 1 else "are slow nodes"
        yield Finding(
            "slow-node",
            tuple(culprits),
            f"{names} {verdict}: the job waits for every rank there ({ranks.phrase(culprits)}) and for no other; "
            "unless those ranks have more work, check the load, clock speed and memory there",
        )


def cpu_wait(totals: RankTotals) -> float:
    return min(totals.runnable / totals.seconds, 1.0) if totals.seconds else 0.0


def lack_of_cpus(totals: Mapping[int, RankTotals]) -> Iterator[Finding]:
    by_cpus: dict[tuple[str, Ranges], list[int]] = defaultdict(list)
    for rank, each in sorted(totals.items()):
        if each.latest.cpus and each.seconds:
            by_cpus[each.latest.host, each.latest.cpus].append(rank)
    crowded_out = []
    for (host, cpus), members in by_cpus.items():
        wait = sum(cpu_wait(totals[rank]) for rank in members) / len(members)
        if len(members) > ranks.count(cpus) and wait >= SHARING:
            cores = "core" if ranks.count(cpus) == 1 else "cores"
            yield Finding(
                "shared-core",
                tuple(members),
                f"{ranks.phrase(members)} share {cores} {ranks.spell_ranges(cpus)} of {host}, and wait for a turn "
                f"{wait:.0%} of the time; give each rank a core of its own (see the launcher's binding options)",
            )
        else:
            crowded_out += [rank for rank in members if cpu_wait(totals[rank]) >= CROWDED_OUT]
    if crowded_out:
        worst = max(crowded_out, key=lambda rank: cpu_wait(totals[rank]))
        host = totals[worst].latest.host
        where = host if all(totals[rank].latest.host == host for rank in crowded_out) else f"their nodes, first {host}"
        yield Finding(
            "busy-core",
            tuple(crowded_out),
            f"{ranks.phrase(crowded_out)} could run but had no core for up to {cpu_wait(totals[worst]):.0%} of the "
            f"time; see what else runs on {where}",
        )
