"""Find another program, and run it for its output or in our place."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping, Sequence
from typing import NoReturn

from ..errors import Error

IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)  # A program that we start would inherit that.


def which(name: str) -> str | None:
    """As in `shutil`, which is slow to import."""
    folders = [""] if "/" in name else os.get_exec_path()
    paths = (os.path.join(folder, name) for folder in folders)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def run(command: Sequence[str], seconds: float = 60, env: Mapping[str, str] | None = None) -> tuple[int, bytes, bytes]:
    """Its status, its output and its errors. Raises OSError, which is a TimeoutError if it takes too long."""
    import subprocess  # Slow to import, and neither `track` nor `show` needs it for a compiled program.

    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, env=env)
    except subprocess.TimeoutExpired as error:
        raise TimeoutError(str(error)) from None
    return result.returncode, result.stdout, result.stderr


def output(command: Sequence[str], seconds: float = 60, env: Mapping[str, str] | None = None) -> str:
    """Empty if it fails."""
    try:
        status, printed, _ = run(command, seconds, env)
    except OSError:
        return ""
    return "" if status else os.fsdecode(printed).strip()


def become(command: Sequence[str], environment: Mapping[str, str], remedy: str) -> NoReturn:
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}; {remedy}") from None
