"""Print the path of the file that loads the gdb commands. In a built checkout, `gdb -x gdbinit` does too.

examples:
  gdb -p PID -x "$(mpiqueues gdbinit)"
  echo "source $(mpiqueues gdbinit)" >> ~/.gdbinit
"""

from __future__ import annotations

import argparse

from ..base import paths


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def run(arguments: argparse.Namespace) -> int:
    print(paths.GDBINIT)
    return 0
