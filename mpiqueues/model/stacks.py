"""What a stack says: the MPI call that a thread is in, and the user's own place above it.

These are pure functions of the model. A target gives each frame a role (see roles.py). A frame that has none,
as in a file that an earlier release saved, is judged by the name of its module.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Sequence

from ..base import demangle
from ..base.frozen import replace
from ..base.patterns import lazy
from . import Call, Frame, Process, Thread

MPI_NAME = lazy(
    r"(?:p?mpi_(?!t_)(?P<name>[a-z][a-z0-9_]*?)(?:_f08(?:ts)?(?:_large)?|_fts|_f)?_{0,2}|ompi_(?P<fortran>[a-z_]+)_f)",
    re.IGNORECASE,
)
# Internal functions to which only one call leads, and by a jump that leaves it no frame.
CALL_BY_INTERNAL = {"ompi_mpi_finalize": "MPI_Finalize"}
SYSTEM_MODULE = lazy(r"lib(c|m|dl|rt|pthread|gcc_s|event\w*)[.-]|ld-|linux-vdso|\[vdso")
THREAD_START = lazy(r"_*clone3?")
LIBRARY_FOLDERS = ("/usr/lib", "/lib/", "/lib64/")
LIBRARY_MODULE = lazy(
    r"lib(hdf5|netcdf|pnetcdf|adios|petsc|slepc|HYPRE|scalapack|blacs|p?fftw|superlu|[sdcz]?mumps|parmetis|"
    r"ptscotch|boost_mpi|caf_|opencoarrays|kokkos|teuchos|tpetra|amrex|elpa|python)|.*\.(cpython-[^.]*|abi3)\.so",
    re.IGNORECASE,
)
# Of templates and inline functions, which are compiled into the user's own module.
LIBRARY_HEADER = lazy(r"^/usr/(include|lib)/|/include/(c\+\+|boost|eigen3|Eigen)/|/lib/(gcc|clang)/")
LIBRARY_NAMES = ("std::", "__gnu_cxx::", "boost::", "_gfortran_")
INTERPRETER = lazy(r"(lib)?python[\d.]*[dmt]?($|\.so)")
INTERPRETER_LOOPS = ("_PyEval_EvalFrameDefault", "PyEval_EvalFrameEx")
# A thread in one of these waits for the other threads of its own process, and so is not the one that is stuck.
WAITS_FOR_TEAM = lazy(r"GOMP_(parallel|barrier|single)|gomp_\w*barrier|__kmp\w*(barrier|join|fork)|.*thread.*join")
MPI_ROLES = ("mpi", "runtime", "called")

# For frames without a role. These are whole names, since a user's library may well be called libmpiutil.
MPI_MODULE = lazy(
    r"lib(p?mpi|f?mpich(fort|cxx|f90)?|mpi(fort|cxx|java|trampoline|wrapper)|open_mpi|open-pal|open-rte|pmix|pmi2?"
    r"|uc[pstmc]|fabric|psm2|psm_infinipath|sharp_coll|hcoll|mpiqueues_track\w*|(mca|uct|mpifort|mpich)_\w+"
    r"|mpi_(mpifh|usempi|cxx|java|ilp64|abi|shm_heap|mt|dbg|cray|gtl|ibm|gnu|intel)\w*|.*-fi)(-\w{8})?\.so|mca_\w+\.so"
)
MPI_LIBRARY = lazy(r"lib(mpi|mpich|mpi_cray|mpi_ibm|mpi_gnu\w*|mpi_intel|mpi_nvidia)\.so")
MPI_INTERNAL = lazy(r"(ompi|opal|mca|MPIR|MPID[IU]?|MPIC|MPII|MPL)_")


@functools.lru_cache(maxsize=4096)
def c_spelling(symbol: str | None) -> str | None:
    """ "MPI_Recv" for PMPI_Recv, mpi_recv_, mpi_recv_f08_ and the like; None for other names."""
    match = MPI_NAME.fullmatch(symbol.partition("@")[0]) if symbol else None
    return "MPI_" + (match["name"] or match["fortran"]).capitalize() if match else None


@functools.lru_cache(maxsize=4096)
def _module_kind(module: str | None) -> str:
    name = os.path.basename(module or "")
    if MPI_MODULE.match(name):
        return "mpi"
    if SYSTEM_MODULE.match(name):
        return "system"
    if LIBRARY_MODULE.match(name):
        return "library"
    return "installed" if (module or "").startswith(LIBRARY_FOLDERS) else "user"


def is_named_as_mpi(path: str) -> bool:
    """For a file that cannot be opened: whether its name is that of an MPI's main library."""
    return bool(MPI_LIBRARY.match(os.path.basename(path)))


def is_system(frame: Frame) -> bool:
    return _module_kind(frame.module) == "system"


