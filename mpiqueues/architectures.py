"""What is particular to a processor. csrc/direct/architecture.h has the same for the direct reader."""

from __future__ import annotations

from typing import NamedTuple


class Architecture(NamedTuple):
    # The order of `Thread.registers`: those that a callee must preserve, then the stack pointer. The names are gdb's.
    registers: tuple[str, ...]
    call_lengths: tuple[int, ...]  # The sizes in bytes of the instructions that call a named function.


X86_64 = Architecture(("rbx", "rbp", "r12", "r13", "r14", "r15", "rsp"), (5, 6))
OTHER = Architecture(("sp",), (4, 6))
BY_GDB_NAME = {
    "i386:x86-64": X86_64,
    "i386": Architecture(("ebx", "ebp", "esi", "edi", "esp"), (5, 6)),
}
