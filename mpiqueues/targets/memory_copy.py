"""Memory that is copied with a live rank's stacks, so that its call's arguments can be worked out afterwards."""

from __future__ import annotations

from collections.abc import Callable, Sequence

Span = tuple[int, int]  # An address and a size.
MAX_STACK_BYTES = 1 << 16
MAX_REQUESTS = 64


class MemoryCopy:
    """It holds the top of each stack, and whatever the look before had asked for."""

    def __init__(self, read: Callable[[int, int], bytes | None]) -> None:
        self._read = read
        self._pieces: list[tuple[int, bytes]] = []
        self._asked: set[Span] = set()
        self._wanted: set[Span] = set()
        self.has_missed = False  # Since the latest stacks.

    def take(self, stacks: Sequence[tuple[Span, bytes]]) -> None:
        """Each stack comes with as much of its top as the sample of its thread holds."""
        self._wanted, self._asked, self.has_missed = self._asked or self._wanted, set(), False
        copies = [(address, self._read(address, size)) for address, size in self._wanted]
        for (address, size), top in stacks:
            rest = min(size, MAX_STACK_BYTES) - len(top)
            copies.append((address, top + (self._read(address + len(top), rest) or b"") if rest > 0 else top))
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
        """Have this copied with the next stacks."""
        if len(self._asked) < MAX_REQUESTS:
            self._asked.add((address, size))
            self.has_missed = self.has_missed or not self.holds(address, size)
