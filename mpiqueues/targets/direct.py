"""A live process as a target, read with no debugger."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re

from .. import _direct, codec
from ..base import containers, elf, procfs
from ..errors import Error
from ..model import Thread, stacks
from . import cores, images, kernel, native
from .frames import Stack
from .images import Image
from .memory_copy import MemoryCopy
from .target import Identity, Rank

SAMPLE_SECONDS = 2.0  # How long a thread that is ready to run may take to get a CPU.
NEVER_PAUSE, PAUSE_WITHOUT_PERF, ALREADY_STOPPED = range(3)  # enum mq_pausing
NO_SAMPLE: dict[int | None, str] = {
    errno.ETIMEDOUT: "a thread got no CPU in which to be sampled; look again when the node is less busy",
    errno.EBUSY: "a thread kept running inside the kernel; look again, or set kernel.perf_event_paranoid to 1",
    errno.EOPNOTSUPP: "perf is forbidden here, and the job makes progress, so it was not paused; use `mpiqueues show`",
}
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
    if not name.startswith(b"/"):  # Such as [vsyscall].
        return None
    locations = [containers.readable(pid, "exe")] if is_program else []
    locations += [containers.readable(pid, f"root{os.fsdecode(name)}"), f"/proc/{pid}/map_files/{start:x}-{end:x}"]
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
        self.may_pause = True  # A thread that runs, where perf is forbidden.
        self.was_spared = False  # Such a thread was left alone, so its stack is missing.
        self.pause_seconds = 0.0  # Of all the pauses since the latest look began.
        self._states: dict[int, kernel.ThreadState] = {}
        self.samples: list[Stack] = []
        program = elf.load(containers.readable(self.pid, "exe"))
        if program and not native.can_read(program):
            raise OtherProcessor(f"the program is not built for {os.uname().machine}")
        modules, missing = _modules(self.pid)
        super().__init__(self.pid, modules)
        self.memory_copy = MemoryCopy(functools.partial(_direct.read, self.native))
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

    def sample(self, thread_id: int, is_stopped: bool = False) -> Stack:
        """Raises OSError if the thread has ended, or if the rank may not be read."""
        pausing = ALREADY_STOPPED if is_stopped else PAUSE_WITHOUT_PERF if self.may_pause else NEVER_PAUSE
        try:
            unwound, top, stack, held = _direct.sample(self.native, thread_id, pausing, SAMPLE_SECONDS)
        except OSError as error:
            if error.errno not in NO_SAMPLE:
                raise
            self.was_spared |= error.errno == errno.EOPNOTSUPP
            return Stack(thread_id, why_not=NO_SAMPLE[error.errno])
        self.pause_seconds += 0 if is_stopped else held
        return Stack(thread_id, unwound, top, stack)

    def was_running(self, sample: Stack) -> bool:
        return self._states[sample.thread].state == "R"

    def named(self, sample: Stack) -> Thread:
        """With its names and its call, but not its registers."""
        thread = self._thread(sample.thread, sample.unwound)
        state = self._states.get(sample.thread)
        return codec.replace(thread, call=stacks.call_of(thread.frames), registers=(), state=state and state.state)

    def take_stacks(self) -> None:
        """Sample every thread. Raises OSError."""
        self._states, self.samples = kernel.thread_states(self.pid, self.read), []
        for number, state in self._states.items():
            with contextlib.suppress(ProcessLookupError):
                self.samples.append(self.sample(number, state.state == "T"))
        if not self.samples:
            raise ProcessLookupError
        self._keep_samples()

    def take_again(self, index: int) -> Stack:
        """Replace one of the `samples`, unless its thread has ended."""
        with contextlib.suppress(ProcessLookupError):
            self.samples[index] = self.sample(self.samples[index].thread)
            self._keep_samples()
        return self.samples[index]

    def _keep_samples(self) -> None:
        _direct.set_stack_pointers(self.native, [sample.top for sample in self.samples])
        self.memory_copy.take([(native.stack_span(each.unwound), each.stack) for each in self.samples if each.unwound])

    @property
    def why_no_stack(self) -> str | None:
        return next((sample.why_not for sample in self.samples if sample.why_not), None)

    def threads(self) -> tuple[Thread, ...]:
        """As `take_stacks` found them."""
        return kernel.with_states([self._thread(each.thread, each.unwound) for each in self.samples], self._states)

    def blocked(self, thread: int) -> int:
        mask = re.search(rb"SigBlk:\s*(\w+)", procfs.read(f"{self.pid}/task/{thread}/status"))
        return int(mask[1], 16) if mask else 0

    def stacks(self) -> list[Stack]:
        return self.samples
