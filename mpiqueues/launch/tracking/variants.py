"""Choose the build of the tracker that exports the calls that the program's MPI has, and no others.

A program may test for a call through a weak symbol, as mpi4py does, and would take our wrapper for it.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence

from ...base import commands, elf, paths
from ...base.elf import Elf
from ...base.roles import has_static_mpi
from ...errors import Error
from . import libraries

ALL = MPI3, MPI4, LARGE = "libmpiqueues_track.so", "libmpiqueues_track4.so", "libmpiqueues_track4c.so"
_MOST_WORDS = 64


def _check(program: Elf) -> None:
    """Refuse an MPI program whose calls a preloaded library would never see."""
    path, status = program.path, os.stat(program.path)
    if has_static_mpi(program):
        raise Error(f"{path} has its MPI linked statically, so it cannot be tracked; link it with a shared libmpi")
    if not program.linkage.interpreter and not program.linkage.needed:
        raise Error(f"{path} is linked statically, so the tracker cannot be loaded into it; link it dynamically")
    tracker = elf.load(paths.built(MPI3))
    if tracker and tracker.machine != program.machine:
        raise Error(f"{path} is for another architecture than this mpiqueues; install one that is built for it")
    if (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid()) or (
        status.st_mode & stat.S_ISGID and status.st_gid != os.getgid()
    ):
        raise Error(f"{path} is set-user-ID or set-group-ID, so it ignores LD_PRELOAD; track a plain copy of it")


def _interpreter(script: str) -> str | None:
    try:
        with open(script, "rb") as file:
            line = file.readline(256)
    except OSError:
        return None
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    return next((commands.which(word) for word in words if libraries.PYTHON.fullmatch(os.path.basename(word))), None)


def _mpi_of(path: str) -> Elf | None:
    program = elf.load(path)
    library = libraries.of_program(program) if program else None
    if program and (library or has_static_mpi(program)):
        _check(program)
        return library
    python = path if libraries.PYTHON.fullmatch(os.path.basename(path)) else _interpreter(path)
    return libraries.of_python(python) if python else None


def _check_first(argv: Sequence[str]) -> None:
    first = commands.which(argv[0])
    if first is None and "/" in argv[0] and os.path.exists(argv[0]):
        raise Error(f"{argv[0]} cannot be executed; check that it is a program, and its permissions")
    if first is None:
        hint = f"write ./{argv[0]}" if os.path.isfile(argv[0]) else "check its name, and that every node has it"
        raise Error(f"there is no program {argv[0]}; {hint}")
    # It may be a launcher, which is free to be static, if a later word is a program.
    program = elf.load(first)
    if program and (has_static_mpi(program) or not any(map(commands.which, argv[1:_MOST_WORDS]))):
        _check(program)


def choose(argv: Sequence[str], mpicc: str | None) -> str:
    """The library's name. Where the MPI cannot be told, that of the one that is safe with any."""
    if argv:
        _check_first(argv)
    if mpicc:
        library: Elf | None = libraries.of_compiler(mpicc)
    else:
        programs = filter(None, map(commands.which, argv[:_MOST_WORDS]))
        library = next(filter(None, map(_mpi_of, programs)), None)
    if library is None or not library.defines("PMPI_Isendrecv"):
        return MPI3
    return LARGE if library.defines("PMPI_Send_c") else MPI4
