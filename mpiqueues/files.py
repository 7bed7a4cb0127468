"""Read and write the user's files, so that a failure is one clear message and loses nothing."""

from __future__ import annotations

import contextlib
import os
import stat

from .errors import BadFile, Error


def read(path: str, limit: int) -> bytes:
    too_large = BadFile(f"{path} is larger than the limit of {limit >> 20} MB; check that it is the right file")
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise too_large
            data = bytearray()
            while chunk := file.read(1 << 20):
                data += chunk
                if len(data) > limit:
                    raise too_large
            return bytes(data)
    except OSError as error:
        raise BadFile(f"cannot read {path}: {error.strerror}; check the path and its permissions") from None


def write(path: str, content: str | bytes, mode: int = 0o666) -> None:
    """Replace the file in one step, so that a reader sees the old one or the whole new one."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    real = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(real), f".mpiqueues-{os.urandom(6).hex()}")
    try:
        exists = os.path.exists(path)
        if exists and (not os.path.isfile(path) or path.startswith("/dev/std")):  # A pipe or a device.
            with open(path, "ab") as file:
                file.write(data)
            return
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if exists:
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(real).st_mode))
            file.write(data)
        os.replace(temporary, real)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; choose a file in a writable folder") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
