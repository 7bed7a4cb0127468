"""The stacks of all ranks as one tree, so that a thousand ranks in the same place read like one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ...model import Frame, Process, Thread, ranks, stacks
from ...proof import folding
from ..style import PLAIN, Style

MOST_BRANCHES = 8
STARTUP = ("_start", "__libc_start_main", "__libc_start_call_main", "start_thread", "clone", "clone3")
LONGEST_RECURSION = 4  # Frames that call each other in a ring.
RECURSION, INSIDES = Frame("... recursion"), Frame("... library frames")


class Branch:
    def __init__(self) -> None:
        self.ranks: list[int] = []
        self.children: dict[Frame, Branch] = {}


def _bare(frame: Frame) -> Frame:
    if stacks.is_system(frame):
        return Frame(frame.function, module=frame.module)
    offset = None if frame.function else frame.offset
    return Frame(frame.function, frame.file, frame.line, None if frame.file else frame.module, offset=offset)


def _without_repeats(path: list[Frame]) -> list[Frame]:
    """Recursion is shown once, so that ranks at different depths of it read as one."""
    shown: list[Frame] = []
    for frame in path:
        shown.append(frame)
        for length in range(1, LONGEST_RECURSION + 1):
            if shown[-length:] == shown[-2 * length - 1 : -length - 1] and shown[-length - 1] == RECURSION:
                del shown[-length:]
            elif shown[-length:] == shown[-2 * length : -length]:
                shown[-length:] = [RECURSION]
    return shown


def _without_insides(frames: Sequence[Frame]) -> Iterator[Frame]:
    """Of each run of a library's frames, outermost first: the one that was called, and the one that calls on."""
    for is_own, group in itertools.groupby(frames, stacks.is_own):
        run = list(group)
        yield from run if is_own or len(run) <= 3 else (run[0], INSIDES, run[-1])


def _path(thread: Thread, everything: bool) -> list[Frame]:
    """Outermost first. MPI's own frames differ from moment to moment, so the call stands for them."""
    frames = stacks.outside_call(thread)
    if thread.python:  # Beside Python's frames, native ones without a name say nothing.
        frames = [frame for frame in frames if frame.function]
    frames = [f for f in reversed(frames) if f.function not in STARTUP and (f.function or not stacks.is_system(f))]
    if [frame.function for frame in frames[:2]] == ["main", "main"]:  # gfortran's own, which calls the main program.
        del frames[0]
    if everything or not any(frame.line and stacks.is_own(frame) for frame in frames):  # As in a packaged program.
        path = list(map(_bare, frames))
    else:
        path = _without_repeats(list(map(_bare, _without_insides(frames))))
    if thread.call and not path and thread.call.file:
        path.append(Frame(thread.call.caller, thread.call.file, thread.call.line))
    return [*path, Frame(thread.call.function or "an MPI call")] if thread.call else path


def merge(processes: Sequence[Process], everything: bool = False) -> Branch:
    """Of the main threads, and of the others that are in MPI or in the user's code."""
    root = Branch()
    paths: dict[object, list[Frame]] = {}

    def branches_of(process: Process) -> tuple[Branch, ...]:
        found: dict[Branch, None] = {}
        for number, thread in enumerate(process.threads):
            if number and not thread.call and not thread.python and not any(map(stacks.is_users, thread.frames)):
                continue
            key = (tuple(map(id, thread.frames)), thread.python, thread.call and PLAIN.call(thread.call))
            branch = root
            for frame in paths[key] if key in paths else paths.setdefault(key, _path(thread, everything)):
                branch = branch.children.get(frame) or branch.children.setdefault(frame, Branch())
                found[branch] = None
        return tuple(found)

    groups = folding.grouped(processes, branches_of)
    groups_in: dict[Branch, list[tuple[Branch, ...]]] = {}
    for branches in groups:
        for branch in branches:
            groups_in.setdefault(branch, []).append(branches)
    # Most branches have the ranks of the one above them, and share its list.
    lists = {
        each: sorted(itertools.chain(*map(groups.__getitem__, each))) for each in {*map(tuple, groups_in.values())}
    }
    for branch, its_groups in groups_in.items():
        branch.ranks = lists[tuple(its_groups)]
    return root


def rows(root: Branch, most: int | None = MOST_BRANCHES) -> Iterator[tuple[int, Sequence[int], Frame | int]]:
    """Depth, the ranks where they differ from the row above, and a frame or a count of branches left out."""
    work: list[tuple[int, Frame | int, Branch, bool]] = [(0, 0, root, False)]
    while work:
        depth, frame, branch, forks = work.pop()
        if branch is not root:
            yield depth, branch.ranks if forks else (), frame
        children = sorted(branch.children.items(), key=lambda child: child[1].ranks[0])
        forks = len(children) > 1 or any(child.ranks != branch.ranks for _, child in children)
        depth += forks and branch is not root
        if most and len(children) > most:
            rest = Branch()
            rest.ranks = [rank for _, child in children[most:] for rank in child.ranks]
            work.append((depth, len(children) - most, rest, True))
        work += [(depth, frame, child, forks) for frame, child in reversed(children[:most])]


def render(processes: Sequence[Process], style: Style, everything: bool) -> Iterator[str]:
    lines = []
    for depth, members, frame in rows(merge(processes, everything), None if everything else MOST_BRANCHES):
        text = f"... {frame} more places" if isinstance(frame, int) else style.frame(frame, everything)
        lines.append((ranks.phrase(members) if members else "", "  " * depth + text))
    width = min(max((len(label) for label, _ in lines), default=0), 28)
    yield from (f"  {label:<{width}}  {text}" for label, text in lines)
