"""Standard streams that are closed, or that cannot be written."""

from __future__ import annotations

import os
import sys
from typing import TextIO


def fill_closed() -> None:
    """Keep our own files from taking the number of a closed stream. A program that we start still finds it closed."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115


def silence(stream: TextIO) -> None:
    """After a failed write, or the exit would flush again and change the exit status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
