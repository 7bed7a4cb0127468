"""The first line of a report."""

from __future__ import annotations

from ...explain.analysis import Analysis
from ...model import ranks
from .phrases import with_verb

UNPROVED = "; a deadlock is likely, but not proved"


def _without_cause(analysis: Analysis) -> str:
    blocked, likely = analysis.blocked, sorted(analysis.likely)
    if analysis.verdict == "deadlock":
        return f"{ranks.phrase(analysis.stuck)} can never continue"
    if analysis.job.samples and not analysis.unseen and analysis.job.has_ended:
        return "every rank has ended"
    if not blocked:
        return "too little of the job could be read"
    if likely and not all(blocked.samples[rank].is_guess for rank in likely):
        return f"{with_verb(likely, 'seems', 'seem')} stuck for good, but that is not proved"
    functions = sorted({blockage.cohort.blocked.call.function or "MPI" for blockage in blocked.sorts})
    where = " and ".join(functions) if len(functions) <= 2 else "MPI"
    return f"{with_verb(list(blocked), 'is', 'are')} blocked in {where}"


def summary(analysis: Analysis, cause: str | None) -> str:
    """`cause` is the leading finding in a few words, where it has such a form."""
    if analysis.verdict == "running":
        return "Running: no rank stays blocked in MPI."
    if cause is None:
        return f"{analysis.verdict.capitalize()}: {_without_cause(analysis)}."
    is_unproved = analysis.verdict != "deadlock" and analysis.likely and not analysis.has_ended_rank
    return f"{analysis.verdict.capitalize()}: {cause}{UNPROVED if is_unproved else ''}."


def with_cause(told: str, cause: str) -> str:
    """A summary with another cause in it."""
    return f"{told.partition(':')[0]}: {cause}{UNPROVED if told.endswith(f'{UNPROVED}.') else ''}."
