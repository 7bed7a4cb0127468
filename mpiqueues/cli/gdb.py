"""Open gdb on one rank, on its node, in your own frame of the thread that is stuck.

TARGET names the job as for `show`: a pid, or core files or a folder of them. With none, it is your
only MPI job on this machine. A live rank stands still until you leave gdb. For a Python rank, the
Python stack is printed first.

examples:
  mpiqueues gdb 3
  mpiqueues gdb 3 4242
  mpiqueues gdb 3 --slurm 81234
  mpiqueues gdb 3 core.*
"""

from __future__ import annotations

import argparse
import os
import sys
from typing import NoReturn

from ..base import commands, paths
from ..base.text import safe
from ..collect import saved
from ..errors import Error, NoProcess
from ..model import Frame, Process, ranks, stacks
from ..proof import folding
from ..readers.options import Options
from ..report.style import PLAIN
from ..report.wording import phrases
from ..targets import cores
from . import nodes


def _rank(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise argparse.ArgumentTypeError(f"{text!r} is not a rank; give its number in MPI_COMM_WORLD first, such as 3")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rank", type=_rank, metavar="RANK", help="its number in MPI_COMM_WORLD")
    parser.add_argument("targets", nargs="*", metavar="TARGET")
    parser.add_argument("--program", metavar="FILE", help="the program of the cores, if it has moved")
    nodes.add_arguments(parser)


def _become(command: list[str], environment: dict[str, str]) -> NoReturn:
    sys.stdout.flush()
    commands.become(command, environment, "check that it is installed")


def _open(process: Process, target: list[str]) -> NoReturn:
    gdb = commands.which(os.environ.get("MPIQUEUES_GDB") or "gdb")
    if not gdb:
        raise Error(f"gdb was not found on {os.uname().nodename}; install it, or name it in MPIQUEUES_GDB")
    if not process.threads:
        raise Error(f"rank {process.world_rank} cannot be opened: {process.unknown.get('communicators')}")
    thread = stacks.stuck_thread(process)
    outside = thread.frames[stacks.mpi_depth(thread.frames) :]
    with_lines = [frame for frame in outside if frame.file]
    frame = stacks.users_place(with_lines) or stacks.users_place(outside) or next(iter(outside), Frame())
    print(safe(f"Rank {process.world_rank} is {phrases.whereabouts(process)}."))
    for python_frame in thread.python:
        print(f"  {PLAIN.frame(python_frame)}")
    where = f"{thread.id}, {frame.file!a}, {frame.module!a}"
    select = f"python import mpiqueues.gdbext.focus; mpiqueues.gdbext.focus.select({where})"
    _become([gdb, "-q", *target, "-x", paths.GDBINIT, "-ex", select], dict(os.environ))


def _no_such_rank(rank: int, found: list[int | None], problems: tuple[str, ...] = ()) -> NoProcess:
    known = [each for each in found if each is not None]
    if problems:
        return NoProcess(f"rank {rank} was not found: {problems[0]}")
    return NoProcess(f"rank {rank} was not found; choose from {ranks.phrase(known)}" if known else "no rank was found")


def _open_core(arguments: argparse.Namespace) -> NoReturn:
    files = [path for path in saved.expand(arguments.targets) if os.path.isfile(path) and cores.is_core(path)]
    if not files:
        raise Error("gdb needs a live rank or its core, and there is no core among these files; give a pid or cores")
    snapshot = saved.load(files, arguments.program, Options(), lambda: None)
    found = [process for process in snapshot.processes if process.world_rank == arguments.rank]
    if not found:
        raise _no_such_rank(arguments.rank, [process.world_rank for process in snapshot.processes], snapshot.problems)
    if len(found) > 1:
        raise Error(f"{found[0].core} and {found[1].core} are both of rank {arguments.rank}; give one of them")
    path = os.path.abspath(found[0].core or "")
    core = cores.load(path)
    program = arguments.program or (core and core.program) or ""
    _open(found[0], [f"--se={os.path.abspath(program)}", f"--core={path}"])


def _open_live(arguments: argparse.Namespace, pids: list[int]) -> NoReturn:
    rank = arguments.rank
    with nodes.collectors(arguments, pids, rank) as collectors:
        snapshot = collectors.look(only=[rank])
        if not snapshot.processes:  # Its launcher may not have numbered it, and if it is absent the others are named.
            snapshot = collectors.look()
        world_ranks = list(folding.world_ranks(snapshot.processes))
        if rank not in world_ranks:
            raise _no_such_rank(rank, world_ranks, snapshot.problems)
        on_its_node = collectors.debugger(rank)
    if on_its_node:
        _become(*on_its_node)
    process = snapshot.processes[world_ranks.index(rank)]
    _open(process, ["-p", str(process.pid)])


def run(arguments: argparse.Namespace) -> int:
    pids = nodes.live_targets(arguments)
    if pids is None:
        _open_core(arguments)
    _open_live(arguments, pids)
