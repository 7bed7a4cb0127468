"""Print the path of one of our MQS libraries, which any debugger that hosts MQS can load.

example:
  mpiqueues provider openmpi
"""

from __future__ import annotations

import argparse

from ..base import paths


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=("openmpi", "tracker"))


def run(arguments: argparse.Namespace) -> int:
    print(paths.provider(arguments.name))
    return 0
