"""All the variables that tell the culprits from the rest."""

from __future__ import annotations

from collections.abc import Iterator

from ...model import Snapshot
from ..style import Style
from ..wording import branch


def render(snapshot: Snapshot, style: Style) -> Iterator[str]:
    for difference in snapshot.diagnosis.differences if snapshot.diagnosis else ():
        sentence = branch.sentence(difference, branch.count_others(snapshot))
        yield f"  in {style(difference.place.function or '??', 'function')}, {style(sentence)}"
