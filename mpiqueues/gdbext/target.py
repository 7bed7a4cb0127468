"""The selected inferior as a target: a live process, a core, or a gdbserver's process."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator

import gdb

from ..base import architectures, demangle, elf, roles
from ..base.launchers import rank_and_size
from ..base.roles import Role
from ..errors import NoProcess
from ..model import Frame, Thread, stacks
from ..targets import cores
from ..targets.target import STACK_SYMBOL, Abi, Identity, Library, environment_in_memory, pack_layout

MOST_FRAMES = 200
CALLERS_WITH_REGISTERS = 3
MAPPING = re.compile(r"^(\w+)-\w+ \S+ 0+ \S+ \d+ +(/.*)$", re.MULTILINE)
SYMBOL = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def output_of(command: str) -> str:
    try:
        return gdb.execute(command, to_string=True) or ""
    except gdb.error:
        return ""


@contextlib.contextmanager
def in_c() -> Iterator[None]:
    """In a Fortran frame, C expressions fail or silently give wrong addresses."""
    if re.search(r'[" ]c(\+\+)?"', output_of("show language")):
        yield
        return
    language = gdb.parameter("language")
    gdb.execute("set language c", to_string=True)
    try:
        yield
    finally:
        gdb.execute(f"set language {language}", to_string=True)


@contextlib.contextmanager
def keeping_selection() -> Iterator[None]:
    inferior, thread, frame = gdb.selected_inferior(), gdb.selected_thread(), None
    with contextlib.suppress(gdb.error):
        frame = gdb.selected_frame()
    try:
        yield
    finally:
        if thread is None:
            if gdb.selected_inferior().num != inferior.num:
                gdb.execute(f"inferior {inferior.num:#x}", to_string=True)
        elif thread.is_valid():
            thread.switch()
        if frame is not None and frame.is_valid():
            frame.select()


@contextlib.contextmanager
def _whole_backtraces() -> Iterator[None]:
    """The user's `set backtrace limit` holds for Python too, and would hide the MPI call."""
    limit = gdb.parameter("backtrace limit")
    if limit is None:
        yield
        return
    gdb.execute("set backtrace limit unlimited")
    try:
        yield
    finally:
        gdb.execute(f"set backtrace limit {limit:#x}")


def _fields(structure: gdb.Type, base: int) -> Iterator[tuple[str, int]]:
    for field in structure.fields():
        if getattr(field, "bitpos", None) is None or field.type is None:
            continue
        offset = base + (field.bitpos or 0) // 8
        if field.name:
            yield field.name, offset
        elif field.type.strip_typedefs().code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION):
            yield from _fields(field.type.strip_typedefs(), offset)


def _layout(name: str) -> bytes | None:
    for spelling in (name, f"struct {name}", f"union {name}"):
        with contextlib.suppress(gdb.error):
            found = gdb.lookup_type(spelling).strip_typedefs()
            if found.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION) and found.fields():
                return pack_layout(found.sizeof, _fields(found, 0))
    return None


def _address_of(name: str) -> int | None:
    """Parsing an expression takes gdb milliseconds, so that is the last resort."""
    with contextlib.suppress(gdb.error):
        if gdb.lookup_symbol(name)[0] is None:  # No debug information, and no local of the same name.
            found = re.search(r" is at (0x[0-9a-f]+) ", output_of(f"info address {name}"))
            return int(found[1], 16) if found else None
        symbol = gdb.lookup_global_symbol(name)
        if symbol is not None and (symbol.is_variable or symbol.is_function):
            return int(symbol.value().address or 0) or None
    with contextlib.suppress(gdb.error):
        return int(gdb.parse_and_eval(f"&::{name}"))
    return None


@functools.cache
def _sizes(architecture: str, program: str | None) -> list[int]:
    """The arguments only say for how long the answer holds. Numbers are in hex, as `set radix` would alter others."""
    names = ("short", "int", "long", "long long", "void *")
    packed = int(gdb.parse_and_eval(" + ".join(f"(sizeof({name}) << {4 * i:#x})" for i, name in enumerate(names))))
    return [packed >> 4 * i & 15 for i in range(len(names))]


def _module(address: int) -> str | None:
    space = gdb.current_progspace()
    name = space.solib_name(address) if space else None
    if name is None and space and " in section " in output_of(f"info symbol {address:#x}"):
        return space.filename
    return name


def _role(frame: gdb.Frame, module: str | None) -> Role | None:
    """None where the module's file is not on this machine, as under gdbserver."""
    if module is None or stacks.is_system(Frame(module=module)):
        return None
    space = gdb.current_progspace()
    examined = roles.of_file(module, is_program=space is not None and module == space.filename)
    while frame.type() == gdb.INLINE_FRAME and (holder := frame.older()):
        frame = holder
    return examined.role(frame.name()) if examined else None


