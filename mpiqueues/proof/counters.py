"""Hardware counters that show, with no help from the MPI, whether a rank's call returns or whether it polls."""

from __future__ import annotations

import os
from collections.abc import Callable

from .. import _counter, codec
from ..base import log
from ..model import Process, Thread, calls
from . import evidence

# A thread has four debug registers, so successive looks try these sets in turn.
POLLS = (
    ("MPI_Iprobe", "MPI_Test", "MPI_Testall", "MPI_Testany"),
    ("MPI_Improbe", "MPI_Testsome", "MPI_Request_get_status", "MPI_Win_test"),
)
MAX_COUNTERS = 768  # Each is an open file.

FindSymbol = Callable[[str], "int | None"]


def _was_hit(descriptor: int) -> bool:
    return any(os.read(descriptor, 8))


def may_poll_between_sleeps(thread: Thread) -> bool:
    return thread.call is None and thread.sleep is not None and thread.sleep.timed


class Counters:
    """They last from one look at a thread to the next, and end with `close`."""

    def __init__(self) -> None:
        self._armed: dict[int, dict[int, int]] = {}  # For each thread, a descriptor for each address.
        self._poll_names: dict[int, dict[int, str]] = {}
        self._misses: dict[int, int] = {}

    def _disarm(self, thread: int) -> None:
        self._poll_names.pop(thread, None)
        for descriptor in self._armed.pop(thread, {}).values():
            os.close(descriptor)

    def _arm(self, thread: int, addresses: list[int]) -> None:
        self._disarm(thread)
        if sum(map(len, self._armed.values())) >= MAX_COUNTERS:
            return
        try:
            for address in addresses:
                self._armed.setdefault(thread, {})[address] = _counter.arm(thread, address)
        except OSError as error:
            log.debug("no hardware counter for thread %d: %s", thread, error)

    def _with_return(self, thread: Thread, address: int) -> Thread:
        descriptor = None if thread.id in self._poll_names else self._armed.get(thread.id, {}).get(address)
        returned = None if descriptor is None else _was_hit(descriptor)
        if returned is not False:
            self._arm(thread.id, [address])
        return codec.replace(thread, returned=returned)

    def _polled(self, thread: int) -> str | None:
        names = self._poll_names.get(thread, {})
        armed = self._armed.get(thread, {})
        return next((name for address, name in names.items() if address in armed and _was_hit(armed[address])), None)

    def _with_polls(self, thread: Thread, find_symbol: FindSymbol) -> Thread:
        polled = self._polled(thread.id)
        if thread.id in self._poll_names and not polled:
            self._misses[thread.id] = self._misses.get(thread.id, 0) + 1
        functions = POLLS[self._misses.get(thread.id, 0) % len(POLLS)]
        names = {address: name for name in functions if (address := find_symbol(f"P{name}"))}
        self._arm(thread.id, list(names))
        self._poll_names[thread.id] = names
        return codec.replace(thread, polled=polled)

    def add_to(self, process: Process, find_symbol: FindSymbol) -> Process:
        """Note what the counters have seen since the last look, and set them for the next."""
        threads = []
        for thread in process.threads:
            call = thread.call
            if call and call.return_address and calls.blocks(call.function) and not evidence.has_counters(process):
                thread = self._with_return(thread, call.return_address)
            elif thread.id == process.pid and not process.tracked and may_poll_between_sleeps(thread):
                thread = self._with_polls(thread, find_symbol)
            elif thread.id in self._armed:
                thread = codec.replace(thread, polled=self._polled(thread.id))
                self._disarm(thread.id)
            threads.append(thread)
        return codec.replace(process, threads=tuple(threads))

    def close(self) -> None:
        for thread in list(self._armed):
            self._disarm(thread)
