"""What the kernel says of a rank's memory, and of how it ended. Nothing here waits for the rank's own locks."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import signal
import struct
from pathlib import PurePosixPath

from ..base import procfs

CGROUPS = "../sys/fs/cgroup"  # From /proc.
# From Linux 6.15: struct pidfd_info, of which only the mask and the exit code matter here.
PIDFD_INFO = struct.Struct("Q52xi")
PIDFD_GET_INFO, PIDFD_INFO_EXIT = 0xC040FF0B, 8
EXIT_CODE_FIELD = 49  # In /proc/PID/stat, after the name.


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def resident(pid: int) -> int:
    """Bytes. 0 for a process that has given up its memory."""
    pages = procfs.read(f"{pid}/statm").split()
    return int(pages[1]) * os.sysconf("SC_PAGESIZE") if pages else 0


def node_memory(field: str) -> int | None:
    """Bytes, from /proc/meminfo."""
    found = re.search(rb"%s: +(\d+) kB" % field.encode(), procfs.read("meminfo"))
    return int(found[1]) << 10 if found else None


class MemoryGroup:
    """The control group that accounts for a process's memory, of either version."""

    def __init__(self, pid: int) -> None:
        rows = [line.split(":", 2) for line in os.fsdecode(procfs.read(f"{pid}/cgroup")).splitlines()]
        paths = {controller: path for _, controllers, path in rows for controller in controllers.split(",")}
        if "memory" in paths:
            root, path, events, limit = f"{CGROUPS}/memory", paths["memory"], "oom_control", "limit_in_bytes"
        else:
            root, path, events, limit = CGROUPS, paths.get("", "/"), "events", "max"
        self.events = f"{root}{path}/memory.{events}"
        limits = (procfs.read(f"{root}{each}/memory.{limit}").strip() for each in (path, *PurePosixPath(path).parents))
        total = node_memory("MemTotal") or 0
        self.limit = min((int(each) for each in limits if each.isdigit() and int(each) < total), default=None)


def oom_kills(path: str) -> int | None:
    """How many processes the kernel has killed for memory: on the node by "vmstat", or by a group's `events`."""
    found = re.search(rb"^oom_kill (\d+)", procfs.read(path), re.MULTILINE)
    return int(found[1]) if found else None


def wait_status(pid: int, started: int, pidfd: int | None) -> int | None:
    """Of a process that is not our child. It is in /proc until its parent takes it, and after that in its pidfd."""
    fields = procfs.read(f"{pid}/stat").rpartition(b")")[2].split()
    if len(fields) > EXIT_CODE_FIELD and fields[0] == b"Z" and int(fields[19]) == started:
        return int(fields[EXIT_CODE_FIELD])
    with contextlib.suppress(OSError):
        if pidfd is not None:
            mask, status = PIDFD_INFO.unpack(fcntl.ioctl(pidfd, PIDFD_GET_INFO, PIDFD_INFO.pack(PIDFD_INFO_EXIT, 0)))
            return int(status) if mask & PIDFD_INFO_EXIT else None
    return None
