"""Build the extension, and the programs and libraries under mpiqueues/_lib that need no Python."""

from __future__ import annotations

import os
import platform
import shlex
from concurrent.futures import ThreadPoolExecutor
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-fvisibility=hidden", "-Wall", "-Wextra"]
INCLUDES = ["csrc/include", "csrc/provider"]
HEADERS = sorted(glob("csrc/*/*.h") + glob("csrc/*/*.def"))


def sources(*patterns: str) -> list[str]:
    return sorted(path for pattern in patterns for path in glob(f"csrc/{pattern}.c"))


def module(name: str, files: list[str], libraries: list[str]) -> Extension:
    return Extension(
        f"mpiqueues.{name}",
        files,
        include_dirs=INCLUDES,
        depends=HEADERS,
        libraries=libraries,
        extra_compile_args=FLAGS,
        define_macros=[("Py_LIMITED_API", "0x03090000")],
        py_limited_api=True,
    )


HOST = sources("host/cache", "host/callbacks", "host/report", "host/walk")
PLAIN = {
    "mqs-worker": HOST + sources("host/worker"),
    "libmpiqueues_openmpi.so": sources("provider/*", "openmpi/*"),
    "libmpiqueues_tracker.so": sources("provider/*", "tracker_provider/*"),
    "libmpiqueues_track.so": sources("tracker/*", "tracker/wrappers/mpi3"),
    "libmpiqueues_track4.so": sources("tracker/*", "tracker/wrappers/mpi[34]"),
    "libmpiqueues_track4c.so": sources("tracker/*", "tracker/wrappers/*"),
}


class Build(build_ext):
    def run(self) -> None:
        super().run()
        folder = os.path.join(os.path.dirname(self.get_ext_fullpath("mpiqueues._host")), "_lib")
        os.makedirs(folder, exist_ok=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(self.build_plain, (os.path.join(folder, name) for name in PLAIN), PLAIN.values()))

    def build_plain(self, output: str, files: list[str]) -> None:
        newest = max(map(os.path.getmtime, files + HEADERS))
        if not self.force and os.path.exists(output) and os.path.getmtime(output) > newest:
            return
        self.spawn([
            *shlex.split(os.environ.get("CC", "cc")),
            *("-O2", "-g", "-fPIC", *FLAGS, *(f"-I{folder}" for folder in INCLUDES)),
            *shlex.split(os.environ.get("CFLAGS", "")),
            *(["-shared"] if output.endswith(".so") else []),
            *files,
            *shlex.split(os.environ.get("LDFLAGS", "")),
            *("-pthread", "-ldl", "-o", f"{output}.new"),
        ])  # fmt: skip
        os.replace(f"{output}.new", output)  # A running job may have the old one mapped.


MODULES = [module("_host", HOST + sources("host/isolate", "host/peek", "host/module"), ["dl"])]
if platform.machine() == "x86_64":
    MODULES.append(module("_direct", sources("direct/*"), ["dw", "elf", "dl", "pthread"]))
    MODULES[-1].optional = True  # Without libdw, `mpiqueues show` reads ranks through gdb and says so.

setup(
    ext_modules=MODULES,
    cmdclass={"build_ext": Build},
    options={"bdist_wheel": {"py_limited_api": "cp39"}},
)
