"""Why a job is hung: a pure function of snapshots, through the proof, the explanation and the words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from . import codec
from .errors import Error
from .explain import differences
from .explain.analysis import Analysis, analyse
from .model import Diagnosis, Process, Scope, Snapshot
from .proof import folding
from .report.wording import explain, explain_differences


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
    report = codec.replace(snapshot, processes=ordered, diagnosis=explain(analysis))
    return with_values(report, {rank: job.samples[rank].scopes for rank in job.ranks_where(lambda p: p.scopes)})


def with_values(report: Snapshot, scopes: Mapping[int, Sequence[Scope]]) -> Snapshot:
    """A report that had no variables, with those of some ranks' `scopes` that tell its culprits from the rest."""
    if not scopes or report.diagnosis is None:
        return report
    found = differences.find(scopes, set(report.diagnosis.culprits))
    kept: dict[int | None, tuple[Scope, ...]] = {rank: differences.only(scopes[rank], found) for rank in scopes}
    processes = folding.with_scopes(report.processes, kept)
    diagnosis = explain_differences(report, tuple(found.values()))
    return codec.replace(report, processes=processes, diagnosis=diagnosis)


def without_values(snapshot: Snapshot) -> Snapshot:
    """With nothing of the program's own data: no variables, and no payloads. It is yet to be diagnosed."""

    def stripped(process: Process) -> Process:
        communicators = process.communicators
        if communicators and any(operation.payload for _, _, operation in process.operations()):
            communicators = tuple(
                comm.with_operations(lambda _, operation: codec.replace(operation, payload=None))
                for comm in communicators
            )
        return codec.replace(process, scopes=(), communicators=communicators)

    return codec.replace(snapshot, processes=tuple(map(stripped, snapshot.processes)), diagnosis=None)


def require_ranks(snapshot: Snapshot) -> Snapshot:
    """Raises `Error`, with the first reason, if not one rank could be read."""
    samples = folding.samples(snapshot.processes)
    if any(p.world_rank is not None and (p.threads or p.communicators is not None) for p in samples):
        return snapshot
    reasons = [*snapshot.problems, *(process.unknown.get("communicators") for process in samples)]
    raise Error(f"no rank could be read: {next(filter(None, reasons), 'there are none')}")
