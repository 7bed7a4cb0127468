"""Arguments and outputs that several commands share."""

from __future__ import annotations

import argparse
import itertools
import math

from .. import codec
from ..base import files
from ..model import Snapshot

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


def save(snapshot: Snapshot, json: str | None = None, html: str | None = None, dot: str | None = None) -> None:
    if json:
        files.write(json, itertools.chain(codec.pieces(snapshot), "\n"))
    if html:
        from ..report.views.html import page

        files.write(html, page(snapshot))
    if dot:
        from ..report.views import waitgraph

        files.write(dot, waitgraph.dot(snapshot))
