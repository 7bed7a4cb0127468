"""Print a completion script for bash or zsh.

example:
  eval "$(mpiqueues completion bash)"
"""

from __future__ import annotations

import argparse

import shtab

from . import main


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"))


def run(arguments: argparse.Namespace) -> int:
    print(shtab.complete(main.build_parser(list(main.COMMANDS)), arguments.shell))
    if arguments.shell == "bash":  # Wherever nothing else fits, as for a core or a program, file names are offered.
        print("compopt -o default mpiqueues")
    return 0
