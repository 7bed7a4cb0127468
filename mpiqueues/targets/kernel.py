"""What the kernel knows of a rank's threads: whether each has run, and in what kind of wait it sleeps."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import codec
from ..base import procfs
from ..base.architectures import THIS_MACHINE
from ..model import SystemCall, Thread

NAMES = {number: name for name, number in THIS_MACHINE.system_calls.items()}

ON_DESCRIPTOR = (
    "read", "write", "pread", "pwrite", "readv", "writev", "ioctl", "fcntl", "flock", "fsync", "fdatasync", "close",
    "fstat", "ftruncate", "fallocate", "getdents",
)  # fmt: skip
ON_PATH = ("open", "stat", "lstat", "access", "rename", "mkdir", "unlink", "statfs")
ON_PATH_IN_FOLDER = ("openat", "fstatat", "statx", "faccessat", "renameat", "mkdirat", "unlinkat")
# Which argument is the timeout: a number, negative for none, or a pointer.
TIMEOUT_NUMBERS = {"poll": 2, "epoll_wait": 3, "epoll_pwait": 3}
TIMEOUT_POINTERS = {"ppoll": 2, "select": 4, "pselect": 4, "sigtimedwait": 2}
ON_SOCKET = ("connect", "accept", "accept4", "sendto", "recvfrom", "sendmsg", "recvmsg")
# After a pause, the kernel goes on with any timed wait, and any poll, under the last of these names.
SLEEPS = ("nanosleep", "clock_nanosleep", "restart_syscall")
FUTEX_WAITS = (0, 6, 9, 11)  # FUTEX_WAIT, FUTEX_LOCK_PI, FUTEX_WAIT_BITSET and FUTEX_WAIT_REQUEUE_PI.
FUTEX_PRIVATE, FUTEX_COMMAND = 128, 127
UNINTERRUPTIBLE = ("D", "I")  # Lustre waits in the second, which adds nothing to the load average.
MAX_POLLED = 1 << 16
MSG_WAITALL = 0x100
AT_FDCWD = -100 & 0xFFFFFFFF
PATH_MAX = PAGE = 4096
MUTEX_CONTENDED, MUTEX_OWNER = 2, 8  # What glibc's waiters expect of a mutex, and where it keeps its holder's id.
PIPE_BUF = 4096  # A write to a pipe of no more than this is done whole or not at all.

Reader = Callable[[int, int], "bytes | None"]  # Of the rank's memory, by address and size.


class ThreadState(NamedTuple):
    state: str
    run_time: int | None
    turns: int | None
    sleep: SystemCall | None


def _is_private_memory(pid: int, address: int) -> bool:
    for line in procfs.read(f"{pid}/maps").splitlines():
        span, permissions = line.split(maxsplit=2)[:2]
        start, _, end = span.partition(b"-")
        if int(start, 16) <= address < int(end, 16):
            return permissions.endswith(b"p")
    return False


def _mutex_owner(pid: int, address: int, read: Reader) -> int | None:
    """Only the stack can tell whether the lock is a mutex. Its holder's id is that in the rank's pid namespace."""
    owner = int.from_bytes(read(address + MUTEX_OWNER, 4) or b"", sys.byteorder)
    threads = procfs.threads(pid) if owner else []
    return next((thread for thread in threads if procfs.status(thread, "NSpid")[-1:] == [owner]), None)


def _futex(pid: int, arguments: list[int], read: Reader) -> SystemCall:
    address, operation, expected, timeout = arguments[:4]
    if timeout or operation & FUTEX_COMMAND not in FUTEX_WAITS:
        return SystemCall("futex", timed=bool(timeout))
    # pthread_join uses the shared kind, though on memory that no other process has.
    is_private = operation & FUTEX_PRIVATE or _is_private_memory(pid, address)
    owner = _mutex_owner(pid, address, read) if is_private and expected & 0xFFFFFFFF == MUTEX_CONTENDED else None
    return SystemCall("futex", private_lock=address if is_private else None, owner=owner)


def _path(pid: int, folder: int, address: int, read: Reader) -> str | None:
    """A call's argument, made absolute. The page after its end may not be there."""
    data = read(address, PAGE - address % PAGE) or b""
    if b"\0" not in data:
        data += read(address + len(data), PATH_MAX) or b""
    name, end, _ = data.partition(b"\0")
    start = procfs.link(f"{pid}/cwd" if folder == AT_FDCWD else f"{pid}/fd/{folder}") or ""
    return os.path.join(start, os.fsdecode(name)).rstrip("/") or "/" if end else None


