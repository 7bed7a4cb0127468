from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

def encode(rows: list[Sequence[int]], /) -> list[bytes]:
    """The text of each, in the characters from "0" to "o". The numbers are taken modulo 2**64."""

def decode(text: bytes, lengths: list[int], /) -> list[Sequence[int]]:
    """The rows whose texts were joined. They take no slices. Raises ValueError if they are not of these lengths."""

def column(row: Sequence[int], /) -> list[Any]:
    """A decoded row's numbers with their signs, and None for 2**63."""

def named(rows: list[Sequence[int]], everyone: list[int], ranks: list[int], name: int, /) -> list[int]:
    """`rows[rank][name]` for each rank. Each is the object in `everyone`, which has the ranks from 0 on."""

def highest(rows: list[Sequence[int]], counts: list[int], /) -> int:
    """Of the first so many numbers of each row."""

def moves(
    earlier: list[Sequence[Any]], later: list[Sequence[Any]], enough: int, busy: float, /
) -> tuple[list[Any], list[int]]:
    """The distinct `change.Moves` of some pairs of fingerprints' numbers, and the place of each pair's among them.

    `enough` and `busy` are nanoseconds of CPU.
    """

def channels(
    rows: list[Sequence[int]],
    ends: Mapping[int, Any],
    end: Any,
    ranks: list[int],
    peers: list[int],
    is_incoming: bool,
    /,
) -> tuple[list[Any], list[int]]:
    """The fields of some channels, and for each rank the place among those of the one to or from its peer.

    The ranks have this `end`. Equal channels mostly share a place.
    """

def unbalanced(rows: list[Sequence[int]], ends: Mapping[int, Any], /) -> list[tuple[int, int]]:
    """The source and the destination of each channel on which the two ends' counters differ, some of them twice."""

def held(needs: Mapping[int, Sequence[Any]], silent: Iterable[int], released: Iterable[int], /) -> set[int]:
    """This and the next two are described in graph.py."""

def reachable(needs: Mapping[int, Sequence[Any]], starts: Iterable[int], /) -> set[int]: ...
def cycles(needs: Mapping[int, Sequence[Any]], poor_starts: Container[int], /) -> list[tuple[list[int], list[int]]]: ...
