"""Whether a call was made by a library, whose code the user cannot be expected to change."""

from __future__ import annotations

import functools
import re

from ...base import elf
from ...model import Frame, stacks

# Compilers link the run-time library of coarrays into the program itself. These are its functions and its source file.
LINKED_IN = re.compile(r"_gfortran_caf_\w+|mpi_caf\.c(\.o)?")
# The calls of mpi4py are its user's, and so are those of a Python extension that is not installed.
USERS_MODULE = re.compile(r".*/mpi4py/.*|(?!.*-packages/|/usr/lib).*\.(cpython-[^.]*|abi3)\.so")


@functools.cache
def _linked_in(module: str) -> range:
    """The linker keeps the functions of one object file together."""
    file = elf.load(module)
    functions = file.functions() if file else ()
    # A part that seldom runs is put elsewhere.
    found = [
        (start, end)
        for name, source, start, end in functions
        if ".cold" not in name and LINKED_IN.fullmatch(source or name)
    ]
    return range(min(found)[0], max(found)[1] + 1) if found else range(0)


def is_in_library(site: Frame) -> bool:
    """Code from a header, such as a C++ binding's, counts as that of the module it was compiled into."""
    if not site.module:
        return not stacks.is_users_python(site)
    if USERS_MODULE.fullmatch(site.module):
        return False
    return not stacks.is_users(site) or site.address in _linked_in(site.module)
