"""The debug log, which says why a reader or a proof was rejected. MPIQUEUES_DEBUG=1 turns it on.

It does without `logging`, whose import would add to every attach of gdb.
"""

from __future__ import annotations

import contextlib
import os


def is_on() -> bool:
    return bool(os.environ.get("MPIQUEUES_DEBUG"))


def debug(template: str, *values: object) -> None:
    """`template % values`, on standard error. The values may come from a target, so the line is escaped."""
    if is_on():
        line = f"mpiqueues: debug: {template % values}".encode("unicode_escape")
        with contextlib.suppress(OSError):
            os.write(2, line + b"\n")