def _file_system(pid: int, path: str | None) -> str | None:
    """By the path's spelling alone, since following its links could block."""
    if not path or not path.startswith("/") or path.startswith("/dev/"):
        return None
    found, longest = None, 0
    for line in os.fsdecode(procfs.read(f"{pid}/mountinfo")).splitlines():
        place, _, kind = line.partition(" - ")
        mount = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), place.split()[4])
        if len(mount) >= longest and f"{os.path.normpath(path)}/".startswith(f"{mount.rstrip('/')}/"):
            found, longest = f"{kind.partition(' ')[0]} on {mount}", len(mount)
    return found


def _has_children(pid: int) -> bool:
    return any(procfs.read(f"{pid}/task/{thread}/children") for thread in procfs.threads(pid))


def _has_timeout(name: str, arguments: list[int]) -> bool:
    if name in TIMEOUT_NUMBERS:
        return not arguments[TIMEOUT_NUMBERS[name]] & 1 << 31
    return name in TIMEOUT_POINTERS and bool(arguments[TIMEOUT_POINTERS[name]])


def _lock_holder(pid: int) -> int | None:
    """In /proc/locks, the processes that wait for a lock follow its holder, marked with an arrow."""
    holder = None
    for line in procfs.read("locks").splitlines():
        words = line.split()
        if len(words) > 5 and words[1] != b"->":
            holder = int(words[4])
        elif len(words) > 5 and int(words[5]) == pid:
            return holder if holder and holder > 0 else None
    return None


def _child(pid: int, thread: int, wanted: int) -> str | None:
    children = [int(word) for word in procfs.read(f"{pid}/task/{thread}/children").split()]
    child = wanted if wanted in children else next(iter(children), None)
    status = procfs.stat(child) if child else None  # Its arguments may hold a secret.
    return f"process {child} ({status.name})" if status else None


def _is_fragile(name: str, subject: str | None, arguments: list[int]) -> bool:
    """Linux restarts an interrupted transfer only if it has moved nothing yet."""
    if name in ("recvfrom", "recvmsg"):
        return bool(arguments[3 if name == "recvfrom" else 2] & MSG_WAITALL)
    if name not in ("write", "writev", "sendto", "sendmsg"):
        return False
    is_atomic = name == "write" and (subject or "").startswith("pipe:") and arguments[2] <= PIPE_BUF
    return not is_atomic


def _is_endless_poll(arguments: list[int]) -> bool:
    """A restarted call keeps its arguments. Only poll has a small count second, and then a timeout of -1."""
    return arguments[1] < MAX_POLLED and arguments[2] & 0xFFFFFFFF == 0xFFFFFFFF


