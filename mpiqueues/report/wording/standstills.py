"""Say why a job stands still where MPI is not the reason, and what made the watchdog report on it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ... import codec
from ...base.text import plural
from ...explain import standstills
from ...explain.analysis import Analysis
from ...model import Blame, Diagnosis, Finding, Occasion, ranks, stacks
from ...proof.job import Job
from ..style import PLAIN
from . import phrases
from .phrases import with_verb

MOST_HOSTS, MOST_PLACES = 4, 4


def hosts_of(job: Job, members: Iterable[int]) -> list[str]:
    return sorted({host for rank in members if rank in job.samples and (host := job.processes[rank].host)})


def _on_hosts(job: Job, members: Iterable[int]) -> str:
    hosts = hosts_of(job, members)
    more = f" and {plural(len(hosts) - MOST_HOSTS, 'other node')}" if hosts[MOST_HOSTS:] else ""
    return f" on {', '.join(hosts[:MOST_HOSTS])}{more}" if hosts else ""


def _leading(diagnosis: Diagnosis, finding: Finding, **changes: object) -> Diagnosis:
    return codec.replace(diagnosis, findings=(finding, *diagnosis.findings), **changes)


def with_mismatch(job: Job, diagnosis: Diagnosis) -> Diagnosis | None:
    alone = job.ranks_where(lambda process: process.alone)
    if not alone:
        return None
    mpi = job.samples[alone[0]].mpi or "the program's MPI"
    headline = f"the launcher started {job.size} ranks, but {with_verb(alone, 'is', 'are each')} a job of one"
    advice = f"the launcher does not match {mpi}; use the mpirun that came with it, or under srun choose --mpi"
    summary = f"{diagnosis.verdict.capitalize()}: {headline}."
    blame = Blame("system", "the launcher and the MPI do not belong together")
    finding = Finding("launcher-mismatch", tuple(alone), f"{headline}: {advice}")
    return _leading(diagnosis, finding, summary=summary, clues=(advice,), blame=blame)


def _with_start_up(job: Job, diagnosis: Diagnosis) -> Diagnosis | None:
    found = standstills.start_up(job)
    if found is None or diagnosis.verdict not in ("waiting", "unknown"):
        return None
    waiting = f"{with_verb(found.waiting, 'waits', 'wait')} in {found.function}"
    clues = [f"{with_verb(found.absent, 'has', 'have')} no process that could be read"] if found.absent else []
    if found.late:
        late = f"{ranks.phrase(found.late)}{_on_hosts(job, found.late)}"
        headline = f"{late} {'has' if len(found.late) == 1 else 'have'} not reached {found.function}"
        clues.insert(0, phrases.where_are(job, found.late))
        finding = Finding("start-up", tuple(found.late), f"{headline}, while {waiting}")
        return _leading(diagnosis, finding, summary=f"Waiting: {headline}.", clues=tuple(clues), culprits=finding.ranks)
    if found.absent:
        return codec.replace(diagnosis, clues=(*diagnosis.clues, *clues))
    headline = f"every rank is in {found.function}, so they wait for the launcher's daemons or for the network"
    return _leading(diagnosis, Finding("start-up", tuple(found.waiting), headline), summary=f"Waiting: {headline}.")


def _with_lock_cycle(job: Job, diagnosis: Diagnosis) -> Diagnosis:
    locked = sorted(job.ranks_where(standstills.lock_cycle))
    if not locked:
        return diagnosis
    cycle = standstills.lock_cycle(job.processes[locked[0]])
    places = [phrases.own_frame(wait.thread) for wait in cycle]
    clues = [
        f"thread {wait.thread.id}{f' in {PLAIN.frame(place)}' if place else ''} waits for a mutex that "
        + ("it holds itself" if wait.owner == wait.thread.id else f"thread {wait.owner} holds")
        for wait, place in zip(cycle, places)
    ]
    whose = ranks.phrase(locked)
    headline = (
        f"threads of {whose} hold each other's locks" if clues[1:] else f"a thread of {whose} waits for its own lock"
    )
    finding = Finding("thread-locks", tuple(locked), f"{headline}: {'; '.join(clues)}")
    if diagnosis.verdict == "deadlock" and set(locked).isdisjoint(diagnosis.culprits):
        return codec.replace(diagnosis, findings=(*diagnosis.findings, finding))
    summary = f"{diagnosis.verdict.capitalize()}: {headline}."
    quoted = phrases.quotable([*places, *diagnosis.places])[:MOST_PLACES]
    return _leading(diagnosis, finding, summary=summary, clues=tuple(clues), places=quoted, culprits=finding.ranks)


def _for_how_long(job: Job, members: Sequence[int]) -> str:
    seconds = min((change.seconds for rank in members if (change := job.samples[rank].change)), default=0)
    return f"for at least {seconds:.0f} s" if seconds >= 1 else f"for at least {seconds:.1f} s"


def _as_standstill(job: Job, diagnosis: Diagnosis) -> Diagnosis:
    living = sorted(job.ranks_where(lambda process: process.condition != "dead"))
    groups = list(phrases.by_whereabouts(job, living).items())
    said = [f"{with_verb(members, 'is', 'are')} {place}" for place, members in groups[:MOST_PLACES]]
    headline, clues = (said[0], []) if len(said) == 1 else ("every rank is blocked outside MPI", said)
    clues.append(f"no rank has communicated or moved data {_for_how_long(job, living)}")
    on_device = any(standstills.device_wait(stacks.stuck_thread(p)) for p in job.distinct if p.threads)
    finding = Finding("device-wait" if on_device else "standstill", tuple(living), "; ".join(said))
    places = phrases.quotable(phrases.place_of(job.samples[members[0]]) for _, members in groups)[:MOST_PLACES]
    changes = {"verdict": "waiting", "summary": f"Waiting: {headline}.", "clues": tuple(clues), "places": places}
    return _leading(diagnosis, finding, **changes)


def retold(analysis: Analysis, diagnosis: Diagnosis) -> Diagnosis:
    job = analysis.job
    if special := with_mismatch(job, diagnosis) or _with_start_up(job, diagnosis):
        return special
    if diagnosis.verdict == "running" and standstills.is_still(job):
        diagnosis = _as_standstill(job, diagnosis)
    return _with_lock_cycle(job, diagnosis)


def with_occasion(job: Job, diagnosis: Diagnosis, occasion: Occasion) -> Diagnosis:
    if occasion.kind == "heartbeat":
        reason = f"{occasion.subject} has not changed for {occasion.seconds:.0f} s"
    else:
        age = f"; this look is from {occasion.look_age:.0f} s before" if (occasion.look_age or 0) >= 1 else ""
        reason = f"{occasion.subject} came after {occasion.seconds:.0f} s, as it does at a time limit{age}"
    if diagnosis.verdict != "running" or diagnosis.findings:
        return codec.replace(diagnosis, clues=(*diagnosis.clues, reason))
    members = sorted(job.samples)
    places = phrases.quotable(phrases.place_of(sample) for sample in job.distinct)[:MOST_PLACES]
    clues = (phrases.where_are(job, members), *diagnosis.clues)
    return codec.replace(diagnosis, summary=f"Running: {reason}.", clues=clues, places=diagnosis.places or places)
