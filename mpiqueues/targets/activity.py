"""What the kernel knows of a rank as a whole: its signals, the data that it has moved, and whether it is held."""

from __future__ import annotations

import re
from typing import Any

from .. import codec
from ..base import procfs
from ..model import Process, Signals
from .kernel import UNINTERRUPTIBLE

MASKS = re.compile(rb"SigBlk:\s*(\w+)\n.*\nSigCgt:\s*(\w+)")
IO_TOTALS = re.compile(rb"[rw]char: (\d+)")
# In /proc/net/tcp: the inode of a socket whose send queue is not empty. The queues follow the state.
UNACKNOWLEDGED = re.compile(rb":\w{4} (?!0A)\w\w (?!0{8})\w{8}:\w{8}(?: +\S+){4} +(\d+)")


def _numbers(mask: bytes) -> tuple[int, ...]:
    bits = int(mask, 16)
    return tuple(number for number in range(1, bits.bit_length() + 1) if bits >> (number - 1) & 1)


def signals(pid: int) -> Signals | None:
    masks = MASKS.search(procfs.read(f"{pid}/status"))
    return masks and Signals(_numbers(masks[2]), _numbers(masks[1]), b"ID:" in procfs.read(f"{pid}/timers"))


def io_bytes(pid: int) -> int | None:
    totals = IO_TOTALS.findall(procfs.read(f"{pid}/io"))
    return sum(map(int, totals)) if totals else None


def has_flushed_sockets(pid: int) -> bool:
    """Whether the peers of all its TCP sockets have acknowledged all that it sent."""
    table = procfs.read(f"{pid}/net/tcp") + procfs.read(f"{pid}/net/tcp6")
    behind = {f"socket:[{int(inode)}]" for inode in UNACKNOWLEDGED.findall(table)}
    return bool(table) and not (behind and behind.intersection(procfs.open_files(pid)))


def _is_frozen(pid: int) -> bool:
    """A frozen process seems to sleep. The first version of cgroups has a freezer of its own."""
    for line in procfs.read(f"{pid}/cgroup").decode(errors="surrogateescape").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "freezer" and procfs.read(f"../sys/fs/cgroup/freezer{path}/freezer.state") == b"FROZEN\n":
            return True
        for mount in () if controllers else ("cgroup", "cgroup/unified"):
            if b"frozen 1" in procfs.read(f"../sys/fs/{mount}{path}/cgroup.events"):
                return True
    return False


def _condition(pid: int, states: set[str | None]) -> Any:
    if "t" in states:
        return "traced"
    if "T" in states or ("R" not in states and _is_frozen(pid)):
        return "stopped"
    return None if states.isdisjoint(UNINTERRUPTIBLE) else "uninterruptible"


def add_to(process: Process, pid: int) -> Process:
    """Its threads must have their states."""
    condition = _condition(pid, {thread.state for thread in process.threads})
    return codec.replace(process, condition=condition, signals=signals(pid), io_bytes=io_bytes(pid))
