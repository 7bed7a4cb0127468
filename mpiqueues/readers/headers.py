"""Compile Open MPI's installed headers, and read the layouts out of the debug information."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence

from ..errors import MissingTypes
from ..targets.target import Identity
from . import trust
from .host import Facts

HEADERS = """ompi_config.h ompi/communicator/communicator.h ompi/group/group.h ompi/mca/topo/topo.h
    ompi/mca/pml/base/pml_base_sendreq.h ompi/mca/pml/base/pml_base_recvreq.h ompi/datatype/ompi_datatype.h
    opal/class/opal_free_list.h opal/class/opal_hash_table.h""".split()  # noqa: SIM905
ELSEWHERE = "or run this once on a machine that has them and shares your home folder, or use --source auto"


def _run(command: Sequence[str], source: str = "") -> str:
    try:
        result = subprocess.run(
            command,
            input=source,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
            check=False,
            env={**os.environ, "LC_ALL": "C"},
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise MissingTypes(f"cannot rebuild this stripped Open MPI's types: {error}; use --source auto") from None
    if result.returncode:
        cause = next((line for line in result.stderr.splitlines() if "error" in line), result.stderr[:200])
        raise MissingTypes(
            f"this Open MPI is stripped and its headers do not compile ({cause.strip()}); install the "
            "packages that they need (libevent-dev, libhwloc-dev, libpmix-dev), or use --source auto"
        )
    return result.stdout


def _flags(install: Facts, identity: Identity, safe_path: Sequence[str]) -> list[str]:
    include = str(install.get("includedir", ""))
    if not os.path.isabs(include) or not os.path.isfile(os.path.join(include, "openmpi", HEADERS[1])):
        raise MissingTypes(
            "this Open MPI is stripped and its internal headers are not installed; install libopenmpi-dev "
            f"(Debian, Ubuntu) or openmpi-devel and its debuginfo (RPM), {ELSEWHERE}"
        )
    include = trust.require(include, "header folder", identity, safe_path)
    flags = [f"-I{include}", f"-I{include}/openmpi"]
    # The wrapper knows where a bundled hwloc's and libevent's headers are. It is only asked, since the
    # compiler that it would run may not be on this machine.
    for name in ("mpicc.openmpi", "mpicc"):
        wrapper = os.path.join(str(install.get("bindir", "")), name)
        if os.path.isabs(wrapper) and os.access(wrapper, os.X_OK):
            trust.require(os.path.dirname(wrapper), "compiler wrapper's folder", identity, safe_path)
            trust.require(wrapper, "compiler wrapper", identity, safe_path)
            return flags + [flag for flag in shlex.split(_run([wrapper, "--showme:compile"])) if flag.startswith("-I")]
    return flags


def _pmix_flags() -> list[str]:
    """From version 5 on the headers include PMIx's, which Debian keeps off the compiler's path."""
    with contextlib.suppress(MissingTypes):  # If they are needed, the compiler says so.
        return shlex.split(_run(["pkg-config", "--cflags-only-I", "pmix"]))
    return []


def build(install: Facts, identity: Identity, safe_path: Sequence[str]) -> dict[str, str]:
    flags = _flags(install, identity, safe_path) + _pmix_flags()
    compiler = next(filter(None, map(shutil.which, ("gcc", "cc", "clang"))), None)
    if not compiler:
        raise MissingTypes(
            f"this Open MPI is stripped, and rebuilding its types takes a C compiler; install gcc, {ELSEWHERE}"
        )
    try:
        from .. import _layouts
    except ImportError:
        raise MissingTypes(
            "this Open MPI is stripped, and rebuilding its types takes libdw; install libdw-dev (elfutils-devel) "
            "and reinstall mpiqueues, or use --source auto"
        ) from None
    with tempfile.TemporaryDirectory(prefix="mpiqueues-") as folder:
        output = os.path.join(folder, "types.so")
        # Debian leaves out a header that only this guard keeps from being included.
        flags += ["-D_PERUSE_INTERNAL_H_", "-gdwarf-4", "-fno-eliminate-unused-debug-types", "-w"]
        _run(
            [compiler, *flags, "-shared", "-fPIC", "-nostdlib", "-x", "c", "-", "-o", output],
            "".join(f'#include "{h}"\n' for h in HEADERS),
        )
        return _layouts.read(os.open(output, os.O_RDONLY))
