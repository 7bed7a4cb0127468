"""A whole job and its diagnosis as text: the answer first, then the evidence."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ...base.text import plural
from ...model import Diagnosis, Process, Snapshot, calls, ranks, stacks
from ...proof import folding
from ...targets import sources
from ..style import PLAIN, Style
from ..wording import blame, branch
from . import history, merged, queues, transports

MAX_WAITS = 6
MAX_REMARKS = 8
VERDICT_STYLES = {"deadlock": "highlight", "failed": "highlight", "running": "good"}
MAY_PASS = ("straggler", "transfer-stalled")  # The findings that time alone could end.


class Reach(NamedTuple):
    """What `mpiqueues gdb` needs to find a report's ranks."""

    job: tuple[str, ...] | None = None  # The arguments that name a live job; None if there is no such job.
    program: str | None = None  # That of the cores, if it has moved.


NO_JOB = Reach()


def _waits(diagnosis: Diagnosis, style: Style, everything: bool) -> Iterator[str]:
    shown = diagnosis.waits if everything else diagnosis.waits[:MAX_WAITS]
    labels = [ranks.phrase_ranges(wait.ranks) for wait in shown]
    width = min(max(map(len, labels), default=0), 24)
    for label, wait in zip(labels, shown):
        function, _, rest = wait.what.partition(" ")
        yield f"  {label:<{width}}  {style(function, 'function')} {style(rest)}"
        if wait.but:
            yield f"  {'':<{width}}  {style('but ' + wait.but, 'highlight')}"
    if rest_ := diagnosis.waits[len(shown) :]:
        yield f"  ... and {plural(sum(ranks.count(wait.ranks) for wait in rest_), 'more rank')} (--all shows them)"


def _quotes(diagnosis: Diagnosis, style: Style) -> Iterator[str]:
    told = diagnosis.branch and (diagnosis.branch.place.file, diagnosis.branch.place.line)
    places = (place for place in diagnosis.places if (place.file, place.line) != told)
    quoted = [(place, text) for place in places if (text := sources.line(place)).strip("{}")]
    width = max((len(PLAIN.place(place)) for place, _ in quoted), default=0)
    for place, text in quoted:
        yield f"  {style.place(place)}{' ' * (width - len(PLAIN.place(place)))} | {style(text)}"


def _branch(snapshot: Snapshot, diagnosis: Diagnosis, style: Style) -> Iterator[str]:
    if diagnosis.branch:
        place = branch.introduction(diagnosis) + style.place(diagnosis.branch.place)
        yield f"  {place} | {style(diagnosis.branch.text)}"
    if values := branch.values(snapshot):
        yield f"  {style(values)}"


def _lacks_debug_information(snapshot: Snapshot) -> bool:
    threads = [thread for process in folding.samples(snapshot.processes) for thread in process.threads]
    own = [frame for thread in threads for frame in thread.frames if frame.role == "program" and stacks.is_own(frame)]
    return bool(own) and not any(frame.line for frame in own)


def _may_be_slow(diagnosis: Diagnosis) -> bool:
    """Only a job that waits for ranks outside MPI, or for nothing that was found, can be."""
    named = diagnosis.branch.values if diagnosis.branch else ()
    if any(value.text == "nan" for each in named for value in each.culprits):
        return False
    if diagnosis.verdict == "waiting":
        return all(finding.kind in MAY_PASS for finding in diagnosis.findings if not finding.symptom)
    return diagnosis.verdict == "running"


def next_steps(snapshot: Snapshot, reach: Reach) -> Iterator[str]:
    if snapshot.diagnosis and snapshot.diagnosis.waits and _lacks_debug_information(snapshot):
        yield "for source lines and variables, build the program with -g, or install its debug package"
    if snapshot.diagnosis and _may_be_slow(snapshot.diagnosis) and reach.job is not None:
        yield f"if it is only slow, see where its time goes: {shlex.join(('mpiqueues', 'top', *reach.job))}"
    culprits = set(snapshot.diagnosis.culprits if snapshot.diagnosis else ())
    for index in (index for index, rank in enumerate(folding.world_ranks(snapshot.processes)) if rank in culprits):
        process = snapshot.processes[index]
        if process.core:
            target = (process.core, *(("--program", reach.program) if reach.program else ()))
        elif reach.job is not None and process.threads and process.condition in (None, "stopped"):
            target = reach.job
        else:
            continue
        yield f"look closer: {shlex.join(('mpiqueues', 'gdb', str(process.world_rank), *target))}"
        return


