"""Interpret what the reader of Open MPI over libfabric found."""

from __future__ import annotations

from .. import codec
from ..model import Evidence
from ..targets.target import Target
from . import ucx
from .host import Walk
from .partial import Partial


def interpret(walk: Walk, target: Target) -> Partial:
    found = ucx.interpret(walk, target)
    if found.process.progress is not None:  # It comes with the provider's queues, which alone show the matching.
        return found
    return found._replace(process=codec.replace(found.process, evidence=Evidence()))