def _is_in_vdso(frame: gdb.Frame) -> bool:
    """Each of its functions has two names, such as __vdso_clock_gettime and clock_gettime, and gdb gives either."""
    if (frame.name() or "").startswith("__vdso"):
        return True
    return frame.level() < 2 and "system-supplied DSO" in output_of(f"info symbol {int(frame.pc()):#x}")


def _frame(frame: gdb.Frame) -> Frame:
    where, address = frame.find_sal(), int(frame.pc())
    file = where.symtab.filename if where.symtab and where.line else None
    space = gdb.current_progspace()
    module = space.solib_name(address) if space else None
    if module is None and space and address >> 12 and not _is_in_vdso(frame):
        # No name in a library is usual. Outside one, it is a stripped program, or the kernel's vDSO.
        module = space.filename if frame.newer() or frame.name() else None
    was_left = frame.type() == gdb.TAILCALL_FRAME
    name = frame.name()
    return Frame(
        demangle.readable(name, None) if name else None,
        file,
        where.line if file else None,
        module,
        None if was_left else address,
        _role(frame, module),
        frame.type() == gdb.INLINE_FRAME,
    )


def _stack() -> Iterator[tuple[gdb.Frame, Frame]]:
    with contextlib.suppress(gdb.error, UnicodeError):
        frame: gdb.Frame | None = gdb.newest_frame()
        for _ in range(MOST_FRAMES):
            if frame is None:
                return
            yield frame, _frame(frame)
            frame = frame.older()


def _architecture() -> architectures.Architecture:
    return architectures.BY_GDB_NAME.get(gdb.selected_inferior().architecture().name(), architectures.OTHER)


def _register(frame: gdb.Frame, name: str) -> int | None:
    try:
        value = frame.read_register(name)
        return int(value) % (1 << 8 * value.type.sizeof)
    except (gdb.error, ValueError):
        return None


def _callee(return_address: int) -> str | None:
    with contextlib.suppress(gdb.error):
        architecture = gdb.newest_frame().architecture()
        for length in _architecture().call_lengths:
            (instruction,) = architecture.disassemble(return_address - length)
            if instruction["length"] == length and (name := re.search(r"<(\w+)(@[\w.]+)?>$", str(instruction["asm"]))):
                return name[1]
    return None


def _selected_thread(number: int) -> Thread:
    stack = list(_stack())
    frames = stacks.with_called([frame for _, frame in stack])
    names = _architecture().registers
    # Registers are slow to read, and only those of an MPI call and its nearest callers are of use.
    wanted = stacks.mpi_depth(frames) + CALLERS_WITH_REGISTERS if stacks.call_of(frames) else 1
    registers = tuple(
        tuple(_register(handle, name) if index < wanted else None for name in names)
        for index, (handle, _) in enumerate(stack)
    )
    thread = Thread(number, frames, registers=registers)
    return stacks.with_callee(thread, lambda index: _callee(frames[index].address or 6))


def _holds_mpi(path: str) -> bool:
    file = elf.load(path)
    return roles.is_mpi_library(file) if file else stacks.is_named_as_mpi(path)


def _mapped_mpi(mapped: list[tuple[int, str]], library: Library | None) -> list[tuple[int, str]]:
    """Those of a target's files that are the MPI's library, which gdb may have found elsewhere."""
    name = os.path.basename(os.path.realpath(library.path)) if library else None
    may_be_renamed = library is None or stacks.is_named_as_mpi(library.path)
    return [
        (address, path)
        for address, path in mapped
        if os.path.basename(path) == name or (may_be_renamed and stacks.is_named_as_mpi(path))
    ]


def _rejected_core() -> str | None:
    """`gcore` writes the list of threads last, so gdb does not even open a core of its own that is cut short."""
    with contextlib.suppress(OSError), open("/proc/self/cmdline", "rb") as file:
        words = (os.fsdecode(word).rpartition("--core=")[2] for word in file.read().split(b"\0"))
        return next(filter(None, (cores.truncation(w) for w in words if os.path.isfile(w) and cores.is_core(w))), None)
    return None


