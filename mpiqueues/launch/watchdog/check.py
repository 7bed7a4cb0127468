"""The folder in which ranks leave their journals, and the report that follows from them."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Sequence

from ...collect import dumps
from ...errors import Error
from ...explain.check import compare, runs
from ...explain.check.ignore import Rule
from ...model import Process, Snapshot
from ...report.wording import check

ENDED = "the job has ended, and this is its check"


def make_folder(output: str) -> str:
    """Beside the report, since /tmp is seldom shared between nodes."""
    parent = os.path.dirname(os.path.abspath(output))
    try:
        return tempfile.mkdtemp(prefix="mpiqueues-check-", dir=parent)
    except OSError as error:
        raise Error(
            f"--check cannot make a folder in {parent}: {error.strerror}; "
            "give --output a file in a folder that every node can write to"
        ) from None


def report(folder: str, rules: Sequence[Rule] = ()) -> Snapshot:
    found = runs.load(folder)
    faults = [fault for run in found for fault in compare.find_faults(run)]
    processes = {
        rank: Process(
            rank,
            journal.pid,
            journal.host,
            unknown={"communicators": ENDED},
            world_size=run.size,
            phase="finalized" if journal.finalized else "running",
            tracked=True,
            condition="dead",
            readers=("tracker",),
        )
        for run in found
        for rank, journal in run.journals.items()
    }
    diagnosis = check.explain(found, faults, functools.cache(dumps.with_line), rules)
    return Snapshot(processes=tuple(processes[rank] for rank in sorted(processes)), diagnosis=diagnosis, checked=True)
