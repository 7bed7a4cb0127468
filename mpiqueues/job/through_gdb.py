"""Look at a core, or at a live rank where there is no direct way, by running gdb on it."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile

from .. import codec, paths
from ..errors import Error
from ..model import Process
from ..reading import cores
from ..reading.options import Options

SECONDS = 300


def run(arguments: list[str], folder: str) -> subprocess.CompletedProcess[str]:
    gdb = os.environ.get("MPIQUEUES_GDB") or shutil.which("gdb")
    if not gdb:
        raise Error("this takes gdb, which is not on PATH; install it, or name it in MPIQUEUES_GDB")
    try:
        # Scripts that come with a program are not run, and no debug information is downloaded. Outside our
        # process group, gdb cannot be suspended from the terminal while it holds a rank.
        return subprocess.run(
            [gdb, "-nx", "-batch", "-iex", "set auto-load python-scripts off", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            cwd=folder,
            env={**os.environ, "DEBUGINFOD_URLS": ""},
            timeout=SECONDS,
            start_new_session=True,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Error(f"gdb did not run to its end ({error}); try it by hand") from None


def _look(target: list[str], options: Options) -> Process:
    with tempfile.TemporaryDirectory(prefix="mpiqueues-") as folder:
        command = f"info mpi-queues --source {options.source} --json --output look.json"
        result = run([*target, "-x", paths.GDBINIT, "-ex", command], folder)
        output = os.path.join(folder, "look.json")
        if not os.path.exists(output):
            if "ptrace: Operation not permitted" in result.stderr:
                raise PermissionError
            lines = [line for line in result.stderr.splitlines() if not line.lower().startswith("warning")]
            raise Error(f"gdb could not read it: {' '.join(lines[:1] or result.stdout.splitlines()[:1])}")
        return codec.load(output).processes[0]


def look_at_process(pid: int, options: Options) -> Process:
    return _look(["-p", str(pid)], options)


def look_at_core(path: str, program: str | None, options: Options) -> Process:
    if program and not os.path.isfile(program):
        raise Error(f"there is no program {program}; check the path given with --program")
    program = program or cores.contents(path)[0]
    if not program or not os.path.isfile(program):
        missing = f"the program that made it, {program or 'unnamed'}, is not here; name it with --program"
        raise Error(cores.truncation(path) or missing)
    return _look([f"--se={os.path.abspath(program)}", f"--core={os.path.abspath(path)}"], options)
