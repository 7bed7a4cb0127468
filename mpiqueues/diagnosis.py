"""Why a job is hung: a pure function of snapshots, through the proof, the explanation and the words."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from . import codec
from .errors import Error
from .explain.analysis import Analysis, analyse
from .explain.branch import differences
from .explain.branch.inquiry import Inquiry
from .model import Diagnosis, Process, Scope, Snapshot
from .proof import folding
from .report.wording import explain
from .report.wording.branch import with_branch
from .targets.variables import Question

ScopeReader = Callable[[Sequence[Process], Sequence[Question]], Mapping[int, Sequence[Scope]]]

NO_LONGER_PROVED = "the report was saved as a deadlock, by a release that asked for less evidence than this one"


def diagnose(processes: Sequence[Process]) -> Diagnosis:
    """Raises `mpiqueues.errors.Error` if they are not the ranks of one job."""
    return explain(analyse(processes))


def report_on(snapshot: Snapshot, analysis: Analysis | None = None) -> Snapshot:
    """The snapshot with its ranks in order, and their diagnosis. `analysis` is of these ranks, if there is one."""
    analysis = analysis or analyse(snapshot.processes)
    job, ordered = analysis.job, snapshot.processes
    if not isinstance(job.source, folding.Folded):  # Those are in order already.
        others = (process for process in job.source if process.world_rank not in job.samples)
        ordered = (*(job.processes[rank] for rank in sorted(job.processes)), *others)
    return codec.replace(snapshot, processes=ordered, diagnosis=explain(analysis, snapshot.occasion))


def with_reasons(report: Snapshot, read: ScopeReader | None, saved: Diagnosis | None = None) -> Snapshot:
    """With the branch at which the ranks parted, and the values that `read` gets from a few of them.

    A report that was `saved` keeps its own, since the job is gone, and the source may have changed.
    """
    today = report.diagnosis
    if saved and today and saved.verdict == "deadlock" and today.verdict != "deadlock":
        report = codec.replace(report, diagnosis=codec.replace(today, limits=(*today.limits, NO_LONGER_PROVED)))
    inquiry = Inquiry(report)
    if saved and (saved.branch or saved.differences):
        return codec.replace(report, diagnosis=with_branch(report, saved.branch, saved.differences, saved.places))
    scopes: Mapping[int, Sequence[Scope]] = {}
    try:
        scopes = read(inquiry.processes, inquiry.questions) if read and inquiry.processes else {}
    except (Error, OSError) as error:
        report = codec.replace(report, problems=(*report.problems, f"variables could not be read: {error}"))
    branch, found = inquiry.conclude(scopes)
    if not branch and not found and not inquiry.standings:
        return report
    kept: dict[int | None, tuple[Scope, ...]] = {rank: differences.kept(rank, scopes[rank], found) for rank in scopes}
    processes = folding.with_scopes(report.processes, kept) if found else report.processes
    return codec.replace(report, processes=processes, diagnosis=with_branch(report, branch, found, inquiry.standings))


def without_values(snapshot: Snapshot) -> Snapshot:
    """With nothing of the program's own data: no variables, payloads or messages. It is yet to be diagnosed."""

    def stripped(process: Process) -> Process:
        communicators = process.communicators
        if communicators and any(operation.payload for _, _, operation in process.operations()):
            communicators = tuple(
                comm.with_operations(lambda _, operation: codec.replace(operation, payload=None))
                for comm in communicators
            )
        abnormal = process.abnormal and codec.replace(process.abnormal, message=None)
        failure = process.failure and codec.replace(process.failure, message=None)
        return codec.replace(process, scopes=(), communicators=communicators, abnormal=abnormal, failure=failure)

    saved = snapshot.diagnosis
    saved = saved and codec.replace(
        saved, differences=(), branch=saved.branch and codec.replace(saved.branch, values=())
    )
    processes = snapshot.processes
    if any(sample != stripped(sample) for sample in folding.samples(processes)):  # A large job is seldom copied.
        processes = tuple(map(stripped, processes))
    return codec.replace(snapshot, processes=processes, diagnosis=saved)


def require_ranks(snapshot: Snapshot) -> Snapshot:
    """Raises `Error`, with the first reason, if not one rank could be read."""
    samples = folding.samples(snapshot.processes)
    if any(p.world_rank is not None and (p.threads or p.failure or p.communicators is not None) for p in samples):
        return snapshot
    reasons = [*snapshot.problems, *(process.unknown.get("communicators") for process in samples)]
    raise Error(f"no rank could be read: {next(filter(None, reasons), 'there are none')}")