def _remarks_on(process: Process) -> tuple[str, ...]:
    # No reader could do better for a rank that has no queues yet.
    in_init = process.call is not None and calls.kind(process.call.function) is calls.Kind.INIT
    is_starting = in_init or process.phase == "not-initialized"
    unknown = process.unknown.get("communicators") if process.threads and not is_starting else None
    return (*process.notes, *([f"queues unknown: {unknown}"] if unknown else []))


def remarks(snapshot: Snapshot) -> Iterator[str]:
    """Each note and each reason for missing queues once, with the ranks that it holds for."""
    where: dict[str, list[int]] = {}
    processes = snapshot.processes if any(map(_remarks_on, folding.samples(snapshot.processes))) else ()
    for rank, texts in zip(folding.world_ranks(processes), folding.each(processes, _remarks_on)):
        for text in texts:
            where.setdefault(text, []).append(rank or 0)
    for text, members in list(where.items())[:MAX_REMARKS]:
        yield text if len(members) == len(snapshot.processes) else f"{ranks.phrase(members)}: {text}"
    yield from snapshot.problems


def overview(snapshot: Snapshot) -> str:
    processes = folding.samples(snapshot.processes)
    hosts = set(folding.hosts(snapshot.processes)) - {None}
    text = plural(len(snapshot.processes), "rank") + (f" on {plural(len(hosts), 'host')}" if len(hosts) > 1 else "")
    text += "".join(f", {mpi}" for mpi in sorted({process.mpi or "" for process in processes} - {""}))
    readers = {reader for process in processes for reader in (*process.readers, process.source)} - {"none"}
    text += f"; read by: {', '.join(sorted(readers)) or 'stacks alone'}"
    seconds = [process.change.seconds for process in processes if process.change]
    looks = max((process.change.looks for process in processes if process.change), default=1)
    text += f"; {looks} looks over {max(seconds):.2g} s" if seconds else "; one look"
    pause = max(filter(None, folding.pauses(snapshot.processes)), default=0)
    return text + (f"; longest pause of a rank {1000 * pause:.1f} ms." if pause else ".")


def _differences(snapshot: Snapshot, diagnosis: Diagnosis, style: Style) -> Iterator[str]:
    for difference in diagnosis.differences:
        sentence = branch.sentence(difference, branch.count_others(snapshot))
        yield f"  in {style(difference.place.function or '??', 'function')}, {style(sentence)}"


def render(snapshot: Snapshot, style: Style, everything: bool = False, reach: Reach = NO_JOB) -> Iterator[str]:
    diagnosis = snapshot.diagnosis or Diagnosis("unknown")
    title, _, rest = diagnosis.summary.partition(":")
    yield style(f"{title}:", VERDICT_STYLES.get(diagnosis.verdict, "title")) + style(rest, "title")
    if snapshot.checked:
        yield from style.findings(diagnosis.findings)
        yield from _quotes(diagnosis, style)
        yield from (f"  {style(limit, 'metadata')}" for limit in diagnosis.limits)
        return
    yield from _branch(snapshot, diagnosis, style)
    yield from _waits(diagnosis, style, everything)
    yield from (f"  {style(clue)}" for clue in diagnosis.clues)
    yield from _quotes(diagnosis, style)
    yield from (f"  {style(hint, 'metadata')}" for hint in next_steps(snapshot, reach))
    findings = [finding for finding in diagnosis.findings if everything or not finding.symptom]
    sections = {
        "Findings, root cause first": style.findings(findings),
        "What limits the verdict": [f"  {style(limit)}" for limit in diagnosis.limits],
        "Variables that differ": list(_differences(snapshot, diagnosis, style)) if everything else [],
        "Last calls": list(history.render(snapshot, style)) if everything else [],
        "Stacks": list(merged.render(snapshot.processes, style, everything)),
        "Notes": [f"  {style(remark)}" for remark in remarks(snapshot)],
    }
    yield from style.sections(sections)
    for process in snapshot.processes if everything else ():
        yield ""
        yield from queues.render(process, style)
        yield from transports.render(process, style) if process.transports else ()
    yield ""
    yield style(overview(snapshot), "metadata")
    if diagnosis.blame:
        yield style(blame.sentence(diagnosis.blame))
