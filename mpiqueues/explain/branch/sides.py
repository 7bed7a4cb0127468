"""Which ranks to set against which, and the conditions that may have parted them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ...model import Diagnosis, Frame, Process, Snapshot, stacks
from ...proof import folding
from . import candidates, syntax
from .candidates import CallPath, Candidate

MAX_PATHS = 12  # Those that one is compared with.
# The findings in which ranks should have taken one way. In the others, the ways differ by design.
ABOUT_WAYS = ("collective-mismatch", "missing-collective", "peer-finalized", "likely-deadlock")
MEMORY_AND_ARITHMETIC = ("SIGSEGV", "SIGBUS", "SIGFPE")

Group = tuple[CallPath, list[int]]  # The ranks that stand at one place.


class Sides(NamedTuple):
    ranks: Sequence[int] = ()  # Those of which the branch is told.
    candidates: Sequence[Candidate] = ()
    other_way: Sequence[int] = ()
    standings: Sequence[Frame] = ()  # The two sides' lines in the frame that they share.


def _is_about_ways(diagnosis: Diagnosis, leading: str | None) -> bool:
    is_about_a_message = any(wait.but for wait in diagnosis.waits)
    return leading in ABOUT_WAYS or (leading == "communicator-mismatch" and not is_about_a_message)


def _is_blocked(process: Process) -> bool:
    sleep = stacks.stuck_thread(process).sleep if process.threads else None
    return sleep is not None and not sleep.timed


def _at_fault(process: Process, path: CallPath) -> Iterator[Candidate]:
    """The statement that got a signal stands in for a condition. A rank that gave up did so under a real one."""
    origin = process.abnormal and process.abnormal.origin
    steps = [step for step in path if not origin or step.place == stacks.source_line(origin)]
    site = steps[-1].site if steps and (origin or process.failure) else None
    if site is None:
        return
    signal = process.failure.signal if process.failure else process.abnormal and process.abnormal.name
    if signal in MEMORY_AND_ARITHMETIC or syntax.text_of(site).startswith("assert"):
        while site.parent and site.parent.start_point[0] == site.parent.end_point[0]:
            site = site.parent
        yield Candidate("faulted", syntax.Guard(site, site), (steps[-1],))
    elif (around := syntax.guards(site)) and not around[-1].is_loop:
        yield Candidate("faulted", around[-1], (steps[-1],))


def _way(found: Sequence[Candidate]) -> tuple[str, syntax.Guard] | None:
    return (found[0].kind, found[0].guard) if found else None


def _against(side: Group, rest: Sequence[Group]) -> Sides:
    """The other side is the largest that a condition tells from this one, with all that went as it did."""
    path, members = side
    compared = [(candidates.between(path, other), other, its) for other, its in rest[:MAX_PATHS]]
    if not compared:
        return Sides(members)
    chosen, other, _ = next((each for each in compared if each[0]), compared[0])
    other_way = [rank for found, _, its in compared if _way(found) == _way(chosen) for rank in its]
    depth = candidates.common_depth(path, other)
    return Sides(members, chosen, other_way, [path[depth].place, other[depth].place] if depth >= 0 else [])


def _without_culprits(groups: Sequence[Group]) -> Sides:
    """The ranks in a branch that all the others have passed by, wherever those have got to; or the smaller of two."""
    for group in groups[::-1] if 1 < len(groups) <= MAX_PATHS else ():
        rest = [other for other in groups if other is not group]
        ways = {_way(candidates.between(group[0], path)) for path, _ in rest}
        if [way and way[0] for way in ways] == ["took"]:
            return _against(group, rest)
    return _against(groups[1], groups[:1]) if len(groups) == 2 else Sides()


def _in_one_loop(groups: Sequence[Group]) -> Sides:
    """Of a job that goes on, but gets nowhere."""
    loops = candidates.loops(groups[0][0], ())
    inside = (members for path, members in groups if _way(candidates.loops(path, ())) == _way(loops))
    return Sides([rank for members in inside for rank in members], loops)


def choose(report: Snapshot, culprits: Collection[int]) -> Sides:
    diagnosis = report.diagnosis or Diagnosis("unknown")
    leading = next((finding.kind for finding in diagnosis.findings if not finding.symptom), None)
    is_stalled = report.occasion is not None and report.occasion.kind == "heartbeat"
    if not culprits and not is_stalled and not _is_about_ways(diagnosis, leading):
        return Sides()
    groups = sorted(folding.grouped(report.processes, candidates.call_path).items(), key=lambda item: -len(item[1]))
    odd = [(path, inside) for path, members in groups if (inside := [rank for rank in members if rank in culprits])]
    if not odd:
        return _in_one_loop(groups) if is_stalled and groups else _without_culprits(groups)
    path, members = odd[0]
    rest = [group for group in groups if not any(rank in culprits for rank in group[1])]
    process = report.processes[list(folding.world_ranks(report.processes)).index(members[0])]
    if process.failure or process.abnormal:
        return Sides(members, list(_at_fault(process, path)))
    if leading == "straggler" and not _is_blocked(process):
        return Sides(members, candidates.loops(path, rest[0][0] if rest else ()))
    return _against(odd[0], rest) if _is_about_ways(diagnosis, leading) else Sides(members)
