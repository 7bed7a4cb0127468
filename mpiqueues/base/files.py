"""Read and write the user's files, so that a failure is one clear message and loses nothing."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import BadFile, Error

GZIP_MAGIC = b"\x1f\x8b"
CHUNK = 1 << 20
PRIVATE = 0o600  # Whatever comes from a job may hold its data.


def _read_stream(file: Any, path: str, limit: int, may_start_with: Callable[[bytes], bool]) -> bytes:
    chunks = [file.read(CHUNK)]
    size = len(chunks[0])
    if not may_start_with(chunks[0]):
        return bytes(chunks[0])
    while chunks[-1] and size <= limit:
        chunks.append(file.read(CHUNK))
        size += len(chunks[-1])
    if size > limit:
        raise _too_large(path, limit)
    return b"".join(chunks)


def _read_gzipped(file: Any, path: str, limit: int, may_start_with: Callable[[bytes], bool]) -> bytes:
    import gzip  # Slow to import, and seldom needed.
    import zlib

    try:
        return _read_stream(gzip.GzipFile(fileobj=file), path, limit, may_start_with)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadFile(f"{path} is gzipped, and damaged or cut short ({error}); copy it again") from None


def _too_large(path: str, limit: int) -> BadFile:
    return BadFile(f"{path} is larger than the limit of {limit >> 20} MB; check that it is the right file")


def read(path: str, limit: int, may_start_with: Callable[[bytes], bool] = lambda start: True) -> bytes:
    """The content, inflated if it is gzipped. Of a file that starts wrongly, and may be endless, only the start."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise _too_large(path, limit)
            if file.peek(2).startswith(GZIP_MAGIC):
                return _read_gzipped(file, path, limit, may_start_with)
            return _read_stream(file, path, limit, may_start_with)
    except OSError as error:
        raise BadFile(f"cannot read {path}: {error.strerror}; check the path and its permissions") from None
    except MemoryError:
        pass  # What was read is freed when this block ends.
    raise BadFile(f"{path} does not fit in memory; check that it is the right file, or raise `ulimit -v`")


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


def write(path: str, content: str | bytes | Iterable[str], mode: int = PRIVATE) -> None:
    """Replace the file in one step, so that a reader sees the old one or the whole new one."""
    pieces = [content] if isinstance(content, (str, bytes)) else content
    data = (piece.encode(errors="backslashreplace") if isinstance(piece, str) else piece for piece in pieces)
    real = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(real), f".mpiqueues-{os.urandom(6).hex()}")
    try:
        if _is_stream(path):
            with open(path, "ab") as file:
                file.writelines(data)
            return
        if _is_elf(real):
            raise Error(f"{path} is a core or a program, and would be lost; write to another file")
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.writelines(data)
        os.replace(temporary, real)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}; choose a file in a writable folder") from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
