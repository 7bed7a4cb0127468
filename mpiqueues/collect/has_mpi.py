"""Whether a process has an MPI loaded, whatever its library is called."""

from __future__ import annotations

import os
import re

from ..base import containers, elf, procfs, roles
from ..model import stacks

# As code: a debugger, or another mpiqueues, maps the file too.
CODE_FILE = re.compile(rb"xp \w+ \S+ \d+ +(/[^\n]+)")


def has_mpi(pid: int) -> bool:
    program = elf.load(containers.readable(pid, "exe"))
    if program and roles.has_static_mpi(program):
        return True
    paths = [os.fsdecode(path) for path in CODE_FILE.findall(procfs.read(f"{pid}/maps"))]
    # The names only decide which files are opened first.
    for path in sorted(paths, key=lambda path: "libmpi" not in path):
        file = elf.load(containers.readable(pid, f"root{path}"))
        if roles.is_mpi_library(file) if file else stacks.is_named_as_mpi(path):
            return True
    return False
