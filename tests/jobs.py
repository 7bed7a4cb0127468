"""Build MPI programs, run them until every rank has announced itself, and end them by process id."""

import contextlib
import functools
import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from mpiqueues import codec
from mpiqueues.base import paths, procfs
from mpiqueues.collect import discover
from mpiqueues.collect.collector import Collector
from mpiqueues.model import stacks
from mpiqueues.readers.options import Options
from mpiqueues.targets.target import Rank

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
MPIQUEUES = [sys.executable, "-m", "mpiqueues"]
GDB = os.environ.get("MPIQUEUES_TEST_GDB", "gdb")
# The C library's debug symbols, where a machine has them, double the time that gdb takes to attach.
BATCH = [GDB, "-nx", "-batch", "-iex", "set debug-file-directory /nonexistent"]
SCRATCH = tempfile.TemporaryDirectory(prefix="mpiqueues-tests-")
SMALL_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    # Looking for devices and fast networks takes two thirds of a small job's start, and the tests use neither.
    "HWLOC_COMPONENTS": "-pci,-linux:io,-linux:pci,-x86,-opencl,-gl,-levelzero",
    "OMPI_MCA_mtl": "^ofi,psm,psm2",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_CC": "gcc",
    "OMPI_CXX": "g++",
    "OMPI_FC": "gfortran",
    "MPICH_CC": "gcc",
    "MPICH_CXX": "g++",
    "MPICH_FC": "gfortran",
}
JOB_MARK = "MPIQUEUES_TEST_JOB"
SETTLING_TURNS, TURN_NANOSECONDS = 5, 3_000_000
# Linux shares the CPU among sessions first. In the tests' own, a rank that yields would get too little for a proof.
OWN_SHARE = {"start_new_session": True}
OVER_TCP = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
FORCE_UCX = {
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
    "OMPI_MCA_opal_common_ucx_tls": "any",
    "OMPI_MCA_opal_common_ucx_devices": "any",
    "UCX_TLS": "self,sm",
}


def force_libfabric(provider):
    return {
        "OMPI_MCA_pml": "cm",
        "OMPI_MCA_mtl": "ofi",
        "OMPI_MCA_mtl_ofi_provider_include": provider,
        "OMPI_MCA_opal_common_ofi_provider_include": provider,
        "MPIR_CVAR_CH4_NETMOD": "ofi",
        "MPIR_CVAR_NOLOCAL": "1",
        "FI_PROVIDER": provider,
        "FI_TCP_IFACE": "lo",
        "FI_SOCKETS_IFACE": "lo",
        "FI_UDP_IFACE": "lo",
    }


@dataclass(frozen=True)
class Mpi:
    """Debian's "openmpi" or "mpich", or the prefix of another install."""

    name: str
    ucx: bool = False
    provider: str = ""  # libfabric's.

    def __str__(self):
        return os.path.basename(self.name) + "-ucx" * self.ucx + "-libfabric" * bool(self.provider)

    def tool(self, tool):
        return f"{self.name}/bin/{tool}" if "/" in self.name else f"{tool}.{self.name}"

    @property
    def env(self):
        network = force_libfabric(self.provider) if self.provider else FORCE_UCX if self.ucx else {}
        return {**os.environ, **SMALL_MACHINE, **network}

    @property
    def major(self):
        return int(re.search(r"(\d+)\.\d", run(self.tool("mpirun"), "--version", env=self.env).stdout)[1])

    def launcher(self, ranks):
        return [self.tool("mpirun"), "-n", str(ranks)]


# The variable runs the Open MPI tests on another install.
OPENMPI = Mpi(os.environ.get("MPIQUEUES_TEST_OPENMPI", "openmpi"))
UCX = Mpi("openmpi", ucx=True)
LIBFABRIC = Mpi("openmpi", provider="tcp;ofi_rxm")
MPICH = Mpi("mpich")


@functools.cache
def build(mpi, source, *flags):
    """The path of a program built from a file in tests/programs, or from an absolute path."""
    source = PROGRAMS / source
    folder = Path(SCRATCH.name) / hashlib.sha1(repr((mpi.name, source, flags)).encode()).hexdigest()[:10]
    folder.mkdir(exist_ok=True)
    compiler = mpi.tool({".c": "mpicc", ".cc": "mpicxx"}.get(source.suffix, "mpif90"))
    command = [compiler, "-g", "-O0", "-w", "-pthread", str(source), *flags, "-o", source.stem]
    command += [f"-Wl,-rpath,{mpi.name}/lib"] if "/" in mpi.name else []  # Some wrappers leave it out.
    subprocess.run(command, check=True, env=mpi.env, cwd=folder)
    return str(folder / source.stem)


def line_of(source, text):
    """The number of the one line of a program that holds `text`."""
    (number,) = [n for n, line in enumerate((PROGRAMS / source).read_text().split("\n"), 1) if text in line]
    return number


def state(pid):
    """The kernel's letter for a process, or "" once it is gone."""
    try:
        letter = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return ""
    return "" if letter == "Z" else letter


def proc(pid, name):
    """A file of /proc, or "" once the process is gone."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    return ""


def command_line(pid):
    return proc(pid, "cmdline").rstrip("\0").replace("\0", " ")


def eventually(condition, seconds=60):
    """Wait until `condition` returns something true, and return that. It is for readiness, never for a result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"it did not come about in {seconds} s"
        time.sleep(0.02)
    return result


def settle(pids):
    """Ranks announce themselves before they block. Wait until each has had several turns to take its messages in.

    This asks only the kernel, so no test's readiness depends on what it tests.
    """

    def cpu(pid):
        return int((proc(pid, "schedstat").split() or [0])[0])

    pids = list(pids)
    for _ in range(SETTLING_TURNS):
        before = {pid: cpu(pid) for pid in pids}
        time.sleep(0.01)
        eventually(lambda b=before: all(state(pid) != "R" or cpu(pid) - b[pid] > TURN_NANOSECONDS for pid in pids))


