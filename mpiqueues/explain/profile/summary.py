"""What the samples add up to. Every view of `top` shows this, and nothing else."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model import QUEUES, Finding, QueueName, ranks
from . import imbalance, warnings
from .batch import Site
from .imbalance import Imbalance, Share
from .totals import Totals
from .warnings import Trend

STILL_SECONDS = 5.0
FEWEST_SAMPLES = 20  # For each rank on average, to call a job balanced.
MOSTLY_COMMUNICATION = 0.5


class Place(NamedTuple):
    site: Site
    share: float
    peers: list[int] | None  # Whom the call waits for. None where that was not seen.

    @property
    def is_waiting(self) -> bool:
        return imbalance.is_waiting(self.site)


class Queue(NamedTuple):
    name: QueueName
    length: int  # The longest among a group's ranks.
    trend: Trend | None


class Group(NamedTuple):
    """Ranks that spend their time alike."""

    ranks: list[int]
    in_mpi: Share
    places: list[Place]  # Most frequent first.
    queues: list[Queue]  # Those that could be read.
    is_culprit: bool


class Summary(NamedTuple):
    totals: Totals
    state: str  # "imbalanced", "balanced", "computing", "still" or "unknown".
    headline: str
    culprits: list[int]
    groups: list[Group]
    warnings: list[Finding]
    notes: list[str]


def describe(site: Site) -> str:
    """Such as "MPI_Recv at halo.c:31" or "compute_forces at pair.c:88"."""
    name = site.call or site.function or "unknown code"
    if site.file:
        return f"{name} at {os.path.basename(site.file)}" + (f":{site.line}" if site.line else "")
    return f"{name} from {site.function}" if site.call and site.function else name


def in_mpi(totals: Totals, members: Sequence[int]) -> Share:
    sites = [item for rank in members for item in totals.ranks[rank].sites.items()]
    return Share(sum(count for site, count in sites if site.call), sum(count for _, count in sites))


def _sites(totals: Totals, members: Sequence[int]) -> Counter[Site]:
    """Outside MPI, a function's lines are counted together, under the most frequent one."""
    every: Counter[Site] = Counter()
    for rank in members:
        every.update(totals.ranks[rank].sites)
    joined: Counter[Site] = Counter()
    leading: dict[str | None, Site] = {}
    for site, count in every.most_common():
        joined[site if site.call else leading.setdefault(site.function, site)] += count
    return joined


def _peers(totals: Totals, members: Sequence[int], site: Site, busy: set[int]) -> list[int] | None:
    """Of the many ranks that a collective or a wildcard could need, the busy ones are those that come late."""
    seen = {peers for rank in members for peers in totals.ranks[rank].awaited.get(site, ())}
    found: set[int] = set()
    for peers in seen:
        candidates = set(ranks.members(peers))
        if len(candidates) > 1 and not candidates.issubset(members):
            candidates.difference_update(members)
        late = candidates & busy if busy.isdisjoint(members) else None
        found |= late or candidates
    return sorted(found) if seen else None


def queues_of(totals: Totals, members: Sequence[int]) -> Iterator[Queue]:
    for name in QUEUES:
        histories = [totals.ranks[rank].queues[name] for rank in members if name in totals.ranks[rank].queues]
        if histories:
            longest = max(histories, key=lambda history: history.latest.length)
            yield Queue(name, longest.latest.length, warnings.trend(longest))


def _main_call(totals: Totals, rank: int) -> Site | None:
    """The call that takes clearly more of its time than any other, if there is one."""
    sites = totals.ranks[rank].sites
    waits = [(site, count) for site, count in sites.most_common() if site.call][:2] + [(Site(), 0)] * 2
    (site, count), (_, runner_up) = waits[:2]
    return site if count >= 0.2 * sum(sites.values()) and count >= 2 * runner_up + 3 else None


def _alike(totals: Totals, level: Sequence[int], busy: set[int]) -> Iterator[list[int]]:
    """Ranks that wait equally much are still kept apart if they clearly do so in different calls."""
    for part in ([rank for rank in level if rank in busy], [rank for rank in level if rank not in busy]):
        by_call: dict[Site | None, list[int]] = defaultdict(list)
        for rank in part:
            by_call[_main_call(totals, rank)].append(rank)
        if len(by_call.keys() - {None}) > 1:
            yield from by_call.values()
        elif part:
            yield part


def _group(totals: Totals, members: list[int], busy: set[int], culprits: Sequence[int]) -> Group:
    share = in_mpi(totals, members)
    places = [
        Place(site, count / share.samples, _peers(totals, members, site, busy))
        for site, count in _sites(totals, members).most_common(10)
    ]
    return Group(members, share, places, list(queues_of(totals, members)), members[0] in culprits)


