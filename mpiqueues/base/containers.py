"""The files of a process in a container.

A rootless container's root may be a FUSE mount, which the kernel opens only to those in its user namespace, even
against root. Such a file is copied out by a process that enters the namespace.
"""

from __future__ import annotations

import contextlib
import functools
import os
from typing import IO

from . import commands, log, procfs

SECONDS = 20
# Opening a device could disturb it.
COPY = ["/bin/sh", "-c", '[ -f "$0" ] && exec cat "$0"']

_copies: dict[bytes, IO[bytes]] = {}  # By their hashes, since each rank has its own mount of the same files.


@functools.lru_cache(maxsize=4096)
def _copy(pid: int, started: int, path: str) -> str:
    """`started` only says for how long the answer holds."""
    import hashlib  # These are slow to import, and most jobs are in no such container.
    import tempfile

    command = ["nsenter", f"--target={pid}", "--user", "--preserve-credentials", *COPY, path]
    try:
        status, content, _ = commands.run(command, SECONDS)
        if status:
            raise OSError(f"nsenter ended with status {status}")
        digest = hashlib.blake2b(content).digest()
        if digest not in _copies:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            file.write(content)
            file.flush()
            _copies[digest] = file
        return f"/proc/self/fd/{_copies[digest].fileno()}"
    except OSError as error:
        log.debug("%s could not be copied out of its container: %s", path, error)
        return path


def readable(pid: int, name: str) -> str:
    """A path at which we can read /proc/PID/NAME, if there is any. `name` is "exe", or starts with "root/"."""
    path = f"/proc/{pid}/{name}"
    with contextlib.suppress(OSError):
        try:
            os.stat(path)
        except PermissionError:
            stat = procfs.stat(pid)
            if stat and procfs.link(f"{pid}/ns/user") not in (None, procfs.link("self/ns/user")):
                return _copy(pid, stat.started, path)
    return path
