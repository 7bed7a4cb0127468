"""Make a recording for test_recordings.py. Those that are committed stay as they are: they prove that old files open.

record.py NAME MPI [--track]                        MPI is openmpi, mpich or an install prefix
record.py NAME --foreign QEMU SYSROOT PROGRAM [--track LIBRARY] [--tdesc FILE]

A foreign PROGRAM is tests/programs/script.c, cross-compiled against the MPI that is unpacked in SYSROOT.
LIBRARY is the cross-compiled libmpiqueues_track.so, as a path within SYSROOT.
gdb loads no libraries from qemu-i386 7.2 unless FILE is its `maint print xml-tdesc` with the feature
org.gnu.gdb.i386.linux added, holding the register orig_eax.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
import jobs  # noqa: E402

# One rank that talks to itself, so that it also runs under emulation with no launcher.
SCRIPT = """* dup 1 0; * name 1 halo; * cart 2 1 1; * name 2 grid
    * irecv 0 0 1 8; * isend 0 0 1 3; * isend 1 0 2 16; * issend 1 0 3 100000; * irecv 1 -1 4 24
    * irecv_vector 1 0 5 2; * recv_init 0 0 6 4; * ready; * waitall 4 5"""


def save(name, scratch, *private):
    """With this machine's folders and name taken out. Memory must keep its length."""
    first, _, packed = (scratch / "raw").read_bytes().partition(b"\n")
    header, _, memory = zlib.decompress(packed).partition(b"\n")
    for text in map(os.fsencode, (*private, jobs.SCRATCH.name, jobs.ROOT)):
        header, memory = header.replace(text, b""), memory.replace(text, b"/" * len(text))
    header = header.replace(f'"host":"{os.uname().nodename}"'.encode(), b'"host":"node"')
    (HERE / f"{name}.mqrec").write_bytes(first + b"\n" + zlib.compress(header + b"\n" + memory, 9))


def native(arguments, scratch):
    mpi, source = jobs.Mpi(arguments.mpi), "tracker" if arguments.track else "openmpi"
    with jobs.scripted(mpi, 1, SCRIPT, track=bool(arguments.track)) as job:
        jobs.eventually(lambda: jobs.look(job.pids[0]).call is not None)
        assert jobs.gdb(job.pids[0], f"mpi-record --source {source} {scratch}/raw").returncode == 0
    save(arguments.name, scratch, *([Path(mpi.tool("mpicc")).resolve().parents[1]] if "/" in mpi.name else []))


def foreign(arguments, scratch):
    qemu, sysroot, program = arguments.foreign
    (scratch / "script").write_text(SCRIPT.replace(";", "\n") + "\n")
    variables = ["-E", "OMPI_MCA_ess_singleton_isolated=1", "-E", "OMPI_MCA_btl=self", "-E", "OMPI_MCA_pml=ob1"]
    variables += ["-E", f"LD_PRELOAD={arguments.track}"] if arguments.track else []
    with subprocess.Popen(
        [qemu, "-L", sysroot, *variables, "-g", scratch / "stub", program, scratch / "script"]
    ) as process:
        try:
            jobs.eventually((scratch / "stub").exists)
            jobs.BATCH[0] = "gdb-multiarch"
            commands = [f"set tdesc filename {arguments.tdesc}"] if arguments.tdesc else []
            commands += [f"set sysroot {sysroot}", f"target remote {scratch}/stub", "set breakpoint pending on"]
            commands += ["break complete if command[0] == 'w'", "continue", "break opal_progress", "continue"]
            source = "tracker" if arguments.track else "openmpi"
            commands += ["info mpi-queues --source vendor", "info mpi-queues", "print comms[1]", "print requests[3]"]
            result = jobs.gdb([program], *commands, f"mpi-record --source {source} {scratch}/raw", timeout=30)
            print(result.stdout, result.stderr)
        finally:
            process.kill()
    save(arguments.name, scratch, sysroot, os.path.dirname(program))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("mpi", nargs="?")
    parser.add_argument("--foreign", nargs=3)
    parser.add_argument("--tdesc")
    parser.add_argument("--track", nargs="?", const=True)
    parsed = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (foreign if parsed.foreign else native)(parsed, Path(folder))
