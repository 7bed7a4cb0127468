"""Decide whether a path that a target names may be run or believed.

A core is data from someone else, and so is every path in it. Owning a file does not vouch for it: whoever
unpacks an archive owns all that was in it. So a path must lie in a place that was chosen for software.
"""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence

from ..errors import Untrusted
from ..targets.target import Identity

SYSTEM = ("/usr", "/lib", "/lib64", "/bin", "/opt", "/nix/store", "/gnu/store", "/cvmfs")
INSTALL_FOLDERS = ("bin", "include", "lib", "lib64", "libexec")


def _within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _lineage(path: str) -> Iterator[tuple[str, os.stat_result]]:
    while True:
        yield path, os.stat(path)
        if path == "/":
            return
        path = os.path.dirname(path)


def open_to_others(path: str) -> str | None:
    """The part of a resolved path through which any user could have replaced it."""
    lineage = list(_lineage(path))
    for index, (part, status) in enumerate(lineage):
        # In a sticky folder such as /tmp, only the owner of an entry can replace it.
        guarded = index and status.st_mode & stat.S_ISVTX and lineage[index - 1][1].st_uid in (0, os.geteuid())
        if status.st_mode & stat.S_IWOTH and not guarded:
            return part
    return None


def _installs() -> Iterator[str]:
    """Prefixes that the user's own environment names: loaded modules and conda environments."""
    for variable in ("PATH", "LD_LIBRARY_PATH"):
        for folder in os.environ.get(variable, "").split(":"):
            parent, name = os.path.split(folder.rstrip("/"))
            if name in INSTALL_FOLDERS:
                yield parent
    yield os.environ.get("CONDA_PREFIX", "")
    with (
        contextlib.suppress(OSError),
        open(os.path.expanduser("~/.conda/environments.txt"), errors="replace") as file,
    ):
        yield from file.read().splitlines()


def _vouched_folders(identity: Identity) -> Iterator[str]:
    yield from SYSTEM
    prefixes = list(_installs())
    if identity.runs_as_user and identity.mpi_library:  # The user is already running this install's code.
        folder = os.path.dirname(os.path.realpath(identity.mpi_library.path))
        prefixes.append(os.path.dirname(folder))
        yield folder
    for prefix in filter(os.path.isabs, prefixes):
        yield from (os.path.join(prefix, name) for name in INSTALL_FOLDERS)
    for root in (
        os.environ.get("SPACK_ROOT", ""),
        os.path.expanduser("~/spack"),
        os.path.expanduser("~/.spack"),
    ):
        if os.path.isabs(root):
            yield os.path.join(root, "opt")


def require(path: str, what: str, identity: Identity, safe_path: Sequence[str]) -> str:
    """Return the resolved path, or raise `Untrusted`."""
    real = os.path.realpath(path)
    allowed = [*safe_path, *os.environ.get("MPIQUEUES_SAFE_PATH", "").split(":")]
    if any(_within(real, os.path.realpath(os.path.expanduser(folder))) for folder in allowed if folder):
        return real
    try:
        exposed = open_to_others(real)
        installed_by_root = os.geteuid() != 0 and all(status.st_uid == 0 for _, status in _lineage(real))
    except OSError as error:
        raise Untrusted(f"cannot use the {what} {real}: {error.strerror}") from None
    if exposed:
        cause = f"any user can write to {exposed}"
    elif installed_by_root or any(_within(real, os.path.realpath(f)) for f in _vouched_folders(identity)):
        return real
    else:
        cause = "it is not in a system folder, a loaded module, or a conda or Spack install of yours"
    folder = real if os.path.isdir(real) else os.path.dirname(real)
    raise Untrusted(
        f"the target names the {what} {real}, which was not used because {cause}; if you trust it, "
        f"`set mpi-queues safe-path {folder}` in gdb, or put that folder in MPIQUEUES_SAFE_PATH"
    )
