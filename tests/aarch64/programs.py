"""programs.py ROOT: cross-compile the programs of checks.py against the MPIs that are unpacked in ROOT."""

import subprocess
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "programs"
LIBRARIES = "usr/lib/aarch64-linux-gnu"
MPIS = {
    "openmpi": (f"{LIBRARIES}/openmpi/include", "libmpi.so.40"),
    "mpich": ("usr/include/aarch64-linux-gnu/mpich", "libmpich.so.12"),
}
PROGRAMS = [
    ("openmpi", "script.c"),
    ("mpich", "script.c"),
    ("openmpi", "healthy.c"),
    ("mpich", "healthy.c"),
    ("openmpi", "aarch64_frames.c", "-O2"),
    ("openmpi", "aarch64_binding.c"),
    ("openmpi", "aarch64_probe.c", "-O2"),
    ("mpich", "arguments.c", "-O0"),
    ("openmpi", "arguments.c", "-O2", "-fno-pie", "-no-pie", "--param=case-values-threshold=2"),
]


def path_of(mpi, source, *flags):
    """In the emulated machine."""
    return f"/programs/{mpi}{''.join(flags)}/{Path(source).stem}"


def compile_program(root, mpi, source, *flags):
    output = Path(root + path_of(mpi, source, *flags))
    if output.exists() and output.stat().st_mtime > (SOURCES / source).stat().st_mtime:
        return
    output.parent.mkdir(exist_ok=True)
    headers, library = MPIS[mpi]
    command = ["aarch64-linux-gnu-gcc", "-g", "-w", "-pthread", "-mbranch-protection=standard", f"-I{root}/{headers}"]
    command += [SOURCES / source, *flags, f"{root}/{LIBRARIES}/{library}", "-Wl,--allow-shlib-undefined"]
    command += [
        f"-ffile-prefix-map={SOURCES.parent.parent}=/checkout",
        f"-Wl,-rpath-link,{root}/{LIBRARIES}:{root}/lib/aarch64-linux-gnu",
    ]
    if source == "aarch64_binding.c":  # The tracker knows a binding by its name.
        binding = f"{root}/{LIBRARIES}/libmpi_mpifh_of_tests.so"
        soname = f"-Wl,-soname,{Path(binding).name}"
        subprocess.run([*command, "-DBINDING", "-shared", "-fPIC", soname, "-o", binding], check=True)
        command.append(binding)
    subprocess.run([*command, "-o", output], check=True)


if __name__ == "__main__":
    for program in PROGRAMS:
        compile_program(sys.argv[1], *program)
