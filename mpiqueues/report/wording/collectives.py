"""The stories of findings about collectives."""

from __future__ import annotations

from collections.abc import Sequence

from ...explain import findings as found
from ...model import Frame, calls, ranks
from ...model.calls import Trait
from ...proof.collectives import Round, Signature
from ...proof.job import GlobalCommunicator, Job
from . import phrases
from .phrases import Story, at, collective_among, with_verb

MAX_SIDES = 4
SKIPPED_OR_ROOTS = "a call was skipped, or the roots differ"


def _on(communicator: GlobalCommunicator | None) -> str:
    return f"on {phrases.communicator(communicator.sample)}" if communicator else "(taken to be on MPI_COMM_WORLD)"


def _may_be_left_early(function: str) -> bool:
    """Without the tracker, a rank that is not in such a call may well have been in it."""
    return calls.has(function, Trait.TO_ROOT | Trait.FROM_ROOT)


def _by_line(round_: Round) -> dict[tuple[Signature, str], tuple[list[int], Frame | None]]:
    lines: dict[tuple[Signature, str], tuple[list[int], Frame | None]] = {}
    for signature, side in round_.sides.items():
        for rank, record in side:
            lines.setdefault((signature, at(record.site)), ([], record.site))[0].append(rank)
    return dict(list(lines.items())[:MAX_SIDES])


def _calls_in(round_: Round) -> str:
    parts = (
        f"{ranks.phrase(members)} called {collective_among(signature, round_.sides)}{place}"
        for (signature, place), (members, _) in _by_line(round_).items()
    )
    return ", but ".join(parts)


def _parting(communicator: GlobalCommunicator, sequence: int, round_: Round) -> tuple[str, list[Frame | None]]:
    sentence = f"ranks first diverged at collective number {sequence} {_on(communicator)}: {_calls_in(round_)}"
    return sentence, [site for _, site in _by_line(round_).values()]


def _mismatch_headline(culprits: Sequence[int], sides: dict[Signature, list[int]]) -> str | None:
    if len(sides) != 2:
        return f"{with_verb(culprits, 'calls', 'call')} other collectives than the rest" if culprits else None
    (odd, few), (usual, many) = sorted(sides.items(), key=lambda side: len(side[1]))
    theirs, others = collective_among(odd, sides), collective_among(usual, sides)
    return f"{ranks.phrase(few)} called {theirs} where {ranks.phrase(many)} called {others}"


def diverged(job: Job, finding: found.Diverged) -> Story:
    divergence = finding.divergence
    sides = {signature: [rank for rank, _ in side] for signature, side in divergence.round.sides.items()}
    headline = _mismatch_headline(finding.culprits, sides)
    message, places = _parting(divergence.communicator, divergence.sequence, divergence.round)
    if divergence.parted_at and divergence.parting:
        message, places = _parting(divergence.communicator, divergence.parted_at, divergence.parting)
        clue = message
        message += f"; at number {divergence.sequence}, {_calls_in(divergence.round)}"
        if finding.culprits:
            headline = f"{with_verb(finding.culprits, 'is', 'are')} out of step with the others' collectives"
        return Story("collective-mismatch", message, headline, [clue], places)
    is_current = all(
        (call := job.processes[members[0]].call) and call.function == s.function for s, members in sides.items()
    )
    return Story("collective-mismatch", message, headline, [] if is_current else [message], places)


def different_collectives(job: Job, finding: found.DifferentCollectives) -> Story:
    sides: dict[Signature, list[int]] = {}
    for instance in finding.instances:
        sides.setdefault(instance.signature, []).extend(instance.inside)
    where = _on(finding.communicator)
    if len(sides) == 1:
        lead = f"all ranks {where} are in one call and yet wait for each other, so its arguments differ"
        return Story("collective-mismatch", f"{lead}: {phrases.where_are(job, finding.ranks)}", None, [lead])
    headline = _mismatch_headline(finding.culprits, sides)
    functions = {signature.function for signature in sides}
    if len(functions) == 1:
        parts = (f"{ranks.phrase(members)} called {collective_among(side, sides)}" for side, members in sides.items())
        message = f"ranks gave one collective different arguments {where}: {', but '.join(parts)}"
        return Story("collective-mismatch", message, headline)
    if len(sides) == 2 and any(map(_may_be_left_early, functions)):
        (odd, few), (usual, many) = sorted(sides.items(), key=lambda side: len(side[1]))
        headline = (
            f"{with_verb(few, 'is', 'are')} in {odd.function} while {with_verb(many, 'is', 'are')} in {usual.function}"
        )
        if finding.culprits and set(few).isdisjoint(finding.culprits):
            headline = f"{with_verb(few, 'waits', 'wait')} in {odd.function} for {ranks.phrase(finding.culprits)}"
        headline += f": {SKIPPED_OR_ROOTS}"
    message = f"ranks are in different collectives {where}: {phrases.where_are(job, finding.ranks)}"
    return Story("collective-mismatch", message, headline)


