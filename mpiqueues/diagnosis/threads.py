"""Whether another thread of a blocked rank may still call MPI."""

from __future__ import annotations

import itertools
import os
import re

from .. import stacks
from ..model import Frame, Process, Thread

# Libraries whose threads run the user's code only when another thread hands it to them.
TASK_MODULE = re.compile(r"lib(gomp|i?omp5?[.-]|tbb)")
WORKER_MODULE = re.compile(rf"{TASK_MODULE.pattern}|lib(\w*openblas|mkl_|blis|cuda\.|hsa-runtime|ze_)")
# Waits that only another thread of the same process can end.
JOIN = re.compile(r"(__)?pthread_join|std::thread::join")
BARRIER = re.compile(r"GOMP_barrier|gomp_\w*barrier_wait|__kmpc?_\w*barrier")
IDLE = re.compile(r"syscall|sched_yield|futex|pthread_cond_\w*wait|sem_wait")


def _is_in(modules: re.Pattern[str], frame: Frame) -> bool:
    return bool(modules.match(os.path.basename(frame.module or "")))


def _is_passive(thread: Thread) -> bool:
    system = list(itertools.takewhile(stacks.is_system, thread.frames))
    own = [frame for frame in thread.frames if not stacks.is_system(frame)]
    if any(JOIN.match(frame.function or "") for frame in (*system, *own[:1])):
        return True
    # A task that ends in a jump to `sleep` or `write` leaves none of the user's frames on the stack.
    if not own or (system and _is_in(TASK_MODULE, own[0]) and not IDLE.search(system[-1].function or "")):
        return False
    worker = _is_in(WORKER_MODULE, own[0])
    innermost = list(itertools.takewhile(lambda frame: frame.module == own[0].module, own)) if worker else own[:1]
    if any(BARRIER.match(frame.function or "") for frame in innermost):
        return True
    if not stacks.is_system(thread.frames[-1]):  # The user's frames may just be missing from it.
        return False
    if stacks.is_mpi(own[-1]):
        return all(stacks.is_mpi(frame) or _is_in(WORKER_MODULE, frame) for frame in own)
    return worker and innermost == own


def may_call_mpi(process: Process) -> list[Thread]:
    """Below MPI_THREAD_MULTIPLE, none may while one is inside a call."""
    if process.thread_level in ("single", "funneled", "serialized"):
        return []
    return [thread for thread in process.threads if not thread.call and not _is_passive(thread)]