def is_mpi(frame: Frame) -> bool:
    if frame.role:
        return frame.role in MPI_ROLES
    if _module_kind(frame.module) == "mpi":
        return True
    # With line information, a name like mpi_exchange is the user's own. MPI's C names start in capitals.
    name = frame.function or ""
    return name.startswith("PMPI_") or (frame.line is None and bool(MPI_INTERNAL.match(name)))


def is_users(frame: Frame) -> bool:
    return _module_kind(frame.module) in ("user", "mpi") and not is_mpi(frame)


def is_own(frame: Frame) -> bool:
    """Whether the user wrote it, natively or in Python."""
    if frame.module is None:
        return bool(frame.file) and is_users_python(frame)
    if frame.function == "_start" or not is_users(frame) or is_interpreter(frame):
        return False
    is_librarys = demangle.short(frame.function or "").startswith(LIBRARY_NAMES)
    return not is_librarys and not LIBRARY_HEADER.search(frame.file or "")


def mpi_depth(frames: Sequence[Frame]) -> int:
    """How many of the innermost frames are the MPI call's; 0 if the thread is outside MPI.

    A thread in a callback of the user's is outside MPI: it is running the user's code.
    """
    depth = 0
    for index, frame in enumerate(frames):
        if is_mpi(frame):
            depth = index + 1
        elif frame.module is None or is_system(frame):
            continue
        # With no role to say so, an installed library is taken for the MPI's own means, such as a network's.
        elif frame.role or depth or _module_kind(frame.module) != "installed":
            break
    return depth


def _is_callback(frame: Frame, callee: Frame | None, above: Sequence[Frame]) -> bool:
    """Whether a frame that the MPI called is the program's. `above` is what lies outside that MPI frame."""
    if frame.role == "other":
        return any(other.module == frame.module for other in above)
    if frame.role != "static":
        return True
    # The MPI is linked into the program. Only the MPI calls its internals, and it is rarely built with lines.
    if callee and is_mpi(callee) and not c_spelling(callee.function):
        return False
    return frame.line is not None or not any(other.role == "static" and other.line for other in above)


