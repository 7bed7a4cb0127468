"""An MPI status, from its members in order. A Fortran status is the C one copied int by int."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...targets.target import Abi
from . import constants
from .constants import Family

WORD = (1 << 32) - 1


def length(family: Family, abi: Abi) -> int:
    """MPI_STATUS_SIZE."""
    return 4 + abi.pointer // 4 if family == "openmpi" else 5


def _signed(word: int) -> int:
    return (word & WORD) - ((word & 1 << 31) << 1)


class Status(NamedTuple):
    family: Family
    source: int
    tag: int
    error: int
    cancelled: bool
    bytes: int

    @property
    def error_name(self) -> str:
        mask = constants.MPICH_ERROR_CLASS if self.family == "mpich" and self.error > 0 else -1
        known = constants.ERRORS[self.family].get(self.error & mask)
        if known and bool(self.error) == bool(self.error & mask):
            return known
        # A call that completes one request returns its error, and leaves this field as it found it.
        return f"{self.error} (no predefined class; MPI_Recv and MPI_Wait leave it unset)"

    @property
    def is_plausible(self) -> bool:
        return -2 <= self.source < 1 << 24 and self.tag >= constants.ANY_TAG and self.bytes < 1 << 48

    def describe(self, datatype: tuple[str, int] | None = None) -> str:
        special = {
            constants.ANY_SOURCE[self.family]: "MPI_ANY_SOURCE",
            constants.PROC_NULL[self.family]: "MPI_PROC_NULL",
        }
        parts = [
            f"source {special.get(self.source, self.source)}",
            f"tag {'MPI_ANY_TAG' if self.tag == constants.ANY_TAG else self.tag}",
            f"error {self.error_name}",
            "cancelled" if self.cancelled else "not cancelled",
            f"{self.bytes} bytes",
        ]
        if datatype:
            name, size = datatype
            count, rest = divmod(self.bytes, size) if size else (0, self.bytes)
            parts.append(f"count {'MPI_UNDEFINED' if rest else count} of {name}")
        return ", ".join(parts) + ("" if self.is_plausible else " (probably never set)")


def decode(family: Family, abi: Abi, members: Sequence[int]) -> Status:
    """Open MPI's byte count is one member in C, and two where it is copied into INTEGERs on a 64-bit machine."""
    if family == "mpich":
        low, high, source, tag, error = members
        cancelled, count = high & 1, (high & WORD) >> 1 << 32 | low & WORD
    else:
        source, tag, error, cancelled, *halves = members
        count = halves[0] & (1 << 8 * abi.pointer) - 1
        if len(halves) == 2:
            high, low = halves if abi.big_endian else reversed(halves)
            count = (high & WORD) << 32 | low & WORD
    return Status(family, _signed(source), _signed(tag), _signed(error), bool(cancelled), count)
