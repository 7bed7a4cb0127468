"""A core file as a target, read with no debugger."""

from __future__ import annotations

import os
import struct

from .. import _direct
from ..base import elf
from ..base.launchers import rank_and_size
from ..errors import Error
from ..model import Thread, stacks
from . import cores, images, native
from .frames import Stack
from .images import Image
from .target import Identity, environment_in_memory

BLOCKED_AND_THREAD = struct.Struct("24xQi")  # In struct elf_prstatus.
SEGMENT = struct.Struct("3Q")  # struct mq_segment


def _image(path: str, is_program: bool) -> Image | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return images.load((status.st_ino, status.st_mtime_ns, path, is_program), path, [path], is_program)


class CoreTarget(native.NativeTarget):
    """`program` stands in for the one that the core names. Raises `Error` if it cannot serve."""

    def __init__(self, core: cores.Core, program: str) -> None:
        statuses = [status for status in core.thread_statuses if len(status) == _direct.STATUS_SIZE]
        if not statuses:
            raise Error(core.truncation or "the core file lists no threads, so it is damaged; take it again")
        self._blocked: dict[int, int] = {thread: mask for mask, thread in map(BLOCKED_AND_THREAD.unpack_from, statuses)}
        self._other_builds: list[str] = []
        self._missing: list[str] = []
        super().__init__(0, self._find_modules(core, program))
        # The program holds the live copies of the MPI's variables, so without it stale ones would be read.
        if program in self._other_builds or program in self._missing:
            raise Error(cores.other_program(program))
        packed = b"".join(SEGMENT.pack(*segment) for segment in core.memory)
        _direct.set_core(self.native, os.open(core.file.path, os.O_RDONLY), packed, b"".join(statuses))
        rank, size = rank_and_size(environment_in_memory(self, self.abi))
        self.identity = Identity(core.pid, None, rank, size, self._mpi_library, False, self._damage(core))

    def _find_modules(self, core: cores.Core, program: str) -> list[native.Module]:
        """A file of another build would give wrong names and addresses, so it is left out."""
        images.forget_idle()
        modules: list[native.Module] = []
        for address, name in core.files:
            is_program = name == core.program
            path = program if is_program else name
            first_bytes = core.read(address, cores.COMPARED_BYTES)
            if first_bytes and not first_bytes.startswith(elf.MAGIC):
                continue
            image = _image(path, is_program)
            if image is None:
                self._missing.append(path)
            elif cores.is_other_build(first_bytes, image.first_bytes(cores.COMPARED_BYTES)):
                self._other_builds.append(path)
            else:
                modules.insert(0 if is_program else len(modules), (image, address - image.header_address))
        if core.vdso and (image := images.load_vdso(core.vdso[1])):
            modules.append((image, core.vdso[0] - image.header_address))
        return modules

    def _damage(self, core: cores.Core) -> str | None:
        if core.truncation:
            return core.truncation
        lost = next(filter(stacks.is_named_as_mpi, self._other_builds + self._missing), None)
        if lost and not self._mpi_library:
            return cores.not_installed(lost, present=lost in self._other_builds)
        if self._other_builds:
            return cores.other_library(self._other_builds[0])
        return None

    def threads(self) -> tuple[Thread, ...]:
        return tuple(self._thread(number, unwound) for number, unwound in _direct.stacks(self.native))

    def stacks(self) -> list[Stack]:
        return [Stack(*each) for each in _direct.stacks(self.native)]

    def blocked(self, thread: int) -> int:
        return self._blocked.get(thread, 0)
