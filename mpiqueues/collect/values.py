"""Read the program's own data in one rank, live or in a core."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import codec
from ..model import Process, Scope, stacks
from ..targets import frames, variables
from ..targets.expressions import Unreadable
from ..targets.frames import Stack
from ..targets.variables import Question

if TYPE_CHECKING:
    from ..targets.core import CoreTarget
    from ..targets.direct import DirectTarget


def _stack_of(target: DirectTarget | CoreTarget, thread: int) -> Stack:
    return next((stack for stack in target.stacks() if stack.thread == thread), Stack(thread))


def with_abnormal_flow(target: DirectTarget | CoreTarget, process: Process) -> Process:
    if not process.threads:
        return process
    thread = stacks.stuck_thread(process)
    found = frames.abnormal_flow(target, _stack_of(target, thread.id), thread)
    return codec.replace(process, abnormal=found) if found else process


def scopes(target: DirectTarget | CoreTarget, process: Process, questions: Sequence[Question]) -> tuple[Scope, ...]:
    thread = stacks.stuck_thread(process)
    return variables.scopes(list(frames.viewpoints(target, _stack_of(target, thread.id), thread.python)), questions)


def with_value(target: DirectTarget | CoreTarget, process: Process, expression: str) -> Process:
    """The main thread is asked first."""
    found = Process(process.world_rank, world_size=process.world_size)
    in_order = sorted(target.stacks(), key=lambda stack: not target.is_main(stack.thread))
    try:
        viewpoints = (viewpoint for stack in in_order for viewpoint in frames.viewpoints(target, stack))
        return codec.replace(found, scopes=(variables.value(viewpoints, expression),))
    except Unreadable as error:
        return codec.replace(found, unknown={"value": in_order[0].why_not or f"{expression} {error}"})
