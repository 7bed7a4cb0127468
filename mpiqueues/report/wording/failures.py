"""Say how the first ranks failed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ... import codec
from ...base.patterns import lazy
from ...explain import failures
from ...explain.failures import Sort
from ...model import Blame, Diagnosis, Failure, Finding, Frame, Memory, ranks, stacks
from ...proof.job import Job
from ..style import PLAIN
from . import phrases

MOST_CALLERS, MOST_SORTS, MOST_QUOTED = 4, 3, 3
FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS")
OWN_SIGNALS = (*FAULTS, "SIGPIPE", "SIGXFSZ", "SIGXCPU", "SIGALRM")  # What a rank's own doings bring on.
ACCESSES = {"read": "reading from", "write": "writing to", "execute": "jumping to"}
BROKEN_MEMORY = "in memory that the hardware reports as broken"
# By the signal and its si_code.
CODES: dict[tuple[str | None, int | None], str] = {
    ("SIGFPE", 1): "dividing an integer by zero",
    ("SIGFPE", 2): "on an integer overflow",
    ("SIGFPE", 3): "dividing by zero",
    ("SIGFPE", 4): "on a floating-point overflow",
    ("SIGFPE", 5): "on a floating-point underflow",
    ("SIGFPE", 7): "on an invalid floating-point operation",
    ("SIGBUS", 1): "on a misaligned address",
    ("SIGBUS", 2): "in a mapped file that is too short or whose file system is full",
    ("SIGBUS", 4): BROKEN_MEMORY,
    ("SIGBUS", 5): BROKEN_MEMORY,
    ("SIGSEGV", 128): "on an address that is impossible or misaligned",
}
ARGUMENT_ERROR = lazy(r"(?i)truncat|invalid|null pointer")


def size(count: int) -> str:
    return f"{count / (1 << 30):.1f} GiB" if count >= 1 << 30 else f"{count >> 20} MiB"


def _manner(failure: Failure) -> str:
    """What the kernel adds to a signal."""
    if failure.sender:
        return f", sent by {failure.sender}"
    if failure.access == "stack":
        return ", when its stack overflowed"
    if text := CODES.get((failure.signal, failure.code)):
        return f", {text}"
    if failure.address is None or failure.signal not in ("SIGSEGV", "SIGBUS"):
        return ""
    address = f"{failure.address:#x}" if failure.address else "0"
    return f", {ACCESSES.get(failure.access or '', 'at')} address {address}"


def _stack_and_place(sort: Sort) -> tuple[list[Frame], Frame | None]:
    """Where it failed, and the frame of those that tells the user most. A stack of an earlier look shows neither."""
    trail = failures.trail(sort.process) if sort.failure.look_age is None else []
    near = trail[:MOST_CALLERS] if sort.failure.signal else trail
    own = (frame for frame in near if frame.line and stacks.is_own(frame))
    return trail, next(own, next((frame for frame in near if frame.function), next(iter(near), None)))


def _is_terminated(sort: Sort) -> bool:
    """Whether the C++ runtime ended it for its exception. Otherwise that may only be the one that it was handling."""
    frames = stacks.stuck_thread(sort.process).frames if sort.process.threads else ()
    return any(re.search(r"terminate|__cxa_(re)?throw", frame.function or "") for frame in frames)


def _deed(sort: Sort) -> str:
    """Completes "rank N ..."."""
    failure, call, (_, place) = sort.failure, sort.process.call, _stack_and_place(sort)
    where = f" in {PLAIN.frame(place)}" if place else ""
    was = "was" if len(sort.ranks) == 1 else "were"
    if failure.exception and (failure.traceback or _is_terminated(sort)):
        return f"did not catch {failure.exception}, {'raised' if failure.traceback else 'thrown'}{where}"
    if failure.out_of_memory:
        return f"{was} killed by the kernel for want of memory"
    if failure.signal == "SIGABRT" and failure.thread is not None and not failure.sender:
        is_assertion = "Assertion" in (failure.message or "")
        inside = f", inside {call.function or 'MPI'}" if call else ""
        return f"{'failed an assertion' if is_assertion else 'called abort'}{where}{inside}"
    if failure.signal:
        if call and where:
            where = f" inside {call.function or 'MPI'}, called from{where.removeprefix(' in')}"
        verb = "got" if failure.signal in OWN_SIGNALS else f"{was} killed by"
        return f"{verb} {failure.signal}{where}{_manner(failure)}"
    if failure.kind == "mpi-abort":
        return f"called MPI_Abort with code {failure.status}{where}"
    if failure.kind == "mpi-error":
        return f"had a fatal error in {PLAIN.call(call) if call else 'MPI'}"
    if failure.kind == "unknown":
        return "ended first"
    if failure.thread is None:
        return f"exited with status {failure.status}" + ("" if failure.status else ", before the others")
    if (failure.message or "").count("Fortran runtime error"):
        return f"had a Fortran runtime error{where}"
    return f"exited with status {failure.status}{where}, without MPI_Finalize"


def _who_did_what(job: Job, sort: Sort) -> str:
    hosts = {job.processes[rank].host for rank in sort.ranks}
    where = f" on {sort.process.host}" if len(hosts) == 1 and sort.process.host else ""
    return f"{ranks.phrase(sort.ranks)}{where} {_deed(sort)}"


def _message(sort: Sort) -> Iterator[str]:
    failure = sort.failure
    lines = [" ".join(line.split()) for line in (failure.message or "").splitlines() if line.strip()]
    if failure.kind == "mpi-error" and lines[1:]:  # MPICH goes on with a stack of its own, whose end says most.
        lines = [lines[0].removesuffix(", error stack:"), lines[-1].partition(": ")[2]]
    text = "; ".join(dict.fromkeys(filter(None, lines)))
    if failure.exception and not (failure.traceback or _is_terminated(sort)):
        yield f"it was handling {failure.exception}" + (f": {text}" if text else "")
    elif text:
        yield f"{failure.exception}: {text}" if failure.exception else text


def _callers_of(place: Frame, trail: Sequence[Frame]) -> list[Frame]:
    """Up to `main`, of which Fortran has two, and without Python's own."""
    callers: list[Frame] = []
    for frame in trail[trail.index(place) + 1 :]:
        if [place, *callers][-1].function == "main":
            break
        if stacks.is_users_python(frame) and not stacks.is_interpreter(frame):
            callers.append(frame)
    return callers