def with_called(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Give the role "called" to the frames of other libraries that the MPI is using, such as a network's."""
    result = list(frames)
    for index, frame in enumerate(frames):
        if not frame.role or is_mpi(frame) or is_system(frame):
            continue
        caller = next((i for i in range(index + 1, len(frames)) if is_mpi(frames[i])), None)
        if caller is None:
            break
        if _is_callback(frame, result[index - 1] if index else None, frames[caller + 1 :]):
            # What a callback called is the program's too.
            start = max((i + 1 for i in range(index) if is_mpi(frames[i])), default=0)
            result[start:index] = frames[start:index]
            break
        result[index] = replace(frame, role="called", offset=None, build_id=None)
    return tuple(result)


def with_callee(thread: Thread, callee: Callable[[int], str | None]) -> Thread:
    """Put back an MPI function that left the stack by ending in a jump.

    `callee` names the function that the frame at an index called, from its call instruction.
    """
    frames, registers = thread.frames, thread.registers
    depth = mpi_depth(frames)
    if not 0 < depth < len(frames) or c_spelling(frames[depth - 1].function) or is_system(frames[depth]):
        return thread
    name = callee(depth)
    if not c_spelling(name):
        return thread
    frames = (*frames[:depth], Frame(name, module=frames[depth - 1].module, role="mpi"), *frames[depth:])
    registers = (*registers[:depth], (None,) * len(registers[0]), *registers[depth:])
    return replace(thread, frames=frames, registers=registers)


def _call_name(frames: Sequence[Frame]) -> str | None:
    """The outermost MPI function among the frames of one call."""
    for frame in reversed(frames):
        name = c_spelling(frame.function) or CALL_BY_INTERNAL.get(frame.function or "")
        if name and is_mpi(frame):
            return name
    return None


def _return_address(frames: Sequence[Frame], depth: int) -> int | None:
    if frames[depth - 1].inline:  # It is part of its caller, and does not return.
        return None
    # A frame that a jump has left has no address, and nothing returns to it.
    return next((frame.address for frame in frames[depth:] if frame.address), None)


def call_of(frames: Sequence[Frame]) -> Call | None:
    depth = mpi_depth(frames)
    if not depth:
        return None
    name = _call_name(frames[:depth])
    above = [frame for frame in frames[depth:] if frame.module and not is_system(frame)]
    if not name and not above and is_system(frames[-1]):  # One of the MPI's own threads.
        return None
    return_address = _return_address(frames, depth)
    if not above or above[0].function == "_start":  # The C library called it, as it does an exit handler.
        return Call(name, return_address=return_address)
    caller = above[0]
    user = None
    if not is_own(caller) or not caller.function:
        user = users_place(above)
    return Call(
        name,
        caller.file,
        caller.line,
        caller.function,
        None if user is caller and caller.offset is None else user,
        return_address,
    )


def users_place(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame of the user's own code; one with a name, if any has."""
    own = [frame for frame in frames if frame.module and is_own(frame)]
    return next((frame for frame in own if frame.function), own[0] if own else None)


def is_users_python(frame: Frame) -> bool:
    return not re.search(r"-packages/|/lib(64)?/python3[.\d]*t?/|^<frozen |/bin/py\.?test(-3)?$", frame.file or "")


def users_python_place(frames: Sequence[Frame]) -> Frame | None:
    """The innermost Python frame outside the standard library and installed packages, or else the innermost."""
    return next(filter(is_users_python, frames), frames[0] if frames else None)


def is_interpreter(frame: Frame) -> bool:
    return bool(INTERPRETER.match(os.path.basename(frame.module or "")))


def interleaved(native: Sequence[Frame], python: Sequence[Frame]) -> list[Frame]:
    """One stack, innermost first, in which Python's frames stand for those of its interpreter."""
    runs: list[list[Frame]] = [[]]  # Each is run by one call of the interpreter's loop.
    for frame in python:
        runs[-1].append(frame)
        if not frame.inline:
            runs.append([])
    runs = [run for run in runs if run]
    loops = [index for index, frame in enumerate(native) if frame.function in INTERPRETER_LOOPS and not frame.inline]
    if not loops:
        return list(python)
    if len(loops) != len(runs):  # What lies between the loops cannot be placed.
        native, loops, runs = [*native[: loops[0] + 1], *native[loops[-1] + 1 :]], loops[:1], [list(python)]
    run_at, modules = dict(zip(loops, runs)), {native[index].module for index in loops}
    stack: list[Frame] = []
    for index, frame in enumerate(native):
        if index in run_at:
            stack += run_at[index]
        elif frame.module not in modules or not (is_interpreter(frame) or "Py" in (frame.function or "Py")):
            stack.append(frame)
    return stack


def outside_call(thread: Thread) -> list[Frame]:
    """The frames outside its MPI call, innermost first, in which Python's stand for the interpreter's."""
    native = thread.frames[mpi_depth(thread.frames) if thread.call else 0 :]
    return interleaved(native, thread.python) if thread.python else list(native)


def source_line(frame: Frame) -> Frame:
    """Only its function, file and line, which are the same on every rank."""
    return Frame(frame.function, frame.file, frame.line)


def is_whole(thread: Thread) -> bool:
    """Whether the stack of a thread other than the main one reaches its start, with every frame's module known.

    It then ends in two frames of the C library: the one that calls the start routine, and `clone`.
    """
    start = [frame for frame in thread.frames if not frame.inline][-2:]
    if len(start) != 2 or not all(map(is_system, start)) or not all(frame.module for frame in thread.frames):
        return False
    return start[1].function is None or bool(THREAD_START.fullmatch(start[1].function))


def is_placed(thread: Thread) -> bool:
    """Whether enough of a stack was unwound to say if the thread is in an MPI call."""
    if thread.call or is_whole(thread):
        return True
    outside = [frame for frame in thread.frames if frame.module and not is_system(frame)]
    # The MPI may have called a library that knows nothing of it, unless the stack goes on to its start.
    return any(frame.role != "other" for frame in outside) or (bool(outside) and is_system(thread.frames[-1]))


def is_mpis_own(thread: Thread) -> bool:
    """Whether a thread is seen to have been started by the MPI's runtime, and to run nothing else."""
    frames = thread.frames
    depth = mpi_depth(frames)
    if not depth or thread.call or _call_name(frames[:depth]):
        return False
    return sum(not frame.inline for frame in frames[depth:]) == 2 and is_whole(thread)


def telling_thread(process: Process) -> Thread:
    """The main thread, unless that only waits for another one that runs the program's code."""
    main = process.threads[0]
    if not main.sleep or main.sleep.name != "futex":
        return main

    def waits_for_team(thread: Thread) -> bool:
        inner = thread.frames[: next((i for i, frame in enumerate(thread.frames) if is_users(frame)), 0)]
        return any(WAITS_FOR_TEAM.match(frame.function or "") for frame in inner)

    workers = [t for t in process.threads[1:] if t.python or any(map(is_users, t.frames))]
    active = [thread for thread in workers if not waits_for_team(thread)]
    return min(active, key=lambda thread: bool(thread.sleep and thread.sleep.name == "futex"), default=main)


def stuck_thread(process: Process) -> Thread:
    """The thread that failed, or the one in the rank's MPI call, or else the telling one."""
    if process.failure and (failed := [thread for thread in process.threads if thread.id == process.failure.thread]):
        return failed[0]
    in_call = (thread for thread in process.threads if thread.call and thread.call == process.call)
    return next(in_call, None) or next((t for t in process.threads if t.call), None) or telling_thread(process)