class GdbTarget:
    """Use it within `in_c`. It lasts for one look, so nothing that it remembers can go stale."""

    def __init__(self, quick: bool = False) -> None:
        """A `quick` one leaves the threads alone, as it must while gdb weighs a breakpoint's condition."""
        self._quick = quick
        self._inferior = gdb.selected_inferior()
        if not self._inferior.threads():
            raise NoProcess(
                _rejected_core()
                or "there is no process; `attach PID` to a rank, or load its core with `core-file FILE`"
            )
        if not quick and any(thread.is_running() for thread in self._inferior.threads()):
            raise NoProcess("the process is running, so its queues are changing; stop it with `interrupt -a`")
        self._symbols: dict[str, int | None] = {}
        self._layout = functools.cache(_layout)
        sizes = _sizes(self._inferior.architecture().name(), self._inferior.progspace.filename)
        self.abi = Abi(sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], "big endian" in output_of("show endian"))

    def read(self, address: int, size: int) -> bytes | None:
        if address + size > 1 << 8 * self.abi.pointer:
            return None
        try:
            return bytes(self._inferior.read_memory(address, size))
        except gdb.error:
            return None

    def _threads(self) -> list[gdb.InferiorThread]:
        return sorted(self._inferior.threads(), key=lambda thread: thread.num)

    def _stack_pointer(self, index: int) -> int | None:
        threads = [gdb.selected_thread()] if self._quick else self._threads()
        if index >= len(threads):
            return None
        with contextlib.suppress(gdb.error), contextlib.ExitStack() as scope:
            if not self._quick:
                scope.enter_context(keeping_selection())
                threads[index].switch()
            return _register(gdb.newest_frame(), "sp")
        return None

    def symbol(self, name: str) -> int | None:
        if stack := STACK_SYMBOL.fullmatch(name):
            return self._stack_pointer(int(stack[1]))
        if name not in self._symbols:
            # Anything but a plain name could be an expression that writes or calls.
            address = _address_of(name) if SYMBOL.fullmatch(name) else None
            self._symbols[name] = address and address & ((1 << 8 * self.abi.pointer) - 1)
        return self._symbols[name]

    def layout(self, name: str) -> bytes | None:
        return self._layout(name)

    def threads(self) -> tuple[Thread, ...]:
        if self._quick:
            return ()
        result = []
        with keeping_selection(), _whole_backtraces():
            for thread in self._threads():
                thread.switch()
                result.append(_selected_thread(thread.ptid[1] or thread.ptid[2]))
        return tuple(result)

    def place(self, return_address: int) -> Frame:
        address = max(return_address - 1, 0) & ((1 << 8 * self.abi.pointer) - 1)
        where = gdb.find_pc_line(address)
        file = where.symtab.filename if where.symtab and where.line else None
        symbol = re.match(r"(.+?)(?: \+ \d+)? in section ", output_of(f"info symbol {address:#x}"))
        return Frame(
            symbol and demangle.readable(symbol[1], file),
            file,
            where.line if file else None,
            _module(address),
            return_address,
        )

    def _mpi_library(self) -> Library | None:
        objfiles = [objfile for objfile in self._inferior.progspace.objfiles() if objfile.owner is None]
        # The names only decide which files are opened first.
        for objfile in sorted(objfiles, key=lambda objfile: "libmpi" not in (objfile.username or "")):
            if objfile.username and _holds_mpi(objfile.username):
                return Library(objfile.username, objfile.build_id)
        return None

    def _damage(self, connection: str, library: Library | None) -> str | None:
        # gdb's own `info proc mappings` leaks memory on a core.
        mapped: list[tuple[int, str]] = []
        if connection == "core" and (
            core := re.search(r"core dump file:\s+`(.*)',\s+file type", output_of("info target"))
        ):
            if truncated := cores.truncation(core[1]):
                return truncated
            (ran, mapped), given = cores.contents(core[1]), self._inferior.progspace.filename
            if given and any(cores.differs(self, address, given) for address, path in mapped if path == ran):
                return cores.other_program(given)
        elif connection == "native":
            with (
                contextlib.suppress(OSError),
                open(f"/proc/{self._inferior.pid}/maps", errors="surrogateescape") as file,
            ):
                mapped = [(int(address, 16), path) for address, path in MAPPING.findall(file.read())]
        for address, path in _mapped_mpi(mapped, library)[:1]:
            if library is None or cores.differs(self, address, library.path):
                return cores.not_installed(path, present=library is not None)
        return None

    @functools.cached_property
    def identity(self) -> Identity:
        kind = getattr(getattr(self._inferior, "connection", None), "type", None)
        if kind is None:  # Before gdb 12.
            current = re.search(r"^\* +\d+ +(\S+)", output_of("info connections"), re.MULTILINE)
            kind = current[1] if current else "native"
        connection = "remote" if "remote" in kind else kind
        pid, library, owned = self._inferior.pid, self._mpi_library(), False
        if connection == "native":
            with contextlib.suppress(OSError):
                same_files = os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt")
                owned = same_files and os.stat(f"/proc/{pid}").st_uid == os.geteuid()
        environment = environment_in_memory(self, self.abi)
        if not environment and connection == "native":  # gdb 11 misplaces the symbols of a recent C library.
            from ..base import procfs

            environment = procfs.environment(pid)
        rank, size = rank_and_size(environment)
        host = os.uname().nodename if connection == "native" else None
        damage = None if self._quick else self._damage(connection, library)
        return Identity(pid, host, rank, size, library, owned, damage, is_live=connection == "native")


@contextlib.contextmanager
def selected() -> Iterator[GdbTarget]:
    with in_c():
        yield GdbTarget()