def _chain(trail: Sequence[Frame]) -> str:
    """A function that calls itself is named once."""
    distinct = list({(frame.function, frame.file, frame.line): frame for frame in trail if frame.function}.values())
    return ", from ".join(map(PLAIN.frame, distinct[:MOST_CALLERS])) + (", ..." if distinct[MOST_CALLERS:] else "")


def _memory(memory: Memory) -> Iterator[str]:
    first, last = memory.samples[0], memory.samples[-1]
    text = f"it had {size(last.resident)} of memory " + (f"{last.seconds:g} s before" if last.seconds else "at the end")
    if last.resident > 1.2 * first.resident:
        steps = [first, memory.samples[len(memory.samples) // 3]]
        earlier = {size(each.resident): each.seconds for each in steps if each.resident < last.resident}
        text += ", up from " + " and ".join(f"{amount} {seconds:g} s before" for amount, seconds in earlier.items())
    yield text
    node = [f"the job's ranks there had {size(last.job_resident)}"]
    node += [f"their limit is {size(memory.limit)}"] if memory.limit else []
    if last.node_available is not None and first.node_available is not None and memory.node_total:
        was = f", and {size(first.node_available)} {first.seconds:g} s before" if first is not last else ""
        node.append(f"the node had {size(last.node_available)} free of {size(memory.node_total)}{was}")
    yield "; ".join(node)


def _unheld(sort: Sort) -> Iterator[str]:
    """What is known of a rank that had gone before it could be looked at."""
    failure = sort.failure
    if failure.look_age is not None:
        place = phrases.whereabouts(codec.replace(sort.process, condition=None))
        yield f"at the last look, {failure.look_age:g} s before, it was {place}"
    if failure.signal == "SIGKILL" and not failure.out_of_memory:
        no_kill = "the kernel counts no kill for memory, so " if failure.out_of_memory is False else ""
        doubt = "" if no_kill else ", or from the kernel for want of memory"
        yield f"{no_kill}it came from a process, such as a scheduler's or a user's{doubt}"
    elif failure.signal and failure.signal not in OWN_SIGNALS:
        yield "that signal comes from outside the program, as from a scheduler or a user"
    elif failure.kind == "unknown":
        yield "the kernel no longer had its exit status, which Linux keeps from 6.15 on; see the launcher's output"
    elif failure.status == 0:
        yield "the launcher then ended the job, as it does when a rank exits without MPI_Finalize"
    if failure.memory and failure.memory.samples and (failure.signal == "SIGKILL" or failure.kind == "unknown"):
        yield from _memory(failure.memory)
    elif failure.signal in FAULTS or failure.status:
        yield "for the line at which it failed, run the job under `mpiqueues watch --track`"


def _both_ends(job: Job, sort: Sort) -> tuple[list[str], list[Frame | None]]:
    found = failures.truncation(job, sort)
    receives = [found.receive] if found else sort.failure.receives
    if len(receives) != 1:
        return [], []
    wanted = receives[0].operation
    room = f"{wanted.bytes} bytes" + (f" ({wanted.count} x {wanted.datatype})" if wanted.datatype else "")
    if not found:
        return [f"the receive has room for {room}"], []
    sent = f"rank {found.sender} sent {found.envelope.bytes} bytes with tag {found.envelope.tag}"
    return [f"{sent}{phrases.at(found.envelope.site)}, and the receive has room for {room}"], [found.envelope.site]


def _blame(sort: Sort) -> Blame:
    failure, host = sort.failure, (sort.process.host,) if sort.process.host else ()
    memory = failure.memory
    if CODES.get((failure.signal, failure.code)) == BROKEN_MEMORY:
        return Blame("system", "the node's memory is broken", host)
    if failure.out_of_memory and memory and memory.samples and memory.node_total:
        if memory.limit or 2 * memory.samples[-1].job_resident > memory.node_total:
            return Blame("program", "the job took more memory than it may have")
        return Blame("unknown", "the node ran out of memory, though the job had less than half of it when last seen")
    if failure.sender or (failure.signal and failure.signal not in OWN_SIGNALS) or failure.kind == "unknown":
        return Blame("unknown", "nothing shows why the rank was ended")
    if failure.signal in ("SIGBUS", "SIGILL", "SIGPIPE", "SIGXFSZ", "SIGXCPU"):
        return Blame("unknown", f"either can cause {failure.signal}")
    if failure.kind == "mpi-error":
        if ARGUMENT_ERROR.search(failure.message or ""):
            return Blame("program", "MPI refused what it was given")
        return Blame("unknown", "MPI's error does not say whose fault it is")
    if failure.signal and sort.process.call and failure.thread is not None:
        return Blame("unknown", "the rank failed inside MPI, which a bad buffer can also cause")
    if failure.thread is None:
        return Blame("unknown", "where and why the rank failed was not seen")
    return Blame("program", "the rank failed in its own code" if failure.signal else "the rank gave up by itself")


def _without_culprit(job: Job, first: Sort, diagnosis: Diagnosis) -> Diagnosis:
    if first.failure.unguarded:
        doubt = f"{ranks.phrase_ranges(first.failure.unguarded)} may have gone before that, unseen"
    else:
        doubt = f"the launcher's status is {first.failure.launcher_status}, so it may have done that, as for MPI_Abort"
    return Diagnosis(
        "failed",
        unseen=diagnosis.unseen,
        summary=f"Failed: {_who_did_what(job, first)}, but {doubt}.",
        clues=("to see which rank was first, run the job under `mpiqueues watch --track`",),
        blame=Blame("unknown", "the first failure was not seen"),
    )


def retold(job: Job, sorts: Sequence[Sort], diagnosis: Diagnosis) -> Diagnosis:
    """The diagnosis of a job in which some ranks have failed, from that of its waits."""
    first = sorts[0]
    if first.failure.unguarded or first.failure.launcher_status:
        return _without_culprit(job, first, diagnosis)
    trail, place = _stack_and_place(first)
    ends, sites = _both_ends(job, first)
    clues = [*_message(first), *ends]
    if place and trail[0] is not place and (beneath := trail[0]).function:
        clues.append(f"the innermost frame is {PLAIN.frame(beneath)}")
    callers = _callers_of(place, trail) if place else []
    if text := _chain(callers):
        clues.append(f"called from {text}")
    if first.failure.signal and first.failure.kind != "signal":
        then = "called MPI_Abort" if first.failure.kind == "mpi-abort" else "exited"
        clues.append(f"the program's handler then {then} with status {first.failure.status}")
    if first.process.condition == "dead":
        clues += _unheld(first)
    clues += [f"later, {_who_did_what(job, sort)}" for sort in sorts[1:MOST_SORTS]]

    failed = {rank for sort in sorts for rank in sort.ranks}
    waits = []
    for wait in diagnosis.waits if first.process.condition != "dead" else ():  # Otherwise they may be long past.
        if members := [rank for rank in ranks.members(wait.ranks) if rank not in failed]:
            waits.append(codec.replace(wait, ranks=ranks.as_set(members), but=None, in_cycle=False))
    quoted = [place, *sites, *(callers[:1] if first.failure.kind in ("mpi-abort", "exit") else ())]
    return Diagnosis(
        "failed",
        findings=tuple(Finding("rank-failed", tuple(sort.ranks), _who_did_what(job, sort)) for sort in sorts),
        unseen=diagnosis.unseen,
        summary=f"Failed: {_who_did_what(job, first)}.",
        waits=tuple(waits),
        culprits=tuple(first.ranks),
        clues=tuple(clues),
        places=phrases.quotable(quoted)[:MOST_QUOTED],
        blame=_blame(first),
    )
