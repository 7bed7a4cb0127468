"""Which tags were sent and never received, from the difference of the tracker's two sums of hashes.

A wrong answer would need a collision of 64-bit sums, or of 33 bits where one tag is solved for.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

MASK = (1 << 64) - 1
INCREMENT, FIRST, SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
INVERSES = pow(FIRST, -1, MASK + 1), pow(SECOND, -1, MASK + 1)
MOST_GUESSES = 2000


def mix(tag: int) -> int:
    """The tracker's hash: SplitMix64's output function."""
    z = (tag + INCREMENT) & MASK
    z = (z ^ z >> 30) * FIRST & MASK
    z = (z ^ z >> 27) * SECOND & MASK
    return z ^ z >> 31


def unmix(z: int) -> int:
    z = (z ^ z >> 31 ^ z >> 62) * INVERSES[1] & MASK
    z = (z ^ z >> 27 ^ z >> 54) * INVERSES[0] & MASK
    return ((z ^ z >> 30 ^ z >> 60) - INCREMENT) & MASK


def _guesses(count: int, recent: Sequence[int], pending: Sequence[int]) -> Iterator[Counter[int]]:
    """For `count` of the tags, most likely first."""
    for tags in (recent, pending):
        if count <= len(tags):
            yield Counter(tags[len(tags) - count :])
    distinct = list(dict.fromkeys(reversed(recent)))
    yield from (Counter({tag: count}) for tag in distinct if count)
    if count <= len(recent):
        yield from map(Counter, itertools.combinations_with_replacement(distinct, count))


def unreceived(count: int, difference: int, recent: Sequence[int], pending: Sequence[int]) -> Counter[int] | None:
    """The `count` tags whose hashes sum to `difference`, if all but one are among those still remembered."""
    for guess in itertools.islice(_guesses(count - 1, recent, pending), MOST_GUESSES):
        last = unmix((difference - sum(mix(tag) * times for tag, times in guess.items())) & MASK)
        if last < 1 << 31:
            guess[last] += 1
            return guess
    return None
