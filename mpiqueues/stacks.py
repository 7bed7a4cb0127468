"""What a stack says: the MPI call that a thread is in, and the user's own place above it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Sequence

from .model import Call, Frame, Thread

MPI_NAME = re.compile(
    r"(?:p?mpi_(?!t_)(?P<name>[a-z][a-z0-9_]*?)(?:_f08(?:ts)?(?:_large)?|_fts|_f)?_{0,2}|ompi_(?P<fortran>[a-z_]+)_f)",
    re.IGNORECASE,
)
# Whole names, since a user's library may well be called libmpiutil.
MPI_MODULE = re.compile(
    r"lib(p?mpi|f?mpich(fort|cxx|f90)?|mpi(fort|cxx|java|trampoline|wrapper)|open_mpi|open-pal|open-rte|pmix|pmi2?"
    r"|uc[pstmc]|fabric|psm2|psm_infinipath|sharp_coll|hcoll|mpiqueues_track\w*|(mca|uct|mpifort|mpich)_\w+"
    r"|mpi_(mpifh|usempi|cxx|java|ilp64|abi|shm_heap|mt|dbg|cray|gtl|ibm|gnu|intel)\w*|.*-fi)(-\w{8})?\.so|mca_\w+\.so"
)
MPI_LIBRARY = re.compile(r"lib(mpi|mpich|mpi_cray|mpi_ibm|mpi_gnu\w*|mpi_intel)\.so")
SYSTEM_MODULE = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|event\w*)[.-]|ld-|linux-vdso|\[vdso")
LIBRARY_FOLDERS = ("/usr/lib", "/lib/", "/lib64/")
LIBRARY_MODULE = re.compile(
    r"lib(hdf5|netcdf|pnetcdf|adios|petsc|slepc|HYPRE|scalapack|blacs|p?fftw|superlu|[sdcz]?mumps|parmetis|"
    r"ptscotch|boost_mpi|caf_|kokkos|teuchos|tpetra|amrex|elpa|python)|.*\.(cpython-[^.]*|abi3)\.so",
    re.IGNORECASE,
)
# MPI's own names for its internals, for programs into which it is linked statically.
MPI_INTERNAL = re.compile(r"(ompi|opal|mca|MPIR|MPID[IU]?|MPIC|MPII|MPL)_")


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


@functools.lru_cache(maxsize=4096)
def is_mpi_module(path: str | bytes) -> bool:
    return _module_kind(os.fsdecode(path)) == "mpi"


@functools.lru_cache(maxsize=4096)
def is_mpi_library(path: str) -> bool:
    """Whether this is the MPI's main library, and not a binding or a component."""
    return bool(MPI_LIBRARY.match(os.path.basename(path)))


def is_system(frame: Frame) -> bool:
    return _module_kind(frame.module) == "system"


def is_mpi(frame: Frame) -> bool:
    if _module_kind(frame.module) == "mpi":
        return True
    # With line information, a name like mpi_exchange is the user's own. MPI's C names start in capitals.
    name = frame.function or ""
    return name.startswith("PMPI_") or (frame.line is None and bool(MPI_INTERNAL.match(name)))


def is_users(frame: Frame) -> bool:
    return _module_kind(frame.module) == "user" and not is_mpi(frame)


def mpi_depth(frames: Sequence[Frame]) -> int:
    """How many of the innermost frames are the MPI call's; 0 if the thread is outside MPI.

    A thread in a callback of the user's is outside MPI: it is running the user's code. Other installed
    libraries may be the MPI's own means, such as a network's.
    """
    depth = 0
    for index, frame in enumerate(frames):
        if is_mpi(frame):
            depth = index + 1
        elif (
            frame.module is not None
            and (kind := _module_kind(frame.module)) != "system"
            and (depth or kind != "installed")
        ):
            break
    return depth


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
    frames = (*frames[:depth], Frame(name, module=frames[depth - 1].module), *frames[depth:])
    registers = (*registers[:depth], (None,) * len(registers[0]), *registers[depth:])
    return Thread(thread.id, frames, run_time=thread.run_time, registers=registers)


def call_of(frames: Sequence[Frame]) -> Call | None:
    depth = mpi_depth(frames)
    names = [c_spelling(frame.function) for frame in frames[:depth] if is_mpi(frame)]
    name = next(filter(None, reversed(names)), None)
    above = [frame for frame in frames[depth:] if frame.module and not is_system(frame)]
    if not depth or (not name and not above and is_system(frames[-1])):  # The latter is MPI's own thread.
        return None
    # A frame that a jump has left has no address, and nothing returns to it.
    return_address = next((frame.address for frame in frames[depth:] if frame.address), None)
    if not above:
        return Call(name, return_address=return_address)
    caller = above[0]
    user = None if is_users(caller) else next(filter(is_users, above), None)
    if user and os.path.basename(user.module or "").startswith("python"):
        user = None
    return Call(name, caller.file, caller.line, caller.function, user, return_address)
