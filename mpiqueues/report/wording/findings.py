"""The story of each finding. Findings that are alike are told once."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from ... import codec
from ...base import demangle
from ...explain import findings as found
from ...explain import libraries
from ...explain.analysis import Analysis
from ...explain.network import NetworkFault
from ...model import Finding, Process, calls, ranks, stacks
from ...model.calls import Kind
from ...proof.blockages import Awaited
from ...proof.job import Job
from ..style import PLAIN
from . import collectives, near_misses, network, phrases, windows
from .libraries import headline as headline_in_library
from .phrases import Story, with_verb

MAX_OF_A_KIND = 5
LONGEST_PATH = 8
NEAR_MISS_KINDS = {"tag": "tag-mismatch", "communicator": "communicator-mismatch", "order": "communicator-mismatch"}


def _near_miss_message(finding: found.Finding, awaited: Awaited) -> str:
    member, queue, operation = awaited
    peer = "any rank" if operation.world_peer == "any" else f"rank {operation.world_peer}"
    what = f"tag {operation.tag} from {peer}" if queue == "receives" else f"{peer} to receive tag {operation.tag}"
    return f"rank {member.rank} waits for {what} on {phrases.communicator(member.comm)}, but {near_misses.but(finding)}"


def _abnormal_flow(job: Job, finding: found.AbnormalFlow) -> Story:
    flow, members = finding.flow, finding.ranks
    where = phrases.at(flow.origin) or (f" in {PLAIN.frame(flow.origin)}" if flow.origin else "")
    if flow.kind == "signal":
        headline = f"{with_verb(members, 'is', 'are')} in the handler of {flow.name or 'a signal'}"
        headline += f", which came{where}" * bool(where)
    elif flow.kind == "exit":
        headline = f"{with_verb(members, 'has', 'have')} called {flow.name}{where}, and not yet ended"
    else:
        name = demangle.short(flow.name or "")
        headline = f"{ranks.phrase(members)} raised {name}{where}" if where else f"{ranks.phrase(members)} threw {name}"
        headline += ", and the exception is still under way"
    whose = f"on rank {members[0]}, " * (len(members) > 1)
    clues = [f"{whose}{demangle.short(flow.name or '')}: {flow.message}"] if flow.message else []
    clues += [] if job.processes[members[0]].call else [phrases.where_are(job, members)]
    return Story("abnormal-flow", "; ".join([headline, *clues]), headline, clues, [flow.origin])


def _wildcard_race(job: Job, finding: found.WildcardRace) -> Story:
    taken, receiver = finding.taken, finding.receiver
    whose = f"another message of rank {taken.world_peer} in place of rank {finding.passed_over}'s"
    headline = f"rank {receiver.rank}'s MPI_ANY_SOURCE took {whose}"
    clue = (
        f"the receive{phrases.at(taken.site)} keeps taking tag {taken.tag} from rank {taken.world_peer}, and that of "
        f"rank {finding.passed_over} lies unreceived; if rounds share the tag, give each its own"
    )
    return Story("wildcard-race", f"{headline}: {clue}", headline, [clue], [taken.site])


def _in_library(job: Job, finding: libraries.InLibrary) -> Story:
    beneath = TELLERS[type(finding.beneath)](job, finding.beneath)
    return beneath._replace(headline=headline_in_library(job, finding.sides))


def _near_miss(job: Job, finding: found.NearMiss) -> Story:
    kind = NEAR_MISS_KINDS.get(finding.difference, "source-mismatch")
    places = [phrases.place_of(finding.receive.member.process), finding.stray.site]
    return Story(kind, _near_miss_message(finding, finding.receive), places=places)


def _unstarted_request(job: Job, finding: found.UnstartedRequest) -> Story:
    headline = f"rank {finding.owner.rank} has not started the request that rank {finding.awaited.member.rank} needs"
    message = _near_miss_message(finding, finding.awaited)
    return Story("unstarted-request", message, headline, places=[finding.request.site])


def _sent_to_nobody(job: Job, finding: found.SentToNobody) -> Story:
    headline = f"rank {finding.sender.rank} sent to MPI_PROC_NULL what rank {finding.receive.member.rank} waits for"
    message = _near_miss_message(finding, finding.receive)
    return Story("sent-to-nobody", message, headline, places=[finding.envelope.site])


def _finalized(job: Job, finding: found.Finalized) -> Story:
    still = f"{with_verb(finding.waiters, 'is', 'are')} still waiting"
    called = f"{with_verb(finding.ranks, 'has', 'have')} called MPI_Finalize"
    headline = f"{called} while {still}"
    if finding.culprits and finding.culprits[0] not in finding.ranks:
        headline = f"{with_verb(finding.culprits, 'is', 'are')} still waiting, but {called}"
    clues = []
    if libraries.standing(job.processes[finding.ranks[0]]).has_left_script:
        clues.append(f"the script of rank {finding.ranks[0]} has ended, perhaps by an exception: see the job's output")
    message = f"{called} and will never communicate again, but {still}"
    return Story("peer-finalized", message, headline, clues)


def _dead(job: Job, finding: found.Dead) -> Story:
    call = job.processes[finding.waiters[0]].call
    ended = f"{with_verb(finding.ranks, 'has', 'have')} ended"
    if call and calls.kind(call.function) is Kind.INIT:
        headline = f"{ended} before {call.function}, in which {with_verb(finding.waiters, 'waits', 'wait')}"
        advice = "see the job's output for why"
    else:
        headline = f"{ended}, but {with_verb(finding.waiters, 'is', 'are')} still waiting"
        advice = "look for an early MPI_Finalize or exit, a crash in its output, or an out-of-memory kill in dmesg"
    return Story("peer-dead", f"{headline}; {advice}", headline)


def _cycle(job: Job, finding: found.Cycle) -> Story:
    steps = [str(rank) for rank in finding.path]
    if len(steps) == 1:
        return Story("cycle", f"rank {steps[0]} waits for itself")
    if len(steps) > LONGEST_PATH:
        steps[4:-1] = ["..."]
    message = f"ranks wait for each other: {' -> '.join([*steps, steps[0]])}"
    return Story("cycle", message, f"{ranks.phrase(finding.ranks)} wait for each other")


def _unsafe_send(job: Job, finding: found.UnsafeSend) -> Story:
    call = job.processes[finding.ranks[0]].call
    size = "" if finding.send.bytes is None else f" of {finding.send.bytes} bytes"
    relies = f"{with_verb(finding.ranks, 'relies', 'rely')} on MPI to buffer a send{size}"
    advice = "post the receive first, or use MPI_Sendrecv"
    place = f" ({PLAIN.call(call)})" if call else ""
    message = f"{relies}{place}, which it need not do, and for large ones does not; {advice}"
    return Story("unsafe-send", message, relies, [f"MPI need not buffer any send: {advice}"])


def _file_lock(job: Job, finding: found.FileLock) -> Story:
    file = finding.system_call.subject or "a file"
    wanted = with_verb(finding.waiters, "waits", "wait")
    headline = f"rank {finding.holder} holds the lock on {file} for which {wanted}"
    return Story("file-lock", f"{headline}, and is {phrases.whereabouts(job.processes[finding.holder])}", headline)


def _identify(process: Process) -> str:
    where = " on ".join(filter(None, (f"pid {process.pid}" if process.pid else None, process.host)))
    return f"rank {process.world_rank}" + (f" ({where})" if where else "")


def _straggler(job: Job, finding: found.Straggler) -> Story:
    waiting = with_verb(finding.waiters, "waits", "wait")
    places = list(phrases.by_whereabouts(job, finding.ranks).items())
    parts = []
    for place, members in places[:MAX_OF_A_KIND]:
        process = job.processes[members[0]]
        what = f"cannot be read: {process.unknown.get('communicators')}" if process.condition else f"is {place}"
        parts.append(f"{_identify(process)}, which {what}{phrases.likewise(members[1:])}")
    first = job.processes[finding.ranks[0]]
    headline, clues = f"{waiting} for {ranks.phrase(finding.ranks)}", [phrases.where_are(job, finding.ranks)]
    if len(places) == 1 and not first.condition:
        lead = f"{headline}, which {'is' if len(finding.ranks) == 1 else 'are'}"
        sleep = stacks.stuck_thread(first).sleep if first.threads else None
        if len(whole := f"{lead} {places[0][0]}") <= phrases.LONGEST_CAUSE:
            headline, clues = whole, []
        elif sleep:  # The clue has the whole path.
            name = sleep.subject and os.path.basename(sleep.subject)
            headline = f"{lead} {phrases.system_call(codec.replace(sleep, subject=name or sleep.subject))}"
    message = f"{waiting} for {'; and for '.join(parts)}"
    return Story("straggler", message, headline, clues, [phrases.place_of(first)])


def _stopped(job: Job, finding: found.Stopped) -> Story:
    process = job.processes[finding.ranks[0]]
    if process.condition == "stopped":
        message = f"{_identify(process)} is stopped by a signal; `kill -CONT {process.pid}` lets it go on"
    else:
        message = f"{_identify(process)} may not be running: {process.unknown.get('communicators')}"
    headline = f"{with_verb(finding.ranks, 'is', 'are')} stopped, and others wait"
    return Story("rank-stopped", message + phrases.likewise(finding.ranks[1:]), headline, [message])


def _likely_deadlock(job: Job, finding: found.LikelyDeadlock) -> Story:
    every = "every rank" if len(finding.ranks) == job.size else f"each of {ranks.phrase(finding.ranks)}"
    doubt = "stacks alone cannot show whether messages are moving"
    return Story("likely-deadlock", f"{every} is blocked in MPI, which is likely a deadlock; {doubt}")


TELLERS: dict[type, Callable[[Job, Any], Story]] = {
    found.AbnormalFlow: _abnormal_flow,
    found.WildcardRace: _wildcard_race,
    libraries.InLibrary: _in_library,
    found.LeftBehind: collectives.left_behind,
    found.NearMiss: _near_miss,
    found.UnstartedRequest: _unstarted_request,
    found.SentToNobody: _sent_to_nobody,
    found.Diverged: collectives.diverged,
    found.DifferentCollectives: collectives.different_collectives,
    found.OtherCommunicator: collectives.other_communicator,
    found.MissingFromCollective: collectives.missing_from_collective,
    found.SkippedExchange: collectives.skipped_exchange,
    found.Finalized: _finalized,
    found.Dead: _dead,
    found.Cycle: _cycle,
    found.UnsafeSend: _unsafe_send,
    found.FileLock: _file_lock,
    found.WindowLock: windows.lock,
    found.WindowEpoch: windows.epoch,
    found.Straggler: _straggler,
    found.Stopped: _stopped,
    NetworkFault: network.tell,
    found.LikelyDeadlock: _likely_deadlock,
}


def _likeness(analysis: Analysis, finding: found.Finding) -> object:
    """What findings of one type share if they are the same fault, met by other ranks."""
    if isinstance(finding, found.NearMiss):
        return finding.difference, finding.receive.operation.tag, finding.stray.tag
    if isinstance(finding, found.AbnormalFlow):
        return finding.flow
    if isinstance(finding, (found.WindowLock, found.WindowEpoch)):
        return finding.obstacle
    blockage = analysis.blocked.get(finding.ranks[0]) if finding.ranks else None
    call = blockage.cohort.blocked.call if blockage else None
    return call and (call.function, call.file, call.line)


def _told_once(job: Job, alike: Sequence[found.Finding]) -> tuple[Finding, Story]:
    first = alike[0]
    told = TELLERS[type(first)](job, first)
    everyone = {rank for finding in alike for rank in finding.ranks}
    others = everyone.difference(first.ranks)
    if isinstance(first, found.NearMiss):  # It is about the ranks that wait. The senders are only named.
        others = {miss.receive.member.rank for miss in alike[1:] if isinstance(miss, found.NearMiss)}
    likewise = phrases.likewise(others)
    is_symptom = (first.beneath if isinstance(first, libraries.InLibrary) else first).is_symptom
    finding = Finding(told.kind, tuple(sorted(everyone)), told.message + likewise, is_symptom)
    return finding, told._replace(headline=told.headline and told.headline + likewise)


def tell(analysis: Analysis) -> list[tuple[Finding, Story]]:
    folded: dict[object, list[found.Finding]] = {}
    keys_by_type: dict[object, list[object]] = {}
    for finding in analysis.findings:
        keys = keys_by_type.setdefault((type(finding), finding.is_symptom), [])
        key: object = (type(finding), finding.is_symptom, _likeness(analysis, finding))
        if key not in folded and len(keys) == MAX_OF_A_KIND:
            key = keys[-1]
        elif key not in folded:
            keys.append(key)
        folded.setdefault(key, []).append(finding)
    return [_told_once(analysis.job, alike) for alike in folded.values()]
