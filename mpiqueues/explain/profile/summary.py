"""What the samples add up to. Every view of `top` shows this, and nothing else."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model import QUEUES, Finding, QueueName, ranks
from . import efficiency, imbalance, warnings
from .batch import Site
from .efficiency import Efficiency
from .imbalance import Imbalance, Share
from .totals import Totals
from .warnings import Trend

STILL_SECONDS = 5.0
FEWEST_SAMPLES = 20  # For each rank on average, to call a job balanced.
MOSTLY_COMMUNICATION = 0.5
WORTH_GAINING = 0.02
LONGEST_CHAIN = 6  # That is spelled out whole.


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


class Memory(NamedTuple):
    bytes: int  # Resident. The most among a group's ranks.
    trend: Trend | None


class Group(NamedTuple):
    """Ranks that spend their time alike."""

    ranks: list[int]
    in_mpi: Share
    places: list[Place]  # Most frequent first.
    queues: list[Queue]  # Those that could be read.
    memory: Memory | None
    is_culprit: bool


class Summary(NamedTuple):
    totals: Totals
    state: str  # "imbalanced", "balanced", "computing", "still" or "unknown".
    headline: str
    culprits: list[int]
    groups: list[Group]
    warnings: list[Finding]
    notes: list[str]
    efficiency: Efficiency | None  # None while the samples are too few, or nothing moves.
    gain: str | None
    chains: list[list[int]]


def describe(site: Site) -> str:
    """Such as "MPI_Recv at halo.c:31", "MPI_Allreduce from solve at cg.c:70" or "compute_forces at pair.c:88"."""
    name = site.call or site.function or "unknown code"
    if site.call and site.function and (site.through or not site.file):
        name += f" from {site.function}"
    if site.file:
        return f"{name} at {os.path.basename(site.file)}" + (f":{site.line}" if site.line else "")
    return name


def describe_chain(chain: Sequence[int]) -> str:
    is_long = len(chain) > LONGEST_CHAIN
    waits = f"waits, through {len(chain) - 4:,} others, for" if is_long else "waits for"
    rest = ", which waits for ".join(f"rank {rank}" for rank in (chain[-3:] if is_long else chain[1:]))
    return f"rank {chain[0]} {waits} {rest}"


def in_mpi(totals: Totals, members: Sequence[int]) -> Share:
    return imbalance.pooled(imbalance.in_mpi_share(totals.ranks[rank]) for rank in members)


def _sites(totals: Totals, members: Sequence[int]) -> Counter[Site]:
    """Outside MPI, a compiled function's lines are counted together, under the most frequent one."""
    every: Counter[Site] = Counter()
    for rank in members:
        every.update(totals.ranks[rank].sites)
    joined: Counter[Site] = Counter()
    leading: dict[str | None, Site] = {}
    for site, count in every.most_common():
        stands_alone = site.call or (site.file or "").endswith(".py")
        joined[site if stands_alone else leading.setdefault(site.function, site)] += count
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
            longest = max(histories, key=lambda history: history.latest)
            yield Queue(name, longest.latest, warnings.trend(longest))


def memory_of(totals: Totals, members: Sequence[int]) -> Memory | None:
    """It is growing if any rank's is."""
    histories = filter(None, (totals.ranks[rank].memory for rank in members))
    each = [Memory(history.latest, warnings.memory_trend(history)) for history in histories]
    largest = max(each, key=lambda memory: memory.bytes, default=None)
    return largest._replace(trend="growing") if largest and any(m.trend == "growing" for m in each) else largest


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
    return Group(
        members, share, places, list(queues_of(totals, members)), memory_of(totals, members), members[0] in culprits
    )


def _work(totals: Totals, members: Sequence[int]) -> Counter[Site]:
    return Counter({site: n for site, n in _sites(totals, members).items() if not imbalance.is_waiting(site)})


def _whereabouts(totals: Totals, members: Sequence[int]) -> str:
    """Such as "is mostly in compute_forces at pair.c:88"."""
    work = _work(totals, members)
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


