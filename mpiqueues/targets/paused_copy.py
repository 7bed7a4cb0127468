"""Memory that is copied while a live rank is paused, so that its call's arguments can be worked out afterwards."""

from __future__ import annotations

from collections.abc import Callable, Iterable

Span = tuple[int, int]  # An address and a size.
MAX_STACK_BYTES = 1 << 16
MAX_REQUESTS = 64


class PausedCopy:
    """It holds the top of each stack, and whatever the look before had asked for."""

    def __init__(self, read: Callable[[int, int], bytes | None]) -> None:
        self._read = read
        self._pieces: list[tuple[int, bytes]] = []
        self._asked: set[Span] = set()
        self._wanted: set[Span] = set()
        self.has_missed = False  # Since the latest pause.

    def take(self, stacks: Iterable[Span]) -> None:
        self._wanted, self._asked, self.has_missed = self._asked or self._wanted, set(), False
        spans = [(address, min(size, MAX_STACK_BYTES)) for address, size in stacks]
        copies = ((address, self._read(address, size)) for address, size in (*spans, *self._wanted))
        self._pieces = [(address, data) for address, data in copies if data]

    def _copied(self, address: int, size: int) -> bytes | None:
        for start, data in self._pieces:
            if start <= address and address + size <= start + len(data):
                return data[address - start : address - start + size]
        return None

    def holds(self, address: int, size: int) -> bool:
        return self._copied(address, size) is not None

    def read(self, address: int, size: int) -> bytes | None:
        """From the copy, or else from the rank as it is now."""
        return self._copied(address, size) or self._read(address, size)

    def ask_for(self, address: int, size: int) -> None:
        """Have the next pause copy this too."""
        if len(self._asked) < MAX_REQUESTS:
            self._asked.add((address, size))
            self.has_missed = self.has_missed or not self.holds(address, size)
