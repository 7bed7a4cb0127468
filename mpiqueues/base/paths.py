"""Where the package keeps what it built, and where it caches."""

from __future__ import annotations

import functools
import os

from ..errors import Error

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
LIBRARIES = os.path.join(PACKAGE, "_lib")
GDBINIT = os.path.join(PACKAGE, "gdbinit.py")


def built(name: str) -> str:
    path = os.path.join(LIBRARIES, name)
    if not os.path.exists(path):
        raise Error(f"{path} has not been built; install mpiqueues again with pip")
    return path


@functools.cache
def provider(name: str) -> str:
    return built(f"libmpiqueues_{name}.so")


def cache() -> str:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.abspath(os.environ.get("MPIQUEUES_CACHE") or os.path.join(base, "mpiqueues"))
