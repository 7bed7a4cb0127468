"""The conditions at which two sides may have parted, from their stacks and the source."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from ...base import demangle
from ...model import Frame, Process, stacks
from . import syntax
from .syntax import Guard

if TYPE_CHECKING:
    from tree_sitter import Node

Kind = Literal["took", "skipped", "split", "left", "stayed", "jumped", "went-on", "loops", "faulted"]
# What one side did, by what the other did.
OPPOSITE: dict[Kind, Kind] = {"took": "skipped", "stayed": "left", "went-on": "jumped", "split": "split"}
MAX_CANDIDATES = 8


class Step(NamedTuple):
    """One of the user's frames."""

    place: Frame
    called: str | None  # The function of the frame within it.

    @property
    def site(self) -> Node | None:
        return syntax.site(self.place, self.called)


CallPath = tuple[Step, ...]  # Outermost first.


class Candidate(NamedTuple):
    kind: Kind  # What the first side did there.
    guard: Guard
    path: CallPath  # From the frame that both sides have, or else the outermost, to the one that holds the condition.
    is_reached: bool = True  # Both sides must have come to it.

    @property
    def place(self) -> Frame:
        inner = self.path[-1].place
        return Frame(inner.function, inner.file, self.guard.line)


def call_path(process: Process) -> CallPath:
    """Of the thread that is stuck."""
    if not process.threads:
        return ()
    thread = stacks.stuck_thread(process)
    frames = stacks.outside_call(thread)
    inner = [thread.call.function if thread.call else None, *(frame.function for frame in frames)]
    steps = [
        Step(stacks.source_line(frame), called and demangle.short(called))
        for frame, called in zip(frames, inner)
        if frame.line and stacks.is_own(frame)
    ]
    return tuple(reversed(steps))


def common_depth(first: CallPath, second: CallPath) -> int:
    """The index of the deepest frame that both have; -1 if there is none."""
    depth = -1
    for (one, _), (other, _) in zip(first, second):
        depth += (one.function, one.file) == (other.function, other.file)
        if one != other:
            break
    return depth


def _is_plain_call(site: Node, step: Step) -> bool:
    """Whether it calls the next frame's function whatever happens, and not through a pointer."""
    name = syntax.text_of(syntax.callee(site)) if site.type in syntax.CALLS else ""
    return not name.startswith("(") and syntax.last_name(name) == syntax.last_name(step.called or "")


def _in_frame(path: CallPath, site: Node, shared: Sequence[Guard], other: Node | None) -> Iterator[Candidate]:
    """What keeps one side at a place that the other has passed by. `other` is its place, if it is in this frame."""
    around = syntax.guards(site)
    own = around[len(shared) :]
    for index, guard in enumerate(own):
        if guard.condition or not guard.is_loop:
            yield Candidate("stayed" if guard.is_loop else "took", guard, path, all(g.is_loop for g in own[:index]))
    for jump in syntax.jumps(syntax.function_of(site)):
        precedes, way = jump.node.end_byte <= site.start_byte, syntax.guards(jump.node)[:-1]
        if any(guard.statement == jump.guard.statement for guard in around):
            continue
        if jump.loop is None:
            fits = (precedes or any(guard.is_loop for guard in way if guard in around)) and other is None
        else:
            fits = jump.loop in own if jump.ends_loop else precedes and jump.loop in around
        if fits:
            is_reached = all(guard.is_loop or guard in shared for guard in way)
            yield Candidate("stayed" if jump.ends_loop else "went-on", jump.guard, path, is_reached)


def _behind(path: CallPath, shared: Sequence[Guard], other: Node | None) -> Iterator[Candidate]:
    """For the side that stands at `path`, if the other has gone past."""
    is_reached = True
    for depth, step in enumerate(path):
        if (site := step.site) is None:
            is_reached = False
            continue
        known = () if depth else shared
        for candidate in _in_frame(path[: depth + 1], site, known, None if depth else other):
            yield candidate._replace(is_reached=is_reached and candidate.is_reached)
        is_unconditional = all(guard.is_loop for guard in syntax.guards(site)[len(known) :])
        is_reached = is_reached and is_unconditional and _is_plain_call(site, step)


def _turned(candidates: Iterator[Candidate]) -> Iterator[Candidate]:
    return (candidate._replace(kind=OPPOSITE[candidate.kind]) for candidate in candidates)


def _between(first: CallPath, second: CallPath) -> Iterator[Candidate]:
    depth = common_depth(first, second)
    if depth < 0:  # One side has left the program's own code altogether.
        if not first or not second:
            yield from _behind(first, (), None) if first else _turned(_behind(second, (), None))
        return
    first, second = first[depth:], second[depth:]
    here, there = first[0].site, second[0].site
    if here is None or there is None:
        return
    pairs = list(zip(syntax.guards(here), syntax.guards(there)))
    shared = [own for own, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)]
    if pairs[len(shared) :] and pairs[len(shared)][0].statement == pairs[len(shared)][1].statement:
        yield Candidate("split", pairs[len(shared)][0], first[:1])
        return
    ways = [_behind(first, shared, there), _turned(_behind(second, shared, here))]
    if there.start_byte < here.start_byte:
        ways.reverse()
    # In a loop that both are in, the side at the earlier line may be a round ahead.
    if here != there:
        yield from itertools.chain(*ways if any(guard.is_loop for guard in shared) else ways[:1])


def between(first: CallPath, second: CallPath) -> list[Candidate]:
    """The likeliest first, before any value is known."""

    def order(candidate: Candidate) -> tuple[bool, bool]:
        """Ranks seldom count differently, so a `break` is likelier than the end of a counted loop."""
        return not candidate.is_reached, candidate.guard.is_loop and not candidate.guard.is_open_ended

    return sorted(_between(first, second), key=order)[:MAX_CANDIDATES]


def loops(path: CallPath, others: CallPath) -> list[Candidate]:
    """The one in which a rank that goes on for ever most likely stays. It is none that the `others` are in."""
    depth = common_depth(path, others)
    theirs = syntax.guards(site) if depth >= 0 and (site := others[depth].site) else []
    found = [
        Candidate("loops", guard, path[index : index + 1])
        for index in range(max(depth, 0), len(path))
        if (site := path[index].site)
        for guard in syntax.guards(site)
        if guard.is_loop and guard not in theirs
    ]
    chosen = [candidate for candidate in found if candidate.guard.is_open_ended][-1:] or found[:1]
    for loop in chosen:  # One such as `while (true)` is ended from within.
        ends = [
            jump
            for jump in syntax.jumps(loop.guard.statement)
            if jump.loop is None or (jump.ends_loop and jump.loop == loop.guard)
        ]
        if ends and not any(node.type == "identifier" for node in syntax.within(loop.guard.condition or ends[0].node)):
            return [loop._replace(guard=ends[0].guard)]
    return chosen
