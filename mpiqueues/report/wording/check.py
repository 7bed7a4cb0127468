"""Put the errors that a check found into English. Those of one line are told once."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ... import codec
from ...base.text import plural
from ...explain.check import faults, libraries
from ...explain.check.ignore import Rule
from ...explain.check.runs import Gap, Run
from ...explain.components import minority
from ...model import Collective, Communicator, Diagnosis, Finding, Frame, ranks, stacks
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


class Description(NamedTuple):
    kind: str
    message: str
    ranks: Sequence[int]
    sites: Sequence[Frame | None] = ()
    sides: Sequence[Sequence[int]] = ()  # Of ranks that disagree.
    likeness: object = None  # What faults of one type share if they are told as one. By default, their sites.

    @property
    def culprits(self) -> Sequence[int]:
        return minority(self.sides) if self.sides else self.ranks


def _between(kind: str, message: str, *calls: faults.CallSite) -> Description:
    return Description(kind, message, [call.rank for call in calls], [call.site for call in calls])


class _Wording:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines

    def _at(self, site: Frame | None) -> str:
        frame = site and self._lines(site)
        if frame and not frame.file and frame.module:
            return f" in {frame.function or frame.module.rpartition('/')[2]}"
        return phrases.at(frame)

    def _in(self, call: faults.CallSite) -> str:
        return f"{call.function}{self._at(call.site)}"

    def communicator(self, comm: Communicator) -> str:
        return phrases.communicator(codec.replace(comm, site=comm.site and self._lines(comm.site)))

    @functools.singledispatchmethod
    def describe(self, fault: faults.Fault) -> Description:
        """Each type of fault has one of the methods below."""
        raise NotImplementedError(fault)

    @describe.register
    def _unreceived(self, fault: faults.Unreceived) -> Description:
        tag = "" if fault.tag is None else f" with tag {fault.tag}"
        sent = f"rank {fault.rank} sent{self._at(fault.site)} on {self.communicator(fault.comm)}"
        message = f"rank {fault.destination} never received {plural(fault.number, 'message')}{tag} that {sent}"
        return Description("unreceived-message", message, [fault.rank, fault.destination], [fault.site])

    def _request(self, fault: faults.Unfinished) -> str:
        tag = "any tag" if fault.tag == "any" else f"tag {fault.tag}"
        peer = "any rank" if fault.peer == "any" else "another job" if fault.peer == -1 else f"rank {fault.peer}"
        where = f"{self._at(fault.site)} on {self.communicator(fault.comm)}"
        if fault.what == "message":
            return f"{tag} from {peer}, which it matched with a probe{where}"
        what = {"send": f"send of {tag} to {peer}", "receive": f"receive of {tag} from {peer}"}.get(fault.what)
        return f"the {what or fault.what} that it started{where}"

    @describe.register
    def _unfinished(self, fault: faults.Unfinished) -> Description:
        if fault.was_freed:
            kind, deed = "freed-receive", f"freed {self._request(fault)}, while it was active"
        elif fault.what == "message":
            kind, deed = "unreceived-message", f"never received {self._request(fault)}"
        else:
            kind, deed = "unfinished-request", f"never completed {self._request(fault)}"
        return Description(kind, f"rank {fault.rank} {deed}", [fault.rank], [fault.site], likeness=(kind, fault.site))

    @describe.register
    def _types(self, fault: faults.TypeMismatch) -> Description:
        sender, receiver = fault.sender, fault.receiver
        if fault.comm:
            tag = "" if fault.tag is None else f" with tag {fault.tag}"
            message = (
                f"rank {sender.rank} sent {fault.sent}{tag} in {self._in(sender)}, but rank {receiver.rank} received "
                f"it as {fault.received} in {self._in(receiver)} on {self.communicator(fault.comm)}"
            )
        else:
            message = f"rank {sender.rank}'s {self._in(sender)} stores {fault.sent} as {fault.received}"
        where = f", from byte {fault.offset} of the data" if fault.offset else ""
        return _between("type-mismatch", message + where, sender, receiver)

    @describe.register
    def _changed(self, fault: faults.ChangedBuffer) -> Description:
        send, completion = map(self._in, fault)
        message = f"rank {fault.send.rank} changed the buffer of {send} before completing that with {completion}"
        return _between("buffer-misuse", message, *fault)

    @describe.register
    def _shared(self, fault: faults.SharedBuffer) -> Description:
        first, second = ("write" if writes else "read" for writes in fault.writes)
        later, active = self._in(fault.later), self._in(fault.active)
        message = f"rank {fault.later.rank}'s {later} {second}s a buffer that the unfinished {active} still {first}s"
        if later == active and "endrecv" in fault.later.function:
            message = f"rank {fault.later.rank} gave {later} send and receive buffers that overlap"
        return _between("buffer-misuse", message, fault.active, fault.later)

    @describe.register
    def _leak(self, fault: faults.Leak) -> Description:
        handles = f"{plural(fault.number, 'handle')} from {self._in(fault.maker)}"
        return _between("handle-leak", f"rank {fault.maker.rank} never freed {handles}", fault.maker)

    @describe.register
    def _race(self, fault: faults.Race) -> Description:
        taken, other = (f"rank {send.rank} sent{self._at(send.site)}" for send in fault[1:])
        receive = f"rank {fault.receive.rank}'s {self._in(fault.receive)}"
        message = f"{receive} matched what {taken}, but with MPI_ANY_SOURCE it could have matched what {other}"
        return _between("wildcard-race", message, fault.receive)

    @describe.register
    def _unsafe(self, fault: faults.Unsafe) -> Description:
        luck = "buffered a send" if fault.is_buffered else "let a collective return early"
        waits = [
            f"rank {call.rank} in {self._in(call)} for rank {awaited.rank}"
            for call, awaited in zip(fault.cycle[:MAX_LISTED], [*fault.cycle[1:], fault.cycle[0]])
        ]
        rest = f", and so on around {len(fault.cycle)} ranks" if len(fault.cycle) > MAX_LISTED else ""
        message = f"the job finished only because MPI {luck}; otherwise these wait for ever: {', '.join(waits)}{rest}"
        return _between("unsafe-send" if fault.is_buffered else "unsafe-collective", message, *fault.cycle)

    @describe.register
    def _unwaited(self, fault: faults.Unwaited) -> Description:
        calls = " or ".join(map(self._in, fault.calls[:MAX_LISTED]))
        calls += " or another call" if len(fault.calls) > MAX_LISTED else ""
        message = f"rank {fault.calls[0].rank} never completed {plural(fault.number, 'request')} from {calls}"
        told = _between("unfinished-request", message, *fault.calls)
        return told._replace(likeness=tuple((call.function, call.site) for call in fault.calls))

    def _call(self, call: Collective | None, others: Sequence[Collective]) -> str:
        return f"called {phrases.collective_among(call, others)}{self._at(call.site)}" if call else "made no such call"

    @describe.register
    def _mismatch(self, fault: faults.Mismatch) -> Description:
        sides = sorted(fault.sides, key=len)[:MAX_LISTED]
        calls = [call for side in sides if (call := fault.calls[side[0]])]
        by_line: dict[str, list[int]] = {}
        for rank in itertools.chain(*sides):
            by_line.setdefault(self._call(fault.calls[rank], calls), []).append(rank)
        parts = [f"{ranks.phrase(members)} {text}" for text, members in list(by_line.items())[: 2 * MAX_LISTED]]
        lead = f"ranks first diverged at collective number {fault.sequence} on {self.communicator(fault.comm)}"
        message, sites = f"{lead}: {', but '.join(parts)}", [call.site for call in calls]
        every_call = frozenset(call and (call.function, call.site) for call in fault.calls.values())
        return Description("collective-mismatch", message, list(fault.calls), sites, fault.sides, every_call)

    @describe.register
    def _late_mismatch(self, fault: faults.LateMismatch) -> Description:
        odd, *others = sorted(fault.sides, key=len)
        rest = list(itertools.chain(*others))
        message = (
            f"ranks diverged between collectives number {fault.first} and {fault.last} on "
            f"{self.communicator(fault.comm)}: the calls of {ranks.phrase(odd)} differ from those of "
            f"{ranks.phrase(rest)}. The journals had no room to list these calls; {MORE_ROOM}"
        )
        return Description("collective-mismatch", message, odd + rest, sides=fault.sides)

    @describe.register
    def _held_lock(self, fault: faults.HeldLock) -> Description:
        part = "all" if fault.target is None else f"rank {fault.target}'s part"
        lock = f"the lock that it took{self._at(fault.site)} on {part} of {self.communicator(fault.comm)}"
        return Description("window-lock", f"rank {fault.rank} never gave back {lock}", [fault.rank], [fault.site])

    @describe.register
    def _not_finalized(self, fault: faults.NotFinalized) -> Description:
        return Description("missing-finalize", f"rank {fault.rank} exited without calling MPI_Finalize", [fault.rank])


def _likewise(alike: Sequence[Description]) -> str:
    if len(alike) == 1:
        return ""
    others = {rank for each in alike[1:] for rank in each.ranks}.difference(alike[0].ranks)
    return phrases.likewise(others) or f"; and {len(alike) - 1} more like it"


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


def _unchecked(found: Sequence[faults.Fault], wording: _Wording) -> list[str]:
    members: dict[tuple[str, str], set[int]] = {}
    for fault in found:
        if isinstance(fault, faults.Unchecked):
            members.setdefault((fault.reason, wording.communicator(fault.comm)), set()).add(fault.rank)
    sentences = [UNCHECKED[why].format(ranks=ranks.phrase(who), comm=comm) for (why, comm), who in members.items()]
    if len(sentences) > MAX_LISTED:
        rest = plural(len(sentences) - MAX_LISTED, "more communicator")
        return [*sentences[:MAX_LISTED], f"{rest} could not be checked in full"]
    return sentences


def _unmatched(rules: Collection[Rule]) -> str:
    numbers = ranks.spell_ranges(ranks.as_set(rule.number for rule in rules))
    lines, them = ("line", "it") if len(rules) == 1 else ("lines", "them")
    return f"note: {lines} {numbers} of the --ignore file matched no finding; correct {them}, or remove {them}"


def explain(runs: Sequence[Run], found: Sequence[faults.Fault], lines: Lines, rules: Sequence[Rule]) -> Diagnosis:
    """The job has ended, so there is no verdict on it."""
    wording = _Wording(lines)
    folded: dict[object, tuple[faults.Fault, list[Description]]] = {}  # With the first of each.
    for fault in found:
        if not isinstance(fault, faults.Unchecked):
            told = wording.describe(fault)
            folded.setdefault((type(fault), told.likeness or frozenset(told.sites)), (fault, []))[1].append(told)

    findings: list[Finding] = []
    notes = []
    culprits: set[int] = set()
    places: dict[tuple[str, int], Frame] = {}
    unmatched = set(rules)
    for first, alike in folded.values():
        kind, message, sites = alike[0].kind, alike[0].message + _likewise(alike), alike[0].sites
        frames = [lines(site) for site in sites if site]
        is_librarys = bool(sites) and all(site and libraries.is_in_library(site) for site in sites)
        is_slight = kind in ADVICE or (isinstance(first, faults.SharedBuffer) and first.awaits_reply)
        matching = {rule for rule in rules if rule.ignores(kind, frames)}
        unmatched -= matching
        if matching or (is_librarys and is_slight):
            continue
        if is_librarys or kind in ADVICE:
            notes.append(f"note: {message}. {ADVICE.get(kind, IN_A_LIBRARY)} [{kind}]")
            continue
        culprits = culprits if findings else {rank for each in alike for rank in each.culprits}
        findings.append(Finding(kind, tuple(sorted({rank for each in alike for rank in each.ranks})), message))
        for frame in frames if len(findings) <= MAX_FINDINGS else ():
            if frame.file and frame.line:
                places[frame.file, frame.line] = stacks.source_line(frame)
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{plural(len(notes) - MAX_NOTES, 'more note')} left out; hide those above with --ignore"]
    if unmatched and any(run.journals for run in runs):
        notes.append(_unmatched(unmatched))

    return Diagnosis(
        "unknown",
        findings=tuple(findings[:MAX_FINDINGS]),
        unseen=_unseen(runs),
        summary=f"Check: {plural(len(findings), 'error')} that MPI let pass.",
        limits=(*notes, *_gaps(runs), *_unchecked(found, wording)),
        culprits=tuple(sorted(culprits)),
        places=tuple(places.values()),
    )
