"""Check what works with this gdb, these MPIs and a process, and give the remedy for what does not.

exit status: 0 if all that is essential works, else 1

examples:
  mpiqueues doctor
  mpiqueues doctor 4242
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator

from .. import __version__
from ..base import architectures, paths, procfs
from ..base.text import safe
from ..collect import collector, discover
from ..errors import TRACK_REMEDY, Error
from ..readers.arguments import MISSING as NO_ARGUMENTS
from ..readers.arguments import is_available as has_arguments
from ..readers.options import Options
from . import terminal

OK, NOTE, FAIL = "ok", "note", "FAIL"
Check = tuple[str, str]
MPICH_SERIES = ("3.4", "4.0", "4.1", "4.2", "4.3", "5.0")
ABOUT = "python import sys; print('@', gdb.VERSION, 'with Python', sys.version.split()[0], hasattr(gdb, 'MICommand'))"
LAUNCHERS = ("mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich")
BUILT = ("mqs-worker", "libmpiqueues_openmpi.so", "libmpiqueues_tracker.so", "libmpiqueues_track.so")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", nargs="?", type=int, metavar="PID", help="a rank or a launcher to try every source on")


def _output(*command: str) -> str:
    try:
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            errors="replace", timeout=60, check=False,
        ).stdout  # fmt: skip
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)


def _package() -> Iterator[Check]:
    try:
        for name in BUILT:
            paths.built(name)
        yield OK, f"mpiqueues {__version__}, in {paths.PACKAGE}"
    except Error as error:
        yield FAIL, str(error)
    reason = collector.why_no_direct_reader()
    yield (NOTE, f"`show` reads ranks through gdb, slowly: {reason}") if reason else (OK, "`show` reads ranks directly")
    if architectures.THIS_MACHINE in (architectures.X86_64, architectures.AARCH64):
        yield (OK, "the arguments of blocked calls are recovered") if has_arguments() else (NOTE, NO_ARGUMENTS)
    else:
        yield NOTE, f"the arguments of blocked calls are recovered only on x86-64 and aarch64; {TRACK_REMEDY}"
    if procfs.ptrace_scope() and os.geteuid() != 0:
        yield NOTE, procfs.why_forbidden(os.getpid())
    if importlib.util.find_spec("ClusterShell") is None:
        yield NOTE, "--hosts and --hostfile need ClusterShell: pip install ClusterShell"


def _gdb() -> Iterator[Check]:
    gdb = os.environ.get("MPIQUEUES_GDB") or shutil.which("gdb")
    if not gdb:
        yield FAIL, "there is no gdb on PATH, so no `info mpi-queues` and no cores; install gdb"
        return
    output = _output(gdb, "-nx", "-batch", "-x", paths.GDBINIT, "-ex", "help info mpi-queues", "-ex", ABOUT)
    found = re.search(r"^@ (.*) (True|False)$", output, re.MULTILINE)
    if not found or "Usage: info mpi-queues" not in output:
        complaint = next(iter(output.strip().splitlines()), "it failed")
        yield FAIL, f"{gdb} cannot load the commands: {complaint}"
        return
    yield OK, f"gdb {found[1]} loads the commands"
    if found[2] == "False":
        yield NOTE, "this gdb has no GDB/MI commands in Python, so no -mpi-queues; gdb 12 and later do"


def _open_mpi(launcher: str, version: str) -> Iterator[Check]:
    name = f"Open MPI {version} ({launcher})"
    if version.startswith(("3.1.", "4.0.", "4.1.", "5.0.", "6.0.")):
        yield OK, f"{name}: all queues; over cxi, opx, psm or a UCX before 1.12, {TRACK_REMEDY}"
    else:
        yield NOTE, f"{name} is read through its own library; for a diagnosis, {TRACK_REMEDY}"
    if not shutil.which("cc") and not shutil.which("gcc"):
        yield NOTE, "if it is stripped, `--source vendor` needs gcc and the MPI's headers once; install gcc"


def _mpis() -> Iterator[Check]:
    launchers = {os.path.realpath(path): path for path in reversed([*filter(None, map(shutil.which, LAUNCHERS))])}
    if not launchers:
        yield NOTE, "there is no mpirun on PATH; load your MPI's module to have it checked"
    for launcher in sorted(launchers.values()):
        output = _output(launcher, "--version")
        version = next(iter(re.findall(r"\d+\.\d+[.\w]*", output)), "")
        if version and re.search("Open ?(MPI|RTE)", output):
            yield from _open_mpi(launcher, version)
        elif "HYDRA" in output and "Intel" not in output and version.startswith(MPICH_SERIES):
            yield OK, f"MPICH or MVAPICH {version} ({launcher}): all queues, on most networks"
            yield NOTE, f"over cxi, opx or psm3, or for a closed MPI that derives from MPICH, {TRACK_REMEDY}"
        else:
            name = "Intel MPI" if "Intel" in output else "MPICH family" if "HYDRA" in output else "MPI"
            yield NOTE, f"{name} {version} ({launcher}): stacks only; for queues, {TRACK_REMEDY}"


def _process(pid: int) -> Iterator[Check]:
    table = discover.Table()
    jobs = discover.under(table, pid)
    if not jobs:
        yield FAIL, str(discover.why_none(table, pid))
    for job in jobs:
        rank = next((rank for rank in job.ranks if rank.pid == pid), job.ranks[0])
        one = job._replace(ranks=(rank,), all_local=False)
        used = collector.Collector(one, Options()).once()[0].readers
        sources = dict.fromkeys((*(used or ("auto",)), "tracker", "vendor"))
        looks = {source: collector.Collector(one, Options(source)).once()[0] for source in sources}
        served = any(process.communicators is not None for process in looks.values())
        for source, process in looks.items():
            tried = f"process {rank.pid}, source {source}"
            if process.communicators is None:
                yield NOTE if served else FAIL, f"{tried}: {process.unknown['communicators']}"
            else:
                yield OK, f"{tried}: {len(process.communicators)} communicators"


def run(arguments: argparse.Namespace) -> int:
    checks = [*_package(), *_gdb(), *_mpis(), *(_process(arguments.pid) if arguments.pid is not None else ())]
    style, colours = terminal.style_for(sys.stdout), {OK: "good", NOTE: "function", FAIL: "highlight"}
    terminal.write(sys.stdout, [f"{style(f'{mark:<4}', colours[mark])}  {safe(text)}" for mark, text in checks])
    return int(any(mark == FAIL for mark, _ in checks))
