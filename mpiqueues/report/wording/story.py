"""All that is said of one finding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ... import model
from ...explain.findings import Finding
from ...model import Frame


class Story(NamedTuple):
    finding: model.Finding
    # The rest leads the report, if this finding is the root cause.
    headline: str | None  # Completes "Deadlock: ..."; None where the list of waits says it best.
    clues: tuple[str, ...]
    places: tuple[Frame | None, ...]


def story(
    finding: Finding,
    kind: str,
    message: str,
    headline: str | None = None,
    clues: Sequence[str] = (),
    places: Sequence[Frame | None] = (),
) -> Story:
    told = model.Finding(kind, tuple(finding.ranks), message, finding.is_symptom)
    return Story(told, headline, tuple(clues), tuple(places))
