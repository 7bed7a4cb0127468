"""A function's name as its author wrote it, from the symbol that a compiler made. C++ names arrive demangled."""

from __future__ import annotations

import functools
import re

from .patterns import lazy

LONGEST_TYPE = 200
FORTRAN_MAIN = ("MAIN__", "_QQmain")
FORTRAN_SUFFIXES = (".f", ".for", ".f77", ".f90", ".f95", ".f03", ".f08")
MODULE_PROCEDURES = (
    re.compile(r"(?:\w+::)*__([a-z]\w*?)_MOD_(\w+)"),  # gfortran. gdb may put a scope before it.
    re.compile(r"([a-z]\w*?)_mp_([a-z]\w*)_"),  # Intel
    re.compile(r"_QM([a-z0-9_]+)P([a-z0-9_]+)"),  # flang
)
# Copies and parts that the optimiser makes of a function.
COPY = re.compile(r"(\.(constprop|isra|part|cold|lto_priv|localalias)(\.\d+)?)+$| \[clone \.(?!_omp_fn)[\w.]+\]")
STRING = re.compile(r"std::(__\w+::)?basic_string<char, [\w:]+<char>, [\w:]+<char> ?>")
OPENMP_REGION = re.compile(r"(.+?)(?:\._omp_fn\.\d+| \[clone \._omp_fn\.\d+\]|\.omp_outlined[\w.]*)")
PIECE = lazy(r" \(OpenMP region\)|operator ?(?:\(\)|<=>|<<?=?|>>?=?|->)|.")
OPENING, CLOSING = ("<", "("), (">", ")")
MAX_NAME = 8192


def readable(symbol: str, file: str | None) -> str:
    name = STRING.sub("std::string", COPY.sub("", symbol))
    if region := OPENMP_REGION.fullmatch(name):
        return f"{readable(region[1], file)} (OpenMP region)"
    if name in FORTRAN_MAIN:
        return "main"
    for pattern in MODULE_PROCEDURES:
        if match := pattern.fullmatch(name):
            return f"{match[1]}::{match[2]}"
    if file and file.lower().endswith(FORTRAN_SUFFIXES):
        return re.sub(r"(_|\.\d+)$", "", name)  # An external procedure, or a contained one.
    return name


@functools.lru_cache(maxsize=4096)
def short(name: str) -> str:
    """A C++ name without its return type, its template arguments and its parameters."""
    if "(" not in name and not re.search(r"\w<", name):
        return name
    kept, depth = [], 0
    for piece in PIECE.findall(name[:MAX_NAME].replace("(anonymous namespace)::", "")):
        depth += piece in OPENING
        kept += [] if depth else [piece]
        depth -= piece in CLOSING and depth > 0
    bare = re.sub(r" (const|volatile|&&?)(?=$|::| )|\[abi:\w+\]", "", "".join(kept))
    return re.sub(r"^(?!.*operator )[^(]* (?=[\w~:{])", "", bare) or name


def cxx_type(mangled: str) -> str:
    """From the name in a `std::type_info`. It stays as it is where there is no C++ library to ask."""
    import ctypes  # Slow to import, and needed only for a job that has failed.

    try:
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except (OSError, AttributeError):
        return mangled
    demangle.restype = ctypes.c_char_p
    name = demangle(mangled.lstrip("*")[:LONGEST_TYPE].encode(), None, None, None)
    return STRING.sub("std::string", name.decode(errors="replace"))[:LONGEST_TYPE] if name else mangled
