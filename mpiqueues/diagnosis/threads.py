"""Whether another thread of a blocked rank may still call MPI."""

from __future__ import annotations

import os
import re

from .. import stacks
from ..model import Process, Thread

# Libraries whose threads run the user's code only when another thread hands it to them.
WORKER_MODULE = re.compile(r"lib(gomp|i?omp5?[.-]|\w*openblas|mkl_|blis|tbb|cuda\.|hsa-runtime|ze_)")
# Waits that only another thread of the same process can end.
PASSIVE_FUNCTION = re.compile(
    r"(__)?pthread_join|std::thread::join|GOMP_barrier|gomp_\w*barrier_wait|__kmpc?_\w*barrier"
)


def _is_passive(thread: Thread) -> bool:
    frames = thread.frames
    if not frames:
        return False
    for frame in frames:
        if PASSIVE_FUNCTION.match(frame.function or ""):
            return True
        if stacks.is_users(frame) and not WORKER_MODULE.match(os.path.basename(frame.module or "")):
            break
    own = [frame for frame in frames if not stacks.is_system(frame)]
    # The stack must reach the thread's start, or the user's frames may just be missing from it.
    return (
        bool(own)
        and stacks.is_system(frames[-1])
        and all(stacks.is_mpi(frame) or WORKER_MODULE.match(os.path.basename(frame.module or "")) for frame in own)
    )


def may_call_mpi(process: Process) -> list[Thread]:
    """Below MPI_THREAD_MULTIPLE, none may while one is inside a call."""
    if process.thread_level in ("single", "funneled", "serialized"):
        return []
    return [thread for thread in process.threads if not thread.call and not _is_passive(thread)]
