"""A live process as a target, read with no debugger."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import time
from collections.abc import Iterator

from .. import _direct, codec
from ..base import elf, procfs
from ..errors import Error
from ..model import Scope, Thread, stacks
from . import cores, images, kernel, native, variables
from .images import Image
from .paused_copy import PausedCopy
from .target import Identity, Rank

STOP_SECONDS = 2.0
DELETED = b" (deleted)"
# Offset, device and inode, and path. The addresses come before these, and would slow the search.
CODE_MAPPING = re.compile(rb"xp ([0-9a-f]{8,}) ([0-9a-f]+:[0-9a-f]+ \d+) +([^\n]+)")


class OtherProcessor(Error):
    """The process is one that only gdb can read, such as a 32-bit one."""


def _open_mapped(pid: int, span: bytes, file: bytes, name: bytes, is_program: bool) -> Image | None:
    """Through the process's own root, which differs from ours in a container."""
    start, end = (int(number, 16) for number in span.split(b"-"))
    if os.fsdecode(name) == images.VDSO:
        return images.load_vdso(_direct.read(_direct.open_process(pid, ()), start, end - start) or b"")
    locations = [f"/proc/{pid}/exe"] if is_program else []
    locations += [f"/proc/{pid}/root{os.fsdecode(name)}", f"/proc/{pid}/map_files/{start:x}-{end:x}"]
    return images.load((file, name, is_program), os.fsdecode(name.removesuffix(DELETED)), locations, is_program)


def _modules(pid: int) -> tuple[list[native.Module], list[str]]:
    """The files whose code a process has mapped, the program first; and those that could not be opened."""
    images.forget_idle()
    program = os.fsencode(procfs.link(f"{pid}/exe") or "")
    maps = procfs.read(f"{pid}/maps")
    modules: list[native.Module] = []
    missing = []
    for match in CODE_MAPPING.finditer(maps):
        offset, file, name = match.groups()
        span = maps[maps.rfind(b"\n", 0, match.start()) + 1 : match.start() - len(b" r-")]
        is_program = name == program
        image = images.cached((file, name, is_program)) or _open_mapped(pid, span, file, name, is_program)
        address = image.link_address(int(offset, 16)) if image else None
        if image is None or address is None:
            missing.append(os.fsdecode(name.removesuffix(DELETED)))
        else:
            modules.insert(0 if is_program else len(modules), (image, int(span.partition(b"-")[0], 16) - address))
    return modules, missing


class DirectTarget(native.NativeTarget):
    """It knows the libraries that the rank had when it was made. Raises `OtherProcessor`."""

    def __init__(self, rank: Rank) -> None:
        self.pid = rank.pid
        self.pause_seconds = 0.0  # Of all the pauses since the latest look began.
        self._stacks: list[tuple[int, int, bytes]] = []
        program = elf.load(f"/proc/{self.pid}/exe")
        if program and not native.can_read(program):
            raise OtherProcessor(f"the program is not built for {os.uname().machine}")
        modules, missing = _modules(self.pid)
        super().__init__(self.pid, modules)
        self.paused_copy = PausedCopy(functools.partial(_direct.read, self.native))
        lost_mpi = None if self._mpi_library else next(filter(stacks.is_named_as_mpi, missing), None)
        same_files = procfs.link(f"{self.pid}/ns/mnt") == procfs.link("self/ns/mnt")
        self.identity = Identity(
            self.pid,
            os.uname().nodename,
            rank.world_rank,
            rank.world_size,
            self._mpi_library,
            same_files and os.stat(f"/proc/{self.pid}").st_uid == os.geteuid(),
            cores.not_installed(lost_mpi, present=False) if lost_mpi else None,
            is_live=True,
        )

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Hold the rank, and unwind its stacks. Raises OSError if it cannot be held."""
        kernel.refuse_if_fragile(self.pid)
        started = time.monotonic()
        pause = _direct.pause(self.native, STOP_SECONDS)
        try:
            self._stacks = _direct.stacks(self.native)
            self.paused_copy.take(native.stack_span(unwound) for _, _, unwound in self._stacks if unwound)
            yield
        finally:
            _direct.resume(pause)
            self.pause_seconds += time.monotonic() - started

    def threads(self) -> tuple[Thread, ...]:
        """As they were at the latest pause. Names and lines are slow, so ask once the rank runs again."""
        return tuple(
            self._thread(number, run_time or procfs.run_time(self.pid, number), unwound)
            for number, run_time, unwound in self._stacks
        )

    def scopes(self, thread_id: int) -> tuple[Scope, ...]:
        """Raises OSError if the rank cannot be held."""
        with self.paused():
            frames = [
                frame for number, _, stack in self._stacks if number == thread_id for frame in self._variables(stack)
            ]
        return tuple(variables.scope_of(*frame) for frame in frames)

    def glance(self, thread_id: int) -> bytes:
        """One thread's array of frames, taken while the others run on. Raises OSError if it cannot be held."""
        unwound, self.pause_seconds = _direct.glance(self.native, thread_id, STOP_SECONDS)
        return unwound

    def glanced_thread(self, thread_id: int, unwound: bytes) -> Thread:
        """With its names and its call."""
        thread = self._thread(thread_id, None, unwound)
        return codec.replace(thread, call=stacks.call_of(thread.frames), registers=())

    def look_at_stacks(self) -> tuple[Thread, ...]:
        """Only the threads, each with its call. Raises OSError if the rank cannot be held."""
        self.pause_seconds = 0.0
        with self.paused():
            pass
        return tuple(
            codec.replace(thread, call=stacks.call_of(thread.frames), registers=()) for thread in self.threads()
        )
