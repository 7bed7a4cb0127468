"""Arguments and outputs that several commands share."""

from __future__ import annotations

import argparse
import itertools
import math
from collections.abc import Callable, Mapping, Sequence

from .. import codec
from ..base import files
from ..errors import Error
from ..model import Process, Scope, Snapshot

ScopeReader = Callable[[Sequence[Process]], Mapping[int, Sequence[Scope]]]

FOUND_ERRORS = 6  # The exit status for the report of a check.


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, such as 0.5 or 60")
    return value


def add_no_values(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-values", action="store_true", help="leave the values of variables out of the report")


def with_variables(report: Snapshot, read: ScopeReader) -> Snapshot:
    """Nothing is read unless the report has culprits. A saved one keeps the variables that it has."""
    if not report.diagnosis or not report.diagnosis.culprits or report.diagnosis.differences:
        return report
    from ..diagnosis import with_values
    from ..explain import differences

    sample = differences.sample(report)
    try:
        return with_values(report, read(sample)) if sample else report
    except (Error, OSError) as error:
        return codec.replace(report, problems=(*report.problems, f"variables could not be read: {error}"))


def save(snapshot: Snapshot, json: str | None = None, html: str | None = None, dot: str | None = None) -> None:
    if json:
        files.write(json, itertools.chain(codec.pieces(snapshot), "\n"))
    if html:
        from ..report.views.html import page

        files.write(html, page(snapshot))
    if dot:
        from ..report.views import waitgraph

        files.write(dot, waitgraph.dot(snapshot))
