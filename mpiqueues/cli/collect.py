"""Answer requests about the ranks on this node, until standard input ends.

`show`, `top`, `watch` and `gdb` run this on each node. It is not meant to be typed.
"""

from __future__ import annotations

import argparse

from ..collect import server


def configure(parser: argparse.ArgumentParser) -> None:
    """Each request says which job it is about."""


def run(arguments: argparse.Namespace) -> int:
    server.serve()
    return 0
