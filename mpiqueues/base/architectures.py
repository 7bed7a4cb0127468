"""What is particular to a processor. csrc/direct/architecture.h has the same for the direct reader."""

from __future__ import annotations

import os
from typing import NamedTuple


class Architecture(NamedTuple):
    # The order of `Thread.registers`: those that a callee must preserve, then the stack pointer. The names are gdb's.
    registers: tuple[str, ...]
    call_lengths: tuple[int, ...]  # The sizes in bytes of the instructions that call a named function.
    system_calls: dict[str, int]  # The numbers of those in which a thread can sleep for long.


X86_64_CALLS = {
    "read": 0, "write": 1, "open": 2, "poll": 7, "ioctl": 16, "pread": 17, "pwrite": 18, "readv": 19, "writev": 20,
    "select": 23, "pause": 34, "nanosleep": 35, "connect": 42, "accept": 43, "sendto": 44, "recvfrom": 45,
    "sendmsg": 46, "recvmsg": 47, "wait4": 61, "semop": 65, "fcntl": 72, "flock": 73, "fsync": 74, "sigtimedwait": 128,
    "sigsuspend": 130, "futex": 202, "restart_syscall": 219, "clock_nanosleep": 230, "epoll_wait": 232, "waitid": 247,
    "openat": 257, "pselect": 270, "ppoll": 271, "epoll_pwait": 281, "accept4": 288, "close": 3, "stat": 4, "fstat": 5,
    "lstat": 6, "access": 21, "msync": 26, "fdatasync": 75, "ftruncate": 77, "rename": 82, "mkdir": 83, "unlink": 87,
    "statfs": 137, "getdents": 217, "mkdirat": 258, "fstatat": 262, "unlinkat": 263, "renameat": 264,
    "faccessat": 269, "fallocate": 285, "statx": 332,
}  # fmt: skip
# Linux's newer architectures share these. They have no open, poll, select, pause or epoll_wait.
GENERIC_CALLS = {
    "epoll_pwait": 22, "fcntl": 25, "ioctl": 29, "flock": 32, "openat": 56, "read": 63, "write": 64, "readv": 65,
    "writev": 66, "pread": 67, "pwrite": 68, "pselect": 72, "ppoll": 73, "fsync": 82, "waitid": 95, "futex": 98,
    "nanosleep": 101, "clock_nanosleep": 115, "restart_syscall": 128, "sigsuspend": 133, "sigtimedwait": 137,
    "semop": 193, "accept": 202, "connect": 203, "sendto": 206, "recvfrom": 207, "sendmsg": 211, "recvmsg": 212,
    "accept4": 242, "wait4": 260, "mkdirat": 34, "unlinkat": 35, "renameat": 38, "statfs": 43, "ftruncate": 46,
    "fallocate": 47, "faccessat": 48, "close": 57, "getdents": 61, "fstatat": 79, "fstat": 80, "fdatasync": 83,
    "msync": 227, "statx": 291,
}  # fmt: skip

X86_64 = Architecture(
    registers=("rbx", "rbp", "r12", "r13", "r14", "r15", "rsp"),
    call_lengths=(5, 6),
    system_calls=X86_64_CALLS,
)
AARCH64 = Architecture(
    registers=(*(f"x{number}" for number in range(19, 30)), "pc", "sp"),  # The stack has no fixed place for pc.
    call_lengths=(4,),
    system_calls=GENERIC_CALLS,
)
I386 = Architecture(registers=("ebx", "ebp", "esi", "edi", "esp"), call_lengths=(5, 6), system_calls={})
RISCV64 = Architecture(registers=("sp",), call_lengths=(4, 6), system_calls=GENERIC_CALLS)
OTHER = Architecture(registers=("sp",), call_lengths=(4, 6), system_calls={})

BY_GDB_NAME = {"i386:x86-64": X86_64, "aarch64": AARCH64, "i386": I386}
BY_KERNEL_NAME = {"x86_64": X86_64, "aarch64": AARCH64, "riscv64": RISCV64}
THIS_MACHINE = BY_KERNEL_NAME.get(os.uname().machine, OTHER)
