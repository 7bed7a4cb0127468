"""Install the manylinux wheel where there is no compiler, gdb, libdw or Capstone, and diagnose a job with it.

python tests/bare_install.py WHEEL BUILD_TOOLS PYTHON

It takes root, to hide those in a mount namespace. BUILD_TOOLS is the conda prefix that built the wheel. PYTHON must
run on its glibc 2.28, as conda-forge's does.
"""

import glob
import json
import os
import shlex
import sys
import tempfile

import jobs

HIDDEN = (
    *(f"/usr/lib/*/lib{name}.so*" for name in ("dw", "elf", "capstone")),
    *(f"/usr/bin/{name}" for name in ("cc", "gcc*", "clang*", "gdb")),
)


def run_bare(tools, *command):
    files = {os.path.realpath(path) for pattern in HIDDEN for path in glob.glob(pattern)}
    steps = [["mount", "--bind", "/dev/null", path] for path in sorted(files)]
    steps += [["mount", "-t", "tmpfs", "tmpfs", f"{tools}/{folder}"] for folder in ("bin", "lib")]
    script = "\n".join(map(shlex.join, [*steps, ["cd", "/"], ["exec", *command]]))
    return jobs.run("unshare", "--mount", "sh", "-ec", script)


def main(wheel, tools, python, venv):
    for command in ([python, "-m", "venv", venv], [f"{venv}/bin/pip", "install", "--only-binary=:all:", wheel]):
        result = run_bare(tools, *command)
        assert result.returncode == 0, result.stdout + result.stderr
    assert "libdw" in run_bare(tools, python, "-c", "import ctypes; ctypes.CDLL('libdw.so.1')").stderr

    libraries = f"{tools}/x86_64-conda-linux-gnu/sysroot/lib64"
    on_old_glibc = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", libraries, f"{venv}/bin/python"]
    version = run_bare(tools, *on_old_glibc, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))")
    assert version.stdout == "glibc 2.28\n", version

    tracked = [
        f"{venv}/bin/mpiqueues",
        "track",
        *jobs.script_command(jobs.OPENMPI, "* ready; 0 recv 0 1 7 4; 1 recv 0 0 8 4"),
    ]
    with jobs.running(jobs.OPENMPI, 2, tracked) as job:
        result = run_bare(tools, *on_old_glibc, "-m", "mpiqueues", "show", "--json", str(job.settle().launcher.pid))
    assert result.returncode == 3, result.stdout + result.stderr
    processes = json.loads(result.stdout)["processes"]
    assert [[op["tag"] for comm in p["communicators"] for op in comm["receives"]] for p in processes] == [[7], [8]]
    assert all({"openmpi", "tracker"} <= set(p["readers"]) and p["call"]["line"] for p in processes)
    print(f"{os.path.basename(wheel)} diagnosed a job on glibc 2.28, with no compiler, gdb or libdw")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="mpiqueues-bare-") as folder:
        main(*map(os.path.abspath, sys.argv[1:]), folder)
