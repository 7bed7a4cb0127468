"""Which ranks wait alike, and for whom. A difference counts only if chance would hardly give it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ...model import Ranges, calls, ranks
from ...model.calls import Kind
from .batch import Site
from .totals import RankTotals

SMALLEST_GAP = 0.1  # Between the shares of two levels.
CHANCE = 1e-4
MINOR_SITE = 0.1  # Of a rank's waiting.
MAX_CHAINS = 3
LOOKS_TO_KNOW_PEERS = 3  # With fewer, a call may well have peers that were not seen.


class Share(NamedTuple):
    hits: int
    samples: int

    @property
    def value(self) -> float:
        return self.hits / self.samples if self.samples else 0.0

    @property
    def margin(self) -> float:
        """Half the width of Wilson's 95% interval."""
        spread = self.samples * self.value * (1 - self.value)
        return 1.96 * math.sqrt(spread + 0.96) / (self.samples + 3.84)

    @property
    def log_likelihood(self) -> float:
        return sum(count * math.log(count / self.samples) for count in (self.hits, self.samples - self.hits) if count)


def pooled(shares: Iterable[Share]) -> Share:
    listed = list(shares)
    return Share(sum(share.hits for share in listed), sum(share.samples for share in listed))


def is_waiting(site: Site) -> bool:
    """In other MPI calls, a rank is doing work of its own."""
    return site.call is not None and calls.kind(site.call) not in (Kind.LOCAL, Kind.FILE)


def waiting_share(totals: RankTotals) -> Share:
    waiting = sum(count for site, count in totals.sites.items() if is_waiting(site))
    return Share(waiting, sum(totals.sites.values()))


def in_mpi_share(totals: RankTotals) -> Share:
    return Share(sum(count for site, count in totals.sites.items() if site.call), sum(totals.sites.values()))


def _best_cut(ordered: Sequence[Share]) -> int | None:
    """Where two shares explain the samples better than one, by more than the freedom to pick the ranks would."""
    whole, count = pooled(ordered), len(ordered)
    best, best_gain = None, -math.log(CHANCE)
    low = Share(0, 0)
    for cut in range(1, count):
        low = pooled([low, ordered[cut - 1]])
        high = Share(whole.hits - low.hits, whole.samples - low.samples)
        log_choices = math.lgamma(count + 1) - math.lgamma(cut + 1) - math.lgamma(count - cut + 1)
        gain = low.log_likelihood + high.log_likelihood - whole.log_likelihood - log_choices
        if gain > best_gain and high.value - low.value >= SMALLEST_GAP:
            best, best_gain = cut, gain
    return best


def levels(shares: Mapping[int, Share]) -> list[list[int]]:
    """Sets of ranks that wait about equally much, from least to most."""
    found = []
    unsplit = [sorted(shares, key=lambda rank: shares[rank].value)] if shares else []
    while unsplit:
        members = unsplit.pop()
        cut = _best_cut([shares[rank] for rank in members])
        if cut is None:
            found.append(sorted(members))
        else:
            unsplit += [members[cut:], members[:cut]]
    return found


def _possible_peers(totals: RankTotals, world: Ranges) -> set[Ranges]:
    waits = {site: count for site, count in totals.sites.items() if is_waiting(site)}
    least = min(MINOR_SITE * sum(waits.values()), max(waits.values(), default=0))
    found: set[Ranges] = set()
    for site, count in waits.items():
        if count >= least:
            found.update(totals.awaited.get(site, ()))
            if totals.looks_at[site] < LOOKS_TO_KNOW_PEERS:
                found.add(world)
    return found


class Imbalance(NamedTuple):
    busy: list[int]
    waiting: list[int]  # For the busy ones, directly or through each other.


def _behind(busy: Sequence[int], waiters: Mapping[Ranges, list[int]]) -> Imbalance:
    """`waiters` has the ranks that wait for each set of peers."""
    sets_with: dict[int, list[Ranges]] = defaultdict(list)
    for peers in waiters:
        for rank in ranks.members(peers):
            sets_with[rank].append(peers)
    awaited = [rank for rank in busy if rank in sets_with]
    waiting: set[int] = set()
    followed: set[Ranges] = set()
    unexplored = list(awaited)
    while unexplored:
        for peers in set(sets_with[unexplored.pop()]) - followed:
            followed.add(peers)
            unexplored += set(waiters[peers]) - waiting
            waiting.update(waiters[peers])
    return Imbalance(awaited, sorted(waiting))


def find(totals: Mapping[int, RankTotals], by_level: Sequence[list[int]], world_size: int) -> Imbalance | None:
    """The ranks that wait least, among those that the others could be waiting for."""
    world = ((0, world_size - 1, 1),)
    for index, level in enumerate(by_level[:-1]):
        waiters: dict[Ranges, list[int]] = defaultdict(list)
        for higher in by_level[index + 1 :]:
            for rank in higher:
                for peers in _possible_peers(totals[rank], world):
                    waiters[peers].append(rank)
        imbalance = _behind(level, waiters)
        if imbalance.busy:
            return imbalance
    return None


def _most_awaited(totals: RankTotals, busy: set[int]) -> int | None:
    """The one rank that most of its waiting was seen to be for. A collective is held up by its busy member."""
    samples: Counter[int] = Counter()
    for site, awaited in totals.awaited.items():
        for peers, looks in awaited.items():
            late = list(ranks.members(peers)) if ranks.count(peers) == 1 else busy.intersection(ranks.members(peers))
            if len(late) == 1:
                samples[min(late)] += totals.sites[site] * looks // totals.looks_at[site]
    return next((rank for rank, count in samples.most_common(1) if 3 * count > waiting_share(totals).hits), None)


def chains(totals: Mapping[int, RankTotals], found: Imbalance) -> list[list[int]]:
    """The longest few in which each rank waits for the next, and the last is the first cause. None shares a link."""
    busy = set(found.busy)
    waiters: dict[int | None, list[int]] = defaultdict(list)
    for rank in found.waiting:
        waiters[_most_awaited(totals[rank], busy)].append(rank)
    next_of: dict[int, int] = {}
    nearest_first = list(found.busy)
    for rank in nearest_first:
        next_of.update(dict.fromkeys(waiters[rank], rank))
        nearest_first += waiters[rank]
    longest: list[list[int]] = []
    listed: set[int] = set()
    for rank in reversed(nearest_first):
        chain = [rank]
        while chain[-1] in next_of and chain[-1] not in listed:
            chain.append(next_of[chain[-1]])
        listed.update(chain[:-1])
        if chain[-1] in busy and len(chain) > 2:
            longest.append(chain)
    return longest[:MAX_CHAINS]
