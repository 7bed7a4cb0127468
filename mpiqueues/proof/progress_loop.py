"""Whether a stack shows an MPI's progress loop, in which a call has nothing to do but wait."""

from __future__ import annotations

import itertools
import re

from ..model import Thread, stacks

# Each polls for messages once. An MPI that is not named here gives no evidence, and so fewer proofs.
PROGRESS = re.compile(
    r"opal_progress|ucp_worker_progress|MPIDI_progress_test\w*|MPIDI_CH3I_Progress|MPID_Progress_(wait|test)\w*"
    r"|MPIR_Wait(all|any)?_state"
)
# Not the sleeps: a reduction of the program's that ends in a jump to one would look the same.
IDLE = re.compile(r"_*(GI_+)?(libc_)?(sched_yield|p?poll|epoll_p?wait|pthread_cond_\w*wait)")
# Polling a transport takes up to two frames. Packing data or running a reduction takes more.
POLLING_DEPTH = 2


def _is_progress(function: str | None) -> bool:
    return bool(function and PROGRESS.match(function))


def is_idle(thread: Thread) -> bool:
    """Whether the thread was at the top of the loop, or was yielding or sleeping in its MPI call."""
    if not thread.call:
        return False
    frames = thread.frames[: stacks.mpi_depth(thread.frames)]
    innermost = [frame for frame in frames if not stacks.is_system(frame) and not frame.inline][: POLLING_DEPTH + 1]
    if not innermost or innermost[0].role == "called":  # Another library's code, which may be the program's.
        return False
    if any(IDLE.match(frame.function or "") for frame in itertools.takewhile(stacks.is_system, frames)):
        return True
    return any(_is_progress(frame.function) for frame in innermost)


def own_frames(thread: Thread) -> range:
    """The indices of the call's own frames. Those within the loop may be busy with any request."""
    depth = stacks.mpi_depth(thread.frames)
    polling = [index for index in range(depth) if _is_progress(thread.frames[index].function)]
    return range(polling[0] + 1 if polling else 0, depth)
