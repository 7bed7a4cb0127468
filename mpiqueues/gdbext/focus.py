"""Select the thread and the frame that `mpiqueues gdb` has chosen."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

import gdb

MAX_FRAMES = 500


def _frames() -> Iterator[gdb.Frame]:
    frame: gdb.Frame | None = gdb.newest_frame()
    with contextlib.suppress(gdb.error):
        for _ in range(MAX_FRAMES):
            if frame is None:
                return
            yield frame
            frame = frame.older()


def _is_in(frame: gdb.Frame, file: str | None, module: str | None) -> bool:
    if file:
        source = frame.find_sal().symtab
        return source is not None and os.path.basename(source.filename) == os.path.basename(file)
    own = gdb.solib_name(frame.pc()) or gdb.selected_inferior().progspace.filename
    return bool(own and module) and os.path.realpath(own or "") == os.path.realpath(module or "")


def select(thread_id: int, file: str | None, module: str | None) -> None:
    """The innermost frame in a source file, or else in a module. A rank that runs has moved on within them."""
    threads = gdb.selected_inferior().threads()
    if not threads:  # gdb has said why it could not attach.
        return
    for thread in threads:
        if thread.ptid[1] == thread_id:
            thread.switch()
    for frame in _frames():
        if _is_in(frame, file, module):
            frame.select()
            break
    gdb.execute("frame")
    gdb.write("Try `info mpi-queues`, `info locals` and `backtrace`.\n")