def step_back(pids, niceness=10):
    """Leave spinning ranks a small but sure share of the CPU: at 10, a ninth of what the tests get.

    It is their sessions that are made nice, since a process's own value counts only within its session.
    """
    for pid in pids:
        with contextlib.suppress(OSError):  # Not every kernel has this file, and it lets only root write in a hurry.
            if os.getsid(pid) != os.getsid(0):
                Path(f"/proc/{pid}/autogroup").write_text(str(niceness))


class Job:
    """A running job whose ranks each print "ready RANK PID"."""

    def __init__(self, command, env):
        descriptor, self._log = tempfile.mkstemp(dir=SCRATCH.name)
        self.launcher = subprocess.Popen(
            command, env={**(env or os.environ), JOB_MARK: self._log}, cwd=SCRATCH.name, stdin=subprocess.DEVNULL,
            stdout=descriptor, stderr=descriptor, **OWN_SHARE,
        )  # fmt: skip
        os.close(descriptor)

    @property
    def output(self):
        return Path(self._log).read_text(errors="replace")

    @property
    def pids(self):
        """An announcement may follow half a line of another rank's, such as of a traceback."""
        return {int(rank): int(pid) for rank, pid in re.findall(r"ready +(\d+) +(\d+)\s", self.output)}

    def wait_until_ready(self, size):
        def ready():
            if self.launcher.poll() is not None and len(self.pids) < size:
                raise RuntimeError(f"the job ended: {self.output[-2000:]}")
            return len(self.pids) >= size

        eventually(ready, 120)

    def settle(self):
        settle(self.pids.values())
        return self

    def _is_ours(self, pid):
        """Even after its launcher has gone."""
        return f"{JOB_MARK}={self._log}" in proc(pid, "environ").split("\0") or self.launcher.pid in procfs.ancestors(
            pid
        )

    def end(self):
        # A rank in a pid namespace announces a number that is another process's here.
        pids = [pid for pid in self.pids.values() if state(pid) and self._is_ours(pid)]
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.launcher.wait(0.1)
        if self.launcher.poll() is None:
            self.launcher.terminate()
            try:
                self.launcher.wait(10)
            except subprocess.TimeoutExpired:
                os.killpg(self.launcher.pid, signal.SIGKILL)
                self.launcher.wait()


@contextlib.contextmanager
def started(command, size, env):
    job = Job(command, env)
    try:
        job.wait_until_ready(size)
        step_back(job.pids.values())
        yield job
    finally:
        job.end()


def running(mpi, size, command, track=False, env=None):
    tracker = [*MPIQUEUES, "track"] if track else []
    return started([*mpi.launcher(size), *tracker, *command], size, {**mpi.env, **(env or {})})


def script_command(mpi, script):
    """The command that runs a script for tests/programs/script.c. ";" also ends a line."""
    descriptor, path = tempfile.mkstemp(dir=SCRATCH.name)
    with open(descriptor, "w", errors="surrogateescape") as file:
        file.write(script.replace(";", "\n") + "\n")
    return [build(mpi, "script.c"), path]


def scripted(mpi, size, script, **options):
    return running(mpi, size, script_command(mpi, script), **options)


def run(*command, timeout=120, **options):
    command = [str(word) for word in command]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout, **options)


def gdb(target, *commands, **options):
    """Run gdb on a pid, or on a list of its own arguments. `stdout` holds what the commands printed."""
    arguments = ["-p", target] if isinstance(target, int) else target
    steps = [word for command in (r"echo \n<<<\n", *commands) for word in ("-ex", command)]
    result = run(*BATCH, *arguments, "-x", paths.GDBINIT, *steps, **options)
    assert "Traceback" not in result.stderr and "Python Exception" not in result.stderr, result.stderr
    result.stdout = result.stdout.partition("\n<<<\n")[2].partition("[Inferior 1 (")[0]
    return result


def look(target, flags="", *before):
    """The process that `info mpi-queues` shows, as the model."""
    result = gdb(target, *before, f"info mpi-queues --json {flags}")
    lines = [line for line in result.stdout.split("\n") if line.startswith('{"schema"')]
    assert lines, result.stderr
    (process,) = codec.loads(lines[0], "gdb's output").processes
    return process


def direct_reader(pid, options=None):
    """A function that looks at one rank without gdb, which is a hundred times faster."""
    rank = Rank(pid, procfs.stat(pid).started, None, None)
    collector = Collector(discover.LocalJob("test", (rank,), pid), options or Options())
    return lambda: collector.once()[0]


def look_directly(pid, options=None):
    return direct_reader(pid, options)()


def take_core(pid, folder):
    """The arguments with which gdb opens a fresh core of a process."""
    core = Path(folder) / f"core.{pid}"
    run(*BATCH, "-p", pid, "-ex", f"gcore {core}", check=True)
    return [os.readlink(f"/proc/{pid}/exe"), str(core)]


def communicator(process, name="MPI_COMM_WORLD"):
    assert process.communicators is not None, process.unknown
    (found,) = [comm for comm in process.communicators if comm.name == name]
    return found


def rows(operations, *fields):
    """Chosen fields of the user's own operations."""
    assert operations is not None
    return [tuple(getattr(op, field) for field in fields) for op in operations if not op.internal]


def sampled_threads(target):
    """Each thread of a live target, with its call."""
    target.take_stacks()
    return [codec.replace(thread, call=stacks.call_of(thread.frames)) for thread in target.threads()]
