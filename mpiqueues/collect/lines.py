"""Add names and lines to a saved report, from debug information that was not there when it was made."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator

from .. import codec
from ..base import commands
from ..model import Frame, Process, Thread, stacks
from ..targets import images

DEBUG_FOLDER = "/usr/lib/debug/.build-id"
BUILD_ID = re.compile(r"[0-9a-f]{8,128}")
DOWNLOAD_SECONDS = 120


def _files(module: str, build_id: str) -> Iterator[str]:
    """A server is asked last, and only if the user has named one."""
    yield f"{DEBUG_FOLDER}/{build_id[:2]}/{build_id[2:]}.debug"
    yield module
    if os.environ.get("DEBUGINFOD_URLS"):
        yield commands.output(["debuginfod-find", "debuginfo", build_id], DOWNLOAD_SECONDS)


@functools.lru_cache(maxsize=256)
def _image(module: str, build_id: str) -> images.Image | None:
    for path in _files(module, build_id) if BUILD_ID.fullmatch(build_id) and module.isprintable() else ():
        image = images.load(("lines", path, build_id), path, [path])
        if image and image.build_id == build_id and image.has_lines:
            return image
    return None


def _with_lines(frame: Frame) -> Iterator[Frame]:
    image = _image(frame.module, frame.build_id) if frame.module and frame.build_id else None
    found = image.frames(frame.offset) if image and frame.offset and 0 < frame.offset < 2**64 else ()
    if not found or not found[0].file:
        yield frame
        return
    for each in found:
        function = each.function or frame.function
        yield Frame(function, each.file, each.line, frame.module, frame.address, frame.role, each.inline)


def _thread(thread: Thread) -> Thread:
    frames = tuple(each for frame in thread.frames for each in _with_lines(frame))
    call = stacks.call_of(frames) if thread.call and frames != thread.frames and not thread.python else None
    if call and thread.call:
        call = codec.replace(thread.call, file=call.file, line=call.line, caller=call.caller, user=call.user)
    return codec.replace(thread, frames=frames, call=call or thread.call)


def add(process: Process) -> Process:
    if not any(frame.build_id for thread in process.threads for frame in thread.frames):
        return process
    threads = tuple(map(_thread, process.threads))
    call = next((new.call for old, new in zip(process.threads, threads) if old.call == process.call), process.call)
    return codec.replace(process, threads=threads, call=call)
