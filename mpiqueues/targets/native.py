"""What a live process and a core share as targets: their memory, symbols and types are served in C."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence

from .. import _direct, codec
from ..base.elf import Elf
from ..model import Frame, Thread, devices, stacks
from .images import Image
from .target import Abi, Identity, Library

FRAME = struct.Struct(f"2Q2I{_direct.SAVED_COUNT}Q")  # struct mq_frame
MAX_STACKS = 256  # The most recent that stay named.

Module = tuple[Image, int]  # With what was added to its link-time addresses.
Place = tuple["Image | None", int]  # An image and a link-time address, or no image and an absolute one.


def can_read(file: Elf) -> bool:
    """Whether a program or a core is of the one processor and ABI that the direct reader knows."""
    return file.machine == (True, "<", _direct.MACHINE)


@functools.lru_cache(maxsize=MAX_STACKS)
def _named(places: tuple[Place, ...]) -> tuple[tuple[Frame, ...], tuple[int, ...], int]:
    """The frames, the index of each one's place, and their MPI depth. Most ranks have the same few stacks."""
    frames: list[Frame] = []
    indexes: list[int] = []
    for index, (image, address) in enumerate(places):
        here = image.frames(address) if image else (Frame(address=address),)
        frames += here
        indexes += [index] * len(here)
    attributed = stacks.with_called(frames)
    return attributed, tuple(indexes), stacks.mpi_depth(attributed)


def _saved_registers(row: tuple[int, ...]) -> tuple[int | None, ...]:
    lost, values = row[2], row[4:]
    if not lost:
        return values
    return tuple(None if lost >> index & 1 else value for index, value in enumerate(values))


def stack_span(unwound: bytes) -> tuple[int, int]:
    """The address and size of the stack that an array of frames covers."""
    innermost, outermost = FRAME.unpack_from(unwound)[-1], FRAME.unpack_from(unwound, -FRAME.size)[-1]
    return innermost, max(outermost - innermost, 0)


class NativeTarget:
    abi = Abi(2, 4, 8, 8, 8, False)
    identity: Identity

    def __init__(self, pid: int, modules: Sequence[Module]) -> None:
        """The program comes first among the modules. The pid of a core is 0."""
        self._modules = modules
        self.program_counters: dict[int, int] = {}  # By thread, for those that have been given.
        self._latest: dict[int, tuple[bytes, Thread]] = {}  # Likewise.
        self.native = _direct.open_process(pid, tuple((image.handle, bias) for image, bias in modules))
        index = _direct.set_mpi(self.native, "PMPI_Type_size")
        if index is None and modules and modules[0][0].has_static_mpi:
            index = _direct.set_mpi(self.native, "PMPI_Finalize")
        self._mpi_library = None if index is None else Library(modules[index][0].path, modules[index][0].build_id)

    def read(self, address: int, size: int) -> bytes | None:
        return _direct.read(self.native, address, size)

    def symbol(self, name: str) -> int | None:
        return _direct.symbol(self.native, name)

    def layout(self, name: str) -> bytes | None:
        return _direct.layout(self.native, name)

    def _locate(self, address: int, index: int) -> Place:
        if index == len(self._modules):
            return None, address
        image, bias = self._modules[index]
        return image, address - bias

    def locate(self, address: int) -> Place:
        return self._locate(address, _direct.module_at(self.native, address))

    def place(self, return_address: int) -> Frame:
        address = max(return_address - 1, 0)
        image, address = self._locate(address, _direct.module_at(self.native, address))
        return image.place(address) if image else Frame(address=address)

    def _callee(self, return_address: int) -> str | None:
        entry = _direct.callee(self.native, return_address)
        image, address = self._locate(entry, _direct.module_at(self.native, entry))
        return image.frames(address)[-1].function if image else None

    def places(self, unwound: bytes) -> list[tuple[Frame, ...]]:
        """For each `struct mq_frame`, the functions that are inlined there, and then the one that holds them."""
        located = (self._locate(row[0], row[1]) for row in FRAME.iter_unpack(unwound))
        return [image.frames(address) if image else (Frame(address=address),) for image, address in located]

    def as_unwound(self, addresses: Sequence[int]) -> bytes:
        """An array of `struct mq_frame` with no registers, which is enough to name its frames."""
        rest = [0] * (2 + _direct.SAVED_COUNT)
        return b"".join(FRAME.pack(address, _direct.module_at(self.native, address), *rest) for address in addresses)

    def is_main(self, thread: int) -> bool:
        return thread == self.identity.pid

    def blocked(self, thread: int) -> int:
        """The mask of a thread's blocked signals; 0 where that is not known."""
        return 0

    def _with_device_call(self, thread: Thread, rows: list[tuple[int, ...]], indexes: Sequence[int]) -> Thread:
        """A GPU library's entry point often jumps into a driver that has no names. Its caller's code names it."""
        frames, registers = thread.frames, thread.registers
        at = next((index for index, frame in enumerate(frames) if frame.role in ("program", "static")), 0)
        if not at or frames[at - 1].role != "other" or devices.interface_of(frames[at - 1].function):
            return thread
        name = self._callee(rows[indexes[at]][0] + 1)
        if not devices.interface_of(name):
            return thread
        frames = (*frames[:at], Frame(name, module=frames[at - 1].module, role="other"), *frames[at:])
        return Thread(thread.id, frames, registers=(*registers[:at], (None,) * len(registers[0]), *registers[at:]))

    def _thread(self, number: int, unwound: bytes) -> Thread:
        """A look asks for a stack more than once, and that of a thread that sleeps is the same at the next."""
        if number not in self._latest or self._latest[number][0] != unwound:
            self._latest[number] = unwound, self._new_thread(number, unwound)
        return self._latest[number][1]

    def _new_thread(self, number: int, unwound: bytes) -> Thread:
        rows = list(FRAME.iter_unpack(unwound))
        self.program_counters[number] = rows[0][0] if rows else 0
        frames, indexes, depth = _named(tuple(self._locate(row[0], row[1]) for row in rows))
        registers = tuple(_saved_registers(rows[index]) for index in indexes)
        if not 0 < depth < len(frames) or all(map(stacks.is_system, frames[depth:])):
            return self._with_device_call(Thread(number, frames, registers=registers), rows, indexes)
        # Only the MPI call's caller gets its address, so that the other frames are alike on all ranks.
        return_address = rows[indexes[depth]][0] + 1
        frames = (*frames[:depth], codec.replace(frames[depth], address=return_address), *frames[depth + 1 :])
        thread = Thread(number, frames, registers=registers)
        return stacks.with_callee(thread, lambda _: self._callee(return_address))
