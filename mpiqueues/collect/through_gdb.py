"""Run gdb, to save cores, or to look at a core or a live rank where there is no direct way."""

from __future__ import annotations

import contextlib
import math
import os
import re
import subprocess
import tempfile

from .. import codec
from ..base import commands, paths
from ..errors import Error
from ..model import Process
from ..readers.options import Options
from ..targets import cores
from .discover import LocalJob
from .ending import GRACE_SECONDS

SECONDS = 300
# To gdb, a core that it could not write is worth only a warning.
WRITE_FAILED = "Failed to write corefile|writing note section|cannot close"


def _let_finish(gdb: subprocess.Popen[bytes], seconds: float) -> None:
    """gdb attaches by sending SIGSTOP. Killed at that moment, it would leave the rank stopped."""
    try:
        gdb.wait(seconds)
    except KeyboardInterrupt:
        with contextlib.suppress(subprocess.TimeoutExpired):
            gdb.wait(GRACE_SECONDS)  # If we go sooner, it still lets the rank go when it is done.
        raise
    except subprocess.TimeoutExpired:
        gdb.kill()  # It is long past attaching, so the kernel lets the rank run on.
        gdb.wait()
        raise


def run(arguments: list[str], folder: str) -> subprocess.CompletedProcess[str]:
    gdb = os.environ.get("MPIQUEUES_GDB") or commands.which("gdb")
    if not gdb:
        raise Error("this takes gdb, which is not on PATH; install it, or name it in MPIQUEUES_GDB")
    # Scripts that come with a program are not run, and no debug information is downloaded.
    command = [gdb, "-nx", "-batch", "-iex", "set auto-load python-scripts off", *arguments]
    # With files for its output and a session of its own, gdb outlives us and is deaf to the terminal's keys.
    with tempfile.TemporaryFile("w+", errors="replace") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                cwd=folder,
                env={**os.environ, "DEBUGINFOD_URLS": ""},
                start_new_session=True,
                umask=0o077,  # A core holds all of a rank's data.
            )
            _let_finish(process, SECONDS)
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Error(f"gdb did not run to its end ({error}); try it by hand") from None
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, out.read(), err.read())


def _settings(options: Options) -> list[str]:
    values = {
        "timeout": str(math.ceil(options.hosting.seconds)),
        "safe-path": ":".join(os.path.abspath(os.path.expanduser(folder)) for folder in options.safe_path),
        "dll": os.path.abspath(os.path.expanduser(options.dll)) if options.dll else "",
    }
    return [word for name, value in values.items() if value for word in ("-ex", f"set mpi-queues {name} {value}")]


def _look(target: list[str], options: Options) -> Process:
    with tempfile.TemporaryDirectory(prefix="mpiqueues-") as folder:
        command = f"info mpi-queues --source {options.source} --json --output look.json"
        result = run([*target, "-x", paths.GDBINIT, *_settings(options), "-ex", command], folder)
        output = os.path.join(folder, "look.json")
        if not os.path.exists(output):
            if "ptrace: Operation not permitted" in result.stderr:
                raise PermissionError
            lines = [line for line in result.stderr.splitlines() if not line.lower().startswith("warning")]
            raise Error(f"gdb could not read it: {' '.join(lines[:1] or result.stdout.splitlines()[:1])}")
        return codec.load(output).processes[0]


def look_at_process(pid: int, options: Options) -> Process:
    return _look(["-p", str(pid)], options)


def look_at_core(path: str, program: str, options: Options) -> Process:
    return _look([f"--se={os.path.abspath(program)}", f"--core={os.path.abspath(path)}"], options)


def save_cores(job: LocalJob, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    for rank in job.ranks:
        name = f"core.{rank.pid if rank.world_rank is None else rank.world_rank}"
        partial = os.path.join(folder, f".{name}")
        try:
            complaints = run(["-p", str(rank.pid), "-ex", f"gcore .{name}"], folder).stderr
            if re.search(WRITE_FAILED, complaints) or not cores.is_core(partial) or cores.truncation(partial):
                raise Error(f"gdb could not save the core of process {rank.pid} in {folder}; check the space there")
            os.replace(partial, os.path.join(folder, name))
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)
