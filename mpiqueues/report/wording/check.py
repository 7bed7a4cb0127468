"""Put the errors that a check found into English. Those of one line are told once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Optional

from ... import codec
from ...base.text import plural
from ...explain.check import faults, libraries
from ...explain.check.ignore import Rule
from ...explain.check.runs import Gap, Run
from ...explain.components import minority
from ...model import Collective, Communicator, Diagnosis, Finding, Frame, ranks
from . import phrases

MAX_FINDINGS = 100
MAX_NOTES = 10
MAX_LISTED = 4
MAX_UNSEEN = 1 << 20  # For the list in the report. The sentences name them all.
MORE_ROOM = "give --output a file on a file system with more free space, or check a shorter run"
# Each completes "rank N ...".
GAPS: dict[Gap, str] = {
    "missing": "left no journal; every node must be able to write to the folder of --output, and load the tracker",
    "full": f"had no room for its journal; {MORE_ROOM}",
    "unseen": "called the MPI in a way that the tracker cannot follow, such as through dlsym",
    "unended": "left no last state: it was killed, aborted or could not write",
    "bypassed": "made MPI 4 calls that this variant of the tracker does not see; name its MPI with --mpicc",
    "exhausted": "had no room to record everything; raise its memory limits",
    "strangers": "used a communicator that was made by a call that the tracker does not follow",
    "session": "had a session open at MPI_Finalize, after which the tracker sees nothing; end the session first",
    "ambiguous": "ran in several jobs that cannot be told apart; put `watch` before each launcher",
}
UNCHECKED = {
    "miscounted": "the messages of {ranks} on {comm} could not be counted after an error, or a request that was freed "
    "while active",
    "unpaired": "the calls of {ranks} on {comm} were not compared, since its ends on other ranks could not be told",
}
NO_RANKS = (
    "nothing was checked, since no rank left a journal; the program must call MPI_Init and be linked dynamically, "
    "and every node must be able to write to the folder of --output"
)
# What a note adds to its message.
ADVICE = {
    "freed-receive": "MPI allows that, but nothing then tells the program that the data has come",
    "handle-leak": "A longer run may use up the MPI's handles, or memory",
    "wildcard-race": "Which one it gets may differ from run to run",
    "unsafe-send": "It may hang with larger messages or on another MPI",
    "unsafe-collective": "It may hang with more data or on another MPI",
}
IN_A_LIBRARY = "These calls are a library's own, so this does not fail the check"
# Gives the source line of an address in a module.
Lines = Callable[[Frame], Frame]
Told = tuple[str, str, Sequence[Optional[Frame]]]  # A finding's kind, its message, and the places that it names.


class Teller:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def line(self, site: Frame | None) -> Frame | None:
        return self._lines(site) if site else None

    def _at(self, site: Frame | None) -> str:
        frame = self.line(site)
        if frame and not frame.file and frame.module:
            return f" in {frame.function or frame.module.rpartition('/')[2]}"
        return phrases.at(frame)

    def communicator(self, comm: Communicator) -> str:
        return phrases.communicator(codec.replace(comm, site=self.line(comm.site)))

    def _unreceived(self, fault: faults.Unreceived) -> Told:
        tag = "" if fault.tag is None else f" with tag {fault.tag}"
        sent = f"rank {fault.rank} sent{self._at(fault.site)} on {self.communicator(fault.comm)}"
        message = f"rank {fault.destination} never received {plural(fault.number, 'message')}{tag} that {sent}"
        return "unreceived-message", message, [fault.site]

    def _request(self, fault: faults.Unfinished) -> str:
        tag = "any tag" if fault.tag == "any" else f"tag {fault.tag}"
        peer = "any rank" if fault.peer == "any" else "another job" if fault.peer == -1 else f"rank {fault.peer}"
        where = f"{self._at(fault.site)} on {self.communicator(fault.comm)}"
        if fault.what == "message":
            return f"{tag} from {peer}, which it matched with a probe{where}"
        what = {"send": f"send of {tag} to {peer}", "receive": f"receive of {tag} from {peer}"}.get(fault.what)
        return f"the {what or fault.what} that it started{where}"

    def _unfinished(self, fault: faults.Unfinished) -> Told:
        if fault.what == "message":
            return "unreceived-message", f"rank {fault.rank} never received {self._request(fault)}", [fault.site]
        return "unfinished-request", f"rank {fault.rank} never completed {self._request(fault)}", [fault.site]

    def _freed(self, fault: faults.FreedReceive) -> Told:
        message = f"rank {fault.receive.rank} freed {self._request(fault.receive)}, while it was active"
        return "freed-receive", message, [fault.receive.site]

    def _in(self, party: faults.Party) -> str:
        return f"{party.function}{self._at(party.site)}"

    def _types(self, fault: faults.TypeMismatch) -> str:
        sender, receiver = fault.sender, fault.receiver
        where = f", from byte {fault.offset} of the data" if fault.offset else ""
        if not fault.comm:
            return f"rank {sender.rank}'s {self._in(sender)} stores {fault.sent} as {fault.received}{where}"
        tag = "" if fault.tag is None else f" with tag {fault.tag}"
        return (
            f"rank {sender.rank} sent {fault.sent}{tag} in {self._in(sender)}, but rank {receiver.rank} received it "
            f"as {fault.received} in {self._in(receiver)} on {self.communicator(fault.comm)}{where}"
        )

    def _changed(self, fault: faults.ChangedBuffer) -> str:
        send, completion = map(self._in, fault)
        return f"rank {fault.send.rank} changed the buffer of {send} before completing that with {completion}"

    def _shared(self, fault: faults.SharedBuffer) -> str:
        first, second = ("write" if writes else "read" for writes in fault.writes)
        later, active = self._in(fault.later), self._in(fault.active)
        if later == active and "endrecv" in fault.later.function:
            return f"rank {fault.later.rank} gave {later} send and receive buffers that overlap"
        return f"rank {fault.later.rank}'s {later} {second}s a buffer that the unfinished {active} still {first}s"

    def _race(self, fault: faults.Race) -> str:
        taken, other = (f"rank {send.rank} sent{self._at(send.site)}" for send in fault[1:])
        receive = f"rank {fault.receive.rank}'s {self._in(fault.receive)}"
        return f"{receive} matched what {taken}, but with MPI_ANY_SOURCE it could have matched what {other}"

    def _unsafe(self, fault: faults.Unsafe) -> str:
        luck = "buffered a send" if fault.is_buffered else "let a collective return early"
        waits = [
            f"rank {party.rank} in {self._in(party)} for rank {awaited.rank}"
            for party, awaited in zip(fault.cycle[:MAX_LISTED], [*fault.cycle[1:], fault.cycle[0]])
        ]
        rest = f", and so on around {len(fault.cycle)} ranks" if len(fault.cycle) > MAX_LISTED else ""
        return f"the job finished only because MPI {luck}; otherwise these wait for ever: {', '.join(waits)}{rest}"

    def _unwaited(self, fault: faults.Unwaited) -> Told:
        calls = " or ".join(f"{function}{self._at(site)}" for function, site in fault.calls[:MAX_LISTED])
        calls += " or another call" if len(fault.calls) > MAX_LISTED else ""
        message = f"rank {fault.rank} never completed {plural(fault.number, 'request')} from {calls}"
        return "unfinished-request", message, [site for _, site in fault.calls]

    def _call(self, call: Collective | None, others: Sequence[Collective]) -> str:
        """With those of its arguments in which it differs from the other calls of that function."""
        if call is None:
            return "made no such call"
        namesakes = [other for other in others if other.function == call.function]
        details = []
        if any(namesake.root != call.root for namesake in namesakes):
            details.append(f"root {call.root}")
        if any(namesake.operation != call.operation for namesake in namesakes):
            details.append(f"{call.operation}")
        if any(namesake.bytes != call.bytes for namesake in namesakes):
            details.append("an unknown size" if call.bytes is None else f"{call.bytes} bytes")
        return f"called {call.function}{' with ' if details else ''}{' and '.join(details)}{self._at(call.site)}"

    def _mismatch(self, fault: faults.Mismatch) -> Told:
        sides = sorted(fault.sides, key=len)[:MAX_LISTED]
        calls = [call for side in sides if (call := fault.calls[side[0]])]
        by_line: dict[str, list[int]] = {}
        for side in sides:
            for rank in side:
                by_line.setdefault(self._call(fault.calls[rank], calls), []).append(rank)
        parts = [f"{ranks.phrase(members)} {text}" for text, members in list(by_line.items())[: 2 * MAX_LISTED]]
        lead = f"ranks first diverged at collective number {fault.sequence} on {self.communicator(fault.comm)}"
        return "collective-mismatch", f"{lead}: {', but '.join(parts)}", [call.site for call in calls]

    def _late_mismatch(self, fault: faults.LateMismatch) -> Told:
        odd, *others = sorted(fault.sides, key=len)
        message = (
            f"ranks diverged between collectives number {fault.first} and {fault.last} on "
            f"{self.communicator(fault.comm)}: the calls of {ranks.phrase(odd)} differ from those of "
            f"{ranks.phrase(itertools.chain(*others))}. The journals had no room to list these calls; {MORE_ROOM}"
        )
        return "collective-mismatch", message, []

    def _held_lock(self, fault: faults.HeldLock) -> Told:
        part = "all" if fault.target is None else f"rank {fault.target}'s part"
        lock = f"the lock that it took{self._at(fault.site)} on {part} of {self.communicator(fault.comm)}"
        return "window-lock", f"rank {fault.rank} never gave back {lock}", [fault.site]

    def tell(self, fault: faults.Mistake) -> Told:
        sites = [party.site for party in _parties(fault)]
        if isinstance(fault, faults.TypeMismatch):
            return "type-mismatch", self._types(fault), sites
        if isinstance(fault, faults.ChangedBuffer):
            return "buffer-misuse", self._changed(fault), sites
        if isinstance(fault, faults.SharedBuffer):
            return "buffer-misuse", self._shared(fault), sites
        if isinstance(fault, faults.Leak):
            handles = f"{plural(fault.number, 'handle')} from {self._in(fault.maker)}"
            return "handle-leak", f"rank {fault.maker.rank} never freed {handles}", sites
        if isinstance(fault, faults.Race):
            return "wildcard-race", self._race(fault), sites[:1]
        if isinstance(fault, faults.Unsafe):
            return "unsafe-send" if fault.is_buffered else "unsafe-collective", self._unsafe(fault), sites
        if isinstance(fault, faults.FreedReceive):
            return self._freed(fault)
        if isinstance(fault, faults.Unreceived):
            return self._unreceived(fault)
        if isinstance(fault, faults.Unfinished):
            return self._unfinished(fault)
        if isinstance(fault, faults.Unwaited):
            return self._unwaited(fault)
        if isinstance(fault, faults.Mismatch):
            return self._mismatch(fault)
        if isinstance(fault, faults.LateMismatch):
            return self._late_mismatch(fault)
        if isinstance(fault, faults.HeldLock):
            return self._held_lock(fault)
        return "missing-finalize", f"rank {fault.rank} exited without calling MPI_Finalize", []


def _parties(fault: faults.Mistake) -> Sequence[faults.Party]:
    return (
        fault.cycle if isinstance(fault, faults.Unsafe) else [part for part in fault if isinstance(part, faults.Party)]
    )


def _likeness(fault: faults.Mistake) -> object:
    if isinstance(fault, (faults.Race, faults.FreedReceive)):
        return fault.receive.site
    if isinstance(fault, faults.Mismatch):
        return frozenset(call and (call.function, call.site) for call in fault.calls.values())
    if isinstance(fault, faults.Unwaited):
        return fault.calls
    if isinstance(fault, (faults.Unreceived, faults.Unfinished, faults.HeldLock)):
        return fault.site
    return frozenset(party.site for party in _parties(fault))


def _involved(fault: faults.Mistake) -> list[int]:
    if isinstance(fault, faults.LateMismatch):
        return list(itertools.chain(*fault.sides))
    if isinstance(fault, faults.Mismatch):
        return list(fault.calls)
    if isinstance(fault, faults.Unreceived):
        return [fault.rank, fault.destination]
    if isinstance(fault, (faults.Race, faults.FreedReceive)):
        return [fault.receive.rank]
    if isinstance(fault, (faults.Unfinished, faults.Unwaited, faults.HeldLock, faults.NotFinalized)):
        return [fault.rank]
    return [party.rank for party in _parties(fault)]


def _culprits(fault: faults.Mistake) -> list[int]:
    return minority(fault.sides) if isinstance(fault, (faults.Mismatch, faults.LateMismatch)) else _involved(fault)


def _likewise(alike: Sequence[faults.Mistake]) -> str:
    if len(alike) == 1:
        return ""
    others = {rank for fault in alike[1:] for rank in _involved(fault)}.difference(_involved(alike[0]))
    return f"; likewise {ranks.phrase(others)}" if others else f"; and {len(alike) - 1} more like it"


def _gaps(runs: Sequence[Run]) -> list[str]:
    if not runs:
        return [NO_RANKS]
    sentences = []
    for run in runs:
        for gap, members in run.gaps.items():
            were, each = ("was", "it") if ranks.count(members) == 1 else ("were", "each")
            sentences.append(f"{ranks.phrase_ranges(members)} {were} not checked, since {each} {GAPS[gap]}")
        if left_out := {rank: journal.left_out for rank, journal in run.journals.items() if journal.left_out}:
            sentences.append(
                f"up to {plural(max(left_out.values()), 'freed communicator')} of {ranks.phrase(left_out)} went "
                f"unchecked, since the journals had no room for more; {MORE_ROOM}"
            )
        if untyped := [rank for rank, journal in run.journals.items() if journal.lost_types]:
            sentences.append(
                f"the types of some later messages of {ranks.phrase(untyped)} went unchecked, since the journals had "
                f"no room for more; {MORE_ROOM}"
            )
    return list(dict.fromkeys(sentences))


def _unseen(runs: Sequence[Run]) -> tuple[int, ...]:
    members = itertools.chain.from_iterable(ranks.members(each) for run in runs for each in run.gaps.values())
    return tuple(sorted(set(itertools.islice(members, MAX_UNSEEN))))


def _unchecked(found: Sequence[faults.Fault], teller: Teller) -> list[str]:
    members: dict[tuple[str, str], set[int]] = {}
    for fault in found:
        if isinstance(fault, faults.Unchecked):
            members.setdefault((fault.reason, teller.communicator(fault.comm)), set()).add(fault.rank)
    sentences = [UNCHECKED[why].format(ranks=ranks.phrase(who), comm=comm) for (why, comm), who in members.items()]
    if len(sentences) > MAX_LISTED:
        rest = plural(len(sentences) - MAX_LISTED, "more communicator")
        return [*sentences[:MAX_LISTED], f"{rest} could not be checked in full"]
    return sentences


def explain(runs: Sequence[Run], found: Sequence[faults.Fault], lines: Lines, rules: Sequence[Rule]) -> Diagnosis:
    """The job has ended, so there is no verdict on it."""
    teller = Teller(lines)
    folded: dict[object, list[faults.Mistake]] = {}
    for fault in found:
        if not isinstance(fault, faults.Unchecked):
            folded.setdefault((type(fault), _likeness(fault)), []).append(fault)

    findings: list[Finding] = []
    notes = []
    culprits: set[int] = set()
    places: dict[tuple[str, int], Frame] = {}
    for alike in folded.values():
        kind, message, sites = teller.tell(alike[0])
        message += _likewise(alike)
        frames = [lines(site) for site in sites if site]
        is_librarys = bool(sites) and all(site and libraries.is_in_library(site) for site in sites)
        is_slight = kind in ADVICE or (isinstance(alike[0], faults.SharedBuffer) and alike[0].awaits_reply)
        if any(rule.ignores(kind, frames) for rule in rules) or (is_librarys and is_slight):
            continue
        if is_librarys or kind in ADVICE:
            notes.append(f"note: {message}. {ADVICE.get(kind, IN_A_LIBRARY)} [{kind}]")
            continue
        culprits = culprits if findings else {rank for fault in alike for rank in _culprits(fault)}
        findings.append(Finding(kind, tuple(sorted({rank for fault in alike for rank in _involved(fault)})), message))
        for frame in frames if len(findings) <= MAX_FINDINGS else ():
            if frame.file and frame.line:
                places[frame.file, frame.line] = Frame(frame.function, frame.file, frame.line)
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{plural(len(notes) - MAX_NOTES, 'more note')} left out; hide those above with --ignore"]

    return Diagnosis(
        "unknown",
        findings=tuple(findings[:MAX_FINDINGS]),
        unseen=_unseen(runs),
        summary=f"Check: {plural(len(findings), 'error')} that MPI let pass.",
        limits=(*notes, *_gaps(runs), *_unchecked(found, teller)),
        culprits=tuple(sorted(culprits)),
        places=tuple(places.values()),
    )
