"""What /proc says of a process. One that has gone, or that is not ours to see, gives empty answers."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Literal, NamedTuple


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    threads: int
    started: int  # With the pid, this names one process for good.
    ticks: int


def read(path: str) -> bytes:
    try:
        file = os.open(f"/proc/{path}", os.O_RDONLY)
        try:
            return b"".join(iter(lambda: os.read(file, 1 << 16), b""))
        finally:
            os.close(file)
    except OSError:
        return b""


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def stat(pid: int, thread: int | None = None) -> Stat | None:
    head, _, tail = read(f"{pid}/task/{thread or pid}/stat").rpartition(b")")
    fields = tail.split()
    if not head:
        return None
    name = os.fsdecode(head.partition(b"(")[2])
    ticks = int(fields[11]) + int(fields[12])
    return Stat(name, fields[0].decode(), int(fields[1]), threads=int(fields[17]), started=int(fields[19]), ticks=ticks)


def is_alive(pid: int, started: int) -> bool:
    now = stat(pid)
    return now is not None and now.started == started and now.state not in "ZX"


def ancestors(pid: int) -> Iterator[int]:
    while (now := stat(pid)) and (pid := now.parent):
        yield pid


def machine() -> str:
    """The same for all who see the same processes, by whatever name they have reached the node."""
    return f"{read('sys/kernel/random/boot_id').decode().strip()} {link('self/ns/pid')} {os.uname().nodename}"


def ptrace_scope() -> int:
    """Yama's: at 1, only an ancestor may read a process."""
    return int(read("sys/kernel/yama/ptrace_scope") or 0)


def run_time(pid: int, thread: int) -> int | None:
    """Nanoseconds that a thread has had on a CPU."""
    if (fields := read(f"{pid}/task/{thread}/schedstat").split()) and fields[0] != b"0":
        return int(fields[0])
    coarse = stat(pid, thread)
    return coarse and coarse.ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def environment(pid: int | Literal["self"]) -> dict[str, str]:
    return dict(entry.partition("=")[::2] for entry in os.fsdecode(read(f"{pid}/environ")).split("\0") if entry)


def own_environment() -> dict[str, str]:
    """As we were given it. Python adds LC_CTYPE to its own where the locale is C."""
    return environment("self") or dict(os.environ)


def command(pid: int) -> list[str]:
    return os.fsdecode(read(f"{pid}/cmdline")).rstrip("\0").split("\0")


def status(pid: int, field: str) -> list[int]:
    text = read(f"{pid}/status").partition(f"\n{field}:".encode())[2]
    return [int(word) for word in text.partition(b"\n")[0].split()]


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def tracer(pid: int) -> int | None:
    """Of any of its threads."""
    return next((found for thread in threads(pid) for found in status(thread, "TracerPid") if found), None)


def owner(pid: int) -> int | None:
    return next(iter(status(pid, "Uid")), None)


def link(path: str) -> str | None:
    try:
        return os.readlink(f"/proc/{path}")
    except OSError:
        return None


def open_files(pid: int) -> list[str]:
    try:
        return [name for number in os.listdir(f"/proc/{pid}/fd") if (name := link(f"{pid}/fd/{number}"))]
    except OSError:
        return []


def is_ours_to_read(pid: int) -> bool:
    """Another user's process shows its command line, but neither its memory nor its variables."""
    return bool(read(f"{pid}/maps")) or not read(f"{pid}/cmdline")


def why_forbidden(pid: int) -> str:
    """The cause of a refusal to attach, and its remedy."""
    if (uid := owner(pid)) is not None and os.geteuid() not in (0, uid):
        return f"process {pid} belongs to another user (uid {uid}); run mpiqueues as that user, or as root"
    dump = "start the job under `mpiqueues track --dump DIR`, which needs no ptrace"
    scope = ptrace_scope()
    if scope == 3:
        return f"this machine forbids ptrace altogether (kernel.yama.ptrace_scope is 3); {dump}"
    if scope:
        watch = "start the job under `mpiqueues watch`, " if scope == 1 else ""
        return (
            f"Yama forbids attaching (kernel.yama.ptrace_scope is {scope}); run "
            f"`sudo sysctl kernel.yama.ptrace_scope=0`, {watch}or {dump}"
        )
    return (
        f"the kernel refused to attach to process {pid}: it is set-uid or not dumpable, or a container "
        f"forbids ptrace; add CAP_SYS_PTRACE, or {dump}"
    )
