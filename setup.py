"""Build the extension, and the programs and libraries under mpiqueues/_lib that need no Python."""

from __future__ import annotations

import os
import shlex
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PROCESSOR = sysconfig.get_platform().rpartition("-")[2]  # The one that it is built for.
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-fvisibility=hidden", "-Wall", "-Wextra"]
INCLUDES = ["csrc/include", "csrc/readers/common"]
HEADERS = sorted(glob("csrc/**/*.h", recursive=True) + glob("csrc/*/*.def"))
TRACKER_HEADERS = [path for path in HEADERS if path.startswith("csrc/tracker/")]  # It is slow to compile.
TRACKER_HEADERS.append("mpiqueues/model/calls.def")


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


READERS = sorted(set(os.listdir("csrc/readers")) - {"common", "libfabric"})
# What a reader takes from the folders of others.
OPENMPI_OBJECTS = [
    f"openmpi/{name}"
    for name in ("communicators", "containers", "contexts", "groups", "han", "layout", "requests", "waits")
]
BORROWED = {
    "ucx": ["ucx/layer/*", *OPENMPI_OBJECTS],
    "cm": ["libfabric/*", *OPENMPI_OBJECTS],
    "mpich": ["ucx/layer/*", "libfabric/*"],
}
HOST = sources("host/cache", "host/callbacks", "host/queue", "host/report", "host/walk")
TRACKER = ("tracker/*", "tracker/check/*", "tracker/wrappers/dlsym", "tracker/wrappers/endings", "tracker/wrappers/hot")
PLAIN = {
    "mqs-worker": HOST + sources("host/worker"),
    **{
        f"libmpiqueues_{folder}.so": sources(
            *(f"readers/{pattern}" for pattern in ("common/*", f"{folder}/*", *BORROWED.get(folder, ())))
        )
        for folder in READERS
    },
    "libmpiqueues_track.so": sources(*TRACKER, "tracker/wrappers/mpi3"),
    "libmpiqueues_track4.so": sources(*TRACKER, "tracker/wrappers/mpi[34]"),
    "libmpiqueues_track4c.so": sources(*TRACKER, "tracker/wrappers/mpi[34]", "tracker/wrappers/large"),
}


def is_current(output: str, inputs: list[str]) -> bool:
    return os.path.exists(output) and os.path.getmtime(output) > max(map(os.path.getmtime, inputs))


class Build(build_ext):
    def run(self) -> None:
        super().run()
        folder = os.path.join(os.path.dirname(self.get_ext_fullpath("mpiqueues._host")), "_lib")
        os.makedirs(folder, exist_ok=True)
        # The libraries share most of their files. The wrappers take longest, so they go first.
        files = sorted({file for files in PLAIN.values() for file in files}, key=lambda file: "wrappers" not in file)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = dict(zip(files, pool.map(self.compile_plain, files)))
        for name, files in PLAIN.items():
            self.link_plain(os.path.join(folder, name), [objects[file] for file in files])

    def cc(self, output: str, *arguments: str) -> None:
        compiler, flags = (shlex.split(os.environ.get(*variable)) for variable in (("CC", "cc"), ("CFLAGS", "")))
        self.spawn([*compiler, "-O2", "-g", "-fPIC", "-pthread", *FLAGS, *flags, *arguments, "-o", f"{output}.new"])
        os.replace(f"{output}.new", output)  # A running job may have the old one mapped.

    def compile_plain(self, file: str) -> str:
        output = os.path.join(self.build_temp, "plain", f"{file}.o")
        headers = TRACKER_HEADERS if file.startswith("csrc/tracker/") else HEADERS
        if self.force or not is_current(output, [file, *headers]):
            os.makedirs(os.path.dirname(output), exist_ok=True)
            self.cc(output, *(f"-I{folder}" for folder in INCLUDES), "-c", file)
        return output

    def link_plain(self, output: str, objects: list[str]) -> None:
        shared = ["-shared"] if output.endswith(".so") else []
        self.cc(output, *shared, *objects, *shlex.split(os.environ.get("LDFLAGS", "")), "-ldl")


MODULES = [module("_host", HOST + sources("host/isolate", "host/peek", "host/module"), ["dl"])]
MODULES.append(module("_counter", sources("counter/*"), []))
MODULES.append(module("proof._integers", sources("proof/*"), []))
# Without libdw, `mpiqueues show` reads ranks through gdb and says so.
LIBDW_USERS = [
    module("_layouts", sources("direct/image", "direct/names", "direct/types", "direct/layouts_module"), ["dw", "elf"])
]
if PROCESSOR in ("x86_64", "aarch64"):
    DIRECT = [file for file in sources("direct/*", "direct/*/*", "tracker/line_tables") if "layouts_module" not in file]
    LIBDW_USERS.append(module("_direct", DIRECT, ["dw", "elf", "dl", "pthread"]))
for extension in LIBDW_USERS:
    extension.optional = True
MODULES += LIBDW_USERS
# Without Capstone, the arguments of blocked calls are unknown, and `doctor` says so.
if PROCESSOR in ("x86_64", "aarch64"):
    MODULES.append(module("_arguments", sources("arguments/*"), ["capstone"]))
    MODULES[-1].optional = True

setup(
    ext_modules=MODULES,
    cmdclass={"build_ext": Build},
    options={"bdist_wheel": {"py_limited_api": "cp39"}},
)
