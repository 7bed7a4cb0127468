"""Put an analysis into English. Text from a target passes through as it is; the views make it safe to show."""

from __future__ import annotations

from ... import codec
from ...explain.analysis import Analysis
from ...explain.failures import in_job as failures_in
from ...model import Diagnosis, Doubt, Occasion, ranks
from . import blame, failures, findings, headline, libraries, limits, standstills, waits
from .phrases import Story

NO_CAUSE = Story(kind="", message="")


def explain(analysis: Analysis, occasion: Occasion | None = None) -> Diagnosis:
    diagnosis = _explain_waits(analysis)
    if sorts := failures_in(analysis.job):
        diagnosis = failures.retold(analysis.job, sorts, diagnosis)
        return standstills.with_mismatch(analysis.job, diagnosis) or diagnosis
    diagnosis = standstills.retold(analysis, diagnosis)
    if occasion:
        diagnosis = standstills.with_occasion(analysis.job, diagnosis, occasion)
    return codec.replace(diagnosis, blame=blame.of(analysis, diagnosis, occasion))


def _explain_waits(analysis: Analysis) -> Diagnosis:
    with codec.bulk():
        told = findings.tell(analysis)
        cause = next((story for finding, story in told if not finding.symptom), NO_CAUSE)
        all_waits = [waits.wait_of(analysis, group) for group in analysis.groups]
        if analysis.library_sides:
            all_waits = libraries.folded(analysis.job, analysis.library_sides, all_waits)
        return Diagnosis(
            analysis.verdict,
            tuple(sorted(analysis.stuck)),
            tuple(finding for finding, _ in told),
            tuple(analysis.unseen),
            headline.summary(analysis, cause.headline),
            tuple(limits.limits(analysis)),
            tuple(all_waits),
            tuple(analysis.culprits),
            tuple(cause.clues),
            waits.places(analysis, cause.places),
            tuple(Doubt(doubt.value, ranks.as_set(members)) for doubt, members in analysis.doubts.items()),
        )
