"""Read and write the user's files, so that a failure is one clear message and loses nothing."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable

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


def spare(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    """Raises `Error` if writing the outputs would lose an input, or one of themselves."""
    kept = {os.path.realpath(path): "an input" for path in inputs if path}
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        if real in kept and not _is_stream(path):
            raise Error(f"{path} is also {kept[real]}, and would be lost; write to another file")
        kept[real] = "another output"


def _is_stream(path: str) -> bool:
    """A pipe or a device."""
    return os.path.exists(path) and (not os.path.isfile(path) or path.startswith("/dev/std"))


def _is_elf(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
    return False


def write(path: str, content: str | bytes, mode: int = 0o666) -> None:
    """Replace the file in one step, so that a reader sees the old one or the whole new one."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    real = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(real), f".mpiqueues-{os.urandom(6).hex()}")
    try:
        if _is_stream(path):
            with open(path, "ab") as file:
                file.write(data)
            return
        if _is_elf(real):
            raise Error(f"{path} is a core or a program, and would be lost; write to another file")
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if os.path.exists(real):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(real).st_mode))
            file.write(data)
        os.replace(temporary, real)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; choose a file in a writable folder") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
