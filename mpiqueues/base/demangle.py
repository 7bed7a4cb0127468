"""A function's name as its author wrote it, from the symbol that a compiler made. C++ names arrive demangled."""

from __future__ import annotations

import re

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
