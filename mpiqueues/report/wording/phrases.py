"""What the sentences share: their phrases, and the form in which a finding is told."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ...explain import standstills
from ...model import Collective, Communicator, Frame, Process, SystemCall, Thread, ranks, stacks
from ...proof.blocked_calls import current_call
from ...proof.collectives import Signature
from ...proof.job import Job
from ..style import PLAIN

# What Open MPI calls a communicator that the program has not named.
MADE_UP_NAME = re.compile(r"MPI COMM(UNICATOR)? .*")
MAX_PLACES = 4
UNKNOWN_SIZE = "an unknown size"
LONGEST_CAUSE = 100  # With the verdict before it, a headline then fits a wide terminal.


class Story(NamedTuple):
    """All that is said of one finding."""

    kind: str
    message: str
    # The rest leads the report, if this finding is the root cause.
    headline: str | None = None  # Completes "Deadlock: ..."; None where the list of waits says it best.
    clues: Sequence[str] = ()
    places: Sequence[Frame | None] = ()


def with_verb(members: Sequence[int], one: str, many: str) -> str:
    return f"{ranks.phrase(members)} {one if len(members) == 1 else many}"


def likewise(others: Collection[int]) -> str:
    return f"; likewise {ranks.phrase(others)}" if others else ""


def quotable(frames: Iterable[Frame | None]) -> tuple[Frame, ...]:
    """Their source lines, each once."""
    return tuple(dict.fromkeys(stacks.source_line(frame) for frame in frames if frame and frame.line))


def at(site: Frame | None) -> str:
    """Such as " at halo.c:31", or nothing."""
    return f" at {PLAIN.place(site)}" if site and site.file else ""


def communicator(comm: Communicator) -> str:
    """By the program's name for it, or else by its members and the line that made it."""
    if comm.kind == "file" or (comm.kind == "window" and comm.name != "window"):
        return f"the {comm.name}"
    if comm.kind == "communicator" and comm.name and not MADE_UP_NAME.fullmatch(comm.name):
        return comm.name
    if not comm.group:
        return comm.label
    members = ranks.phrase_ranges(comm.group)
    if comm.inter and comm.remote_group:
        members = " and ".join(map(ranks.phrase_ranges, sorted((comm.group, comm.remote_group))))
    if comm.site and comm.site.file:
        return f"the {comm.kind} made{at(comm.site)} ({members})"
    return f"a {comm.kind} of {members}"


def differing_arguments(call: Collective | Signature, others: Iterable[Collective | Signature]) -> list[str]:
    """Those in which a collective differs from the other calls of that function."""
    size = UNKNOWN_SIZE if call.bytes is None else f"{call.bytes} bytes"
    texts = {"root": f"root {call.root}", "operation": f"{call.operation}", "bytes": size}
    namesakes = [other for other in others if other.function == call.function]
    return [text for name, text in texts.items() if any(getattr(n, name) != getattr(call, name) for n in namesakes)]


def collective_among(call: Collective | Signature, others: Iterable[Collective | Signature]) -> str:
    """Such as "MPI_Bcast with root 1"."""
    details = differing_arguments(call, others)
    return call.function + (f" with {' and '.join(details)}" if details else "")


def system_call(sleep: SystemCall) -> str:
    if sleep.name == "sleep":
        return "sleeping"
    if sleep.name == "page fault":
        return "waiting for a page of memory"
    if sleep.name == "futex":
        return "waiting on a lock or for another thread"
    if sleep.name in ("wait4", "waitid"):
        return f"waiting for {sleep.subject or 'a child process'}"
    holder = f", which process {sleep.holder} has locked" if sleep.holder else ""
    where = f" ({sleep.file_system})" if sleep.file_system else ""
    return f"blocked in {sleep.name}" + (f" on {sleep.subject}{where}{holder}" if sleep.subject else "")


def own_frame(thread: Thread) -> Frame | None:
    """The innermost place that the program's author would recognise."""
    own = stacks.users_python_place(thread.python) or stacks.users_place(thread.frames)
    return own or next((frame for frame in thread.frames if frame.function), next(iter(thread.frames), None))


def place_of(process: Process | None) -> Frame | None:
    """The source line at which a rank stands."""
    call = process and (process.call or current_call(process))
    if process and call and (process.call or call.file):
        return call.user if call.user and call.user.file else Frame(call.caller, call.file, call.line)
    return own_frame(stacks.telling_thread(process)) if process and process.threads else None


def whereabouts(process: Process | None) -> str:
    """Completes "rank N is ..."."""
    if process is None:
        return "not seen"
    if process.condition == "dead":
        return "no longer running"
    if call := process.call or current_call(process):
        return f"in {PLAIN.call(call)}"
    if process.phase == "finalized":
        return "past MPI_Finalize"
    thread = stacks.telling_thread(process) if process.threads else None
    if thread and (device := standstills.device_wait(thread)):
        what = f"in {device.interface}" if device.interface.endswith("CCL") else f"for the GPU ({device.interface})"
        caller = f", called from {PLAIN.frame(device.caller)}" if device.caller else ""
        return f"waiting {what} in {device.function}{caller}"
    frame = own_frame(thread) if thread else None
    if thread and thread.sleep and frame is None:
        return system_call(thread.sleep)
    if thread is None or frame is None:
        return "outside MPI" if process.tracked else "at an unknown place"
    return f"outside MPI, in {PLAIN.frame(frame)}" + (f", {system_call(thread.sleep)}" if thread.sleep else "")


def by_whereabouts(job: Job, members: Iterable[int]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    of_sample: dict[int, list[int]] = {}  # By its id, the ranks that are where it is.
    for rank in members:
        sample = job.samples.get(rank)
        if id(sample) not in of_sample:
            of_sample[id(sample)] = places.setdefault(whereabouts(sample), [])
        of_sample[id(sample)].append(rank)
    return places


def where_are(job: Job, members: Iterable[int]) -> str:
    places = list(by_whereabouts(job, members).items())
    text = "; ".join(f"{with_verb(group, 'is', 'are')} {place}" for place, group in places[:MAX_PLACES])
    return text + ("; ..." if len(places) > MAX_PLACES else "")
