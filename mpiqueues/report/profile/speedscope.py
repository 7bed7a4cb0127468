"""A summary's stacks in speedscope's file format: a profile for each group of ranks, and then for each rank."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ... import __version__
from ...explain.profile.batch import SEPARATOR
from ...explain.profile.summary import Summary
from ...explain.profile.totals import Totals
from ...model import ranks

SCHEMA = "https://www.speedscope.app/file-format-schema.json"
MAX_RANKS = 256  # In a larger job, only the groups get profiles.


def _profile(totals: Totals, members: Sequence[int], frames: dict[str, int]) -> dict[str, Any]:
    """The weights are the seconds of the average member. `frames` numbers the names, and gains the new ones."""
    seconds: dict[str, float] = defaultdict(float)
    for each in (totals.ranks[rank] for rank in members):
        sample_seconds = (each.seconds or totals.seconds) / sum(each.sites.values()) / len(members)
        for path, count in each.paths.items():
            seconds[path] += count * sample_seconds
    paths = sorted(seconds)
    weights = [round(seconds[path], 6) for path in paths]
    return {
        "type": "sampled",
        "name": ranks.phrase(members),
        "unit": "seconds",
        "startValue": 0,
        "endValue": sum(weights),
        "samples": [[frames.setdefault(name, len(frames)) for name in path.split(SEPARATOR)] for path in paths],
        "weights": weights,
    }


def document(summary: Summary) -> dict[str, Any]:
    sets = [group.ranks for group in summary.groups]
    if len(summary.totals.ranks) <= MAX_RANKS:
        sets += sorted([rank] for members in sets if len(members) > 1 for rank in members)
    frames: dict[str, int] = {}
    profiles = [_profile(summary.totals, members, frames) for members in sets]
    return {
        "$schema": SCHEMA,
        "name": summary.headline,
        "exporter": f"mpiqueues@{__version__}",
        "activeProfileIndex": 0,
        "shared": {"frames": [{"name": name} for name in frames]},
        "profiles": profiles,
    }