def _sleep(pid: int, thread: int, is_interruptible: bool, read: Reader) -> SystemCall | None:
    words = procfs.read(f"{pid}/task/{thread}/syscall").split()
    if words[:1] == [b"-1"]:  # It is in the kernel, but made no call.
        return SystemCall("page fault")
    if len(words) < 7:  # It has woken, or we may not see it.
        return None
    number, arguments = int(words[0]), [int(word, 16) for word in words[1:7]]
    name = NAMES.get(number, f"system call {number}")
    if name == "futex":
        return _futex(pid, arguments, read)
    if name == "restart_syscall" and _is_endless_poll(arguments):
        return SystemCall("poll")
    if name == "ppoll" and not arguments[1]:  # With no descriptors. aarch64's C library pauses in this way.
        return SystemCall("sleep", timed=True) if arguments[2] else SystemCall("pause")
    if name in SLEEPS:
        return SystemCall("sleep", timed=True)
    if name in ("wait4", "waitid"):
        return SystemCall(name, _child(pid, thread, arguments[name == "waitid"]), on_child=True)
    if name in ON_PATH or name in ON_PATH_IN_FOLDER:
        folder, address = (AT_FDCWD, arguments[0]) if name in ON_PATH else (arguments[0] & 0xFFFFFFFF, arguments[1])
        path = _path(pid, folder, address, read)
        return SystemCall(
            name, path, file_system=_file_system(pid, path), on_child=is_interruptible and _has_children(pid)
        )
    if name in ON_DESCRIPTOR or name in ON_SOCKET:
        holder = _lock_holder(pid) if name in ("flock", "fcntl") else None
        subject = procfs.link(f"{pid}/fd/{arguments[0] & 0xFFFFFFFF}")
        return SystemCall(
            name,
            subject if arguments[0] & 0xFFFFFFFF else "standard input",
            holder,
            fragile=is_interruptible and _is_fragile(name, subject, arguments),
            file_system=_file_system(pid, subject),
            on_child=is_interruptible and _has_children(pid),
        )
    is_sleep = name in ("select", "pselect") and not arguments[0] and bool(arguments[4])  # As Python once slept.
    if is_sleep:
        return SystemCall("sleep", timed=True)
    return SystemCall(name, timed=_has_timeout(name, arguments), on_child=is_interruptible and _has_children(pid))


def _thread_state(pid: int, thread: int, read: Reader) -> ThreadState | None:
    status = procfs.stat(pid, thread)
    if status is None:
        return None
    sleep = _sleep(pid, thread, status.state == "S", read) if status.state in ("S", *UNINTERRUPTIBLE) else None
    fields = procfs.read(f"{pid}/task/{thread}/schedstat").split()
    if len(fields) < 3 or fields[0] == b"0":  # The kernel keeps no such statistics.
        return ThreadState(status.state, status.ticks * 10**9 // os.sysconf("SC_CLK_TCK"), None, sleep)
    return ThreadState(status.state, int(fields[0]), int(fields[2]), sleep)


def _thread_states(pid: int, read: Reader) -> dict[int, ThreadState]:
    return {
        thread: state
        for thread in sorted(procfs.threads(pid), key=pid.__ne__)
        if (state := _thread_state(pid, thread, read))
    }


def thread_states(pid: int, read: Reader = lambda address, size: None) -> dict[int, ThreadState]:
    """The main thread first. Without `read`, a call's path and a mutex's holder are left out.

    Threads may be waking each other while they are read in turn. So a thread keeps its `private_lock` only if a
    second reading finds it unchanged: all that keep theirs were then asleep at one and the same moment.
    """
    states = _thread_states(pid, read)
    locked = [thread for thread, state in states.items() if state.sleep and state.sleep.private_lock]
    for thread in locked:
        if _thread_state(pid, thread, read) != states[thread]:
            states[thread] = states[thread]._replace(sleep=SystemCall("futex"))
    return states


def why_not_attach(states: dict[int, ThreadState]) -> str | None:
    for state in states.values():
        if state.sleep and state.sleep.fragile:
            where = f"{state.sleep.name} on {state.sleep.subject}"
            return f"gdb was not attached, since that could cut short its {where}; see to the other end of that"
    return None


def bare_threads(states: dict[int, ThreadState]) -> tuple[Thread, ...]:
    """For a process that gdb must leave alone. The thread that is the reason comes first."""
    threads = (Thread(thread, **state._asdict()) for thread, state in states.items())
    return tuple(sorted(threads, key=lambda thread: not (thread.sleep and thread.sleep.fragile)))


def with_states(threads: Sequence[Thread], states: dict[int, ThreadState]) -> tuple[Thread, ...]:
    """A thread that has ended since may have woken another, so then no thread's sleep is passed on."""
    is_current = states.keys() <= {thread.id for thread in threads}
    result = []
    for thread in threads:
        if state := states.get(thread.id):
            thread = codec.replace(thread, **(state if is_current else state._replace(sleep=None))._asdict())
        result.append(thread)
    return tuple(result)
