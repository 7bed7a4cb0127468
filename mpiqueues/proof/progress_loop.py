"""Whether a stack shows a call that waits for requests, as against one that works or waits for something else.

Every frame from the call to the top must be the MPI's own way of waiting. An MPI whose functions are not named
here gives no such evidence, and so fewer proofs.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..base.patterns import lazy
from ..model import Frame, Thread, stacks

# Each polls for messages once.
PROGRESS = lazy(
    r"opal_progress|ucp_worker_progress|MPIDI_progress_test\w*|MPIDI_CH3I_Progress|MPID_Progress_(wait|test)\w*"
    r"|MPIR_Wait(all|any)?_state"
)
# Each calls one of those until a request is complete. Other callers wait for a connection, a lock or the launcher.
WAITS = lazy(
    r"ompi_request_\w*wait\w*|(ompi_)?sync_wait_\w+|ompi_coll_\w+|mca_coll_\w+|ompi_comm_(nextcid|activate)\w*"
    r"|mca_pml_(ob1|ucx)_(m?recv|send\w*|m?probe)|mca_pml_base_bsend_detach|(mca_)?pml_ucx_\w*wait\w*"
    r"|MPI[CR]_(Wait|Recv|Send|Probe)\w*|MPID_(Wait|M?[Pp]robe)\w*|internal_(Wait|Recv|S?[Ss]end|M?[Pp]robe)\w*"
    r"|P?MPI_\w+"
)
# With several threads in Open MPI, one polls and the others sleep here until it completes their requests.
WAITS_ASLEEP = lazy(r"(ompi_)?sync_wait_mt")
# What the loop itself may ask of the C library. Anything else, such as memcpy, is work.
IDLING = lazy(r"_*(GI_+)?(libc_|vdso_)?(sched_yield|p?poll|epoll_p?wait|clock_gettime|gettimeofday|event_\w+)")
YIELD = lazy(r"_*(GI_+)?sched_yield")
IDLE_SLEEPS = ("poll", "ppoll", "epoll_wait", "epoll_pwait")
# Polling a transport takes up to two frames. Packing data or running a reduction takes more.
POLLING_DEPTH = 2
# These poll too, but a reduction of the program's that ends in a jump leaves no frame between them and the C library.
RUNS_REDUCTIONS = lazy(r"NBC_\w+|ompi_op_\w+|MPIR_Reduce_local|MPID\w*_Sched\w*|MPII_Genutil\w+")


def _matches(pattern: re.Pattern[str], frame: Frame) -> bool:
    return bool(frame.function and pattern.match(frame.function))


def _only_polls(thread: Thread, inner: Sequence[Frame]) -> bool:
    """`inner` are the frames that the innermost progress function has called."""
    own = [frame for frame in inner if not stacks.is_system(frame) and not frame.inline]
    system = [frame for frame in inner if stacks.is_system(frame)]
    if len(own) > POLLING_DEPTH or any(_matches(RUNS_REDUCTIONS, frame) for frame in own):
        return False
    if system and not any(_matches(IDLING, frame) for frame in system):
        return False
    return thread.sleep is None or thread.sleep.name in IDLE_SLEEPS


def _rests_in_wait(thread: Thread, frames: Sequence[Frame]) -> bool:
    """For a stack with no progress function. opal_progress ends in a jump to sched_yield, and leaves no frame."""
    innermost = next((frame for frame in frames if not stacks.is_system(frame) and not frame.inline), Frame())
    if thread.sleep:
        return thread.sleep.name == "futex" and _matches(WAITS_ASLEEP, innermost)
    return bool(frames) and _matches(YIELD, frames[0]) and _matches(WAITS, innermost)


def is_idle(thread: Thread) -> bool:
    """Whether the thread was in its MPI's loop that waits for requests, with nothing to do."""
    frames = thread.frames[: stacks.mpi_depth(thread.frames)] if thread.call else ()
    if any(frame.role == "called" or frame.module is None for frame in frames):  # It may be the program's code.
        return False
    polling = [index for index, frame in enumerate(frames) if _matches(PROGRESS, frame)]
    if not polling:
        return _rests_in_wait(thread, frames)
    # A stripped library has no name for the function that waits.
    waiter = next((frame for frame in frames[polling[-1] + 1 :] if not frame.inline), None)
    if waiter is None or (waiter.function and not _matches(WAITS, waiter)):
        return False
    return _only_polls(thread, frames[: polling[0]])


def is_working(thread: Thread) -> bool:
    """Whether its call is seen to be held up by something other than messages: a page, or code that it called."""
    if not thread.call:
        return False
    frames = thread.frames[: stacks.mpi_depth(thread.frames)]
    return any(frame.role == "called" for frame in frames) or bool(thread.sleep and thread.sleep.name == "page fault")


def own_frames(thread: Thread) -> range:
    """The indices of the call's own frames. Those within the loop may be busy with any request."""
    depth = stacks.mpi_depth(thread.frames)
    polling = [index for index in range(depth) if _matches(PROGRESS, thread.frames[index])]
    return range(polling[0] + 1 if polling else 0, depth)
