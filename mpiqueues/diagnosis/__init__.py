"""Why a job is hung: a pure function of snapshots. docs/diagnosis.md gives the rules of the proof.

The modules of this package hold no English, and yield an `Analysis`. This file is its public face, which has
`mpiqueues.wording` put that into words.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import codec
from ..errors import Error
from ..model import Diagnosis, Process, Snapshot

if TYPE_CHECKING:
    from .analysis import Analysis


def diagnose(processes: Sequence[Process]) -> Diagnosis:
    """Raises `mpiqueues.errors.Error` if they are not the ranks of one job."""
    from ..wording import explain
    from .analysis import analyse

    return explain(analyse(processes))


def report_on(snapshot: Snapshot, analysis: Analysis | None = None) -> Snapshot:
    """The snapshot with its ranks in order, and their diagnosis. `analysis` is of these ranks, if there is one."""
    from ..wording import explain
    from .analysis import analyse

    analysis = analysis or analyse(snapshot.processes)
    ranked = analysis.job.processes
    others = (process for process in snapshot.processes if process.world_rank not in ranked)
    ordered = (*(ranked[rank] for rank in sorted(ranked)), *others)
    return codec.replace(snapshot, processes=ordered, diagnosis=explain(analysis))


def require_ranks(snapshot: Snapshot) -> Snapshot:
    """Raises `Error`, with the first reason, if not one rank could be read."""
    if any(p.world_rank is not None and (p.threads or p.communicators is not None) for p in snapshot.processes):
        return snapshot
    reasons = [*snapshot.problems, *(process.unknown.get("communicators") for process in snapshot.processes)]
    raise Error(f"no rank could be read: {next(filter(None, reasons), 'there are none')}")
