"""Whose code a module holds, told by the symbols that it exports and imports, whatever its file is called."""

from __future__ import annotations

import functools
import os
import re
from typing import Literal

from . import elf
from .elf import Elf
from .patterns import lazy

# Whose code a frame runs: the MPI's or a binding's; that of a library beneath the MPI; other code that the MPI
# called; the program's or that of a library that uses MPI; a program's that has its MPI linked in; or none of these.
Role = Literal["mpi", "runtime", "called", "program", "static", "other"]

# Patterns for whole names. One that starts with plain text is searched for much faster.
MPI_EXPORTS = (
    rb"PMPI_\w+",  # The MPI, or our tracker.
    rb"pmpi_\w+",  # Fortran's bindings.
    rb"_ZN3MPI4InitEv",  # C++'s.
    rb"Java_mpi_MPI_Init",
    rb"MPIABI_Init",  # MPItrampoline's wrapper.
)
# Names that only the parts of an MPI have, with the plug-ins of Open MPI, PMIx and hcoll. These may call MPI too.
COMPONENT_EXPORTS = (
    rb"opal_progress",
    rb"orte_init",
    rb"prte_init",
    rb"hcoll_init",
    rb"mca_(?:\w+_component|common_\w+)",
    rb"hmca_\w+_component",
    rb"pmix_mca_\w+_component",
)
# Those of the libraries beneath an MPI. A mere prefix would not do: ucc_ is also chemistry.
TRANSPORT_EXPORTS = (
    rb"PMI(?:x|2|)_Init",
    rb"ucs_async_\w+",
    rb"ucm_set_event_handler",
    rb"fi_(?:getinfo|prov_ini)",
    rb"psm2?_init",
    rb"sharp_coll_init",
)
UCX_EXPORTS, UCX_IMPORTS = rb"uc[pctms]_\w+", rb"ucs_\w+"  # UCX, UCC and their plug-ins have both.
# Any library may carry a copy of those, and export its names. Only the real one was built under such a name.
TRANSPORT_NAME = re.compile(r"lib(pmi|uc[pctms][._-]|fabric|psm|sharp|.*-fi\b)")
CLIENT_IMPORTS = (rb"MPI_\w+", rb"PMPI_\w+", rb"mpi_\w+", rb"pmpi_\w+")
# What the internals are called, where an MPI is linked into the program.
INTERNAL_NAME = lazy(r"(ompi|opal|orte|mca|MPIR|MPID[IU]?|MPIC|MPII|MPL|MPIU|PMIU?|PMIx|pmix|uc[pts]|ofi)_")
MAX_FILES = 1024


def is_mpi_library(file: Elf) -> bool:
    """Whether it holds the MPI itself, and not a binding, a tool or our tracker."""
    return file.defines("PMPI_Comm_rank") and file.defines("PMPI_Type_size")


def has_static_mpi(program: Elf) -> bool:
    """The linker takes only the calls that a program makes."""
    return any(map(program.defines, ("PMPI_Init", "PMPI_Init_thread", "PMPI_Session_init", "PMPI_Comm_rank")))


def _is_runtime(file: Elf) -> bool:
    if any(map(file.exports, COMPONENT_EXPORTS)):
        return True
    if not TRANSPORT_NAME.match(file.linkage.soname or os.path.basename(file.path)):
        return False
    is_ucx = file.exports(UCX_EXPORTS) and file.imports(UCX_IMPORTS)
    is_transport = is_ucx or any(map(file.exports, TRANSPORT_EXPORTS))
    return is_transport and not any(map(file.imports, CLIENT_IMPORTS))


class Module:
    """The roles of one file's functions."""

    def __init__(self, file: Elf, is_program: bool) -> None:
        self.static_mpi = file if is_program and has_static_mpi(file) else None
        self._role: Role
        if is_program:
            self._role = "program"
        elif any(map(file.exports, MPI_EXPORTS)):
            self._role = "mpi"
        elif _is_runtime(file):
            self._role = "runtime"
        elif any(map(file.imports, CLIENT_IMPORTS)):
            self._role = "program"
        else:
            self._role = "other"

    def role(self, function: str | None) -> Role:
        if not self.static_mpi:
            return self._role
        name = function or ""
        if INTERNAL_NAME.match(name) or name.lower().startswith("pmpi_"):
            return "mpi"
        # The user may have an mpi_exchange, but not the pmpi_exchange of the profiling interface.
        if name.lower().startswith("mpi_") and any(self.static_mpi.defines(p + name) for p in "Pp"):
            return "mpi"
        return "static"


@functools.lru_cache(maxsize=MAX_FILES)
def _examine(path: str, is_program: bool, version: tuple[int, int]) -> Module | None:
    """`version` only says for how long the answer holds."""
    file = elf.load(path)
    return Module(file, is_program) if file else None


def of_file(path: str, is_program: bool) -> Module | None:
    """None if the file is not here. The answer is kept until the file changes."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return _examine(path, is_program, (status.st_ino, status.st_mtime_ns))