def left_behind(job: Job, finding: found.LeftBehind) -> Story:
    instance = finding.instance
    clues = [
        f"rank {each.receiver} expects {each.expected} bytes from rank {each.sender}, which sends it {each.sent}"
        for each in finding.miscounts
    ]
    headline = f"the counts of {instance.function} disagree, and {with_verb(instance.inside, 'is', 'are')} still in it"
    if finding.step and not clues:
        _, queue, operation = finding.step
        amount = "a message" if operation.bytes is None else f"{operation.bytes} bytes"
        what = f"waits for {amount} from" if queue == "receives" else f"has {amount} for"
        headline = f"{with_verb(instance.inside, 'is', 'are')} left behind in {instance.function}"
        clues = [
            f"rank {instance.inside[0]} {what} rank {operation.world_peer}, which has gone on: their counts "
            "disagree, or it skipped the call"
        ]
    return Story("collective-mismatch", f"{headline}: {'; '.join(clues)}", headline, clues)


def other_communicator(job: Job, finding: found.OtherCommunicator) -> Story:
    instance = finding.instance
    assert instance.communicator is not None
    here = phrases.place_of(job.processes[instance.inside[0]])
    there = finding.call.site if finding.call else phrases.place_of(job.processes[finding.others[0]])
    sides = [(instance.entered, instance.communicator, here), (finding.others, finding.other, there)]
    (few, odd, odd_place), (many, usual, usual_place) = sorted(sides, key=lambda side: len(side[0]))
    headline = f"{ranks.phrase(few)} called {instance.function} on another communicator than {ranks.phrase(many)}"
    if len(few) == len(many):
        headline = f"{ranks.phrase(few)} and {ranks.phrase(many)} called {instance.function} on different communicators"
    second_place = "" if at(usual_place) == at(odd_place) else at(usual_place)
    clue = (
        f"{ranks.phrase(few)} called it{at(odd_place)} {_on(odd)}, and {ranks.phrase(many)}{second_place} {_on(usual)}"
    )
    places = [odd_place, usual_place, odd.sample.site, usual.sample.site]
    return Story("communicator-mismatch", f"{headline}: {clue}", headline, [clue], places)


def missing_from_collective(job: Job, finding: found.MissingFromCollective) -> Story:
    instance, culprits = finding.instance, finding.culprits
    inside = with_verb(instance.inside, "is", "are")
    message = f"{inside} in {instance.function} {_on(instance.communicator)}"
    message += f", but {phrases.where_are(job, instance.absent)}"
    may_have_left = not instance.round and _may_be_left_early(instance.function)
    if may_have_left:
        message += "; if roots differ, a rank may have left it early"
        absent = with_verb(instance.absent, "is", "are")
        headline = f"{absent} not in the {instance.function} that {inside} in: {SKIPPED_OR_ROOTS}"
    elif culprits and culprits[0] in instance.entered:
        headline = f"{with_verb(culprits, 'is', 'are')} alone in {instance.function}, which the others have not called"
    else:
        absent = with_verb(culprits or instance.absent, "has", "have")
        headline = f"{absent} not entered the {instance.function} that {inside} in"
    if finding.parting and instance.communicator:
        clue, places = _parting(instance.communicator, *finding.parting)
        return Story("missing-collective", message, headline, [clue], places)
    return Story("missing-collective", message, headline)


def skipped_exchange(job: Job, finding: found.SkippedExchange) -> Story:
    function = finding.instance.function
    owed = f"the messages that {with_verb(finding.waiters, 'waits', 'wait')} for"
    headline = f"{ranks.phrase(finding.skippers)} went on to {function} without {owed}"
    kind = "peer-finalized" if function == "MPI_Finalize" else "missing-collective"
    return Story(kind, f"{headline}: {phrases.where_are(job, finding.waiters)}", headline)