def _whereabouts(totals: Totals, members: Sequence[int]) -> str:
    """Such as "is mostly in compute_forces at pair.c:88"."""
    work = Counter({site: n for site, n in _sites(totals, members).items() if not imbalance.is_waiting(site)})
    verb = "is" if len(members) == 1 else "are"
    if not work:
        return f"{verb} waiting too"
    ((site, count),) = work.most_common(1)
    how_often = "mostly" if 2 * count > in_mpi(totals, members).samples else "most often"
    return f"{verb} {how_often} in {describe(site)}"


def _waiting_for(totals: Totals, found: Imbalance) -> str:
    share = imbalance.pooled(imbalance.waiting_share(totals.ranks[rank]) for rank in found.waiting).value
    spend = f"spends {share:.0%} of its" if len(found.waiting) == 1 else f"spend {share:.0%} of their"
    return (
        f"{ranks.phrase(found.waiting)} {spend} time waiting for {ranks.phrase(found.busy)}, "
        f"which {_whereabouts(totals, found.busy)}"
    )


def _still_seconds(totals: Totals) -> float | None:
    """For how long no rank has been seen to move, if that is long enough to mention."""
    if all(each.latest.ended for each in totals.ranks.values()):
        return None
    if totals.last_move is None:
        return totals.seconds if totals.seconds >= 1 else None
    seconds = totals.seconds - totals.last_move
    return seconds if seconds >= STILL_SECONDS else None


def _headline(totals: Totals, by_level: Sequence[list[int]], found: Imbalance | None) -> tuple[str, str]:
    sampled = [rank for level in by_level for rank in level]
    share = in_mpi(totals, sampled)
    too_few = "unknown", "too few samples to tell yet; sample for longer, or raise --rate"
    if share.samples < 3 * max(len(sampled), 1):
        return too_few
    if not share.hits:
        return "computing", f"no sample found a rank in MPI: {ranks.phrase(sampled)} {_whereabouts(totals, sampled)}"
    if seconds := _still_seconds(totals):
        detail = f": {_waiting_for(totals, found)}" if found else ""
        return (
            "still",
            f"nothing has been seen to move for {seconds:.0f} s{detail}; `mpiqueues show` says if it is hung",
        )
    if found:
        return "imbalanced", _waiting_for(totals, found)
    if len(by_level) > 1:
        least, most = in_mpi(totals, by_level[0]).value, in_mpi(totals, by_level[-1]).value
        return (
            "imbalanced",
            f"ranks spend from {least:.0%} to {most:.0%} of their time in MPI, but none holds up the rest",
        )
    if share.samples < FEWEST_SAMPLES * len(sampled):
        return "unknown", f"ranks spend {share.value:.0%} of their time in MPI; too few samples yet to compare them"
    text = f"balanced: no rank stands out, and they spend {share.value:.0%} of their time in MPI"
    if share.value > MOSTLY_COMMUNICATION and any(warnings.lack_of_cpus(totals.ranks)):
        text += ", perhaps waiting for ranks that have no core"
    elif share.value > MOSTLY_COMMUNICATION:
        text += "; either messages take that time, or the slowest rank changes from step to step"
    return "balanced", text


def _notes(totals: Totals) -> Iterator[str]:
    where: dict[str, list[int]] = defaultdict(list)
    for rank, each in totals.ranks.items():
        if each.latest.ended:
            where["ended during the run"].append(rank)
        elif each.latest.trouble:
            where[each.latest.trouble].append(rank)
        if each.latest.no_queues and not each.queues:
            where[f"queues unknown: {each.latest.no_queues}"].append(rank)
    for text, members in list(where.items())[:8]:
        yield f"{ranks.phrase(members)}: {text}"
    if totals.ranks and (unseen := totals.world_size - len(totals.ranks)) > 0:
        yield f"{unseen:,} of the job's {totals.world_size:,} ranks were not seen, and the others may wait for those"
    yield from totals.problems


def summarise(totals: Totals) -> Summary:
    shares = {rank: imbalance.waiting_share(each) for rank, each in totals.ranks.items() if each.sites}
    by_level = imbalance.levels(shares)
    found = imbalance.find(totals.ranks, by_level, totals.world_size)
    busy = set(found.busy) if found else set()
    # Where most ranks are busy, as under an idle master, none of them stands out.
    culprits = sorted(busy) if 2 * len(busy) <= len(shares) else []
    groups = [_group(totals, alike, busy, culprits) for level in by_level for alike in _alike(totals, level, busy)]
    state, headline = _headline(totals, by_level, found)
    findings = [
        *warnings.growing_queues(totals.ranks),
        *warnings.slow_nodes(totals.ranks, culprits),
        *warnings.lack_of_cpus(totals.ranks),
    ]
    return Summary(totals, state, headline, culprits, groups, findings, list(_notes(totals)))
