"""Find the MPI library of a program, of a Python's mpi4py, or of a compiler wrapper."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from ...base import commands, elf
from ...base.elf import Elf
from ...base.roles import is_mpi_library
from ...errors import Error

PYTHON = re.compile(r"(python|pypy)[0-9.]*[a-z]?")
# They are in every program and lead to no MPI.
_RUNTIME = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|gfortran|quadmath|gomp|z)\.so|ld-|ld64)")
# PyPI's mpi4py has a module for each MPI. To choose one, it loads the MPI's library, but does not start it.
_FIND_MPI4PY = """
import importlib.util
print(importlib.util.find_spec("mpi4py.MPI").origin)
print(open("/proc/self/maps").read())
"""


@functools.cache
def _loader_cache() -> bytes:
    try:
        with open("/etc/ld.so.cache", "rb") as file:
            return file.read()
    except OSError:
        return b""


def _candidates(name: str, folders: Sequence[str]) -> Iterator[str]:
    if "/" in name:
        yield name
        return
    yield from (os.path.join(folder, name) for folder in folders)
    # Every format of the cache holds the paths as terminated strings.
    cache, ending = _loader_cache(), b"/" + os.fsencode(name) + b"\0"
    place = cache.find(ending)
    while place >= 0:
        yield os.fsdecode(cache[cache.rfind(b"\0", 0, place) + 1 : place + len(ending) - 1])
        place = cache.find(ending, place + 1)
    yield from (os.path.join(folder, name) for folder in ("/lib64", "/usr/lib64", "/lib", "/usr/lib"))


def _library_path() -> list[str]:
    return list(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))


def of_program(program: Elf) -> Elf | None:
    """Searches the dependencies as the dynamic loader would, breadth first."""
    queue, seen = [(program, program.linkage.rpath)], set()
    for module, rpath in queue:
        folders = [*([] if module.linkage.runpath else rpath), *_library_path(), *module.linkage.runpath]
        for name in sorted(module.linkage.needed, key=lambda name: "mpi" not in name):
            if name in seen or _RUNTIME.match(name):
                continue
            seen.add(name)
            files = map(elf.load, _candidates(name, folders))
            library = next((file for file in files if file and file.machine == program.machine), None)
            if library and is_mpi_library(library):
                return library
            if library:
                queue.append((library, library.linkage.rpath + rpath))
    return None


def _first_mpi(paths: Iterable[str]) -> Elf | None:
    return next((file for file in map(elf.load, paths) if file and is_mpi_library(file)), None)


def of_python(interpreter: str) -> Elf | None:
    origin, _, maps = commands.output([interpreter, "-c", _FIND_MPI4PY]).partition("\n")
    if library := _first_mpi(re.findall(r" r-xp \S+ \S+ \d+ +(/.*)", maps)):
        return library
    module = elf.load(origin)
    return of_program(module) if module else None


def of_compiler(mpicc: str) -> Elf:
    words = commands.output([mpicc, "-show"]).replace('"', " ").split()
    folders = [word[2:] for word in words if word.startswith("-L")] + _library_path()
    for name in (word[2:] for word in words if word.startswith("-l")):
        if library := _first_mpi(_candidates(f"lib{name}.so", folders)):
            return library
    raise Error(f"`{mpicc} -show` names no shared MPI library; give --mpicc the mpicc of the program's MPI")