def _headline(
    totals: Totals, by_level: Sequence[list[int]], found: Imbalance | None, figures: Efficiency
) -> tuple[str, str]:
    sampled = [rank for level in by_level for rank in level]
    share = in_mpi(totals, sampled)
    if share.samples < 3 * max(len(sampled), 1):
        return "unknown", "too few samples to tell yet; sample for longer, or raise --rate"
    if not share.hits:
        return "computing", f"no sample found a rank in MPI: {ranks.phrase(sampled)} {_whereabouts(totals, sampled)}"
    if seconds := _still_seconds(totals):
        detail = f": {_waiting_for(totals, found)}" if found else ""
        advice = "`mpiqueues show` says if it is hung"
        return "still", f"nothing has been seen to move for {seconds:.0f} s{detail}; {advice}"
    if found:
        return "imbalanced", _waiting_for(totals, found)
    lacks_cpus = any(warnings.lack_of_cpus(totals.ranks))
    if figures.slowest_changes:
        ((busiest, _),) = _work(totals, sampled).most_common(1)
        return "imbalanced", (
            f"the slowest rank changes from step to step{', perhaps for want of a core' if lacks_cpus else ''}: "
            f"ranks spend {share.value:.0%} of their time in MPI, and work most in {describe(busiest)}"
        )
    if len(by_level) > 1:
        least, most = in_mpi(totals, by_level[0]).value, in_mpi(totals, by_level[-1]).value
        text = f"ranks spend from {least:.0%} to {most:.0%} of their time in MPI, but none holds up the rest"
        return "imbalanced", text
    if share.samples < FEWEST_SAMPLES * len(sampled):
        return "unknown", f"ranks spend {share.value:.0%} of their time in MPI; too few samples yet to compare them"
    text = f"balanced: no rank stands out, and they spend {share.value:.0%} of their time in MPI"
    if share.value > MOSTLY_COMMUNICATION and lacks_cpus:
        text += ", perhaps waiting for ranks that have no core"
    elif share.value > MOSTLY_COMMUNICATION and figures.all_wait_at_once:
        text += "; they wait at the same moments, so messages take that time"
    elif share.value > MOSTLY_COMMUNICATION:
        text += "; either messages take that time, or the slowest rank changes too fast to be seen"
    return "balanced", text


def _gain(figures: Efficiency, culprits: Sequence[int]) -> str:
    """What could be saved, and then POP's two figures."""
    what = ranks.phrase(culprits) if culprits else "the load"
    balancing = f"balancing {what} would save up to {figures.by_balancing:.0%}"
    is_uneven = culprits or figures.by_balancing >= max(1 - figures.communication, WORTH_GAINING)
    if figures.slowest_changes and is_uneven:
        text = f"{balancing}, and balancing each step up to {figures.by_balancing_steps:.0%}"
    elif figures.slowest_changes:
        text = f"balancing each step would save up to {figures.by_balancing_steps:.0%}"
    elif is_uneven:
        text = balancing
    elif 1 - figures.communication >= WORTH_GAINING:
        text = f"less time in MPI would save up to {1 - figures.communication:.0%}"
    else:
        text = "MPI costs the job little"
    return f"{text} (load balance {figures.load_balance:.0%}, communication efficiency {figures.communication:.0%})"


def _notes(totals: Totals) -> Iterator[str]:
    where: dict[str, list[int]] = defaultdict(list)
    for rank, each in totals.ranks.items():
        if each.latest.ended:
            where["ended during the run"].append(rank)
        elif each.latest.trouble:
            where[each.latest.trouble].append(rank)
        if each.latest.caveat:
            where[each.latest.caveat].append(rank)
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
    figures = efficiency.of(totals.ranks, by_level)
    state, headline = _headline(totals, by_level, found, figures)
    known = figures if state not in ("unknown", "still") else None
    gain = _gain(known, culprits) if known and state != "computing" else None
    chains = imbalance.chains(totals.ranks, found) if found else []
    findings = [
        *warnings.growing_queues(totals.ranks),
        *warnings.growing_memory(totals.ranks),
        *warnings.slow_nodes(totals.ranks, culprits),
        *warnings.lack_of_cpus(totals.ranks),
    ]
    return Summary(totals, state, headline, culprits, groups, findings, list(_notes(totals)), known, gain, chains)
