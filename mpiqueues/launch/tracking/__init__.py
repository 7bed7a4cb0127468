"""Start a program with the tracker loaded."""

from __future__ import annotations

import os
import signal
from collections.abc import Sequence

from ...base import paths
from ...errors import Error
from . import variants

DUMP_SIGNAL = signal.SIGUSR2


def _preload(library: str) -> str:
    if any(character in library for character in " :$"):
        raise Error(
            f"LD_PRELOAD cannot name {library}, which has a space, a colon or a dollar sign in it; "
            "install mpiqueues in another folder"
        )
    # First, so that another PMPI tool's wrappers lie within ours. One tracker is enough.
    others = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    return ":".join([library, *(path for path in others if os.path.basename(path) not in variants.ALL)])


def _make_private_folders(path: str) -> None:
    """`os.makedirs` gives its mode only to the last of them."""
    if not os.path.exists(os.path.dirname(path)):
        _make_private_folders(os.path.dirname(path))
    os.makedirs(path, mode=0o700, exist_ok=True)


def _dump_folder(path: str) -> str:
    try:
        _make_private_folders(os.path.abspath(path))
    except OSError as error:
        raise Error(f"cannot make the folder {path}: {error.strerror}; give --dump another") from None
    if not os.access(path, os.W_OK | os.X_OK):
        raise Error(f"the folder {path} is not writable; give --dump another")
    return os.path.abspath(path)


def environment(
    program_argv: Sequence[str] | None,
    synchronous: bool = False,
    mpicc: str | None = None,
    dump: str | None = None,
    dump_signal: int = DUMP_SIGNAL,
    check: str | None = None,
) -> dict[str, str]:
    """The variables to set. They do nothing to a process that never calls MPI_Init, such as a launcher.

    `program_argv` may start with a launcher or another wrapper. `check` is the folder for the ranks' journals.
    Raises `Error` if it cannot be tracked.
    """
    variables = {"LD_PRELOAD": _preload(paths.built(variants.choose(program_argv or (), mpicc)))}
    if synchronous:
        variables["MPIQUEUES_SYNCHRONOUS"] = "1"
    if check is not None:
        variables["MPIQUEUES_CHECK"] = check
    if dump is not None:
        variables["MPIQUEUES_DUMP"] = _dump_folder(dump)
        variables["MPIQUEUES_DUMP_SIGNAL"] = str(int(dump_signal))
    return variables
